"""Runs the library's own command line in this process, with files that are in memory."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from gyre import _core
from gyre._core import Error
from gyre._listener import Listener, in_python_terms

FilePath = str | os.PathLike[str]

STANDARD_OUTPUT = "-"
TABLE_OUTPUT = "<output>.csv"


class MemoryFile(NamedTuple):
    """`path` is a name such as `<train>.csv`, or that of the real file whose contents these were."""

    path: str
    contents: bytes


def json_text(value: object) -> str:
    """Also of paths, times and NumPy's numbers and arrays."""

    def simpler(item: Any) -> object:
        if isinstance(item, os.PathLike):
            return os.fspath(item)
        if isinstance(item, Mapping):
            return dict(item)
        for method in ("tolist", "isoformat"):
            if hasattr(item, method):
                return getattr(item, method)()
        raise TypeError(f"{item!r} cannot be written as JSON")

    try:
        return json.dumps(value, default=simpler, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise Error(str(error)) from None


def parse_json(text: bytes, source: FilePath = "JSON") -> Any:
    """With comments, as a config may have."""
    return json.loads(_core.plain_json(text, os.fsencode(source)))


def read_file(path: FilePath) -> bytes:
    try:
        with open(os.fspath(path), "rb") as file:
            return file.read()
    except OSError as error:
        raise Error(f"{os.fspath(path)}: cannot be read: {error.strerror}") from None


def option_words(name: str, value: Any) -> Iterator[object]:
    flag = "--" + name.replace("_", "-")
    if value is True:
        yield flag
    elif isinstance(value, Mapping):
        for key, item in value.items():
            is_sizes = name != "set" and isinstance(item, list | tuple)
            text = json_text(item) if name == "set" else ",".join(map(str, item)) if is_sizes else item
            yield from (flag, f"{key}={text}")
    elif isinstance(value, list | tuple) and not isinstance(value, MemoryFile):
        for item in value:
            yield from option_words(name, item)
    elif value is not None and value is not False:
        yield from (flag, value)


def encoded(word: object) -> bytes:
    if isinstance(word, MemoryFile):
        word = word.path
    text = os.fsencode(word if isinstance(word, str | os.PathLike) else str(word))
    if b"\0" in text:
        raise Error(f"{word!r} holds a null character")
    return text


def run(
    name: str,
    arguments: Iterable[object],
    options: Mapping[str, Any],
    *,
    files: Iterable[MemoryFile] = (),
    listener: Listener | None = None,
) -> bytes:
    """What the command wrote to standard output or to `TABLE_OUTPUT`. `files` are those that no word names."""
    options = dict(options)
    listener = listener or Listener(quiet=options.pop("quiet", True))
    words = [name, *arguments, *(word for option in options.items() for word in option_words(*option))]
    inputs = {encoded(file): file.contents for file in (*files, *words) if isinstance(file, MemoryFile)}
    tells_steps = listener.callbacks["step"] is not None
    try:
        outputs = [STANDARD_OUTPUT, TABLE_OUTPUT]
        written = _core.run_command([encoded(word) for word in words], inputs, outputs, listener, tells_steps)
    except Error as error:
        error.args = (in_python_terms(str(error)),)
        raise
    finally:
        listener.clear()
    return written[TABLE_OUTPUT] or written[STANDARD_OUTPUT]
