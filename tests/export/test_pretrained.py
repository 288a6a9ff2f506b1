"""A model file as a layer of another config."""

import json

import numpy as np
from safetensors.numpy import load_file
from workspace import Workspace, example

SOURCE = [
    {"type": "conv1d", "size": 4, "kernel": 3, "padding": "causal"},
    "batch_norm",
    {"type": "lstm", "size": 4, "initial_state": "learned"},
    "dense",
]
PRETRAINED = {"type": "pretrained", "name": "old", "file": "first"}


class Pretrained(Workspace):
    def outputs(self, run, inputs="numbers", key="output"):
        random = np.random.default_rng(2)
        self.write_lines("new.jsonl", [{"input": example(random, length, inputs)["input"]} for length in (7, 3)])
        return np.concatenate([line[key] for line in self.predict("new.jsonl", run)])

    def weights(self, run):
        return load_file(self.export("safetensors", run=run))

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
        self.gyre("export", "run", "--format", "c", "--stream", "-o", "model.c")
        (self.folder / "main.c").write_text('#include "model.c"\nint main(void) { return model_self_test(); }\n')
        self.run_program("cc", "main.c", "-lm", "-o", "main")
        self.run_program("./main")

    def test_tokens_are_matched_by_name_and_a_softmax_is_undone(self):
        model = [{"type": "embedding", "size": 3}, {"type": "gru", "size": 3}, "dense"]
        self.train(model, inputs="words", target="tags", out="first")
        line = {"input": ["pine", "pine", "oak", "elm", "larch", "alder"]}
        self.write_lines("other", [line | {"target": line["input"]}])
        config = {"data": {"type": "jsonl", "train": "other"}, "loss": "cross_entropy", "train": {"epochs": 0}}
        (self.folder / "job.json").write_text(json.dumps(config | {"model": [PRETRAINED | {"undo": "softmax"}]}))
        self.gyre("train", "job.json", "--out", "run")
        self.write_lines("new.jsonl", [line])
        self.assertEqual(*(self.predict("new.jsonl", run)[0]["output"] for run in ("run", "first")))

    def test_faults_name_their_remedy(self):
        self.train(SOURCE, out="first")
        for model, data, words in [
            ([PRETRAINED], {"scale": "standard"}, ['"scale": "none"']),
            ([{"type": "dense", "size": 2}, PRETRAINED], {}, ["model[1]", '"input"', "3]"]),
            ([PRETRAINED | {"output": "outptu"}], {}, ['"output"?']),
            ([PRETRAINED | {"file": "model.onnx"}], {}, ["model.onnx", "gyre import"]),
        ]:
            self.assert_mentions(self.train(model, data=data, status=2).stderr, *words)
