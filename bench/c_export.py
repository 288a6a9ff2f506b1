#!/usr/bin/env python3
"""Times the step function of the C export, and the library's stream of the same model, with a call for each step.

Against ONNX Runtime: bench/compare.py bench/c_export.py --peers onnxruntime --cells lstm --shapes stream --modes infer
"""

import argparse
import ctypes
import functools
import json
import os
import random
import subprocess
import tempfile
from pathlib import Path

from peers import WORKLOADS, Shape, median_ms

LAYERS: dict[str, dict[str, object]] = {
    "lstm": {"type": "lstm"},
    "gru": {"type": "gru"},
    "ln_lstm": {"type": "lstm", "layer_norm": True},
    "peephole_lstm": {"type": "lstm", "peepholes": True},
    "gated_delta": {
        "type": "cell",
        "heads": 4,
        "state": {"S": ["heads", "head_size", "head_size"]},
        "step": [
            "k = normalize(split_heads(dense('k', x)))",
            "S = sigmoid(split_heads(dense('decay', x, size=heads)) + 3) * S",
            "rate = sigmoid(split_heads(dense('rate', x, size=heads)))",
            "S = S + outer(k, rate * (split_heads(dense('v', x)) - k @ S))",
            "return join_heads(normalize(split_heads(dense('q', x))) @ S)",
        ],
    },
}
SHAPES = {"stream": WORKLOADS["shapes"]["stream"], "live": {"steps": 2048, "input": 128, "hidden": 128}}
CALLER = """#include "model.h"
void run_stream(int (*step)(void*, const float*, float*), void* stream, const float* input, float* output, int steps) {
  for (int t = 0; t < steps; ++t) step(stream, input + t * MODEL_INPUT_SIZE, output + t * MODEL_OUTPUT_SIZE);
}
void run(const float* input, float* output, int steps) {
  model_state state;
  model_reset(&state);
  for (int t = 0; t < steps; ++t) model_step(&state, input + t * MODEL_INPUT_SIZE, output + t * MODEL_OUTPUT_SIZE);
}
"""


def build(gyre: Path, cell: str, shape: Shape, folder: Path) -> ctypes.CDLL:
    example = {"input": [[0.5] * shape["input"]], "target": [[0.5] * shape["hidden"]]}
    config = {
        "data": {"type": "jsonl", "train": "example.jsonl"},
        "model": [LAYERS[cell] | {"size": shape["hidden"]}],
        "loss": "mse",
        "train": {"epochs": 0},
    }
    (folder / "example.jsonl").write_text(json.dumps(example))
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "caller.c").write_text(CALLER)
    flags = ["-std=c99", "-O3", "-march=native", "-shared", "-fPIC"]
    for command in (
        [str(gyre), "train", "config.json", "--out", "run", "--quiet"],
        [str(gyre), "export", "run", "--format", "c", "-o", "model.c", "--quiet"],
        [os.environ.get("CC", "cc"), *flags, "model.c", "caller.c", "-o", "model.so", "-lm"],
    ):
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    library = ctypes.CDLL(str(folder / "model.so"))
    if library.model_self_test() != 0:
        raise RuntimeError(f"the export of {cell} fails its self-test")
    return library


def open_stream(gyre: Path, run: Path) -> tuple[object, ctypes.c_void_p]:
    """The library's step function, and a stream for it."""
    library = ctypes.CDLL(str(gyre.parents[1] / "lib/libgyre_model.so"))
    library.gyre_model_load.restype = library.gyre_stream_new.restype = ctypes.c_void_p
    model = ctypes.c_void_p(library.gyre_model_load(bytes(run)))
    return library.gyre_stream_step, ctypes.c_void_p(library.gyre_stream_new(model))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--gyre", type=Path, default=Path(__file__).parents[1] / "build/bin/gyre")
    parser.add_argument("--cells", nargs="+", choices=LAYERS, default=list(LAYERS))
    parser.add_argument("--shapes", choices=SHAPES, default="stream")
    parser.add_argument("--modes", choices=["infer"], default="infer")
    parser.add_argument("--seconds", type=float, default=0.7, help="per measurement")
    parser.add_argument("--with-stream", action="store_true", help="time the library's stream too")
    args = parser.parse_args()
    shape = SHAPES[args.shapes]
    steps = shape["steps"]
    inputs = (ctypes.c_float * (steps * shape["input"]))(*(random.gauss() for _ in range(steps * shape["input"])))
    outputs = (ctypes.c_float * (steps * shape["hidden"]))()
    for cell in args.cells:
        with tempfile.TemporaryDirectory() as folder:
            library = build(args.gyre.resolve(), cell, shape, Path(folder))
            runs = {"c": functools.partial(library.run, inputs, outputs, steps)}
            if args.with_stream:
                step, stream = open_stream(args.gyre.resolve(), Path(folder) / "run")
                runs["stream"] = functools.partial(library.run_stream, step, stream, inputs, outputs, steps)
        for peer, run in runs.items():
            ms = median_ms(run, args.seconds)
            row = {"peer": peer, "cell": cell, "shape": args.shapes, "mode": args.modes, "ms": round(ms, 3)}
            print(json.dumps(row | {"ns_per_step": round(1e6 * ms / steps)}), flush=True)


if __name__ == "__main__":
    main()
