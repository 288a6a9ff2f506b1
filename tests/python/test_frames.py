"""A frame gives what the native program gives for its CSV file."""

import io
import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from samples import TABLE_JOB, changed, loads

import gyre
from gyre import _frames


def trained(config, frame, out="run"):
    return gyre.train(config, out, train=frame, quiet=True, threads=1)


def read(path, **options):
    return pd.read_csv(path, converters={"load": float}, **options)


def test_training_scores_predictions_and_forecasts_equal_the_commands(program, forecaster):
    frame = loads()
    frame.to_csv("loads.csv", index=False)
    Path("job.json").write_text(json.dumps(changed(TABLE_JOB, train="loads.csv")))
    program("train", "job.json", "--out", "native", "--threads", 1)
    assert forecaster.evaluate() == json.loads(program("eval", "native", "--threads", 1))
    assert forecaster.evaluate(frame) == json.loads(program("eval", "native", "loads.csv", "--threads", 1))
    for command in ("predict", "forecast"):
        program(command, "native", "loads.csv", "-o", "out.csv", "--threads", 1)
        ours = getattr(forecaster, command)(frame)
        pd.testing.assert_frame_equal(ours, read("out.csv", parse_dates=["time"]), check_exact=True)
        pd.testing.assert_frame_equal(getattr(forecaster, command)("loads.csv"), read("out.csv"), check_exact=True)


@pytest.mark.parametrize("decimal", ".,")
def test_each_type_of_column_is_written_as_pandas_writes_it(decimal):
    random = np.random.default_rng(0)
    edges = [0, -0.0, 1, 1e-4, 9.9e-5, 1e5, 1e6, 1e15, 1e16, np.inf, -np.inf, np.nan]
    numbers = np.concatenate([edges, random.normal(size=288) * 10.0 ** random.integers(-20, 20, 288)])
    times = pd.Series(pd.date_range("2024-03-20", periods=300, freq="7h")).mask(lambda times: times.index == 5)
    columns = {
        "float64": numbers,
        "float32": numbers.astype("float32"),
        "int": random.integers(-(2**63), 2**63, 300),
        "nullable": pd.array([1, None, 3] * 100, "Int64"),
        "bool": numbers > 0,
        'a "text", too': ["a,b", 'c"', "d\ne", " é", None, ""] * 50,
        "mixed": [1, True, "1", None] * 75,
        "category": pd.Categorical([10, 20, None] * 100),
        "time": times,
        "day": times.dt.normalize(),
        "date": times.dt.date,
        "zoned": times.dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin"),
        "zoned day": times.dt.normalize().dt.tz_localize("America/St_Johns"),
        "period": times.dt.to_period("M"),
    }
    for frame in (pd.DataFrame(columns), pd.DataFrame({"alone": numbers})):
        wanted = io.BytesIO()
        frame.to_csv(wanted, index=False, decimal=decimal)
        assert _frames.table_bytes(frame, {"decimal": decimal}).splitlines() == wanted.getvalue().splitlines()


def test_no_file_is_written_for_a_frame_or_a_config():
    model = gyre.train(TABLE_JOB, train=loads(), quiet=True)
    model.forecast(loads())
    assert {str(path.parent) for path in Path().rglob("*") if path.is_file()} == {"runs/1"}
    assert gyre.train(TABLE_JOB, train=loads(), quiet=True).folder == os.path.abspath("runs/2")


def test_an_index_serves_as_columns(forecaster):
    frame = loads()
    wanted = forecaster.forecast(frame)
    for other in (frame.set_index(["site", "time"]), frame.set_index("time").rename_axis(None), frame.sample(frac=1)):
        ours = forecaster.forecast(other).sort_values(["site", "time"], ignore_index=True)
        pd.testing.assert_frame_equal(ours, wanted, check_exact=True)
    assert list(frame.columns) == ["time", "site", "load", "heat"]


@pytest.mark.parametrize(
    ("start", "freq", "zone"),
    [("2024-03-27 08:00", "h", "Europe/Berlin"), ("2024-01-01", "D", "Europe/Berlin"), ("2015-01-01", "MS", None)],
)
def test_the_future_goes_on_in_the_frames_zone_when_the_clocks_change(start, freq, zone):
    frame = loads(start, freq, zone)
    future = trained(TABLE_JOB, frame).forecast(frame)
    assert future["time"].dtype == frame["time"].dtype
    assert list(future["time"]) == 2 * list(pd.date_range(start, periods=93, freq=freq, tz=zone)[90:])


@pytest.mark.parametrize(
    ("freq", "form"),
    [("QS", lambda times: times.dt.to_period("Q")), ("D", lambda times: times.dt.date), ("h", pd.Categorical)],
)
def test_periods_dates_and_categorical_times_go_on_in_their_type(freq, form):
    frame = loads("2015-01-01", freq).assign(time=lambda f: form(f["time"]))
    future = trained(TABLE_JOB, frame).forecast(frame)
    wanted = list(form(pd.Series(pd.date_range("2015-01-01", periods=93, freq=freq)[90:])))
    assert [(type(time), time) for time in future["time"][:3]] == [(type(time), time) for time in wanted]


def test_a_wide_frame_gives_what_the_long_one_gives():
    long = loads(sites=("007", "8"))[["site", "time", "load"]]
    wide = long.pivot(index="site", columns="time", values="load").rename_axis(None)
    config = changed(TABLE_JOB, inputs=None)
    wanted = trained(config, long, "long").forecast(long)
    ours = trained(changed(config, layout="wide", series=None), wide, "wide").forecast(wide)
    pd.testing.assert_frame_equal(ours, wanted.rename(columns={"site": "series"}), check_exact=True)


@pytest.mark.parametrize("sites", [("007", "NA"), (3, 11), ("-a", 'b,"c"\n'), ("=x", "é")])
@pytest.mark.parametrize("categorical", [False, True])
def test_series_keep_their_names_and_type(forecaster, sites, categorical):
    frame = loads(sites=sites)
    if categorical:
        frame["site"] = frame["site"].astype("category")
    future = forecaster.forecast(frame)
    assert future["site"].dtype == frame["site"].dtype
    assert set(future["site"]) == set(sites)


def test_a_categorical_column_is_a_category_even_if_it_holds_numbers():
    frame = loads()
    frame["heat"] = pd.Categorical(np.arange(len(frame)) % 3 * 10)
    assert trained(TABLE_JOB, frame).inputs["input"]["shape"] == [4]


def test_labels_come_back_as_they_were_given():
    frame = loads().assign(high=lambda f: f["heat"] > 0)
    config = changed(TABLE_JOB, targets="high", horizon=None) | {"loss": "cross_entropy"}
    config["model"] = [{"type": "gru", "size": 6}, "dense"]
    result = trained(config, frame).predict(frame)
    assert result["high"].dtype == bool
    assert list(result["high"]) == list(result["high=True"] > result["high=False"])


@pytest.mark.parametrize("time_format", ["%d.%m.%Y %H:%M", "unix_seconds"])
def test_a_model_of_a_file_with_another_layout_reads_frames(time_format):
    frame = loads()
    seconds = (frame["time"] - pd.Timestamp(0)).dt.total_seconds().astype(int)
    spelt = frame.assign(time=seconds if time_format == "unix_seconds" else frame["time"].dt.strftime(time_format))
    text = "Messwerte für März\nzweite Zeile\n" + spelt.to_csv(index=False, sep=";", decimal=",")
    Path("de.csv").write_text(text, encoding="cp1252")
    layout = {"delimiter": ";", "decimal": ",", "skip_rows": 2, "encoding": "windows-1252", "time_format": time_format}
    model = trained(changed(TABLE_JOB, **layout), "de.csv")
    ours, of_file = model.predict(frame), model.predict("de.csv")
    assert list(ours["load"]) == list(of_file["load"])
    assert list(model.forecast(frame)["time"][:3]) == list(pd.date_range("2024-03-01", periods=93, freq="h")[90:])


def test_digits_beyond_float32_are_kept():
    frame = loads().assign(load=lambda f: f["load"] + 1e10)
    model = trained(TABLE_JOB, frame)
    window = frame[["load", "heat"]].to_numpy()[82:90, None]
    np.testing.assert_allclose(model.predict(window)[0] - 1e10, model.forecast(frame)["load"][:3] - 1e10, atol=1e-3)


def test_a_fault_names_the_row_and_leaves_no_folder():
    frame = loads().astype({"heat": object})
    frame.loc[17, "heat"] = "warm"
    with pytest.raises(gyre.Error, match=r'<train>, row 17: "heat" holds "warm"'):
        gyre.train(TABLE_JOB, train=frame)
    assert os.listdir("runs") == []
    with pytest.raises(gyre.Error, match='no column "heat"'):
        gyre.check(TABLE_JOB, train=frame.drop(columns="heat"))
    with pytest.raises(gyre.Error, match="read_parquet"):
        gyre.check(TABLE_JOB, train=Path("loads.PARQUET"))


def test_data_that_was_in_memory_is_asked_for_and_can_be_given_again(program, forecaster):
    assert "given from Python" in program("eval", forecaster.folder, status=2)
    assert gyre.load(forecaster.folder, train=loads(), threads=1).evaluate() == forecaster.evaluate()
    with pytest.raises(gyre.Error, match="not trained with such data"):
        gyre.load(forecaster.folder, test=loads())


def test_tune_backtest_and_refit_equal_the_commands(program, forecaster):
    config = TABLE_JOB | {"search": {"model.gru.size": [2, 3, 4]}}
    loads().to_csv("loads.csv", index=False)
    Path("job.json").write_text(json.dumps(changed(config, train="loads.csv")))
    options = {"train": loads(), "quiet": True, "threads": 2}
    search = gyre.tune(config, 3, **options)
    native = program("tune", "job.json", "--trials", 3, "--out", "native")
    assert search == json.loads(native.replace("native", "runs/1_tune"))
    assert "trainable" in gyre.check(search["best"], train=loads())

    native = program("backtest", "job.json", "--folds", 2, "--threads", 2)
    assert gyre.backtest(config, 2, **options)["mean"] == json.loads(native)["mean"]

    program("train", "job.json", "--threads", 1)
    program("refit", "runs/job", "--threads", 1)
    ours = gyre.refit(forecaster, "refit", quiet=True, threads=1).forecast(loads())
    pd.testing.assert_frame_equal(ours, gyre.load("runs/job_refit", threads=1).forecast(loads()), check_exact=True)


def test_init_guesses_a_config_that_trains():
    config = gyre.init(loads(), targets="load")
    assert (config["data"]["time"], config["data"]["series"]) == ("time", "site")
    assert len(gyre.train(config, train=loads(), set={"train.epochs": 1}, quiet=True).forecast(loads())) >= 2
