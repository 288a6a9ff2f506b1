"""Writes matrix_values.json: the outputs and gradients of the equations in bench/matrix_peers.py. It needs torch."""

import json
import math
import sys
from pathlib import Path
from types import SimpleNamespace

import torch

sys.path.insert(0, str(Path(__file__).parents[2] / "bench"))
import matrix_peers

SHAPE = {"steps": 18, "batch": 2, "width": 32, "heads": 2}
INPUTS = 5


def pattern(*shape):
    """The test makes the same numbers."""
    index = torch.arange(math.prod(shape), dtype=torch.float64)
    return (index * index % 101 / 50 - 1).reshape(shape).requires_grad_()


def values_of(cell):
    xp = SimpleNamespace(
        exp=torch.exp,
        sigmoid=torch.sigmoid,
        maximum=torch.maximum,
        zeros=torch.zeros,
        softplus=torch.nn.functional.softplus,
        split=lambda z, widths: z.split(widths, -1),
    )
    wide = sum(matrix_peers.part_widths(cell, SHAPE))
    leaves = {"x": pattern(SHAPE["steps"], SHAPE["batch"], INPUTS), "w": pattern(wide, INPUTS), "b": pattern(wide)}
    if cell == "mamba":
        leaves["a"] = pattern(SHAPE["width"], matrix_peers.MAMBA_STATES)
    weights = leaves | {"w": leaves["w"].T}
    step, state, outputs = matrix_peers.one_step(xp, cell, weights), matrix_peers.start(xp, cell, SHAPE), []
    for values in zip(*matrix_peers.project(xp, cell, SHAPE, weights, leaves["x"]), strict=True):
        state, y = step(state, values)
        outputs.append(y)
    y = torch.stack(outputs)
    found = {"y": y} | dict(zip(leaves, torch.autograd.grad(y.square().mean(), list(leaves.values())), strict=True))
    return {name: [float(f"{v:.6g}") for v in value.flatten().tolist()] for name, value in found.items()}


lines = [f'"{cell}":{json.dumps(values_of(cell), separators=(",", ":"))}' for cell in matrix_peers.WORKLOADS["cells"]]
Path(__file__).with_name("matrix_values.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
