"""RTNeural's and GuitarML's files, against NumPy that follows their loaders' equations."""

import json
import shlex
import wave
from pathlib import Path

import numpy as np
from cases import CASES, case, layer
from workspace import Workspace, example, manual_blocks

SKIP = layer("skip", channels=[0])


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


ACTIVATIONS = {
    "": lambda x: x,
    "tanh": np.tanh,
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": sigmoid,
    "softmax": lambda x: np.exp(x) / np.exp(x).sum(-1, keepdims=True),
    "elu": lambda x: np.where(x > 0, x, np.expm1(x)),
}


def run_cell(kind, from_inputs, recurrent, bias=0, gru_order=(0, 1, 2)):
    """`gru_order` gives the places of the update gate, the reset gate and the candidate."""
    h = c = np.zeros(len(recurrent))
    outputs = []
    for a in from_inputs:
        b = h @ recurrent + bias
        if kind == "lstm":
            i, f, g, o = np.split(a + b, 4)
            c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
            h = sigmoid(o) * np.tanh(c)
        elif kind == "gru":
            a, b = (part.reshape(3, -1)[list(gru_order)] for part in (a, b))
            update, reset = sigmoid(a[:2] + b[:2])
            h = update * h + (1 - update) * np.tanh(a[2] + reset * b[2])
        else:
            h = np.tanh(a + b)
        outputs.append(h)
    return np.array(outputs)


def run_rtneural(file, inputs):
    x = inputs = np.array(inputs)
    for entry in file["layers"]:
        kind, w = entry["type"], [np.array(weight) for weight in entry["weights"]]
        if kind == "lstm":
            x = run_cell(kind, x @ w[0] + w[2], w[1])
        elif kind == "gru":
            x = run_cell(kind, x @ w[0] + w[2][0], w[1], w[2][1])
        elif kind == "prelu":
            x = np.where(x > 0, x, x * w[0][0])
        elif kind == "batchnorm":
            x = w[0] * (x - w[2]) / np.sqrt(w[3] + entry["epsilon"]) + w[1]
        else:
            if kind == "conv1d":
                dilation = entry["dilation"][0]
                padded = np.pad(x, [((entry["kernel_size"][0] - 1) * dilation, 0), (0, 0)])
                x = sum(padded[i * dilation :][: len(x)] @ tap for i, tap in enumerate(w[0])) + w[1]
            elif kind != "activation":
                x = x @ w[0] + w[1]
            x = ACTIVATIONS[entry["activation"]](x)
        assert x.shape[1] == entry["shape"][-1]
    return x + (inputs[:, : file["in_skip"]] if "in_skip" in file else 0)


def run_guitarml(file, inputs):
    x = inputs = np.array(inputs)
    data, weights = file["model_data"], {name: np.array(value) for name, value in file["state_dict"].items()}
    for level in range(data["num_layers"]):
        w_ih, w_hh, b_ih, b_hh = (weights[f"rec.{a}_{b}_l{level}"] for a in ("weight", "bias") for b in ("ih", "hh"))
        x = run_cell(data["unit_type"].lower(), x @ w_ih.T + b_ih, w_hh.T, b_hh, gru_order=(1, 0, 2))
    return x @ weights["lin.weight"].T + weights["lin.bias"] + inputs[:, : data["skip"]]


class Formats(Workspace):
    def setUp(self):
        super().setUp()
        self.inputs = example(np.random.default_rng(2), 50)["input"]
        self.write_lines("new.jsonl", [{"input": self.inputs}])

    def assert_predicts(self, model, wanted):
        np.testing.assert_allclose(self.predict("new.jsonl", model)[0]["output"], wanted, rtol=0, atol=1e-5)

    def import_file(self, file, status=0):
        (self.folder / "theirs.json").write_text(json.dumps(file))
        return self.gyre("import", "theirs.json", "-o", "imported.safetensors", status=status).stderr

    def there_and_back(self, format, run):
        file = json.loads(Path(self.export(format)).read_text())
        self.assert_predicts("run", run(file, self.inputs))
        self.import_file(file)
        self.assert_predicts("imported.safetensors", run(file, self.inputs))
        return file

    def refusal(self, format):
        text = self.gyre("export", "run", "--format", format, "-o", "no.json", status=2).stderr
        self.assertFalse((self.folder / "no.json").exists())
        return text

    def train_amplifier(self, model):
        self.write_lines("amp.jsonl", [{"input": self.inputs, "target": [row[1:2] for row in self.inputs]}])
        self.train(model, data={"train": "amp.jsonl"})

    def test_rtneural_holds_each_of_its_layers(self):
        convolution = layer("conv1d", size=4, kernel=3, dilation=2, padding="causal", activation="elu")
        chain = [convolution, "tanh", "batch_norm", layer("prelu", per_channel=True), "dropout", "leaky_relu", "prelu"]
        for each in [
            CASES["lstm"],
            case(layer("lstm", size=4, bias=False), layer("gru", size=4, bias=False)),
            case(layer("gru", size=4, layers=2), layer("penalty", l2=0.1), "relu", data={"scale": "standard"}),
            case(*chain, layer("dense", size=5, bias=False, activation="sigmoid"), target="tags"),
        ]:
            with self.subTest(each.model):
                self.train(each.model, **each.options)
                self.there_and_back("rtneural", run_rtneural)

    def test_a_convolution_in_groups_is_imported(self):
        taps = np.random.default_rng(3).normal(size=(2, 1, 6))
        entry = {"type": "conv1d", "activation": "", "shape": [None, None, 6], "kernel_size": [2], "dilation": [3]}
        grouped = entry | {"groups": 3, "weights": [taps.tolist(), [1] * 6]}
        self.import_file({"in_shape": [None, None, 3], "layers": [grouped]})
        whole = entry | {"weights": [taps * np.eye(3).repeat(2, axis=1), [1] * 6]}
        self.assert_predicts("imported.safetensors", run_rtneural({"layers": [whole]}, self.inputs))
        with open(self.export("rtneural", run="imported.safetensors")) as file:
            (again,) = json.load(file)["layers"]
        self.assertEqual(again["groups"], 3)
        np.testing.assert_allclose(again["weights"][0], taps, rtol=1e-6)

    def test_the_skip_is_added_once(self):
        for cell in [layer("lstm", size=4), layer("gru", size=4, layers=2), layer("rnn", size=4, bias=False)]:
            with self.subTest(cell):
                self.train_amplifier([cell, "dense", SKIP])
                file = self.there_and_back("guitarml", run_guitarml)
        file["model_data"]["skip"] = 0
        self.assertIn("plug-ins would add one", self.import_file(file))
        file["model_data"]["skip"] = 1
        self.assert_predicts("imported.safetensors", run_guitarml(file, self.inputs) - np.array(self.inputs)[:, :1])
        self.train_amplifier([layer("gru", size=4), "dense", SKIP])
        self.there_and_back("rtneural", run_rtneural)
        self.assertIn("must add the input", self.gyre("export", "run", "--format", "rtneural", "-o", "x.json").stderr)

    def test_what_a_format_cannot_hold_is_refused(self):
        for name, reason in {
            "lstm_peepholes": "initial_state|peepholes",
            "lstm_zoneout": "zoneout",
            "lstm_projection": "reverse|projection",
            "gru_reset_before": '"reset": "before"',
            "gru_last": '"output": "last"',
            "cell": 'no "cell"',
            "conv1d_same": "causal",
            "activations": "one chain",
            "embedding": "not a row of numbers",
            "standard_scaler": "gaussian",
        }.items():
            with self.subTest(name):
                self.train(CASES[name].model, **CASES[name].options)
                self.assertRegex(self.refusal("rtneural"), reason)
        for model, reason in [
            ([layer("lstm", size=4), "dense"], "always add the input"),
            ([layer("lstm", size=4), "dense", layer("skip", channels=[1])], "first channels"),
            ([layer("lstm", size=4), "dense", SKIP, SKIP], "follows a skip"),
            ([layer("lstm", size=4), layer("dense", activation="tanh"), SKIP], "no activation"),
            ([layer("rnn", name="cell", size=4, activation="relu"), "dense", SKIP], '"cell".*"relu"'),
        ]:
            with self.subTest(model):
                self.train_amplifier(model)
                self.assertRegex(self.refusal("guitarml"), reason)

    def test_a_faulty_file_is_refused_with_the_place(self):
        dense = {"type": "dense", "shape": [None, None, 1], "weights": [[[1], [2]], [0]]}
        for change, parts in [
            ({"type": "conv2d"}, ["/layers/0/type", "conv2d"]),
            ({"activation": "gelu"}, ["/layers/0/activation", "gelu"]),
            ({"weights": [[[1]], [0]]}, ["/layers/0/weights/0", "[2, 1]"]),
            ({"weights": [[[1], [1e39]], [0]]}, ["/layers/0/weights/0", "float32"]),
            ({"shape": [None, None, 10**9]}, ["/layers/0/shape", "65536"]),
        ]:
            refusal = self.import_file({"in_shape": [None, None, 2], "layers": [dense | change]}, status=2)
            self.assert_mentions(refusal, "theirs.json", *parts)
        self.assertIn("neither", self.import_file([], status=2))
        self.assertFalse((self.folder / "imported.safetensors").exists())

    def train_on_sound(self, size, controls, rate=44100, out="run"):
        with wave.open(str(self.folder / "dry.wav"), "wb") as file:
            file.setparams((1, 2, rate, 0, "NONE", ""))
            file.writeframes(np.random.default_rng(0).integers(-9999, 9999, 1500, np.int16).tobytes())
        pair = {"input": "dry.wav", "target": "dry.wav", "controls": controls}
        settings = {"data.train": [pair], "data.valid": None, "data.test": None, "data.batch_size": 1}
        settings |= {"data.delay": 0, "train.epochs": 0} | ({"model.rec.size": size} if size else {})
        options = [f"--set={name}={json.dumps(value)}" for name, value in settings.items()]
        config = Path(__file__).parents[2] / "configs/proteus.json"
        self.gyre("train", config, "--data-dir", ".", "--out", out, "--overwrite", *options)

    def test_the_export_says_which_plug_in_a_model_fits(self):
        for size, controls, rate, words in [
            (None, {"a": 0.5}, 44100, "it fits Proteus"),
            (None, {"a": 5}, 44100, "knobs run from 0 to 1"),
            (20, {"a": 0.5, "b": 1}, 44100, "it fits NeuralPi"),
            (None, {"a": 0.5, "b": 1}, 44100, "fits no"),
            (None, {}, 48000, "fits no"),
        ]:
            self.train_on_sound(size, controls, rate)
            self.assertIn(words, self.gyre("export", "run", "--format", "guitarml", "-o", "x.json").stderr)

    def test_the_manuals_commands(self):
        self.train(CASES["lstm"].model, out="runs/mine")
        for run in ("runs/amp", "runs/proteus"):
            self.train_on_sound(None, {"gain": 0.7}, out=run)
        # test_cortex_m.py has those of the firmware.
        blocks = [block for block in manual_blocks("embedded.md", "sh") if "firmware" not in block]
        for command in "".join(blocks).splitlines():
            self.gyre(*shlex.split(command)[1:])
        self.gyre("predict", "runs/proteus", "dry.wav", "--control", "gain=0.7", "-o", "own.wav")
        imported, own = ((self.folder / name).read_bytes()[-2000:] for name in ("wet.wav", "own.wav"))
        np.testing.assert_allclose(np.frombuffer(imported, np.float32), np.frombuffer(own, np.float32), atol=1e-6)

        pair = {"input": "dry.wav", "target": "dry.wav", "delay": 0}
        scores = []
        for model, control in [("runs/proteus", "gain"), ("capture.safetensors", "control_1")]:
            (self.folder / "pairs.json").write_text(json.dumps([pair | {"controls": {control: 0.7}}]))
            scores.append(json.loads(self.gyre("eval", model, "pairs.json").stdout))
        for name in ("count", "mse", "error_to_signal"):
            np.testing.assert_allclose(scores[1][name], scores[0][name], rtol=1e-5)
        self.assertIn("Name a file", self.gyre("eval", "capture.safetensors", status=2).stderr)
