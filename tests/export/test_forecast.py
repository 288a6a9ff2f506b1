"""gyre forecast, the options that it needs, init's choices, and the manual's daily job."""

import csv
import json
import os
import re
from pathlib import Path
from unittest import mock

import numpy as np
from series import INNER, QUANTILE, WINDOW, Forecasts, column, day, weekly
from workspace import manual_blocks


class Command(Forecasts):
    def test_it_gives_the_last_rows_of_predict_for_every_series(self):
        series = weekly([40, 50, 30])
        self.write_long("sales.csv", series)
        self.fit(loss=QUANTILE, batch_size=2)
        rows = self.forecast("sales.csv")
        keys = [(name, day(len(values) + i), str(i + 1)) for name, values in series.items() for i in range(3)]
        self.assertEqual([(row["store"], row["date"], row["ahead"]) for row in rows], keys)

        self.gyre("predict", "run", "sales.csv", "-o", "all.csv")
        predicted = csv.DictReader((self.folder / "all.csv").read_text().splitlines())
        wanted = [row for row in predicted if (row["store"], row["date"], row["ahead"]) in keys]
        self.assertEqual(list(rows[0]), list(wanted[0]))
        np.testing.assert_allclose(column(rows, "sold_q0.95"), column(wanted, "sold_q0.95"), 1e-5)

        last = self.predict("sales.csv")[-1]
        self.assertEqual((last["store"], last["date"]), ("s2", [day(30), day(31), day(32)]))
        for command in ("predict", "forecast"):
            self.assert_mentions(self.gyre(command, "run", "sales.csv", "-o", "x.parquet").stderr, ".parquet is not")

    def test_series_without_a_forecast_are_named(self):
        series = weekly([40, 40, 5])
        self.write_long("sales.csv", series)
        self.fit()
        self.write_long("new.csv", series, without=[("s1", 35)])
        error = self.refusal("forecast", "run", "new.csv", "-o", "out.csv")
        self.assert_mentions(error, '"s2": fewer than the 14 rows', '"s1": fewer than 14 rows since the last gap')
        self.assertFalse((self.folder / "out.csv").exists())
        self.assertEqual({row["store"] for row in self.forecast("new.csv", "--partial")}, {"s0"})
        rows = self.forecast("new.csv", "--partial", "--set", "data.gaps=ignore")
        self.assertEqual({row["store"] for row in rows}, {"s0", "s1"})
        self.assert_mentions(self.refusal("forecast", "run", "new.csv", "--set", "data.steps=3"), "fixed by training")

    def test_a_series_that_ends_early_is_pointed_out(self):
        self.write_long("sales.csv", weekly([40, 40, 40]))
        self.fit()
        self.assertNotIn("warning", self.gyre("forecast", "run", "sales.csv").stderr)
        self.write_long("new.csv", weekly([40, 39, 40]))
        self.assert_mentions(
            self.gyre("forecast", "run", "new.csv").stderr, f"1 of 3 series end before {day(39)}", '"s1"'
        )

    def test_a_model_that_does_not_forecast_is_refused(self):
        (self.folder / "sales.csv").write_text("date,sold,price\n" + "".join(f"{day(t)},{t},1\n" for t in range(20)))
        self.fit(["dense"], series=None, horizon=None)
        self.assert_mentions(self.refusal("forecast", "run", "sales.csv"), "use predict")

    def test_columns_known_in_advance_need_their_rows(self):
        past = "".join(f"{day(t)},{t % 5},{t % 3}\n" for t in range(40))
        (self.folder / "sales.csv").write_text("date,sold,price\n" + past)
        self.fit(INNER, series=None, known="price")
        self.assert_mentions(self.refusal("forecast", "run", "sales.csv"), "need 3 more rows")
        (self.folder / "plan.csv").write_text("date,sold,price\n" + "".join(f"{day(t)},,1\n" for t in range(40, 46)))
        self.assertEqual([row["date"] for row in self.forecast("sales.csv", "plan.csv")], [day(40), day(41), day(42)])

    def test_a_streaming_model_forecasts_from_its_last_step(self):
        self.write_long("sales.csv", weekly([40, 30]))
        self.fit([{"type": "gru", "size": 3}, "dense"], carry_state=True, transform="log", split={"valid": 0.3})
        wanted = [line["output"][-1] for line in self.predict("sales.csv")]
        np.testing.assert_allclose(column(self.forecast("sales.csv"), "sold"), np.ravel(wanted), 1e-5)
        scores = self.scores("--by", "ahead")
        total = sum(part["mase"] * part["count"] for part in scores["by_ahead"])
        self.assertAlmostEqual(total / scores["count"], scores["mase"])


class Reading(Forecasts):
    def test_a_test_file_continues_the_training_file(self):
        series = weekly([40, 50, 30])
        for write, options in [(self.write_long, {}), (self.write_wide, {"layout": "wide", "time": None})]:
            write("sales.csv", series)
            self.fit(split={"test": -3, "by": "rows"}, **options)
            wanted = self.scores("--split", "test")
            self.assertEqual(wanted["count"], 9)

            write("sales.csv", series, end=-3)
            write("next.csv", dict(reversed(series.items())), begin=-3)
            self.fit(test="next.csv", continues=True, **options)
            for arguments in (["--split", "test"], ["next.csv"], ["next.csv", "--set", "data.continues=null"]):
                for metric in ("count", "mase", "mae"):
                    self.assertAlmostEqual(self.scores(*arguments)[metric], wanted[metric], 4)
        self.assert_mentions(self.fit(test="next.csv", **options).stderr, "taken to go on")
        self.assert_mentions(self.refusal("eval", "run", "next.csv", "--set", "data.continues=false"), "has 9 rows")

    def test_files_that_continue_the_training_file_train_as_one_with_it(self):
        series = weekly([40, 50])
        self.write_wide("whole.csv", series)
        options = {"layout": "wide", "time": None}
        self.fit(train_files="whole.csv", **options)
        wanted = self.forecast("whole.csv")
        self.write_wide("sales.csv", series, end=-3)
        self.write_wide("next.csv", series, begin=-3)
        self.fit(continued_by="next.csv", **options)
        self.assertEqual(self.forecast("whole.csv"), wanted)

        self.fit(test="next.csv", continues=True, **options)
        self.assertNotEqual(self.forecast("whole.csv"), wanted)
        self.gyre("refit", "run", "--out", "last", "--threads", "1")
        (self.folder / "last/model.safetensors").replace(self.folder / "run/model.safetensors")
        self.assertEqual(self.forecast("whole.csv"), wanted)

    def test_a_mapped_cache_changes_nothing(self):
        series = weekly([60, 50, 20])
        self.write_long("sales.csv", series, end=-3)
        self.write_long("next.csv", series, begin=-3)
        options = {"test": "next.csv", "continues": True, "split": {"valid": -6, "by": "rows"}, "min_steps": 5}

        def results():
            self.fit(loss=QUANTILE, transform="log", **options)
            return self.scores("--split", "test", "--by", "series"), self.forecast("sales.csv", "next.csv")

        wanted = results()
        with mock.patch.dict(os.environ, GYRE_CACHE_DIR=str(self.folder / "cache"), GYRE_DATA_MEMORY="1K"):
            self.assertEqual([results(), results()], [wanted, wanted])
        self.assertTrue(any((self.folder / "cache").iterdir()))

    def test_later_files_replace_what_they_overlap_and_keep_their_lines(self):
        series = weekly([40, 40])
        self.write_long("sales.csv", series)
        self.fit(transform="log")
        self.write_long("old.csv", series, end=36)
        self.write_long("new.csv", series, begin=34)
        self.assertEqual(self.forecast("old.csv", "new.csv"), self.forecast("sales.csv"))
        self.assert_mentions(self.gyre("forecast", "run", "old.csv", "new.csv").stderr, "new.csv:2", "4 in all")
        series["s0"][3] = 0
        self.write_long("old.csv", series, end=34)
        self.assert_mentions(self.refusal("forecast", "run", "old.csv", "new.csv"), "old.csv:5", "log1p")

    def test_the_transform_is_that_of_the_file(self):
        series = weekly([60, 60])
        for name, function, inverse in [("log", np.log, np.exp), ("log1p", np.log1p, np.expm1)]:
            model = [{"type": "gru", "size": 3, "output": "last"}, "dense"]
            self.write_long("sales.csv", {key: function(values) for key, values in series.items()})
            self.fit(model, "mse", calendar="week", min_steps=4)
            wanted = inverse(column(self.forecast("sales.csv"), "sold"))
            self.write_long("sales.csv", series)
            self.fit(model, "mse", calendar="week", min_steps=4, transform=name)
            np.testing.assert_allclose(column(self.forecast("sales.csv"), "sold"), wanted, 1e-3)
        self.assert_mentions(self.fit(loss="gaussian", transform="log", status=2).stderr, "student_t")

    def test_a_short_series_is_masked_and_aligned_at_its_end(self):
        series = weekly([40, 9, 3])
        self.write_long("sales.csv", series)
        layers = [
            {"type": "segments", "name": "parts", "steps": 4, "align": "end"},
            {"type": "gru", "size": 2, "output": "last"},
            {"type": "last_steps", "name": "recent", "inputs": ["input"], "steps": 5},
            {"type": "concatenate", "inputs": ["gru", "recent"]},
            "dense",
        ]
        for least, lengths in [(3, [14, 9, 3]), (None, [14])]:
            self.fit(layers, min_steps=least, scale="none")
            shown = self.gyre("predict", "run", "sales.csv", "--show", "parts", "--show", "recent").stdout
            last = {line["store"]: line for line in map(json.loads, shown.splitlines())}
            for (name, line), length in zip(last.items(), lengths, strict=True):
                padded = np.concatenate([np.zeros(8), series[name][-length:]])
                np.testing.assert_allclose(line["recent"], padded[-5:], 1e-6)
                np.testing.assert_allclose(np.ravel(line["parts"]), padded[length // -4 * 4 :], 1e-6)

        self.fit(min_steps=3, transform="log")
        self.write_long("alone.csv", {"s1": series["s1"]})
        together = column(self.forecast("sales.csv"), "sold")
        np.testing.assert_allclose(column(self.forecast("alone.csv"), "sold"), together[3:6], 1e-5)

    def test_embeddings_learn_each_series_and_allow_a_new_one(self):
        series = {f"s{i}": np.full(30, float(i)) for i in range(4)}
        self.write_long("sales.csv", series)
        layers = [
            {"type": "last_steps", "steps": 1},
            {"type": "embedding", "inputs": ["store"], "size": 2, "padding_index": 0},
            {"type": "concatenate", "inputs": ["last_steps", "embedding"]},
            "dense",
        ]
        header, *rows = (self.folder / "sales.csv").read_text().splitlines()
        (self.folder / "sales.csv").write_text(f"{header},one\n" + "".join(f"{row},1\n" for row in rows))
        self.fit(layers, "mse", {"epochs": 150}, embed="store", inputs="one")
        np.testing.assert_allclose(column(self.forecast("sales.csv"), "sold"), np.repeat(range(4), 3), atol=0.05)
        (self.folder / "new.csv").write_text((self.folder / "sales.csv").read_text().replace("s3", "other"))
        self.assert_mentions(self.gyre("forecast", "run", "new.csv").stderr, 'never saw "other"', "label 0")

    def test_a_scale_free_loss_ignores_the_size_of_a_series(self):
        forecasts = []
        for sizes in ([1, 1], [1, 1000]):
            self.write_long("sales.csv", weekly([60, 60], sizes))
            self.fit(WINDOW, {"type": "mse", "scale_free": True})
            forecasts.append(column(self.forecast("sales.csv"), "sold") / np.repeat(sizes, 3))
        np.testing.assert_allclose(*forecasts, 1e-3)


class Init(Forecasts):
    def config(self, file, *settings):
        text = self.gyre("init", file, *[word for setting in settings for word in ("--set", f"data.{setting}")]).stdout
        (self.folder / "job.json").write_text(text)
        return json.loads(re.sub(r"//.*", "", text))

    def test_it_finds_the_season_and_beats_its_baseline(self):
        series = weekly([90] * 5 + [25])
        self.write_wide("sales.csv", series)
        data = self.config("sales.csv", "layout=wide", "horizon=7")["data"]
        self.assertEqual((data["season"], data["transform"], data["steps"] % 7), (7, "log", 0))
        self.gyre("train", "job.json", "--out", "run", "--threads", "1", "--set", "train.epochs=30")
        scores = self.scores()
        self.assertLess(scores["mase"], scores["seasonal_baseline"]["mase"])
        self.assertEqual(len(self.forecast("sales.csv")), 6 * 7)

    def test_any_lengths_give_a_config_that_forecasts_every_series(self):
        for lengths, horizon in [([20], 12), ([15] * 40, 4), ([200, 30, 9], 5), ([400], 1)]:
            self.write_wide("sales.csv", weekly(lengths, sizes=[50] * len(lengths)))
            self.config("sales.csv", "layout=wide", f"horizon={horizon}")
            self.gyre("train", "job.json", "--out", "run", "--overwrite", "--threads", "1", "--set", "train.epochs=1")
            self.assertEqual(len(self.forecast("sales.csv")), len(lengths) * horizon)

    def test_a_validation_file_takes_the_place_of_a_split(self):
        series = weekly([90, 90])
        self.write_long("sales.csv", series, end=-14)
        self.write_long("later.csv", series, begin=-14)
        data = self.config("sales.csv", "horizon=7", f"valid={self.folder / 'later.csv'}", "continues=true")["data"]
        self.assertNotIn("split", data)
        self.gyre("train", "job.json", "--out", "run", "--threads", "1", "--set", "train.epochs=1")
        self.assertEqual(self.scores()["count"], 2 * 8 * 7)

    def test_seasons_are_found_only_where_there_are_some(self):
        random = np.random.default_rng(1)
        t = np.arange(900)
        for season, make in [
            (24, lambda noise: np.sin(2 * np.pi * t / 24) + 0.3 * noise),
            (12, lambda noise: 0.05 * t + 2 * (t % 12 == 3) + 0.3 * noise),
            (5, lambda noise: t % 5 + noise),
            (None, np.cumsum),
            (None, lambda noise: noise),
        ]:
            for count in (1, 5):
                self.write_wide("a.csv", {f"s{i}": make(random.normal(size=900)) for i in range(count)})
                data = self.config("a.csv", "layout=wide", "horizon=4")["data"]
                self.assertEqual((data.get("season"), data.get("transform")), (season, None))

    def test_what_the_user_sets_stays_and_many_categories_are_embedded(self):
        rows = [f"s{i},{day(t)},{1 + t % 7 + i},{t % 3},c{t % 20}\n" for i in range(3) for t in range(80)]
        (self.folder / "a.csv").write_text("store,date,sold,price,code\n" + "".join(rows))
        settings = ["targets=sold", "horizon=4", "known=price", "steps=10", "transform=null"]
        data = self.config("a.csv", *settings)["data"]
        self.assertEqual((data["steps"], data.get("transform"), data["embed"]), (10, None, ["code"]))
        self.gyre("train", "job.json", "--out", "run", "--threads", "1", "--set", "train.epochs=1")


class Report(Forecasts):
    def charts(self):
        """By title: the heights of each line's points, by its class."""
        page = (self.folder / "run/report.html").read_text()
        found = {}
        for title, svg in re.findall(r'aria-label="(.*?)">(.*?)</svg>', page):
            ticks = re.findall(r'y1="([\d.]+)" y2="\1"/><text[^>]*>([^<]*)', svg)
            line = np.polyfit(*np.array(ticks, float).T, 1)
            found[title] = {
                look.split()[-1]: np.polyval(line, np.array(re.findall(r" ([\d.]+)", path), float))
                for look, path in re.findall(r'<g class="(.*?)"><path d="(.*?)"', svg)
            }
        return page, found

    def test_it_opens_with_typical_and_worst_series_beside_the_baseline(self):
        series = weekly([60] * 5, sizes=[10] * 5)
        series["s3"][-2] = 60
        self.write_long("sales.csv", series)
        self.write_long("past.csv", series, end=-7)
        self.fit(loss=QUANTILE, horizon=7, split={"valid": -7}, train={"epochs": 0})
        page, charts = self.charts()
        scores = self.scores("--by", "series")
        ranked = sorted(scores["by_series"], key=lambda part: part["mase"])
        self.assertEqual(ranked[-1]["series"], "s3")
        roles = ["typical", "typical", "worst", "next worst"]
        for role, part, title in zip(roles, [ranked[i] for i in (2, 1, 4, 3)], list(charts)[:4], strict=True):
            self.assertEqual(title, f"{role}: {part['series']}, mase {part['mase']:.3g}")
            values = series[part["series"]]
            rows = [row for row in self.forecast("past.csv") if row["store"] == part["series"]]
            for look, wanted in [
                ("truth", values[-31:]),
                ("baseline", values[-14:-7]),
                ("s0", column(rows, "sold_q0.5")),
                ("band", [*column(rows, "sold_q0.95"), *column(rows, "sold_q0.05")[::-1]]),
            ]:
                np.testing.assert_allclose(charts[title][look], wanted, atol=0.1, err_msg=look)
        self.assert_mentions(page, day(53), "loses to its baseline", f"<b>{scores['mase']:.3g}</b>")

    def test_forecasts_of_one_row_are_drawn_one_after_another(self):
        self.write_long("sales.csv", weekly([200]))
        for model, options in [(WINDOW, {}), ([{"type": "gru", "size": 2}, "dense"], {"carry_state": True})]:
            self.fit(model, horizon=1, split={"valid": -60}, **options)
            self.gyre("predict", "run", "sales.csv", "-o", "all.csv")
            wanted = column(csv.DictReader((self.folder / "all.csv").read_text().splitlines()), "sold")
            np.testing.assert_allclose(self.charts()[1]["latest: sold"]["s0"], wanted[-26:-1], atol=0.01)


class Manual(Forecasts):
    def shell(self, script):
        prelude = 'gyre() { OMP_NUM_THREADS=1 "$GYRE" "$@"; }\n'
        return self.run_program("bash", "-euo", "pipefail", "-c", prelude + script).decode()

    def test_the_daily_job(self):
        start, daily, weekly_check = manual_blocks("forecasting.md", "sh")[:3]
        series = weekly([140] * 3)
        self.write_long("sales.csv", series, end=130)
        self.shell(start)
        for today in (130, 131):
            self.write_long("new.csv", series, today, today + 1)
            self.shell(daily)
            lines = (self.folder / "forecast.csv").read_text().splitlines()
            self.assertEqual(lines[0], manual_blocks("forecasting.md", "text")[0].splitlines()[0])
            tomorrow = [row for row in csv.DictReader(lines) if row["ahead"] == "1"]
            self.assertEqual([(row["store"], row["date"]) for row in tomorrow], [(s, day(today + 1)) for s in series])
            actual = [values[today + 1] for values in series.values()]
            np.testing.assert_allclose(column(tomorrow, "sold_q0.5"), actual, 0.4)
        # Running it twice for a day does no harm.
        self.shell(daily)
        self.assertEqual((self.folder / "forecast.csv").read_text().splitlines(), lines)
        self.assertIn("by_series", json.loads(self.shell(weekly_check)))

    def test_the_config_for_m4_reads_files_of_that_form(self):
        series = weekly([440, 450])
        (self.folder / "m4").mkdir()
        for name, part, width in [("train", slice(-48), 402), ("test", slice(-48, None), 48)]:
            rows = [[f"V{i + 1}" for i in range(width + 1)]]
            rows += [[key, *values[part], *[""] * width][: width + 1] for key, values in series.items()]
            with open(self.folder / f"m4/Hourly-{name}.csv", "w", newline="") as file:
                csv.writer(file, quoting=csv.QUOTE_ALL).writerows(rows)
        config = Path(__file__).parents[2] / "configs/m4_hourly.json"
        self.gyre("train", config, "--data-dir", ".", "--out", "run", "--threads", "1", "--set", "data.steps=168")
        forecast = column(self.forecast("m4/Hourly-train.csv"), "value_q0.5").reshape(2, 48)
        errors = [
            np.abs(own - values[-48:]).mean() / np.abs(values[24:-48] - values[:-72]).mean()
            for own, values in zip(forecast, series.values(), strict=True)
        ]
        self.assertAlmostEqual(self.scores("--split", "test")["mase"], np.mean(errors), 4)

    def test_its_configs_train(self):
        self.write_long("sales.csv", {key: np.round(values) + 1 for key, values in weekly([140] * 3).items()})
        for config in manual_blocks("forecasting.md", "json"):
            (self.folder / "job.json").write_text(config)
            self.gyre("train", "job.json", "--out", "run", "--overwrite", "--threads", "1", "--set", "train.epochs=1")
            self.assertEqual(len(self.forecast("sales.csv")), 3 * 7)
