"""What PyTorch's two exporters and Keras write, against ONNX Runtime. The scripts in exported/ made the files."""

import re
from pathlib import Path

import numpy as np
import onnx
from importing import ImportTest, onnx_runtime

EXPORTED = sorted((Path(__file__).parent / "exported").glob("*.onnx"))
STREAMS = "keras_(conv_lstm|lstm|gru)|torch_.*_(lstm|rnn|loop|scan)"
# Those whose axes stay as they are. One without a loop has no steps.
STEPS_FIRST = "torch_.*_(rnn|scan|unrolled)"


def inputs_for(model, random, batch, steps):
    """Keras gives its free axes no meaningful names, but has the batch first."""
    inputs = {}
    for declared in model.graph.input:
        tensor = declared.type.tensor_type
        sizes = {"batch": batch, "steps": steps}
        shape = [d.dim_value or sizes.get(d.dim_param, steps if i else batch) for i, d in enumerate(tensor.shape.dim)]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        if declared.name == "lengths":
            values = np.append(random.integers(1, steps + 1, batch - 1), steps)
        elif dtype.kind == "i":
            values = random.integers(5, size=shape)
        else:
            # Steps of zeros are what Keras masks.
            values = random.normal(size=shape) * (random.random([*shape[:-1], 1]) < 0.8)
        inputs[declared.name] = values.astype(dtype)
    return inputs


class Exporters(ImportTest):
    def test_whole_sequences(self):
        for path in (path for path in EXPORTED if "step" not in path.name):
            with self.subTest(path.name):
                model = onnx.load(path)
                calls = [inputs_for(model, self.random, *sizes) for sizes in [(3, 7), (1, 1), (2, 2)]]
                imported = self.assert_agrees(model, *calls)
                self.assertEqual(imported.warnings, "")
                self.assertNotIn("--state", imported.notes)

                def steps_first(x, path=path):
                    return x if re.match(STEPS_FIRST, path.stem) else x.swapaxes(0, 1)

                x, expected = steps_first(calls[0]["x"]), onnx_runtime(model)(calls[0])
                fields = {name: value.astype("int32") for name, value in calls[0].items()} | {"x": x.astype("float32")}
                per_step = {name for name, y in expected.items() if 7 in y.shape}
                expected |= {name: steps_first(expected[name]) for name in per_step}
                if "lengths" in fields:
                    expected["y_lengths"] = fields["lengths"]
                self.assert_same(imported.predict(fields), expected)
                self.assertEqual("it can stream" in imported.notes, bool(re.fullmatch(STREAMS, path.stem)))
                if "it can stream" in imported.notes:
                    last = [(y[-1] if name in per_step else y)[0].ravel() for name, y in expected.items()]
                    np.testing.assert_allclose(imported.stream(x[:, 0])[-1], np.concatenate(last), atol=1e-5)

    def test_files_of_one_step_stream_with_the_flags_that_are_suggested(self):
        paths = [path for path in EXPORTED if "step" in path.name]
        self.assertEqual(len(paths), 3)
        for path in paths:
            with self.subTest(path.name):
                model = onnx.load(path)
                output, *next_states = (declared.name for declared in model.graph.output)
                states = re.findall(r"--state (\S+)", self.imported(model).notes)
                self.assertEqual(states, [f"{name}={after}" for name, after in zip("hc", next_states, strict=True)])
                feed = {name: 0 * value for name, value in inputs_for(model, self.random, 1, 1).items()}
                steps, run, expected = self.normal(6, *feed["x"].shape), onnx_runtime(model), []
                for feed["x"] in steps:
                    y, feed["h"], feed["c"] = run(feed).values()
                    expected.append(y[0])
                imported = self.imported(model, states=states)
                np.testing.assert_allclose(imported.stream(steps), expected, atol=1e-5)
                np.testing.assert_allclose(
                    imported.predict({"x": steps.reshape(6, 1, 3)})[output][:, 0], expected, atol=1e-5
                )
