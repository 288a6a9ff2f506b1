"""What the commands that take a config share."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping
from typing import Any

from gyre._commands import FilePath, MemoryFile, json_text, parse_json, read_file, run
from gyre._core import Error
from gyre._data import Data, data_settings, is_path, source_of
from gyre._listener import Listener

Config = Mapping[str, Any] | FilePath

PARTS = ("train", "valid", "test")


def new_folder(suffix: str) -> str:
    """It is made at once, so that no other thread or process takes the same."""
    number = 1
    while True:
        try:
            os.makedirs(folder := os.path.join("runs", f"{number}{suffix}"))
            return folder
        except FileExistsError:
            number += 1


class Job:
    """A config, with the data given beside it. `options` are the command's, and may hold `valid` and `test`."""

    def __init__(self, config: Config, train: Data | None, options: Mapping[str, Any]) -> None:
        self.options = {**options, "train": train}
        self.files: list[MemoryFile] = []
        if isinstance(config, Mapping):
            self.config: MemoryFile | FilePath = MemoryFile("<config>.json", json_text(config).encode())
        elif is_path(config):
            self.config = config
        else:
            raise Error(f"a config is a dict or a path, not {type(config).__name__}")
        parts = {part: data for part in PARTS if (data := self.options.pop(part, None)) is not None}
        if parts:
            self._add_data(parts)

    def _add_data(self, parts: Mapping[str, Data]) -> None:
        config = self.config
        whole = parse_json(config.contents) if isinstance(config, MemoryFile) else parse_json(read_file(config), config)
        section = whole.get("data") if isinstance(whole, dict) else None
        data = {"type": section} if isinstance(section, str) else dict(section) if isinstance(section, dict) else {}
        data |= data_settings(self.options)

        changes: dict[str, Any] = {}
        for part, value in parts.items():
            source = source_of(value, part, data | changes)
            if "type" not in data and source.type is not None:
                changes.setdefault("type", source.type)
            if isinstance(source.file, MemoryFile):
                self.files.append(source.file)
            changes[part] = source.file.path if isinstance(source.file, MemoryFile) else os.path.abspath(source.file)
            if source.frame is not None and part == "train" and (data | changes)["type"] == "csv":
                from gyre._frames import category_columns, names_in

                if found := category_columns(source.frame, data):
                    changes["categories"] = list(dict.fromkeys(names_in(data, "categories") + found))
        # A section that is missing, or is only a type's name, cannot be given one key at a time.
        settings = {f"data.{key}": value for key, value in changes.items()}
        start = {} if isinstance(section, dict) else {"data": {"type": (data | changes).get("type")}}
        self.options["set"] = start | dict(self.options.get("set") or {}) | settings

    @contextlib.contextmanager
    def folder(self, out: FilePath | None, suffix: str = "") -> Iterator[str]:
        """As the commands choose it. A config that has no name takes the first number that is free."""
        if out is not None:
            yield os.fspath(out)
        elif not isinstance(self.config, MemoryFile):
            yield os.path.join("runs", os.path.splitext(os.path.basename(self.config))[0] + suffix)
        elif self.options.get("resume"):
            raise Error("resume: name the run's folder with out=")
        else:
            folder = new_folder(suffix)
            try:
                yield folder
            finally:
                if not os.listdir(folder):
                    os.rmdir(folder)

    def run(self, command: str, listener: Listener | None = None, **options: Any) -> bytes:
        return run(command, [self.config], self.options | options, files=self.files, listener=listener)
