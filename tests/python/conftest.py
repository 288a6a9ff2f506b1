import os
import subprocess

import pytest
from samples import TABLE_JOB, loads, sequences

import gyre


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def program():
    """Runs the native `gyre`, which is what the package must agree with."""

    def run(*words, status=0):
        done = subprocess.run([os.environ["GYRE"], *map(str, words)], capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done.stderr if status else done.stdout

    return run


@pytest.fixture(scope="session")
def forecaster(tmp_path_factory):
    return gyre.train(TABLE_JOB, tmp_path_factory.mktemp("forecaster"), train=loads(), quiet=True, threads=1)


@pytest.fixture(scope="session")
def regressor(tmp_path_factory):
    """Causal, with an output at each step."""
    config = {
        "data": {"scale": "standard"},
        "model": [{"type": "lstm", "name": "rnn", "size": 5}, {"type": "dropout", "rate": 0.3}, "dense"],
        "loss": "mse",
        "train": {"epochs": 2},
    }
    return gyre.train(config, tmp_path_factory.mktemp("regressor"), train=sequences(), quiet=True, threads=1)
