"""The commands that need no trained model."""

from __future__ import annotations

import json
import os
from typing import Any

from gyre._commands import FilePath, parse_json, run
from gyre._data import Data, source_of
from gyre._job import Config, Job
from gyre._listener import Callback, Listener
from gyre._model import Model, load


def train(
    config: Config,
    out: FilePath | None = None,
    *,
    train: Data | None = None,
    valid: Data | None = None,
    test: Data | None = None,
    on_step: Callback | None = None,
    on_evaluation: Callback | None = None,
    quiet: bool = False,
    **options: Any,
) -> Model:
    """Trains into the run folder `out`, as `gyre train` does, and gives the best model.

    `config` is a dict or a path. `train`, `valid` and `test` take the place of its files. Each is a path, a DataFrame,
    arrays `(x, y)` or `(x, y, lengths)` with `x` as `[steps, batch, features]`, or a list of dicts or of texts.

    A callback is given a dict, and stops the run by returning True. That leaves a checkpoint, as do Ctrl-C and an
    exception in a callback, which are raised afterwards.

    `options` are the command's, such as `resume=True`, `overwrite=True`, `threads=1` and `set={"train.epochs": 5}`.
    """
    job = Job(config, train, options | {"valid": valid, "test": test})
    with job.folder(out) as folder:
        profile = job.run("train", Listener(quiet=quiet, on_step=on_step, on_evaluation=on_evaluation), out=folder)
    print(profile.decode(errors="replace"), end="")
    model = load(folder, threads=options.get("threads"), device=options.get("device") or "cpu")
    model._own_data = job.files
    return model


def check(config: Config, *, train: Data | None = None, **options: Any) -> str:
    """Loads the data and builds the model without training, and describes both. The arguments are those of `train`."""
    return Job(config, train, options).run("check").decode(errors="replace")


def init(data: Data, target: FilePath | None = None, **settings: Any) -> dict[str, Any]:
    """Guesses a config for a file, a folder or a DataFrame. `settings` settle options of its data: `targets="load"`."""
    arguments = [source_of(data, "train", settings).file, *([] if target is None else [target])]
    text = run("init", arguments, {"set": {f"data.{key}": value for key, value in settings.items()}})
    return dict(parse_json(text))


def import_model(file: FilePath, output: FilePath, **options: Any) -> Model:
    """Makes a model file of another tool's, as `gyre import` does, and loads it."""
    run("import", [file], options | {"output": output})
    return load(output)


def ensemble(*members: FilePath | Model, output: FilePath, **options: Any) -> Model:
    """Writes one model that gives the mean of several, as `gyre ensemble` does, and loads it."""
    own_data = next((member._own_data for member in members if isinstance(member, Model)), [])
    files = [member._file if isinstance(member, Model) else member for member in members]
    run("ensemble", files, options | {"output": output}, files=own_data)
    model = load(output)
    model._own_data = own_data
    return model


def report(*runs: FilePath | Model, output: FilePath | None = None) -> str:
    """A table that compares runs. `output` names an HTML page to write too."""
    return run("report", map(run_folder_of, runs), {"output": output}).decode(errors="replace")


def schema(**options: Any) -> dict[str, Any]:
    """The JSON Schema of a config."""
    return dict(json.loads(run("schema", [], options)))


def command(name: str, *arguments: FilePath, **options: Any) -> str:
    """Runs any of `gyre`'s commands, and gives what it would print.

    An option's value may be True for a flag, a list to repeat it, or a dict for `NAME=VALUE`.
    """
    return run(name, arguments, options).decode(errors="replace")


def run_folder_of(source: FilePath | Model) -> str:
    return os.fspath((source.folder or source.path) if isinstance(source, Model) else source)
