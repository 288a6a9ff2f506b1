"""Made-up series, and runs that forecast them."""

import csv
import datetime
import io
import json

import numpy as np
from workspace import Workspace

LEVELS = [0.05, 0.5, 0.95]
QUANTILE = {"type": "quantile", "quantiles": LEVELS}
INNER = [{"type": "last_steps", "steps": 7}, {"type": "dense", "name": "head"}]
WINDOW = {"type": "window_norm", "name": "window", "center": "mean", "scale": True, "layers": INNER}


def day(number):
    return str(datetime.date(2024, 1, 1) + datetime.timedelta(int(number)))


def weekly(lengths, sizes=None, noise=0.1, seed=1):
    """Positive series with a season of 7, by name. Each is ten times the one before, unless `sizes` are given."""
    random = np.random.default_rng(seed)
    pattern = np.array([1, 1.2, 0.9, 1.1, 1.6, 2.2, 0.5])
    return {
        f"s{i}": np.float32(
            (sizes[i] if sizes else 10**i) * pattern[np.arange(n) % 7] * np.exp(noise * random.normal(size=n))
        ).astype(float)
        for i, n in enumerate(lengths)
    }


class Forecasts(Workspace):
    def write_long(self, name, series, begin=0, end=None, without=()):
        rows = [
            f"{key},{day(t)},{value}\n"
            for key, values in series.items()
            for t, value in list(enumerate(values))[begin:end]
            if (key, t) not in without
        ]
        (self.folder / name).write_text("store,date,sold\n" + "".join(rows))

    def write_wide(self, name, series, begin=0, end=None):
        rows = [",".join([key, *map(str, values[begin:end])]) + "\n" for key, values in series.items()]
        (self.folder / name).write_text("".join(rows))

    def fit(self, model=WINDOW, loss="mae", train=None, status=0, train_files="sales.csv", **data):
        """An option of `data` that is None is left out."""
        usual = {"type": "csv", "train": train_files, "series": "store", "time": "date", "targets": "sold"}
        config = {
            "data": usual | {"steps": 14, "horizon": 3} | data,
            "model": model if isinstance(model, list) else [model],
            "loss": loss,
            "train": {"epochs": 2, "optimizer": {"type": "adam", "learning_rate": 0.02}} | (train or {}),
        }
        (self.folder / "job.json").write_text(json.dumps(config))
        return self.gyre("train", "job.json", "--out", "run", "--overwrite", "--threads", "1", status=status)

    def scores(self, *arguments):
        return json.loads(self.gyre("eval", "run", *arguments, "--threads", "1").stdout)

    def forecast(self, *arguments):
        return list(csv.DictReader(io.StringIO(self.gyre("forecast", "run", *arguments, "--threads", "1").stdout)))

    def refusal(self, *arguments):
        return self.gyre(*arguments, status=2).stderr


def column(rows, name):
    return np.array([float(row[name]) for row in rows])
