"""An exported file in ONNX Runtime, in OpenVINO, and imported again."""

import json
import shutil
import tempfile
import weakref

import numpy as np
import onnx
import onnxruntime
import openvino
from importing import Imported

OPENVINO = openvino.Core()
# Each such call loads the imported model anew.
IMPORTED_CALLS = 4


class Runtime:
    """Gives what ONNX Runtime does, once OpenVINO has given the same."""

    def __init__(self, path):
        onnx.checker.check_model(path, full_check=True)
        self.graph = onnx.load(path).graph
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        self.session = onnxruntime.InferenceSession(path, options)
        self.metadata = self.session.get_modelmeta().custom_metadata_map
        self.openvino_model = OPENVINO.read_model(path)
        self.compile()
        self.names = [output.name for output in self.session.get_outputs()]
        folder = tempfile.mkdtemp()
        weakref.finalize(self, shutil.rmtree, folder)
        self.imported = Imported(path, folder)
        self.imported_calls = 0

    def compile(self):
        # With INFERENCE_NUM_THREADS at 1, OpenVINO would hide the errors of a run.
        settings = {"INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
        self.request = OPENVINO.compile_model(self.openvino_model, "CPU", settings).create_infer_request()

    def fix_sizes(self, inputs):
        """OpenVINO runs other code for fixed sizes. From here on, it takes only those of `inputs`."""
        self.openvino_model.reshape({name: list(value.shape) for name, value in inputs.items()})
        self.compile()

    def in_onnx_runtime(self, inputs):
        return dict(zip(self.names, self.session.run(None, inputs), strict=True))

    def in_openvino(self, inputs):
        outputs = self.request.infer(inputs)
        return {name: outputs[name] for name in self.names}

    def run(self, inputs):
        outputs = self.in_onnx_runtime(inputs)
        for name, other in self.in_openvino(inputs).items():
            message = f"OpenVINO's {name}"
            np.testing.assert_allclose(other, outputs[name], 1e-5, 1e-5, equal_nan=False, err_msg=message, strict=True)
        # An imported model takes no empty inputs.
        if self.imported_calls < IMPORTED_CALLS and all(value.size > 0 for value in inputs.values()):
            self.imported_calls += 1
            for name, other in self.imported.run(inputs).items():
                np.testing.assert_allclose(
                    other, outputs[name], 1e-5, 2e-5, err_msg=f"the import's {name}", strict=True
                )
        return outputs

    def assert_fails(self, inputs, reason):
        for run in (self.in_onnx_runtime, self.in_openvino):
            with np.testing.assert_raises_regex(Exception, reason):
                run(inputs)

    def first_state(self, rows):
        states = [state for state in self.session.get_inputs() if state.name.startswith("state.")]
        return {state.name: np.zeros([rows, *state.shape[1:]], np.float32) for state in states}

    def inputs(self, examples, begin=0, end=None):
        """The steps from `begin` to `end`, padded with what would do harm if it were read."""
        lengths = [len(line["input"][begin:end]) for line in examples]
        inputs = {"lengths": np.array(lengths, np.int32)}
        for field in self.session.get_inputs():
            if field.shape[0] == "steps":
                shape = (max(lengths) if end is None else end - begin, len(examples), *field.shape[2:])
                is_token = field.type == "tensor(int32)"
                steps = inputs[field.name] = np.full(shape, -9, np.int32) if is_token else np.full(shape, np.nan, "f")
                for row in np.flatnonzero(lengths):
                    steps[: lengths[row], row] = self.encode(field, examples[row]["input"][begin:end])
            elif field.name in examples[0]:
                inputs[field.name] = np.array([line[field.name] for line in examples], np.float32)
        return inputs

    def encode(self, field, steps):
        if field.name == "characters":
            alphabet = json.loads(self.metadata["characters.vocabulary"])
            return [[*map(alphabet.index, word), *[0] * (field.shape[2] - len(word))] for word in steps]
        if field.type != "tensor(int32)":
            return steps
        vocabulary = json.loads(self.metadata["vocabulary"])
        return [vocabulary.index(token if token in vocabulary else "<unk>") for token in steps]

    def in_chunks(self, examples, chunk):
        """For a stream: the outputs of each call. To save time, OpenVINO makes only the first calls and a few more."""
        state = self.first_state(len(examples))
        for begin in range(0, max(len(line["input"]) for line in examples), chunk):
            run = self.run if begin // chunk < 40 or begin % 79 == 0 else self.in_onnx_runtime
            outputs = run(self.inputs(examples, begin, begin + chunk) | state)
            state = {name: outputs["next_" + name] for name in state}
            yield outputs

    def streamed(self, examples, chunk):
        parts = [outputs["output"] for outputs in self.in_chunks(examples, chunk)]
        return np.concatenate(parts) if parts[0].ndim == 3 else parts[-1]


def assert_same(got, wanted):
    """`got` is a row of a batch, with zeros where `wanted` has ended."""
    expected = np.zeros_like(got)
    if len(wanted) > 0:
        expected[: len(wanted)] = wanted
    np.testing.assert_allclose(got, expected, rtol=0, atol=1e-5, equal_nan=False)


def assert_rows(output, wanted):
    """`wanted` has a line of `gyre predict` for each row."""
    assert output.shape[-2] == len(wanted)
    for row, line in enumerate(wanted):
        assert_same(output[..., row, :], line["output"])
