import ast
import gc
import json
import multiprocessing
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from samples import sequences

import gyre

X, _ = sequences()


def test_arrays_and_records_give_what_the_command_gives(program, regressor):
    lengths = np.arange(20) % 7 + 1
    np.savez("x.npz", x=X.swapaxes(0, 1), lengths=lengths)
    lines = [json.loads(line) for line in program("predict", regressor.path, "x.npz", "--threads", 1).splitlines()]
    assert regressor.predict("x.npz") == lines
    y = regressor.predict(X, lengths=lengths)
    for row, line in enumerate(lines):
        np.testing.assert_allclose(y[: lengths[row], row], line["output"], atol=1e-5)
    np.testing.assert_array_equal(regressor.run({"input": X, "lengths": lengths})["output"], y)


def unaligned(x):
    return np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


FORMS = [
    lambda x: x.astype("float64"),
    lambda x: x.astype("float16"),
    lambda x: x.astype(">f4"),
    lambda x: x.astype("int8"),
    lambda x: np.repeat(x, 2, -1)[..., ::2],
    lambda x: np.ascontiguousarray(x[..., ::-1])[..., ::-1],
    np.asfortranarray,
    unaligned,
    np.ndarray.tolist,
]


@pytest.mark.parametrize("form", FORMS)
def test_any_type_and_layout_gives_the_same(regressor, form):
    x = X.round()
    np.testing.assert_array_equal(regressor.predict(form(x)), regressor.predict(x))
    np.testing.assert_array_equal(regressor.stream().step(form(x[0, 0])), regressor.stream().step(x[0, 0]))


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (X.astype(complex), {}, "real numbers"),
        (X[..., :2], {}, "7, 20, 2"),
        (X[0], {}, "20, 3"),
        ([[[1, 2, 3]], [[1]]], {}, "not an array"),
        (np.ma.masked_less(X, 0), {}, "masked"),
        (None, {}, "real numbers"),
        ({"inptu": X}, {}, "inptu"),
        (X, {"lengths": np.full(20, 8)}, "from 0 to 7"),
        (X, {"lengths": np.full(20, 2**32 + 1)}, "32 bits"),
        (X, {"lengths": np.full(20, 1.5)}, "whole numbers"),
        (X, {"show": "rnn"}, "not for arrays"),
    ],
)
def test_what_does_not_fit_is_refused(regressor, x, options, message):
    with pytest.raises(gyre.Error, match=message):
        regressor.predict(x, **options)


def test_a_stream_follows_predict_and_can_be_saved(regressor):
    stream, other = regressor.stream(), regressor.stream()
    first = [stream.step(x) for x in X[:4, 0]]
    other.restore(stream.save())
    steps = np.array(first + [other.step(x) for x in X[4:, 0]])
    np.testing.assert_allclose(steps, regressor.predict(X)[:, 0], atol=1e-5)
    stream.reset()
    np.testing.assert_array_equal(stream.step(X[0, 0]), first[0])
    for misuse in (lambda: stream.step(X[0]), lambda: stream.step("abc"), lambda: stream.restore(b"x")):
        with pytest.raises(gyre.Error):
            misuse()


def test_nothing_needs_what_it_came_from(regressor):
    shutil.copy(regressor.path, "copy.safetensors")
    model = gyre.load(Path("copy.safetensors"))
    Path("copy.safetensors").unlink()
    model.export("model.onnx")
    y, stream = model.predict(X), model.stream()
    model.predict(X + 1)[...] = 0
    del model
    gc.collect()
    np.testing.assert_allclose(y, regressor.predict(X), atol=1e-6)
    np.testing.assert_allclose(stream.step(X[0, 0]), y[0, 0], atol=1e-5)


def test_a_missing_or_damaged_file_is_an_error(regressor):
    Path("cut.safetensors").write_bytes(Path(regressor.path).read_bytes()[:-9])
    for path in ("cut.safetensors", "nowhere"):
        with pytest.raises(gyre.Error, match=path):
            gyre.load(path)


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_and_processes_share_a_model(regressor, method):
    model = gyre.load(regressor.folder, threads=2)
    inputs = [sequences(200, 16)[0] + i for i in range(4)]
    wanted = [model.predict(x) for x in inputs]
    with ThreadPoolExecutor(4) as threads:
        np.testing.assert_array_equal(list(threads.map(model.predict, inputs)), wanted)
    with multiprocessing.get_context(method).Pool(1) as processes:
        np.testing.assert_array_equal(processes.map_async(model.predict, inputs).get(120), wanted)
    assert str(pickle.loads(pickle.dumps(gyre.Error("fault")))) == "fault"


def test_quantize_writes_and_scores_what_the_command_does(program):
    x, y = sequences()
    config = {"model": [{"type": "gru", "size": 16}, "dense"], "loss": "mse", "train": {"epochs": 1}}
    model = gyre.train(config, "run", train=(x, y), valid=(x, y), quiet=True, threads=1)
    np.savez("data.npz", x=x.swapaxes(0, 1), y=y.swapaxes(0, 1))
    native = json.loads(program("quantize", "run", "data.npz", "-o", "native.safetensors", "--threads", 1))
    assert model.quantize("small.safetensors") == model.quantize("small.safetensors", (x, y)) == native
    small = gyre.load("small.safetensors").predict(x)
    np.testing.assert_array_equal(small, gyre.load("native.safetensors").predict(x))
    assert 0 < np.abs(small - model.predict(x)).max() < 0.1


def test_the_stubs_name_what_the_extension_has():
    def names_in(body):
        return {node.target.id if isinstance(node, ast.AnnAssign) else getattr(node, "name", "_") for node in body}

    def public(names):
        return {name for name in names if not name.startswith("_")}

    stubs = ast.parse(Path(gyre.__file__).with_name("_core.pyi").read_text()).body
    assert public(names_in(stubs)) == public(vars(gyre._core))
    for node in stubs:
        if isinstance(node, ast.ClassDef):
            assert public(names_in(node.body)) == public(vars(getattr(gyre._core, node.name)))


def test_an_imported_onnx_model_runs_by_its_own_names(regressor):
    regressor.export("whole.onnx")
    whole = gyre.import_model("whole.onnx", "whole.safetensors")
    inputs = {"input": X.astype("float64"), "lengths": np.full(20, 7)}
    np.testing.assert_allclose(whole.run(inputs)["output"], regressor.predict(X), atol=1e-5)
