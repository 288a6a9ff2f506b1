"""Puts data into the form of a file that one of the library's readers takes, without writing it to the disk.

NumPy and pandas are imported only when their data comes, so that the package and the `gyre` command start quickly.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

from gyre._commands import MemoryFile, json_text
from gyre._core import Error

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
        from gyre._examples import examples_in, npz_bytes, records_of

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
