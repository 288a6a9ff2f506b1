"""Puts data into the form of a file that one of the library's readers takes, without writing it to the disk."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gyre._arrays import array_of, whole_numbers
from gyre._commands import MemoryFile, json_text
from gyre._core import Error

if TYPE_CHECKING:
    from numpy.typing import NDArray

# A path; a DataFrame; arrays (x, y) or (x, y, lengths); or a list with a dict or a line of text for each example.
Data = Any

PANDAS_READERS = {".parquet": "read_parquet", ".feather": "read_feather", ".xlsx": "read_excel", ".xls": "read_excel"}


class Source(NamedTuple):
    file: MemoryFile | str
    # The config's data type that reads it, if that is plain.
    type: str | None = None
    frame: Any = None


def is_path(data: Data) -> bool:
    return isinstance(data, str | os.PathLike)


def is_frame(data: Data) -> bool:
    """Also of Polars or Arrow. Whoever has one of pandas' has imported it."""
    pandas = sys.modules.get("pandas")
    return hasattr(data, "to_pandas") or (pandas is not None and isinstance(data, pandas.DataFrame | pandas.Series))


def is_list_of(data: Data, kind: type) -> bool:
    return isinstance(data, list) and len(data) > 0 and all(isinstance(item, kind) for item in data)


def data_settings(options: Mapping[str, Any]) -> dict[str, Any]:
    """What a command's option `set` changes in the config's "data" section."""
    given = options.get("set") or {}
    if not isinstance(given, Mapping):
        raise Error('set: expected a dict, such as {"model.rnn.size": 256}')
    return {path.removeprefix("data."): value for path, value in given.items() if path.startswith("data.")}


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


def source_of(data: Data, name: str, options: Mapping[str, Any]) -> Source:
    """`options` are the "data" section of the config that will read it."""
    if is_path(data):
        if reader := PANDAS_READERS.get(os.path.splitext(data)[1].lower()):
            raise Error(f"{os.fspath(data)}: such a file comes in as a DataFrame; give pandas.{reader}(path)")
        return Source(os.fspath(data))
    if is_frame(data):
        from gyre import _frames

        frame = _frames.plain_frame(data, options)
        require_type(options, name, "a DataFrame", refused=("jsonl", "numpy"))
        return Source(MemoryFile(f"<{name}>.csv", _frames.table_bytes(frame, options)), "csv", frame)
    if isinstance(data, tuple):
        examples = examples_in(data, name)
        has_text = "U" in (examples.inputs.dtype.kind, examples.targets.dtype.kind)
        if options.get("type", "numpy") == "numpy" and not has_text:
            return Source(MemoryFile(f"<{name}>.npz", npz_bytes(examples, options)), "numpy")
        if options.get("type", "jsonl") != "jsonl":
            raise Error(f'{name}: the data type "{options["type"]}" cannot read these arrays; "jsonl" can')
        data = records_of(examples)
    if is_list_of(data, Mapping):
        require_type(options, name, "a list of dicts", refused=("csv", "numpy"))
        lines = "".join(json_text(record) + "\n" for record in data)
        return Source(MemoryFile(f"<{name}>.jsonl", lines.encode()), "jsonl")
    if is_list_of(data, str):
        require_type(options, name, "a list of texts", refused=("csv", "numpy", "jsonl"))
        if any("\n" in line for line in data):
            raise Error(f"{name}: each text is one line, so none may hold a line break")
        return Source(MemoryFile(f"<{name}>.txt", "".join(line + "\n" for line in data).encode()))
    raise Error(
        f"{name}: expected a path, a DataFrame, a tuple (x, y) of arrays, or a list of dicts or of texts, "
        f"not {'an empty list' if isinstance(data, list) and not data else type(data).__name__}"
    )


def require_type(options: Mapping[str, Any], name: str, given: str, refused: tuple[str, ...]) -> None:
    if options.get("type") in refused:
        raise Error(f'{name}: the data type "{options["type"]}" cannot read {given}')
