"""The commands that need no trained model."""

from __future__ import annotations

import json
import os
from typing import Any

from gyre._commands import FilePath, MemoryFile, parse_json, read_file, run
from gyre._data import Data, source_of
from gyre._job import Config, Job
from gyre._listener import Callback, Listener
from gyre._model import Model, load, load_with_data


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
    return load_with_data(folder, job.files, options)


def tune(config: Config, trials: int, out: FilePath | None = None, **options: Any) -> dict[str, Any]:
    """Searches the config's "search" section, as `gyre tune` does. The data and the options are as for `train`.

    The result has the ranked `trials`, and in `best` the path of the best config.
    """
    return experiment("tune", config, out, options | {"trials": trials})


def backtest(config: Config, folds: int, out: FilePath | None = None, **options: Any) -> dict[str, Any]:
    """Trains anew at several points in time, as `gyre backtest` does. The data and the options are as for `train`.

    The result has the scores of the `folds`, and their `mean`.
    """
    return experiment("backtest", config, out, options | {"folds": folds})


def experiment(name: str, config: Config, out: FilePath | None, options: dict[str, Any]) -> dict[str, Any]:
    listener = Listener(quiet=options.pop("quiet", False))
    job = Job(config, options.pop("train", None), options)
    with job.folder(out, "_" + name) as folder:
        return dict(json.loads(job.run(name, listener, out=folder)))


def refit(
    model: FilePath | Model,
    out: FilePath | None = None,
    *,
    on_step: Callback | None = None,
    on_evaluation: Callback | None = None,
    quiet: bool = False,
    **options: Any,
) -> Model:
    """Trains a run once more with the data that it held out, as `gyre refit` does. The options are as for `train`."""
    folder = run_folder_of(model)
    out = os.path.abspath(folder) + "_refit" if out is None else out
    own_data = model._own_data if isinstance(model, Model) else []
    listener = Listener(quiet=quiet, on_step=on_step, on_evaluation=on_evaluation)
    profile = run("refit", [folder], options | {"out": out}, files=own_data, listener=listener)
    print(profile.decode(errors="replace"), end="")
    return load_with_data(out, own_data, options)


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
    own_data = next((member._own_data for member in members if isinstance(member, Model) and member._own_data), [])
    files = [file_of(member, f"<member_{number}>.safetensors") for number, member in enumerate(members, 1)]
    run("ensemble", files, options | {"output": output}, files=own_data)
    return load_with_data(output, own_data, options)


def file_of(member: FilePath | Model, other_name: str) -> FilePath | MemoryFile:
    """Several models may have been read from one path, as it was overwritten."""
    if not isinstance(member, Model):
        return member
    is_current = os.path.isfile(member.path) and read_file(member.path) == member._file.contents
    return member.path if is_current else MemoryFile(other_name, member._file.contents)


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
