"""Arrays `(x, y)` as the examples of an npz file or of JSON Lines."""

from __future__ import annotations

import io
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gyre._arrays import array_of, whole_numbers
from gyre._core import Error

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Examples(NamedTuple):
    """With the examples along the first axis, as in files."""

    inputs: NDArray[Any]
    targets: NDArray[Any]
    targets_have_steps: bool
    lengths: NDArray[Any]


def examples_in(data: tuple[Any, ...], name: str) -> Examples:
    if len(data) not in (2, 3):
        raise Error(f"{name}: expected (x, y) or (x, y, lengths), not {len(data)} arrays")
    x, y = array_of(data[0], f"{name}: x"), array_of(data[1], f"{name}: y")
    for array in (x, y):
        if array.dtype.kind not in "fiubU":
            raise Error(f"{name}: expected real numbers or strings, not {array.dtype}")
    if x.ndim < 2:
        raise Error(f"{name}: x must be [steps, batch, features], not {list(x.shape)}")
    steps, batch = x.shape[:2]
    # Where steps and batch are equal, a matrix of real numbers has a row for each example, and one of labels has steps.
    is_matrix_of_examples = y.ndim == 2 and y.shape[0] == batch and y.dtype.kind == "f"
    has_steps = y.shape[:2] == (steps, batch) and not is_matrix_of_examples
    if not has_steps and (y.ndim not in (1, 2) or y.shape[0] != batch):
        raise Error(
            f"{name}: x is {list(x.shape)}, which is [steps, batch, ...], so y must be [{batch}, ...] or "
            f"[{steps}, {batch}, ...], not {list(y.shape)}; if the batch comes first, use x.swapaxes(0, 1)"
        )
    if has_steps:
        y = (y[..., None] if y.ndim == 2 and y.dtype.kind == "f" else y).swapaxes(0, 1)
    lengths = whole_numbers(data[2], f"{name}: lengths") if len(data) == 3 else np.full(batch, steps)
    if lengths.shape != (batch,) or np.any((lengths < 0) | (lengths > steps)):
        raise Error(f"{name}: expected {batch} lengths from 0 to {steps}")
    return Examples(x.swapaxes(0, 1), y, has_steps, lengths)


def npz_bytes(examples: Examples, options: Mapping[str, Any]) -> bytes:
    inputs = examples.inputs
    if options.get("channels_first"):
        inputs = np.atleast_3d(inputs).swapaxes(1, 2)
    arrays: dict[str, Any] = {options.get("input") or "x": inputs, options.get("target") or "y": examples.targets}
    archive = io.BytesIO()
    np.savez(archive, lengths=examples.lengths, **arrays)
    return archive.getvalue()


def records_of(examples: Examples) -> list[dict[str, Any]]:
    targets = examples.targets
    if targets.dtype.kind == "f":
        targets = np.where(np.isnan(targets), None, targets)  # type: ignore[call-overload,unused-ignore]
    return [
        {"input": x[:length], "target": y[:length] if examples.targets_have_steps else y}
        for x, y, length in zip(examples.inputs, targets, examples.lengths, strict=True)
    ]
