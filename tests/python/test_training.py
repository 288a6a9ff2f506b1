import io
import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from samples import TABLE_JOB, loads, sequences

import gyre

JOB = {"model": [{"type": "gru", "size": 4}, "dense"], "loss": "mse", "train": {"epochs": 6}}
ENDLESS = JOB | {"train": {"epochs": 10**6}}


def weights_of(model):
    model.export("weights.npz")
    with np.load("weights.npz") as arrays:
        return dict(arrays)


def test_arrays_train_as_their_npz_file_does(program):
    x, y = sequences()
    lengths = np.arange(20) % 7 + 1
    np.savez("data.npz", x=x.swapaxes(0, 1), y=y.swapaxes(0, 1), lengths=lengths)
    Path("job.json").write_text(json.dumps(JOB | {"data": {"type": "numpy", "train": "data.npz"}}))
    program("train", "job.json", "--out", "native", "--threads", 1)
    ours = gyre.train(JOB, train=(x, y, lengths), quiet=True, threads=1)
    np.testing.assert_equal(weights_of(ours), weights_of(gyre.load("native")))
    assert ours.evaluate((x, y, lengths)) == json.loads(program("eval", "native", "data.npz", "--threads", 1))


@pytest.mark.parametrize(
    ("y", "loss", "shape"),
    [
        (np.zeros(20), "mse", (20, 1)),
        (np.zeros((20, 2)), "mse", (20, 2)),
        (np.zeros((7, 20)), "mse", (7, 20, 1)),
        (np.arange(20) % 3, "cross_entropy", (20, 3)),
        (np.arange(140).reshape(7, 20) % 3, "cross_entropy", (7, 20, 3)),
        (np.array(["up", "down"] * 10, object), "cross_entropy", (20, 2)),
    ],
)
def test_each_kind_of_target(y, loss, shape):
    x, _ = sequences()
    cell = {"type": "gru", "size": 4, "output": "sequence" if len(shape) == 3 else "last"}
    model = gyre.train(JOB | {"model": [cell, "dense"], "loss": loss}, train=(x, y), valid=(x, y), quiet=True)
    assert model.predict(x).shape == shape


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ((np.zeros((20, 7, 3)), np.zeros(20)), "swapaxes"),
        ((np.zeros((7, 20, 3), complex), np.zeros(20)), "complex"),
        ((*sequences(), np.full(20, 8)), "lengths from 0 to 7"),
        (np.zeros((7, 20, 3)), "a tuple"),
    ],
)
def test_arrays_that_do_not_fit_are_refused(data, message):
    with pytest.raises(gyre.Error, match=message):
        gyre.train(JOB, train=data)


def test_a_fault_has_the_commands_message(program):
    Path("job.json").write_text(json.dumps(JOB | {"data": "adding", "trian": {}}))
    with pytest.raises(gyre.Error) as raised:
        gyre.train("job.json")
    assert program("train", "job.json", status=2) == f"error: {raised.value}\n"
    with pytest.raises(gyre.Error, match="--overwrite"):
        gyre.train(JOB, train=sequences(), overwirte=True)


def test_a_callback_stops_a_run_that_then_resumes_to_the_same_weights():
    options = {"train": sequences(), "quiet": True, "threads": 1}
    steps = []
    gyre.train(JOB, "parts", on_step=lambda record: steps.append(record["step"]) or record["step"] == 3, **options)
    assert steps == [1, 2, 3]
    evaluations = []
    resumed = gyre.train(JOB, "parts", resume=True, on_evaluation=evaluations.append, **options)
    assert [record["step"] for record in evaluations] == [4, 5, 6]
    assert [record["step"] for record in resumed.history] == [1, 2, 3, 4, 5, 6]
    np.testing.assert_equal(weights_of(resumed), weights_of(gyre.train(JOB, "whole", **options)))


def test_an_exception_in_a_callback_is_raised_after_a_checkpoint():
    with pytest.raises(ZeroDivisionError):
        gyre.train(ENDLESS, "run", train=sequences(), on_evaluation=lambda record: 1 / 0, quiet=True)
    assert Path("run/checkpoint.safetensors").exists()


def test_ctrl_c_leaves_a_checkpoint_and_pythons_handler():
    # That this thread runs at all shows that training has released the GIL.
    def interrupt():
        while not Path("run/config.json").exists():
            threading.Event().wait(0.01)
        os.kill(os.getpid(), signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        threading.Thread(target=interrupt, daemon=True).start()
        with pytest.raises(KeyboardInterrupt):
            gyre.train(ENDLESS, "run", train=sequences(), quiet=True, threads=1)
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
    finally:
        signal.signal(signal.SIGINT, before)
    assert Path("run/checkpoint.safetensors").exists()
    assert "Interrupted" in Path("run/train.log").read_text()


def test_threads_train_side_by_side_with_their_own_data_and_logs():
    def run(number):
        x, y = sequences()
        return gyre.train(JOB, f"run{number}", train=(x, y * (number % 2 + 1)), quiet=True, threads=1)

    with ThreadPoolExecutor(4) as pool:
        outputs = [model.predict(sequences()[0]) for model in pool.map(run, range(4))]
    np.testing.assert_array_equal(outputs[0], outputs[2])
    assert not np.array_equal(outputs[0], outputs[1])
    assert all(Path(f"run{i}/train.log").read_text().count("Finished") == 1 for i in range(4))


def test_a_notebook_shows_a_bar_and_the_report(monkeypatch):
    output = type("OutStream", (io.StringIO,), {"__module__": "ipykernel.iostream"})()
    monkeypatch.setattr(sys, "stderr", output)
    model = gyre.train(ENDLESS, train=sequences(), on_step=lambda record: "%" in output.getvalue(), threads=1)
    assert "\repoch " in output.getvalue()
    assert "&lt;svg" in model._repr_html_()


def test_warnings_are_pythons_and_point_at_the_caller():
    with pytest.warns(UserWarning) as caught:
        gyre.check(TABLE_JOB, train=loads().drop(index=range(3, 6)))
    assert caught[0].filename == __file__


def test_a_language_model_trains_on_lines_and_generates(program):
    language = {"data": {"type": "text", "steps": 8, "batch_size": 2}, "loss": "cross_entropy", "train": {"epochs": 1}}
    language["model"] = [{"type": "embedding", "size": 4}, {"type": "gru", "size": 4}, "dense"]
    model = gyre.train(language, "run", train=["-abc cab"] * 20, quiet=True)
    native = program("generate", "run", "--prompt", "-a", "--length", 30, "--seed", 3)
    assert model.generate("-a", length=30, seed=3) + "\n" == native
    assert len(model.generate(length=5)) == 5
    tokens = np.array([list("cab")]).T
    positions = np.array([[model.inputs["input"]["labels"].index(c)] for c in "cab"])
    np.testing.assert_array_equal(model.predict(tokens), model.predict(positions))


def test_the_other_commands(program, forecaster, regressor):
    assert gyre.schema() == json.loads(program("schema"))
    assert gyre.report(forecaster, regressor.folder) == program("report", forecaster.folder, regressor.folder)
    assert "trainable" in gyre.check(JOB, train=sequences())
    assert "--resume" in gyre.command("train", help=True)
    module = subprocess.run([sys.executable, "-m", "gyre", "eval", "nowhere"], capture_output=True, text=True)
    assert (module.returncode, module.stderr) == (2, program("eval", "nowhere", status=2))


def test_the_import_loads_no_other_package():
    code = "import sys, gyre; print(sorted({'numpy', 'pandas', 'torch'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_an_ensemble_gives_the_mean_of_its_members():
    x, y = sequences()
    # Each run replaces the file of the one before.
    members = [gyre.train(JOB | {"seed": seed}, "run", train=(x, y), quiet=True, overwrite=True) for seed in (1, 2, 3)]
    mean = gyre.ensemble(*members[:2], "run", output="mean.safetensors")
    np.testing.assert_allclose(mean.predict(x), np.mean([member.predict(x) for member in members], 0), atol=1e-5)
