import importlib
import os

import numpy as np
import pandas as pd
import pytest

TABLE_JOB = {
    "data": {
        "type": "csv",
        "time": "time",
        "series": "site",
        "inputs": ["load", "heat"],
        "targets": "load",
        "steps": 8,
        "horizon": 3,
        "split": {"valid": 0.2},
    },
    "model": [{"type": "gru", "size": 6, "output": "last"}, "dense"],
    "loss": "mse",
    "train": {"epochs": 2},
}


def changed(config, **data):
    return config | {"data": config["data"] | data}


def loads(start="2024-03-01", freq="h", tz=None, sites=("north", "south"), rows=90):
    random = np.random.default_rng(1)
    times = pd.date_range(start, periods=rows, freq=freq, tz=tz)
    waves = [100 * i + 10 * np.sin(np.arange(rows) / 4) + random.normal(size=rows) for i in range(len(sites))]
    parts = [
        pd.DataFrame({"time": times, "site": site, "load": wave, "heat": random.normal(size=rows).round(3)})
        for site, wave in zip(sites, waves, strict=True)
    ]
    return pd.concat(parts, ignore_index=True)


def sequences(steps=7, batch=20):
    x = np.random.default_rng(2).normal(3, 2, (steps, batch, 3)).astype("float32")
    return x, x.cumsum(0)[..., :2]


def import_torch():
    """Skips the calling file without PyTorch, unless that was asked for."""
    if not os.environ.get("GYRE_TEST_TORCH"):
        pytest.importorskip("torch", reason="gyre.torch is tested only with PyTorch; set GYRE_TEST_TORCH=1")
    importlib.import_module("gyre.torch")
    torch = importlib.import_module("torch")
    # More would only spin while other suites have the cores. The tests of threads choose their own number.
    torch.set_num_threads(1)
    return torch
