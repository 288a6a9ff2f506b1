#!/usr/bin/env python3
"""What the Python package costs, against `gyre-bench` on the same machine.

It times a layer's forward and backward pass from PyTorch, with the loss mean(y * y) in PyTorch's ops, and with a
gradient that is handed in; and torch.nn's layer with that loss. Then it times `stream.step`, and the import. Run it
with PYTHONPATH=build/python.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

import gyre.torch

FOLDER = Path(__file__).parent
SHAPES = {
    name: shape
    for file in ("workloads.json", "matrix_workloads.json")
    for name, shape in json.loads((FOLDER / file).read_text())["shapes"].items()
}
CASES = [("lstm", "audio"), ("gru", "audio"), ("lstm", "sensor"), ("gru", "sensor"), ("gated_delta", "small")]
GATED_DELTA = [
    "q = normalize(split_heads(dense('q', x)))",
    "k = normalize(split_heads(dense('k', x)))",
    "v = split_heads(dense('v', x))",
    "S = sigmoid(split_heads(dense('decay', x, size=heads)) + 3) * S",
    "S = S + outer(k, sigmoid(split_heads(dense('rate', x, size=heads))) * (v - k @ S))",
    "return join_heads(q @ S)",
]


def median_ms(run: Callable[[], object], seconds: float) -> float:
    run()
    samples: list[float] = []
    while len(samples) < 5 or sum(samples) < seconds:
        start = time.perf_counter()
        run()
        samples.append(time.perf_counter() - start)
    return 1000 * statistics.median(samples)


def native_ms(options: argparse.Namespace, cell: str, shape: str, mode: str, threads: int) -> float:
    words = ["--cells", cell, "--shapes", shape, "--modes", mode, "--threads", threads, "--seconds", options.seconds]
    lines = subprocess.check_output([options.bench, *map(str, words)], text=True).splitlines()
    return float(json.loads(lines[-1])["ms"])


def module_for(cell: str, shape: dict[str, int]) -> Any:
    if cell != "gated_delta":
        return {"lstm": gyre.torch.LSTM, "gru": gyre.torch.GRU}[cell](shape["input"], shape["hidden"])
    state = {"S": ["heads", "head_size", "head_size"]}
    config = {"type": "cell", "size": shape["width"], "heads": shape["heads"], "state": state, "step": GATED_DELTA}
    return gyre.torch.Layer(config, shape["width"])


def time_training(options: argparse.Namespace, cell: str, name: str) -> None:
    shape = SHAPES[name]
    module = module_for(cell, shape)
    x = torch.randn(shape["steps"], shape["batch"], shape.get("input") or shape["width"], requires_grad=True)

    def output(module: Any = module) -> Any:
        module.zero_grad()
        x.grad = None
        result = module(x)
        return result[0] if isinstance(result, tuple) else result

    y = output().detach()
    zeros, gradient = torch.zeros_like(y), 2 * y / y.numel()
    mse_loss = torch.nn.functional.mse_loss
    runs: dict[str, Callable[[], object]] = {
        "with a gradient": lambda: output().backward(gradient),
        "with mse_loss": lambda: mse_loss(output(), zeros).backward(),
        "with square().mean()": lambda: output().square().mean().backward(),
    }
    if cell != "gated_delta":
        theirs = getattr(torch.nn, cell.upper())(shape["input"], shape["hidden"])
        runs["torch.nn with mse_loss"] = lambda: mse_loss(output(theirs), zeros).backward()
    rounds = [
        [native_ms(options, cell, name, "train", options.threads)]
        + [median_ms(run, options.seconds) for run in runs.values()]
        for _ in range(options.rounds)
    ]
    best = dict(zip(["gyre-bench", *runs], np.min(rounds, axis=0), strict=True))
    figures = (f"{side} {ms:.2f} ms ({best['gyre-bench'] / ms:.0%})" for side, ms in best.items())
    print(f"{cell:11} {name:6}", *figures, sep="  ", flush=True)


def time_stream(options: argparse.Namespace) -> None:
    shape = SHAPES["stream"]
    x = torch.randn(shape["steps"], 1, shape["input"])
    with tempfile.TemporaryDirectory() as folder:
        gyre.torch.save(module_for("lstm", shape), f"{folder}/model.safetensors", x[:8])
        step = gyre.load(f"{folder}/model.safetensors").stream().step
    rows = list(x[:, 0].numpy())

    def run() -> None:
        for row in rows:
            step(row)

    rounds = [
        (native_ms(options, "lstm", "stream", "step", 1), median_ms(run, options.seconds))
        for _ in range(options.rounds)
    ]
    native, ours = np.min(rounds, axis=0) * 1000 / len(rows)
    print(f"stream.step {ours:.2f} us, in C++ {native:.2f} us")


def time_import(module: str) -> float:
    program = f"import time; start = time.perf_counter(); import {module}; print(time.perf_counter() - start)"
    return min(float(subprocess.check_output([sys.executable, "-c", program])) for _ in range(5))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bench", nargs="?", default="build/bin/gyre-bench", help="the path of gyre-bench")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--seconds", type=float, default=0.5)
    parser.add_argument("--rounds", type=int, default=3, help="of which the best is reported")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    for cell, shape in CASES:
        time_training(options, cell, shape)
    time_stream(options)
    print(f"import gyre {time_import('gyre'):.3f} s, and NumPy {time_import('numpy'):.3f} s")


if __name__ == "__main__":
    main()
