"""Runs the examples of docs/python.md as they stand there."""

import re
from pathlib import Path

import numpy as np
from samples import import_torch

import gyre

WITHOUT_TORCH, WITH_TORCH = (Path(__file__).parents[2] / "docs/python.md").read_text().split("## In PyTorch")


def run_examples(text):
    names = {}
    for block in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(block, names)
    return names


def test_the_examples_without_pytorch():
    names = run_examples(WITHOUT_TORCH)
    assert list(names["future"].columns) == ["time", "ahead", "load"]
    np.testing.assert_allclose(names["future"]["load"], 50 + 10 * np.sin(np.arange(600, 606) * np.pi / 12), atol=1.5)
    np.testing.assert_allclose(names["last"], names["y"][0], rtol=1e-5)
    assert len(names["curve"]) > 10 and names["folds"]["mean"]["mae"] < 1.5
    np.testing.assert_allclose(names["both"].forecast(names["frame"])["load"], names["future"]["load"], atol=1.5)


def test_the_examples_with_pytorch():
    import_torch().manual_seed(0)
    names = run_examples(WITHOUT_TORCH.split("Training shows")[0] + WITH_TORCH)
    assert names["loss"] < 0.5
    saved = gyre.load("cell.safetensors").predict(names["x"].numpy())
    np.testing.assert_allclose(saved, names["network"](names["x"]).detach(), atol=1e-5)
