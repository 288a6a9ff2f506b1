"""tune, backtest, refit and the ranking of runs."""

import datetime
import importlib.util
import json
import os
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
from series import QUANTILE, WINDOW, Forecasts, column, weekly
from workspace import Workspace, manual_blocks

RATE = "train.optimizer.learning_rate"


class Experiments(Workspace):
    def setUp(self):
        super().setUp()
        self.write_series("days.csv", np.sin(np.arange(200) / 3))
        self.config = {
            "data": {"type": "csv", "train": "days.csv", "time": "day", "targets": "x", "steps": 6, "horizon": 2},
            "model": [{"type": "gru", "name": "rnn", "size": 4, "output": "last"}, "dense"],
            "loss": "mse",
            "train": {"optimizer": "adam", "epochs": 8},
            "search": {RATE: {"low": 1e-5, "high": 0.05, "log": True}, "model.rnn.size": {"low": 2, "high": 5}},
        }
        self.config["data"]["split"] = {"valid": 0.2, "test": 0.15}

    def write_series(self, name, values, first=0):
        (self.folder / name).write_text(
            "day,x\n" + "".join(f"{day(first + i)},{x:.4f}\n" for i, x in enumerate(values))
        )

    def job(self, line, status=0):
        (self.folder / "job.json").write_text(json.dumps(self.config))
        done = self.gyre(*shlex.split(line), status=status)
        return json.loads(done.stdout) if done.stdout.startswith("{") else done.stdout + done.stderr

    def history(self, run):
        return [json.loads(line) for line in (self.folder / run / "metrics.jsonl").read_text().splitlines()]

    def weights(self, run):
        return Path(self.export("npz", run=run)).read_bytes()


def day(number):
    return str(datetime.date(2020, 1, 1) + datetime.timedelta(number))


def outcome(result):
    return [(trial["settings"], trial["state"], trial["score"]) for trial in result["trials"]]


class Tune(Experiments):
    def test_poor_trials_stop_early_and_the_best_config_trains_to_its_score(self):
        result = self.job("tune job.json --trials 8 --out search --threads 2")
        trials = result["trials"]
        histories = [self.history(trial["run"]) for trial in trials]
        self.assertEqual([history[-1]["epoch"] for history in histories], [8, 8, 4, 4, 2, 2, 2, 2])
        self.assertEqual([trial["state"] for trial in trials], 2 * ["finished"] + 6 * ["stopped"])
        early = [min(line["valid"]["loss"] for line in history[:2]) for history in histories]
        self.assertLess(max(early[:4]), min(early[4:]))
        self.assertFalse(any("test" in line for history in histories for line in history))
        for trial in trials:
            self.assertTrue(1e-5 <= trial["settings"][RATE] <= 0.05)
            self.assertIn(trial["settings"]["model.rnn.size"], range(2, 6))

        self.job("train search/best.json --out best --threads 1")
        self.assertEqual(self.history("best")[-1]["valid"]["loss"], trials[0]["score"])
        self.assertIn("test", self.history("best")[-1])
        ranking = self.job("report " + " ".join(sorted(trial["run"] for trial in trials))).splitlines()
        self.assertEqual(ranking[0].split()[-2:], ["model.rnn.size", RATE])
        for rank, trial in enumerate(trials[:2], 1):
            cells = ranking[rank].split()
            self.assertEqual(cells[:2], [str(rank), trial["run"]])
            self.assertEqual(
                [int(cells[-2]), float(cells[-1])], [trial["settings"]["model.rnn.size"], trial["settings"][RATE]]
            )

        # Neither the threads nor the test rows have any say.
        self.write_series("days.csv", np.r_[np.sin(np.arange(170) / 3), np.full(30, 99)])
        self.assertEqual(
            outcome(self.job("tune job.json --trials 8 --out search --threads 1 --overwrite")), outcome(result)
        )

    def test_an_interrupted_search_ends_as_one_that_was_not(self):
        self.config["data"] |= {"split": {"valid": 0.2}, "test": "absent.csv"}
        self.config["train"]["epochs"] = 40
        wanted = self.job("tune job.json --trials 5 --out whole --threads 2")
        command = [os.environ["GYRE"], *shlex.split("tune job.json --trials 4 --out parts --threads 1")]
        with subprocess.Popen(command, cwd=self.folder, stderr=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            process.stderr.readline()
            process.send_signal(signal.SIGINT)
            process.communicate()
        self.assertIn("--resume", self.job("tune job.json --trials 5 --out parts", 2))
        self.assertIn("seed", self.job("tune job.json --trials 5 --out parts --resume --set seed=3", 2))
        resumed = self.job("tune job.json --trials 5 --out parts --resume")
        self.assertEqual(outcome(resumed)[0], outcome(wanted)[0])
        self.assertEqual(self.weights(resumed["trials"][0]["run"]), self.weights(wanted["trials"][0]["run"]))
        self.assertEqual(json.loads((self.folder / "parts/best.json").read_text())["data"]["test"], "absent.csv")

    def test_a_failed_trial_comes_last_and_a_bad_search_is_refused(self):
        self.config["search"] = {"data.steps": [500, 4]}
        trials = self.job("tune job.json --trials 9 --out search")["trials"]
        self.assertEqual([trial["state"] for trial in trials], ["finished", "failed"])
        for search, words in [
            (None, "name what to vary"),
            ({"model.rnn.sise": [2, 3]}, "sise"),
            ({RATE: {"min": 0.1, "max": 1}}, "min"),
            ({RATE: {"low": 0, "high": 1, "log": True}}, "above 0"),
            ({RATE: []}, "list of values"),
            ({"loss": ["mse", "mae"]}, "best_metric"),
            ({"data.split.valid": [0.1, 0.2]}, "same targets"),
            ({"data.train": ["days.csv", "other.csv"]}, "data.valid"),
        ]:
            self.config["search"] = search
            self.assertIn(words, self.job("tune job.json --trials 2 --out other", 2))
        self.config["search"] = {"data.steps": [4, 6]}
        self.assertIn(
            "best_metric", self.job("""tune job.json --trials 2 --set 'loss={"type":"mae","scale_free":true}'""", 2)
        )
        self.config["search"] = {"data.season": [4, 6]}
        self.assertIn("the mase measures", self.job("tune job.json --trials 2 --set train.best_metric=mase", 2))
        self.config["search"] = {RATE: [0.1]}
        self.assertIn("validation", self.job("tune job.json --trials 2 --out other --set data.split=null", 2))


class Backtest(Experiments):
    def test_a_fold_is_a_run_that_ends_with_its_stretch(self):
        result = self.job("backtest job.json --folds 3 --out folds --threads 1")
        self.assertEqual([fold["first"] for fold in result["folds"]], [{"day": day(n)} for n in (170, 180, 190)])
        self.assertAlmostEqual(result["mean"]["mae"], np.mean([fold["mae"] for fold in result["folds"]]))
        self.assertAlmostEqual(
            result["mean"]["baseline"]["mae"], np.mean([f["baseline"]["mae"] for f in result["folds"]])
        )
        self.assertEqual(json.loads((self.folder / "folds/backtest.json").read_text()), result)
        self.assertEqual(self.job("backtest job.json --folds 3 --out folds --threads 1 --resume"), result)
        self.assertIn("--overwrite", self.job("backtest job.json --folds 3 --out folds", 2))

        self.write_series("days.csv", np.sin(np.arange(190) / 3))
        self.config["data"]["split"] = {"valid": day(140), "test": day(180)}
        self.job("train job.json --out by_hand --threads 1")
        self.assertEqual(self.history("by_hand")[-1]["test"]["mae"], result["folds"][1]["mae"])

    def test_without_a_test_split_and_what_is_refused(self):
        self.config["data"]["split"] = {"valid": 0.1}
        result = self.job("backtest job.json --folds 2 --set train.epochs=1")
        self.assertEqual([fold["first"]["day"] for fold in result["folds"]], [day(180), day(190)])
        self.assertIn("fold 1 of 100", self.job("backtest job.json --folds 100 --overwrite", 2))
        self.assertIn("--folds", self.job("backtest job.json --folds 0", 2))
        self.config["data"] |= {"split": {}, "valid": "days.csv"}
        self.assertIn("data.valid", self.job("backtest job.json --folds 2 --overwrite", 2))
        self.config["data"] = {"type": "jsonl", "train": "days.csv"}
        self.assertIn("csv", self.job("backtest job.json --folds 2 --overwrite", 2))


class Refit(Experiments):
    def test_it_is_a_run_on_all_rows_for_the_best_number_of_epochs(self):
        self.config["train"] |= {"optimizer": {"type": "adam", "learning_rate": 0.3}, "epochs": 50}
        self.job("train job.json --out run --threads 1 --set train.early_stopping.patience=2")
        best = [line for line in self.history("run") if line["best"]][-1]["epoch"]
        self.assertLess(best, self.history("run")[-2]["epoch"])
        self.job("refit run --threads 1")
        self.job(f"train job.json --out by_hand --threads 1 --set data.split=null --set train.epochs={best}")
        self.assertEqual(self.weights("run_refit"), self.weights("by_hand"))
        self.assertIn("nothing to add", self.job("refit by_hand", 2))
        self.assertIn("run itself", self.job("refit run --out run --overwrite", 2))
        self.assertIn("not a run folder", self.job("refit job.json", 2))

    def test_held_out_data_may_bring_new_words_and_classes(self):
        self.write_lines("old", [{"input": ["a", "b"], "target": "x"}, {"input": ["b"], "target": "y"}])
        self.write_lines("held_out", [{"input": ["c", "d"], "target": "x"}])
        self.config = {
            "data": {"type": "jsonl", "train": "old", "valid": "held_out"},
            "model": [{"type": "embedding", "size": 2}, "pool", "dense"],
            "loss": "cross_entropy",
        }
        self.job("train job.json --out run --set train.epochs=1")
        self.write_lines("held_out", [{"input": ["c", "d"], "target": "z"}])
        self.job("refit run")
        before, after = (json.loads((self.folder / run / "config.json").read_text()) for run in ("run", "run_refit"))
        self.assertEqual(after["model"][0]["classes"], before["model"][0]["classes"] + 2)
        self.assertEqual(after["model"][2]["size"], 3)


class CalibratedForecasts(Forecasts):
    def setUp(self):
        super().setUp()
        self.series = weekly([103] * 3)
        self.write_long("sales.csv", self.series, end=100)
        self.write_long("later.csv", self.series, begin=100)
        self.write_long("all.csv", self.series)
        self.data = {"transform": "log", "split": {"valid": -30}, "test": "later.csv", "continues": True}

    def test_a_refit_joins_the_test_file_to_its_series_and_keeps_the_factors(self):
        self.fit(WINDOW, QUANTILE | {"calibrate": True}, **self.data)
        with np.load(self.export("npz")) as weights:
            factors = weights["output.calibration"]
        self.gyre("refit", "run", "--out", "last", "--threads", "1", "--set", "train.epochs=2")

        self.fit(WINDOW, QUANTILE, transform="log")
        self.gyre("train", "job.json", "--out", "run", "--overwrite", "--threads", "1", "--set", "data.train=all.csv")
        names = [f"sold_q{level}" for level in QUANTILE["quantiles"]]
        plain = np.log([column(self.forecast("all.csv"), name) for name in names])
        shutil.copy(self.folder / "last/model.safetensors", self.folder / "run")
        rows = self.forecast("sales.csv", "later.csv")
        wanted = plain[1] + factors[:, None] * (plain - plain[1])
        np.testing.assert_allclose(np.log([column(rows, name) for name in names]), wanted, atol=1e-4)
        self.assertGreater(abs(factors[0] - 1), 0.01)
        self.assertIn("each of the", self.fit(WINDOW, QUANTILE | {"calibrate": [1, 2]}, status=2).stderr)

    def test_each_fold_is_calibrated_and_has_the_seasonal_baseline(self):
        self.fit(WINDOW, QUANTILE | {"calibrate": True}, **self.data)
        result = json.loads(self.gyre("backtest", "job.json", "--folds", "2", "--out", "folds").stdout)
        values = np.array(list(self.series.values()))
        for fold, first in zip(result["folds"], (70, 85), strict=True):
            scale = np.abs(values[:, 7:first] - values[:, : first - 7]).mean(1)
            targets = np.arange(first, first + 13)[:, None] + np.arange(3)
            errors = np.abs(values[:, targets] - values[:, targets - 7]).mean((1, 2))
            self.assertAlmostEqual(fold["seasonal_baseline"]["mase"], (errors / scale).mean(), 5)
            valid = json.loads(self.gyre("eval", fold["run"]).stdout)
            self.assertAlmostEqual(valid["coverage"], 0.9, delta=2 / valid["count"])
        self.assertAlmostEqual(result["mean"]["crps"], np.mean([fold["crps"] for fold in result["folds"]]))


class TuningManual(Workspace):
    def test_the_example(self):
        package = Path(importlib.util.find_spec("vega_datasets").origin).parent
        shutil.copy(package / "_data/seattle-weather.csv", self.folder)
        (self.folder / "weather.json").write_text(manual_blocks("tuning.md", "json")[0])
        printed = [self.gyre(*line.split()[1:]).stdout for line in manual_blocks("tuning.md", "sh")[0].splitlines()]
        mean = json.loads(printed[1])["mean"]
        self.assertLess(mean["mae"], 1.05 * mean["baseline"]["mae"])
        self.assertIn("2016", (self.folder / "predictions.csv").read_text().splitlines()[-1])
