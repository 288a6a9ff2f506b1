"""Weights, vectors and recordings as other tools save them, against NumPy."""

import json
import wave

import numpy as np
from safetensors.numpy import load_file, save_file
from test_audio import run_cell, run_rtneural
from workspace import Workspace, example

GATES = {"lstm": 4, "gru": 3, "rnn": 1}


def state_dict(kind):
    random = np.random.default_rng(4)
    rows = GATES[kind] * 2
    shapes = {"rnn.weight_ih_l0": (rows, 3), "rnn.weight_hh_l0": (rows, 2), "head.weight": (3, 2)}
    return {name: random.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}


def run_state_dict(kind, weights, inputs):
    from_inputs = np.array(inputs) @ weights["rnn.weight_ih_l0"].T
    return run_cell(kind, from_inputs, weights["rnn.weight_hh_l0"].T, gru_order=(1, 0, 2)) @ weights["head.weight"].T


def keras_layer(type, width, *weights):
    return {"type": type, "activation": "", "shape": [None, None, width], "weights": [w.tolist() for w in weights]}


class OtherTools(Workspace):
    def setUp(self):
        super().setUp()
        self.inputs = example(np.random.default_rng(2), 9)["input"]
        self.write_lines("new.jsonl", [{"input": self.inputs}])

    def assert_predicts(self, model, wanted):
        np.testing.assert_allclose(self.predict("new.jsonl", model)[0]["output"], wanted, rtol=0, atol=1e-5)

    def start_from(self, weights, kind, status=0, in_layers=False, **options):
        save_file(weights, self.folder / "in.safetensors")
        init = {"init": "in.safetensors"}
        options |= init if in_layers else {}
        model = [{"type": kind, "name": "rnn", "size": 2} | options, {"type": "dense", "name": "head"} | options]
        train = {"epochs": 0} | ({} if in_layers else init)
        return self.train(model, data={"scale": "none"}, train=train, status=status).stderr

    def import_file(self, file, status=0):
        (self.folder / "theirs.json").write_text(json.dumps(file))
        return self.gyre("import", "theirs.json", "-o", "imported.safetensors", status=status).stderr

    def write_sound(self, name, samples, rate=44100):
        with wave.open(str(self.folder / name), "wb") as file:
            file.setparams((samples.shape[1], 2, rate, 0, "NONE", ""))
            file.writeframes(samples.astype(np.int16).tobytes())

    def test_weights_without_biases(self):
        for kind in GATES:
            with self.subTest(kind):
                weights = state_dict(kind)
                wanted = run_state_dict(kind, weights, self.inputs)
                self.assert_mentions(self.start_from(weights, kind), "zeros: rnn.bias_hh_l0", "zeros: head.bias")
                self.assert_predicts("run", wanted)
                self.assertNotIn("warning", self.start_from(weights, kind, bias=False))
                self.assert_predicts("run", wanted)
                self.assertEqual(set(load_file(self.export("safetensors"))), set(weights))
                self.assertIn('"bias": false', self.start_from(weights, kind, status=2, in_layers=True))

    def test_masks_are_passed_over_and_quantised_weights_are_not(self):
        weights = state_dict("gru")
        types = (np.uint8, np.int8, np.int16, np.uint32, np.bool_, np.int64)
        masks = {f"rnn.mask{i}": np.ones(3, type) for i, type in enumerate(types)}
        quantised = {"head.weight": np.ones((3, 2), np.int8)}
        for in_layers in (False, True):
            self.start_from(weights | masks, "gru", in_layers=in_layers, bias=False)
            self.assert_predicts("run", run_state_dict("gru", weights, self.inputs))
            refusal = self.start_from(weights | quantised, "gru", status=2, in_layers=in_layers, bias=False)
            self.assert_mentions(refusal, "head.weight", '"I8"', "float32")

    def test_a_state_dict_as_json(self):
        for kind in GATES:
            weights = state_dict(kind)
            file = {name: value.tolist() for name, value in weights.items()}
            self.assertIn(f"({kind}, dense)", self.import_file(file))
            self.assert_predicts("imported.safetensors", run_state_dict(kind, weights, self.inputs))
        self.assertIn("_reverse", self.import_file(file | {"rnn.weight_ih_l0_reverse": [[1]]}, status=2))
        self.assertIn("one chain", self.import_file(file | {"other.weight": [[1]]}, status=2))

    def test_keras_layers_that_do_nothing_in_prediction(self):
        w_ih, w_hh, head = (value.T for value in state_dict("lstm").values())
        start = keras_layer("unknown", 3) | {"shape": [[None, None, 3]]}
        dropouts = [keras_layer("unknown", 2), keras_layer("time-distributed-dense", 2)]
        layers = [start, keras_layer("lstm", 2, w_ih, w_hh), *dropouts, keras_layer("dense", 3, head)]
        self.assertIn("/layers/2", self.import_file({"in_shape": [None, None, 3], "layers": layers}))
        plain = [keras_layer("lstm", 2, w_ih, w_hh, np.zeros(8)), keras_layer("dense", 3, head, np.zeros(3))]
        self.assert_predicts("imported.safetensors", run_rtneural({"layers": plain}, self.inputs))
        for acting in (keras_layer("unknown", 3, np.ones(3)), keras_layer("unknown", 6)):
            self.assertIn("unknown", self.import_file({"in_shape": [None, None, 3], "layers": [acting]}, status=2))

    def test_an_imported_model_keeps_its_sample_rate(self):
        self.write_sound("dry.wav", np.ones((9, 1)))
        file = {"in_shape": [None, None, 1], "layers": [keras_layer("dense", 1, np.ones((1, 1)))]}
        for rate in ({"metadata": {"samplerate": "48000"}}, {"samplerate": 48000.0}, {"sample_rate": 48000}):
            self.import_file(file | rate)
            refusal = self.gyre("predict", "imported.safetensors", "dry.wav", "-o", "wet.wav", status=2).stderr
            self.assert_mentions(refusal, "44100 Hz", "48000 Hz")
        self.assertIn("/metadata/samplerate", self.import_file(file | {"metadata": {"samplerate": "48k"}}))

    def test_init_takes_pairs_with_any_channels(self):
        samples = np.random.default_rng(0).integers(-9999, 9999, (4000, 1))
        for inputs, outputs, skipped in [(1, 2, [0, 0]), (2, 2, [0, 1]), (2, 1, [0])]:
            self.write_sound("dry.wav", samples.repeat(inputs, axis=1))
            self.write_sound("wet.wav", samples.repeat(outputs, axis=1) // 2)
            config = self.gyre("init", "dry.wav", "wet.wav").stdout
            self.assertIn(f'"channels": {skipped}', config)
            (self.folder / "job.json").write_text(config)
            self.gyre("train", "job.json", "--out", "run", "--overwrite", "--threads", "1", "--set", "train.epochs=1")
            self.gyre("predict", "run", "dry.wav", "-o", "out.wav")

    def test_word_vectors_match_in_any_normal_form(self):
        # Form C takes the Bengali and the Hindi letter apart, and joins the French one.
        words = ["\u09df", "\u095b", "e\u0301"]
        (self.folder / "texts").write_text("a\t{}\nb\t{}\nb\t{}\n".format(*words), "utf-8")
        vectors = [f"{word} {number}\n" for number, word in enumerate([*words, "\u00e9"], 1)]
        (self.folder / "vectors").write_text("".join(vectors), "utf-8")
        embedding = {"type": "embedding", "size": 1, "vectors": "vectors", "initializer": "constant"}
        data = {"type": "lines", "train": "texts"}
        self.train([embedding, "pool", "dense"], target="label", data=data, train={"epochs": 0})
        self.assertEqual(sorted(load_file(self.export("safetensors"))["embedding.weight"].flat), [0, 1, 2, 4])

    def test_a_prompt_is_read_in_either_normal_form(self):
        (self.folder / "text").write_text("caf\u00e9 au lait\n" * 9, "utf-8")
        data = {"type": "text", "train": "text", "batch_size": 1}
        self.train([{"type": "embedding", "size": 2}, "dense"], target="tags", data=data)
        joined, apart = (self.gyre("generate", "run", "--prompt", text).stdout for text in ("f\u00e9", "fe\u0301"))
        self.assertEqual(joined, apart)
