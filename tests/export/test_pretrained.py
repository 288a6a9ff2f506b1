"""A model file as a layer of another config."""

import json

import numpy as np
import onnx
from importing import model_of, onnx_runtime
from safetensors.numpy import load_file
from workspace import Workspace, example, manual_blocks

SOURCE = [
    {"type": "conv1d", "size": 4, "kernel": 3, "padding": "causal"},
    "batch_norm",
    {"type": "lstm", "size": 4, "initial_state": "learned"},
    "dense",
]
PRETRAINED = {"type": "pretrained", "name": "old", "file": "first"}
DETECTOR = """
detector (float[1, 1, 16] x, float[1, 4] h) => (float[1, 1] speech, float[1, 4] next) {
  a = Conv <strides = [4]> (x, real)
  b = Conv <strides = [4]> (x, imaginary)
  aa = Mul(a, a)
  bb = Mul(b, b)
  power = Add(aa, bb)
  magnitude = Sqrt(power)
  bands = Flatten(magnitude)
  heard = MatMul(bands, w)
  remembered = MatMul(h, u)
  both = Add(heard, remembered)
  next = Tanh(both)
  logit = Gemm(next, head, bias)
  speech = Sigmoid(logit)
}"""


class Pretrained(Workspace):
    def outputs(self, run, inputs="numbers", key="output"):
        random = np.random.default_rng(2)
        self.write_lines("new.jsonl", [{"input": example(random, length, inputs)["input"]} for length in (7, 3)])
        return np.concatenate([line[key] for line in self.predict("new.jsonl", run)])

    def weights(self, run):
        return load_file(self.export("safetensors", run=run))

    def assert_c_passes_its_test(self, run):
        self.gyre("export", run, "--format", "c", "--stream", "-o", "model.c")
        (self.folder / "main.c").write_text('#include "model.c"\nint main(void) { return model_self_test(); }\n')
        self.run_program("cc", "main.c", "-lm", "-o", "main")
        self.run_program("./main")

    def test_it_starts_as_the_model_and_learns_as_the_model_would(self):
        self.train(SOURCE[:1] + SOURCE[2:], data={"scale": "standard"}, out="first")
        self.train([PRETRAINED], train={"epochs": 0})
        np.testing.assert_allclose(self.outputs("run"), self.outputs("first"), atol=1e-5)

        self.train(SOURCE[:1] + SOURCE[2:], out="first")
        self.train([PRETRAINED])
        self.train(SOURCE[:1] + SOURCE[2:], train={"init": "first"}, out="again")
        self.assertGreater(abs(self.outputs("run") - self.outputs("first")).max(), 0.01)
        np.testing.assert_allclose(self.outputs("run"), self.outputs("again"), atol=1e-4)

    def test_frozen_weights_and_statistics_stay(self):
        self.train(SOURCE, out="first")
        before = self.weights("first")
        for frozen in (True, False):
            self.train([PRETRAINED | {"frozen": frozen}, "dense"])
            after = self.weights("run")
            for name, value in before.items():
                self.assertEqual(np.array_equal(after["old." + name], value), frozen or "running" in name, name)

    def test_the_new_model_streams_without_the_old_file(self):
        self.train(SOURCE, out="first")
        self.train([PRETRAINED, {"type": "gru", "size": 3}, "dense"])
        (self.folder / "first/model.safetensors").unlink()
        self.assert_c_passes_its_test("run")

    def test_an_imported_detector_learns_from_rows_with_silence_and_padding(self):
        random = np.random.default_rng(3)
        shapes = {"real": (3, 1, 8), "imaginary": (3, 1, 8), "w": (9, 4), "u": (4, 4), "head": (4, 1), "bias": (1,)}
        weights = {name: random.normal(0, 0.3, shape).astype("float32") for name, shape in shapes.items()}
        detector = model_of(DETECTOR, **weights)
        onnx.save(detector, self.folder / "detector.onnx")
        self.gyre("import", "detector.onnx", "-o", "silero.safetensors", "--state", "h=next")
        self.assert_c_passes_its_test("silero.safetensors")

        targets = [random.integers(0, 2, (4 + i % 5, 1)) for i in range(24)]
        lines = [{"input": (t * random.normal(size=(len(t), 16))).tolist(), "target": t.tolist()} for t in targets]
        self.write_lines("frames.jsonl", lines)
        config = json.loads(next(block for block in manual_blocks("export.md", "json") if "pretrained" in block))
        config["data"] = {"type": "jsonl", "train": "frames.jsonl", "batch_size": 8, "scale": "none"}

        def trained(epochs):
            config["train"] = {"epochs": epochs, "optimizer": {"type": "adam", "learning_rate": 0.1}}
            (self.folder / "job.json").write_text(json.dumps(config))
            done = self.gyre("train", "job.json", "--out", "run", "--overwrite", "--profile")
            return done.stdout + done.stderr, np.concatenate([line["output"] for line in self.predict("frames.jsonl")])

        expected, step = [], onnx_runtime(detector)
        for line in lines:
            outputs = {"next": np.zeros((1, 4), "float32")}
            for frame in line["input"]:
                outputs = step({"x": np.float32([[frame]]), "h": outputs["next"]})
                expected.append(outputs["speech"][0])
        np.testing.assert_allclose(trained(0)[1], expected, atol=1e-5)
        log, speech = trained(10)
        self.assertNotIn("skipped", log)
        self.assertRegex(log, r"before: .*product \[9, 4\]")
        np.testing.assert_array_equal(speech > 0.5, np.concatenate(targets))
        self.assert_c_passes_its_test("run")
        exported = onnx_runtime(self.export("onnx"))
        frames = np.float32(lines[0]["input"])[:, None]
        output = exported({"input": frames, "lengths": np.int32([len(frames)])})["output"]
        np.testing.assert_allclose(output[:, 0], speech[: len(frames)], atol=1e-5)

    def test_tokens_are_matched_by_name_and_a_softmax_is_undone(self):
        model = [{"type": "embedding", "size": 3}, {"type": "gru", "size": 3}, "dense"]
        self.train(model, inputs="words", target="tags", out="first")
        line = {"input": ["pine", "pine", "oak", "elm", "larch", "alder"]}
        self.write_lines("other", [line | {"target": line["input"]}])
        config = {"data": {"type": "jsonl", "train": "other"}, "loss": "cross_entropy", "train": {"epochs": 0}}
        (self.folder / "job.json").write_text(json.dumps(config | {"model": [PRETRAINED | {"undo": "softmax"}]}))
        self.gyre("train", "job.json", "--out", "run")
        self.write_lines("new.jsonl", [line])
        new, old = (self.predict("new.jsonl", run)[0]["output"] for run in ("run", "first"))
        np.testing.assert_allclose(new, old, atol=1e-6)

    def test_faults_name_their_remedy(self):
        self.train(SOURCE, out="first")
        for model, data, words in [
            ([PRETRAINED], {"scale": "standard"}, ['"scale": "none"']),
            ([{"type": "dense", "size": 2}, PRETRAINED], {}, ["model[1]", '"input"', "3]"]),
            ([PRETRAINED | {"output": "outptu"}], {}, ['"output"?']),
            ([PRETRAINED | {"file": "model.onnx"}], {}, ["model.onnx", "gyre import"]),
        ]:
            self.assert_mentions(self.train(model, data=data, status=2).stderr, *words)
