"""The scores and losses of forecasts, against their definitions in NumPy, and their exports."""

import json
import math
import os

import numpy as np
from runtime import Runtime
from safetensors.numpy import save_file
from series import INNER, LEVELS, QUANTILE, WINDOW, Forecasts, column, day, weekly

lgamma = np.vectorize(math.lgamma)


def count_probabilities(counts, mean, dispersion):
    """Their logarithms."""
    r = 1 / dispersion
    factor = lgamma(counts + r) - lgamma(r) - lgamma(counts + 1)
    return factor + r * np.log(r / (r + mean)) + counts * np.log(mean / (r + mean))


def t_density(z, degrees):
    """Its logarithm."""
    factor = lgamma((degrees + 1) / 2) - lgamma(degrees / 2) - np.log(degrees * np.pi) / 2
    return factor - (degrees + 1) / 2 * np.log1p(z * z / degrees)


class Scores(Forecasts):
    def test_each_follows_its_definition(self):
        series = weekly([60, 50, 70])
        self.write_long("sales.csv", series)
        self.write_long("past.csv", series, end=-9)
        self.fit(loss=QUANTILE, horizon=9, split={"valid": -9, "by": "rows"}, transform="log", batch_size=2)
        rows = self.forecast("past.csv")
        quantiles = np.array([column(rows, f"sold_q{level}").reshape(3, 9) for level in LEVELS])
        actual = np.array([values[-9:] for values in series.values()])
        pasts = [values[:-9] for values in series.values()]
        scale = np.array([[np.abs(past[7:] - past[:-7]).mean()] for past in pasts])

        def errors(forecast):
            error = np.abs(forecast - actual)
            return {"mae": error, "mase": error / scale, "smape": 200 * error / (abs(forecast) + abs(actual))}

        levels, miss = np.reshape(LEVELS, (3, 1, 1)), actual - quantiles
        own = errors(quantiles[1]) | {
            "crps": 2 * np.maximum(levels * miss, (levels - 1) * miss).mean(0),
            "coverage": (quantiles[0] <= actual) & (actual <= quantiles[2]),
        }
        others = {
            "baseline": errors(np.array([past[-1:] for past in pasts])),
            "seasonal_baseline": errors(np.array([np.resize(past[-7:], 9) for past in pasts])),
        }
        scores = self.scores("--by", "series", "--by", "ahead")
        for parts, axis in [([scores], None), (scores["by_series"], 1), (scores["by_ahead"], 0)]:
            for key, wanted in [(None, own), *others.items()]:
                for name, values in wanted.items():
                    got = [part.get(key, part)[name] for part in parts]
                    np.testing.assert_allclose(got, values.mean(axis), 1e-4, err_msg=f"{key} {name}")
        self.assertEqual([part["series"] for part in scores["by_series"]], list(series))
        self.assertEqual(scores["nominal_coverage"], 0.9)

    def test_the_season_comes_from_the_dates(self):
        weekdays = [day(t) for t in range(120) if t % 7 < 5]
        for season, times in [
            (24, [f"{day(t // 24)} {t % 24}:00" for t in range(80)]),
            (7, [day(t) for t in range(40)]),
            (5, weekdays),
            (3, [f"{date} {hour}:00" for date in weekdays for hour in (9, 10, 11)]),
            (52, [day(7 * t) for t in range(120)]),
            (12, [f"{2000 + t // 12}-{t % 12 + 1:02}" for t in range(40)]),
            (4, [f"{2000 + t // 4}-Q{t % 4 + 1}" for t in range(40)]),
        ]:
            (self.folder / "sales.csv").write_text("date,sold\n" + "".join(f"{at},{t}\n" for t, at in enumerate(times)))
            self.fit(series=None, horizon=1, split={"valid": -3}, train={"epochs": 0})
            self.assertEqual(self.scores()["seasonal_baseline"]["mae"], season)

    def test_a_loss_to_the_baseline_and_a_series_without_scale_are_told(self):
        self.write_long("sales.csv", weekly([90, 90]) | {"flat": np.ones(90)})
        for epochs, loses in [(0, True), (40, False)]:
            trained = self.fit(split={"valid": 0.2}, train={"epochs": epochs, "schedule": "cosine"}).stderr
            scored = self.gyre("eval", "run").stderr
            self.assertEqual(["loses to its baseline" in text for text in (trained, scored)], [loses, loses])
        self.assert_mentions(scored, "mase leaves out 1 series", '"flat"')


class Distributions(Forecasts):
    def with_outputs(self, outputs, loss, values):
        """A model that always gives `outputs`, scored on `values`."""
        weights = {"head.weight": np.zeros((len(outputs), 7), "f"), "head.bias": np.array(outputs, "f")}
        save_file(weights, self.folder / "weights.safetensors")
        self.write_long("sales.csv", {"s": [0, *values]})
        self.fit(INNER, loss, {"epochs": 0, "init": "weights.safetensors"}, steps=1, horizon=1, scale="none")
        return self.scores("sales.csv"), self.forecast("sales.csv")[0]

    def test_student_t(self):
        values = np.array([-30, -1, 0.5, 2, 700])
        levels = [0.001, 0.3, 0.5, 0.975]
        for raw in (-8, 0.5, 6, 3000):
            loss = {"type": "student_t", "quantiles": levels}
            scores, row = self.with_outputs([1, 0.5, raw], loss, values)
            degrees, scale = 2 + np.logaddexp(0, raw), math.exp(0.5)
            np.testing.assert_allclose(scores["loss"], 0.5 - t_density((values - 1) / scale, degrees).mean(), 1e-5)
            for level in levels:
                z = np.linspace(0, (float(row[f"sold_q{level}"]) - 1) / scale, 20001)
                density = np.exp(t_density(z, degrees))
                self.assertAlmostEqual(0.5 + ((density[1:] + density[:-1]) / 2 * np.diff(z)).sum(), level, delta=2e-6)

    def test_negative_binomial(self):
        loss = {"type": "negative_binomial", "quantiles": LEVELS}
        for mean, dispersion, values in [
            (0.2, 5, [0, 0, 1, 9]),
            (6, 0.3, [0, 2, 6, 40]),
            (20, 1e-5, [11, 20, 35]),
            (50000, 1e-4, [49000, 50001, 51500]),
        ]:
            values = np.array(values)
            scores, row = self.with_outputs([math.log(mean / 0.1), math.log(dispersion)], loss, values)
            self.assertAlmostEqual(float(row["sold_mean"]) / mean, 1, 4)
            mean = float(row["sold_mean"])
            self.assertAlmostEqual(float(row["sold_deviation"]) / math.sqrt(mean + dispersion * mean**2), 1, 4)
            np.testing.assert_allclose(scores["loss"], -count_probabilities(values, mean, dispersion).mean(), 1e-4)
            counts = np.arange(int(1.2 * mean) + 400)
            up_to = np.cumsum(np.exp(count_probabilities(counts, mean, dispersion)))
            quantiles = np.searchsorted(up_to, LEVELS)
            self.assertEqual([float(row[f"sold_q{level}"]) for level in LEVELS], list(quantiles))
            np.testing.assert_allclose(scores["crps"], ((up_to - (counts >= values[:, None])) ** 2).sum(1).mean(), 1e-4)
            self.assertAlmostEqual(scores["coverage"], ((quantiles[0] <= values) & (values <= quantiles[2])).mean())

    def test_gaussian(self):
        values = np.array([-2.95, -2.9, 1, 4.9, 9])
        scores, _ = self.with_outputs([1, math.log(4)], "gaussian", values)
        x = np.arange(-20, 20, 0.001) + 0.0005
        up_to = (1 + np.vectorize(math.erf)((x - 1) / 2 / math.sqrt(2))) / 2
        self.assertAlmostEqual(scores["crps"], ((up_to - (x >= values[:, None])) ** 2).sum(1).mean() * 0.001, 4)
        self.assertEqual(scores["coverage"], 0.6)

    def test_quantiles_never_cross(self):
        random = np.random.default_rng(1)
        for count in (2, 3, 5, 6, 11):
            levels, outputs = random.permutation(np.arange(1, count + 1) / 20), random.permutation(count)
            _, row = self.with_outputs(outputs, {"type": "quantile", "quantiles": levels.tolist()}, [1, 2])
            self.assertEqual([float(row[f"sold_q{level}"]) for level in sorted(levels)], list(range(count)))

    def test_likelihoods_fit_series_of_any_size(self):
        random = np.random.default_rng(1)
        train = {"epochs": 12, "schedule": "cosine", "clip_norm": 1}
        sizes = (3, 3000)
        for loss, series in [
            ("student_t", [size * (9 + random.standard_t(4, 700)) for size in sizes]),
            ("negative_binomial", [random.negative_binomial(5, 5 / (5 + size), 700) for size in sizes]),
        ]:
            self.write_long("sales.csv", dict(zip("ab", series, strict=True)))
            self.fit(WINDOW, loss, train, steps=42, split={"valid": 0.4})
            for part in self.scores("--by", "series")["by_series"]:
                self.assertTrue(0.72 < part["coverage"] < 0.94, (loss, part))

    def test_calibration_gives_the_interval_its_share_of_new_data(self):
        self.write_long("sales.csv", weekly([900] * 3))
        options = {"split": {"valid": 0.45, "test": 0.45}, "transform": "log"}
        self.fit(loss=QUANTILE, train={"epochs": 1}, **options)
        before = self.scores("--split", "test")
        self.assertGreater(abs(before["coverage"] - 0.9), 0.1)
        self.fit(loss=QUANTILE | {"calibrate": True}, train={"epochs": 1}, **options)
        self.assertAlmostEqual(self.scores()["coverage"], 0.9, delta=0.002)
        after = self.scores("--split", "test")
        self.assertAlmostEqual(after["coverage"], 0.9, delta=0.025)
        self.assertAlmostEqual(after["mase"], before["mase"], 5)
        self.gyre("train", "job.json", "--out", "run", "--resume", "--threads", "1")
        self.assertEqual(self.scores("--split", "test"), after)
        self.assert_mentions(self.fit(loss=QUANTILE | {"calibrate": True}).stderr, "not calibrated")


class Exports(Forecasts):
    def test_they_give_the_forecast_and_its_levels(self):
        series = weekly([200, 9])
        self.write_long("sales.csv", series)
        layers = [
            {"type": "segments", "steps": 4, "align": "end"},
            {"type": "gru", "size": 2, "output": "last"},
            {"type": "last_steps", "inputs": ["input"], "steps": 5},
            {"type": "embedding", "inputs": ["input_2"], "size": 2},
            {"type": "concatenate", "inputs": ["gru", "last_steps", "embedding"]},
            "dense",
        ]
        model = WINDOW | {"inputs": ["input", "store"], "layers": layers}
        for loss in ("quantile", "student_t"):
            loss = {"type": loss, "quantiles": LEVELS, "calibrate": True}
            self.fit(model, loss, transform="log", embed="store", min_steps=3, split={"valid": -30})
            rows = self.forecast("sales.csv")
            wanted = np.hstack([column(rows, f"sold_q{level}").reshape(2, 3) for level in LEVELS])
            runtime = Runtime(self.export("onnx"))
            self.assertEqual(json.loads(runtime.metadata["quantiles"]), LEVELS)
            window = np.zeros((14, 2, 1), "f")
            window[:, 0, 0], window[:9, 1, 0] = series["s0"][-14:], series["s1"]
            inputs = {"input": window, "lengths": np.array([14, 9], np.int32), "store": np.array([1, 2], np.int32)}
            np.testing.assert_allclose(runtime.run(inputs)["output"], wanted, 1e-4)

            self.export("c")
            numbers = ", ".join(map(str, [*series["s0"][-14:], 1]))
            (self.folder / "main.c").write_text(f"""#include <stdio.h>
                #include "model.h"
                int main(void) {{
                  float in[] = {{{numbers}}}, out[9], levels[] = MODEL_OUTPUT_QUANTILES;
                  model_window(in, out);
                  for (int i = 0; i < 9; ++i) printf("%g ", out[i]);
                  for (int i = 0; i < MODEL_OUTPUT_QUANTILE_COUNT; ++i) printf("%g ", levels[i]);
                  return model_self_test();
                }}""")
            self.run_program(os.environ["CC"], "main.c", "model.c", "-lm", "-o", "main")
            printed = np.array(self.run_program("./main").split(), float)
            np.testing.assert_allclose(printed, [*wanted[0], *LEVELS], 1e-4)

    def test_a_format_without_the_transform_refuses_it(self):
        self.write_long("sales.csv", weekly([40]))
        self.fit([{"type": "gru", "size": 2}, "dense"], transform="log", carry_state=True)
        self.assert_mentions(self.refusal("export", "run", "--format", "rtneural", "-o", "m.json"), '"transform"')
