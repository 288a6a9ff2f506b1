from __future__ import annotations

import copy
import functools
import json
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from gyre import _core
from gyre._commands import TABLE_OUTPUT, FilePath, MemoryFile, read_file, run
from gyre._core import Error, Stream
from gyre._data import Data, data_settings, is_frame, is_list_of, is_path, source_of

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import ArrayLike, NDArray


def load(
    path: FilePath,
    *,
    threads: int | None = None,
    device: str = "cpu",
    train: Data | None = None,
    valid: Data | None = None,
    test: Data | None = None,
) -> Model:
    """Reads a run folder's model, or a model file.

    `threads` is by default as many as the process may use, and one for a stream. `device` may be "cuda".

    A run folder does not keep data that was in memory. `train`, `valid` and `test` give it again, for whatever needs
    the model's own splits, such as `evaluate()` and `refit`.
    """
    file = os.path.join(path, "model.safetensors") if os.path.isdir(path) else path
    model = Model(read_file(file), os.path.abspath(file), threads=threads, device=device)
    for part, data in {"train": train, "valid": valid, "test": test}.items():
        if data is not None:
            model._take_own_data(part, data)
    return model


def load_with_data(path: FilePath, data: list[MemoryFile], options: Mapping[str, Any]) -> Model:
    """What a command with these options has written."""
    model = load(path, threads=options.get("threads"), device=options.get("device") or "cpu")
    model._own_data = data
    return model


class Model:
    """A trained model. It keeps what its file held, can be pickled, and may be used from many threads at once.

    `gyre.load` and `gyre.train` make one, as does `Model(contents)` from the bytes of a model file.
    """

    def __init__(
        self, contents: bytes, path: str = "<model>.safetensors", *, threads: int | None = None, device: str = "cpu"
    ) -> None:
        if device not in ("cpu", "cuda"):
            raise Error(f'device: expected "cpu" or "cuda", not {device!r}')
        if threads is not None and not 1 <= threads <= 1024:
            raise Error("threads: must be from 1 to 1024")
        self._file = MemoryFile(path, bytes(contents))
        self._threads, self._device = threads, device
        self._own_data: list[MemoryFile] = []
        self._model = _core.load_model(self._file.contents, os.fsencode(path), threads or 0, device == "cuda", True)
        self._description = json.loads(self._model.describe())

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(Model, threads=self._threads, device=self._device), (self._file.contents, self.path)

    @property
    def path(self) -> str:
        """Of the file that it was read from."""
        return self._file.path

    @property
    def folder(self) -> str | None:
        """Its run folder, if it has one."""
        folder, name = os.path.split(self.path)
        return folder if name == "model.safetensors" and os.path.exists(os.path.join(folder, "metrics.jsonl")) else None

    @property
    def config(self) -> dict[str, Any]:
        """What it was trained from, with every default filled in."""
        return dict(copy.deepcopy(self._description["config"]) or {})

    @property
    def inputs(self) -> dict[str, dict[str, Any]]:
        """By name: each one's `dtype`, `shape`, `columns` and `labels`, whether it is `per_step`, and its `lengths`."""
        return {field.pop("name"): field for field in copy.deepcopy(self._description["inputs"])}

    @property
    def outputs(self) -> dict[str, dict[str, Any]]:
        """By name: whether each is `per_step`, and the `labels` whose probabilities it holds."""
        return {field.pop("name"): field for field in copy.deepcopy(self._description["outputs"])}

    @property
    def causal(self) -> bool:
        """Whether no output depends on later steps, which `stream` needs."""
        return bool(self._description["causal"])

    @property
    def history(self) -> list[dict[str, Any]]:
        """The evaluations of its run, as in `metrics.jsonl`. Empty without a run folder."""
        lines = read_file(os.path.join(self.folder, "metrics.jsonl")).split(b"\n") if self.folder else []
        # A run that goes on may have written half of its last line.
        return [json.loads(line) for line in lines[:-1]]

    def predict(self, data: ArrayLike | Data, lengths: ArrayLike | None = None, **options: Any) -> Any:
        """The model's outputs, in the data's units or as probabilities.

        An array `[steps, batch, features]` gives an array, or a dict of them if there are several outputs. Rows may
        have `lengths`. Tokens are `[steps, batch]`: strings, or positions among the input's labels.

        Anything else goes through `gyre predict`, with its `options`. A table gives a DataFrame. Any other file, or a
        list of dicts or of texts, gives a dict for each example. With `output=`, that file is written instead.
        """
        if not (is_path(data) or is_frame(data) or is_list_of(data, Mapping) or is_list_of(data, str)):
            if options:
                raise Error(f"{next(iter(options))}: this is for a file, a DataFrame or a list, and not for arrays")
            return self._predict_arrays(data, lengths)
        if lengths is not None:
            raise Error("lengths: these are only for arrays")
        if is_frame(data) or self._data_options["type"] == "csv":
            return self._table("predict", [data], options)
        lines = self._run("predict", [source_of(data, "data", self._data_options).file], options)
        return None if options.get("output") else [json.loads(line) for line in lines.splitlines()]

    def run(self, inputs: Mapping[str, ArrayLike]) -> dict[str, NDArray[Any]]:
        """Takes and gives arrays by name. An imported ONNX model keeps its own names, axes and types."""
        if not isinstance(inputs, Mapping):
            raise Error(f"run: expected a dict of arrays by name, not {type(inputs).__name__}")
        return self._model.run({str(name): self._input(str(name), value) for name, value in inputs.items()}, False)

    def forecast(self, data: Data, *later: Data, **options: Any) -> pd.DataFrame:
        """The rows that follow each series of a DataFrame or a file, with the columns of `gyre forecast`.

        `later` tables continue its series, as with the columns that are known in advance.
        """
        return self._table("forecast", [data, *later], options)

    def evaluate(self, data: Data | None = None, **options: Any) -> dict[str, Any]:
        """The scores of `gyre eval`, on data such as `train` takes, or on the model's own `split="valid"` or "test"."""
        return self._scores("eval", data, options)

    def generate(self, prompt: str = "", **options: Any) -> str:
        """The prompt, and what a language model adds to it. Takes `length`, `temperature`, `top_k`, `top_p`, `seed`."""
        text = run("generate", [self._file], {"prompt": prompt, "threads": self._threads} | options)
        return text.decode(errors="replace").removesuffix("\n")

    def export(self, output: FilePath, format: str | None = None, **options: Any) -> None:
        """Writes the model for another tool, as `gyre export` does. By default, `format` is the file's extension."""
        extension = os.path.splitext(output)[1].lower().removeprefix(".")
        if format is None and extension in ("", "json"):
            raise Error(f'{os.fspath(output)}: name the format, such as format="onnx"')
        run("export", [self._file], {"format": format or extension, "output": output} | options)

    def quantize(self, output: FilePath, data: Data | None = None, **options: Any) -> dict[str, Any]:
        """Writes the model with 8-bit weights, as `gyre quantize` does. Gives the scores before and after.

        They are on `data`, or else on the model's own validation split.
        """
        return self._scores("quantize", data, options | {"output": output})

    def stream(self) -> Stream:
        """Runs the model one step at a time, with state of its own."""
        return self._streaming_model.stream()

    def __repr__(self) -> str:
        return f"<gyre.Model {self.path}: {', '.join(self.inputs)} -> {', '.join(self.outputs)}>"

    def _repr_html_(self) -> str | None:
        """A notebook shows the run's report, in a frame that keeps its styles to itself."""
        import html

        page = os.path.join(self.folder, "report.html") if self.folder else ""
        if not os.path.exists(page):
            return None
        text = html.escape(read_file(page).decode(errors="replace"))
        return f'<iframe sandbox srcdoc="{text}" style="width: 100%; height: 48em; border: 0"></iframe>'

    @functools.cached_property
    def _streaming_model(self) -> _core.Model:
        return _core.load_model(self._file.contents, os.fsencode(self.path), self._threads or 1, False, False)

    @property
    def _data_options(self) -> dict[str, Any]:
        """A model that was not trained from a config reads JSON Lines."""
        return dict((self._description["config"] or {}).get("data", {"type": "jsonl"}))

    def _reading(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """The data options of a command that is given these."""
        return self._data_options | data_settings(options)

    def _take_own_data(self, part: str, data: Data) -> None:
        file = source_of(data, part, self._data_options).file
        if not isinstance(file, MemoryFile):
            raise Error(f"{part}: this is for data in memory; for files that have moved, give a command data_dir=")
        if file.path not in json.dumps(self._data_options):
            raise Error(f"{part}: the model was not trained with such data in memory; to score it, use evaluate(data)")
        self._own_data.append(file)

    def _run(self, command: str, files: list[Any], options: Mapping[str, Any]) -> bytes:
        hardware = {"threads": self._threads, "device": self._device}
        return run(command, [self._file, *files], hardware | dict(options), files=self._own_data)

    def _scores(self, command: str, data: Data | None, options: Mapping[str, Any]) -> dict[str, Any]:
        files = [] if data is None else [source_of(data, "data", self._reading(options)).file]
        return dict(json.loads(self._run(command, files, options)))

    def _table(self, command: str, tables: list[Data], options: Mapping[str, Any]) -> Any:
        reading = self._reading(options)
        sources = [source_of(table, f"data_{i + 1}" if i else "data", reading) for i, table in enumerate(tables)]
        files = [source.file for source in sources]
        if options.get("output"):
            self._run(command, files, options)
            return None
        from gyre._frames import frame_of

        table = self._run(command, files, {**options, "output": TABLE_OUTPUT})
        return frame_of(table, reading, sources[0].frame)

    def _predict_arrays(self, data: Any, lengths: ArrayLike | None) -> Any:
        fields, outputs = self._description["inputs"], self._description["outputs"]
        if not isinstance(data, Mapping) and len(fields) != 1:
            raise Error(f"predict: give the model's inputs by name, as a dict: {', '.join(self.inputs) or 'use run'}")
        inputs = dict(data) if isinstance(data, Mapping) else {fields[0]["name"]: data}
        if lengths is not None:
            if not any(field["lengths"] == "lengths" for field in fields):
                raise Error("lengths: this model takes only full rows; predict rows of one length at a time")
            inputs["lengths"] = lengths
        results = self._model.run({name: self._input(name, value) for name, value in inputs.items()}, True)
        return results[outputs[0]["name"]] if len(outputs) == 1 else results

    def _input(self, name: str, value: ArrayLike) -> NDArray[Any]:
        from gyre import _arrays

        what = f'the input "{name}"'
        for field in self._description["inputs"]:
            if name == field["lengths"]:
                return _arrays.whole_numbers(value, what)
            if name == field["name"] and field["labels"]:
                options = self._data_options
                by_number = options["type"] == "jsonl" and name in (options.get("categories") or ())
                return _arrays.label_positions(value, field["labels"], what, by_number=by_number)
            if name == field["name"]:
                return _arrays.numbers(value, field["dtype"], what)
        return _arrays.in_nearest_type(value, what)
