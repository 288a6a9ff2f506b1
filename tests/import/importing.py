"""Imports ONNX files and runs them, through the program of driver.cpp, and in ONNX Runtime."""

import atexit
import functools
import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from safetensors import numpy as safetensors


class Refused(Exception):
    pass


@functools.cache
def driver():
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    process = subprocess.Popen(
        [os.environ["GYRE_IMPORT_DRIVER"]], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
    )
    atexit.register(process.communicate)
    return process


def ask(**request):
    process = driver()
    print(json.dumps(request, default=str), file=process.stdin, flush=True)
    line = process.stdout.readline()
    if not line:
        driver.cache_clear()
        raise RuntimeError(f"the driver ended with status {process.wait()}")
    reply = json.loads(line)
    if "error" in reply:
        raise Refused(reply["error"])
    return reply


class Imported:
    def __init__(self, source, folder, shapes=(), constants=(), states=()):
        """`source` is a path or a ModelProto."""
        self.folder = Path(folder)
        self.path = self.folder / "imported.safetensors"
        if isinstance(source, onnx.ModelProto):
            (self.folder / "model.onnx").write_bytes(source.SerializeToString())
            source = self.folder / "model.onnx"
        reply = ask(action="import", file=source, model=self.path, shapes=shapes, constants=constants, states=states)
        self.notes, self.warnings = "\n".join(reply["notes"]), "\n".join(reply["warnings"])

    def call(self, action, inputs):
        path = self.folder / "tensors.safetensors"
        safetensors.save_file({name: np.array(value, order="C") for name, value in inputs.items()}, path)
        ask(action=action, model=self.path, tensors=path)
        return safetensors.load(path.read_bytes())

    def run(self, inputs):
        return self.call("run", inputs)

    def predict(self, inputs):
        return self.call("predict", inputs)

    def stream(self, steps):
        return self.call("stream", {"input": steps.reshape(len(steps), -1).astype("float32")})["output"]


def onnx_runtime(source):
    """A function from inputs to outputs, both by name."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(
        source.SerializeToString() if isinstance(source, onnx.ModelProto) else source, options
    )
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(None, inputs), strict=True))


def declare(name, shape, dtype="float32"):
    return onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def model_of(text, opset=17, **initializers):
    """From a graph, and any functions, in ONNX's text syntax."""
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : {opset}, "local" : 1]>\n{text}')
    for name, value in initializers.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    return model


class ImportTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.random = np.random.default_rng(0)

    def normal(self, *shape):
        return self.random.normal(size=shape).astype("float32")

    def imported(self, source, **flags):
        return Imported(source, self.folder, **flags)

    def assert_same(self, actual, expected, rtol=1e-4, atol=1e-5):
        self.assertEqual(sorted(actual), sorted(expected))
        for name, value in expected.items():
            np.testing.assert_allclose(actual[name], value, rtol=rtol, atol=atol, err_msg=name, strict=True)

    def assert_agrees(self, source, *calls, **flags):
        """Holds `run` to ONNX Runtime, for each dict of inputs."""
        model, reference = self.imported(source, **flags), onnx_runtime(source)
        for inputs in calls:
            self.assert_same(model.run(inputs), reference(inputs))
        return model

    def assert_refused(self, action, *parts):
        with self.assertRaises(Refused) as caught:
            action()
        for part in parts:
            self.assertIn(part, str(caught.exception))
