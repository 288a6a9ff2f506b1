#!/usr/bin/env python3
"""Trains with Gyre, loads the exported weights into nn.LSTM, nn.GRU and nn.Linear, and compares the outputs."""

import argparse
import json
import pathlib
import subprocess
import sys
import tempfile

import torch
from make_pytorch_fixtures import Regressor, make_examples
from safetensors.torch import load_file

TOLERANCE = 1e-4


def largest_difference(gyre: str, cell: str, folder: pathlib.Path) -> float:
    def run(*arguments: str) -> str:
        return subprocess.run([gyre, *arguments], cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout

    model = Regressor(cell)
    examples = make_examples([5, 1, 3, 2, 7, 4])
    (folder / "examples.jsonl").write_text("".join(json.dumps(example) + "\n" for example in examples))
    config = {
        "data": {"type": "jsonl", "train": "examples.jsonl", "batch_size": 3},
        "model": model.config(),
        "loss": "mse",
        "train": {"optimizer": {"type": "adam", "learning_rate": 0.05}, "epochs": 5},
    }
    (folder / "config.json").write_text(json.dumps(config))
    run("train", "config.json", "--out", cell, "--quiet")
    run("export", cell, "--format", "safetensors", "-o", f"{cell}.safetensors")

    model.load_state_dict(load_file(folder / f"{cell}.safetensors"), strict=True)
    ours = [torch.tensor(json.loads(line)["output"]) for line in run("predict", cell, "examples.jsonl").splitlines()]
    return float((torch.cat(ours) - torch.cat(model(examples)).detach()).abs().max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gyre", help="the path of the gyre program")
    gyre = str(pathlib.Path(parser.parse_args().gyre).resolve())
    torch.manual_seed(1)
    with tempfile.TemporaryDirectory() as folder:
        differences = {cell: largest_difference(gyre, cell, pathlib.Path(folder)) for cell in ("lstm", "gru")}
    print(json.dumps(differences))
    sys.exit(0 if all(difference <= TOLERANCE for difference in differences.values()) else 1)


if __name__ == "__main__":
    main()
