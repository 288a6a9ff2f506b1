"""Shows what a running command says, in a terminal or a notebook, and calls the user's callbacks."""

from __future__ import annotations

import json
import os
import re
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

Callback = Callable[[dict[str, Any]], object]

SECONDS_BETWEEN_LINES = 10


def in_python_terms(message: str) -> str:
    """A frame's line 2 is its row 0, and data in memory needs no file's extension."""

    def place(found: re.Match[str]) -> str:
        name, extension, line = found.groups()
        if line is None:
            return name
        row = int(line) - (2 if extension == "csv" else 1)
        return name if row < 0 else f"{name}, row {row}"

    return re.sub(r"(<\w+>)\.(csv|jsonl|txt|npz|json)\b(?::(\d+))?", place, message)


def warn_the_caller(text: str) -> None:
    """At the first line on the stack that is outside this package."""
    package = os.path.dirname(__file__) + os.sep
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(text, stacklevel=level)


class Listener:
    def __init__(self, *, quiet: bool, on_step: Callback | None = None, on_evaluation: Callback | None = None) -> None:
        self.callbacks = {"step": on_step, "evaluation": on_evaluation}
        self._quiet = quiet or sys.stderr is None
        # A notebook's output is no terminal, but draws over a line as one does.
        self._redraws = not self._quiet and (sys.stderr.isatty() or "ipykernel" in type(sys.stderr).__module__)
        self._drawn = 0
        self._printed_at = time.monotonic()

    def __call__(self, kind: str, payload: bytes) -> bool:
        """Whether the command is to stop."""
        if kind in self.callbacks:
            callback = self.callbacks[kind]
            return callback is not None and bool(callback(json.loads(payload)))
        text = in_python_terms(payload.decode(errors="replace"))
        if kind == "progress":
            self._show_progress(text)
            return False
        self.clear()
        if kind == "warning":
            warn_the_caller(text)
        elif not self._quiet:
            print(text, file=sys.stderr, flush=True)
        return False

    def clear(self) -> None:
        if self._drawn:
            print("\r" + " " * self._drawn, end="\r", file=sys.stderr, flush=True)
        self._drawn = 0

    def _show_progress(self, text: str) -> None:
        if self._redraws:
            if sys.stderr.isatty():
                # A line that wraps could not be drawn over.
                text = text[: (os.get_terminal_size(sys.stderr.fileno()).columns or 80) - 1]
            print("\r" + text.ljust(self._drawn), end="", file=sys.stderr, flush=True)
            self._drawn = len(text)
        elif not self._quiet and time.monotonic() - self._printed_at >= SECONDS_BETWEEN_LINES:
            print(text, file=sys.stderr, flush=True)
            self._printed_at = time.monotonic()
