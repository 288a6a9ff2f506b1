"""Neural Amp Modeler's files, against NumPy that follows the order in which its player reads the weights."""

import json
from pathlib import Path

import numpy as np
from workspace import Workspace, example


def run_nam(file, inputs):
    config, rest = file["config"], list(file["weights"])
    size, x = config["hidden_size"], np.array(inputs)

    def take(*shape):
        return np.array([rest.pop(0) for _ in range(np.prod(shape))]).reshape(shape)

    for _ in range(config["num_layers"]):
        matrix, bias, h, c = take(4 * size, x.shape[1] + size), take(4 * size), take(size), take(size)
        outputs = []
        for step in x:
            gates = (matrix @ np.concatenate([step, h]) + bias).reshape(4, size)
            i, f, _, o = 1 / (1 + np.exp(-gates))
            c = f * c + i * np.tanh(gates[2])
            h = o * np.tanh(c)
            outputs.append(h)
        x = np.array(outputs)
    width = config.get("out_channels", 1)
    y = x @ take(width, size).T + take(width)
    assert not rest
    return y


def nam_file(size=3, layers=2):
    count = 4 * size * (1 + (layers - 1) * size) + layers * (4 * size * (size + 1) + 2 * size) + size + 1
    return {
        "version": "0.5.4",
        "architecture": "LSTM",
        "config": {"input_size": 1, "hidden_size": size, "num_layers": layers},
        "weights": np.random.default_rng(0).uniform(-1, 1, count).astype(np.float32).tolist(),
        "sample_rate": 48000,
    }


class Nam(Workspace):
    def import_file(self, file, status=0):
        (self.folder / "amp.nam").write_text(json.dumps(file))
        return self.gyre("import", "amp.nam", "-o", "amp.safetensors", status=status).stderr

    def assert_plays(self, model, file, inputs):
        self.write_lines("new.jsonl", [{"input": inputs}])
        np.testing.assert_allclose(self.predict("new.jsonl", model)[0]["output"], run_nam(file, inputs), atol=1e-5)

    def test_a_file_goes_in_and_comes_out_the_same(self):
        file = nam_file()
        self.assertIn("loudness", self.import_file(file | {"metadata": {"loudness": -20}}))
        self.assert_plays("amp.safetensors", file, np.sin(np.arange(30.0))[:, None].tolist())
        again = json.loads(Path(self.export("nam", run="amp.safetensors")).read_text())
        np.testing.assert_array_equal(np.float32(again.pop("weights")), np.float32(file.pop("weights")))
        self.assertEqual(again, file)

    def test_a_trained_model_with_several_channels(self):
        self.train([{"type": "lstm", "size": 2, "layers": 2}, {"type": "lstm", "size": 2, "bias": False}, "dense"])
        file = json.loads(Path(self.export("nam")).read_text())
        inputs = example(np.random.default_rng(2), 20)["input"]
        self.assert_plays("run", file, inputs)
        self.import_file(file)
        self.assert_plays("amp.safetensors", file, inputs)

    def test_what_the_format_cannot_hold_is_refused(self):
        lstm = {"type": "lstm", "size": 2}
        for model, data, reason in [
            ([lstm, "dense", {"type": "skip"}], {}, "no skip"),
            ([lstm, "dense"], {"scale": "standard"}, "no scalers"),
            ([lstm, lstm | {"size": 3}, "dense"], {}, "one size"),
            ([lstm | {"peepholes": True}, "dense"], {}, "peepholes"),
        ]:
            self.train(model, data=data, train={"epochs": 0})
            self.assertIn(reason, self.gyre("export", "run", "--format", "nam", "-o", "no.nam", status=2).stderr)

    def test_other_files_are_refused(self):
        file = nam_file()
        for change, words in [
            ({"architecture": "WaveNet"}, ["/architecture", "WaveNet"]),
            ({"version": "0.4.0"}, ["/version"]),
            ({"weights": file["weights"][1:]}, ["/weights", str(len(file["weights"]))]),
            ({"config": {"input_size": 1, "hidden_size": 65536, "num_layers": 65536}}, ["/weights"]),
        ]:
            self.assert_mentions(self.import_file(file | change, status=2), *words)
