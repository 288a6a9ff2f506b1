"""ONNX Runtime against `gyre predict`."""

import json
import re
from pathlib import Path

import onnx
import onnxruntime
from cases import CASES, RECURRENT_OPS, layer
from workspace import WORDS, Workspace, example

import numpy as np

# The lengths of the examples. The first three are also run as full batches.
LENGTHS = [1, 5, 400, 0, 2, 3, 400, 5, 1, 37]
FULL_BATCHES = [[i for i, own in enumerate(LENGTHS) if own == length] for length in LENGTHS[:3]]
BATCHES = [(rows * 17)[:size] for rows in FULL_BATCHES for size in (1, 3, 17)]
BATCHES += [[3], [3, 3, 3], [4, 3, 1], (list(range(len(LENGTHS))) * 2)[:17]]


class Runtime:
    def __init__(self, path):
        onnx.checker.check_model(path, full_check=True)
        self.graph = onnx.load(path).graph
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        self.session = onnxruntime.InferenceSession(path, options)
        self.metadata = self.session.get_modelmeta().custom_metadata_map

    def run(self, inputs):
        names = [output.name for output in self.session.get_outputs()]
        return dict(zip(names, self.session.run(None, inputs), strict=True))

    def first_state(self, rows):
        states = [state for state in self.session.get_inputs() if state.name.startswith("state.")]
        return {state.name: np.zeros([rows, *state.shape[1:]], np.float32) for state in states}

    def inputs(self, examples, begin=0, end=None):
        """The steps from `begin` to `end`, padded with what would do harm if it were read."""
        vocabulary = json.loads(self.metadata.get("vocabulary", "[]"))
        rows = [line["input"][begin:end] for line in examples]
        shape = (max(map(len, rows)) if end is None else end - begin, len(rows))
        steps = np.full(shape, -9, np.int32) if vocabulary else np.full((*shape, 3), np.nan, np.float32)
        for index, row in enumerate(rows):
            if row:
                steps[: len(row), index] = [vocabulary.index(word) for word in row] if vocabulary else row
        inputs = {"input": steps, "lengths": np.array([len(row) for row in rows], np.int32)}
        if any(input.name == "site" for input in self.session.get_inputs()):
            inputs["site"] = np.array([line["site"] for line in examples], np.float32)
        return inputs


def assert_same(got, wanted):
    """`got` is a row of a batch, with zeros where `wanted` has ended."""
    expected = np.zeros_like(got)
    if len(wanted) > 0:
        expected[: len(wanted)] = wanted
    np.testing.assert_allclose(got, expected, rtol=0, atol=1e-5, equal_nan=False)


class Layers(Workspace):
    def compare(self, case):
        self.train(case.model, **case.options)
        random = np.random.default_rng(2)
        examples = [example(random, length, case.options.get("inputs")) for length in LENGTHS]
        if case.options.get("inputs") != "words":
            examples[1]["input"][2][0] = 7.25  # See nearly_rnn.
        self.write_lines("new.jsonl", [{key: line[key] for key in ("input", "site")} for line in examples])
        wanted = self.predict("new.jsonl")

        whole = Runtime(self.export("onnx"))
        self.assertEqual(" ".join(sorted(n.op_type for n in whole.graph.node if n.op_type in RECURRENT_OPS)), case.ops)
        for rows in BATCHES:
            outputs = whole.run(whole.inputs([examples[row] for row in rows]))
            self.assertEqual(set(outputs), {name for name in wanted[0] if not name.endswith("label")})
            for name, output in outputs.items():
                for index, row in enumerate(rows):
                    assert_same(output[..., index, :], wanted[row][name])
        if case.causal:
            self.compare_stream(examples, wanted)
        else:
            refusal = self.gyre("export", "run", "--format", "onnx", "--stream", "-o", "no.onnx", status=2).stderr
            self.assertRegex(refusal, r"at model\[\d\] needs the whole sequence")
            self.assertFalse((self.folder / "no.onnx").exists())

    def compare_stream(self, examples, wanted):
        stream = Runtime(self.export("onnx", "--stream"))
        for rows, chunk in [([2], 1), ([1, 3, 9], 1), (BATCHES[-1], 16)]:
            batch = [examples[row] for row in rows]
            state, parts = stream.first_state(len(rows)), []
            for begin in range(0, max(LENGTHS[row] for row in rows), chunk):
                outputs = stream.run(stream.inputs(batch, begin, begin + chunk) | state)
                state = {name: outputs["next_" + name] for name in state}
                parts.append(outputs["output"])
            output = np.concatenate(parts) if parts[0].ndim == 3 else parts[-1]
            for index, row in enumerate(rows):
                assert_same(output[..., index, :], wanted[row]["output"])

    def test_every_layer_has_a_case_and_is_in_the_manual(self):
        choices = json.loads(self.gyre("schema").stdout)["$defs"]["layer"]["anyOf"]
        registered = {choice["properties"]["type"]["const"] for choice in choices if "properties" in choice}
        self.assertIn("lstm", registered)
        used = {item if isinstance(item, str) else item["type"] for case in CASES.values() for item in flat(case.model)}
        self.assertEqual(registered - used, set())
        manual = (Path(__file__).parents[2] / "docs/export.md").read_text()
        listed = re.findall(r"\w+", " ".join(re.findall(r"^\| (`[^|]*)", manual, re.MULTILINE)))
        self.assertEqual(registered - set(listed), set())


def flat(model):
    for item in model:
        yield item
        if isinstance(item, dict) and isinstance(item.get("layers"), list):
            yield from flat(item["layers"])


for name, case in CASES.items():
    setattr(Layers, f"test_{name}", lambda self, case=case: self.compare(case))


class Interface(Workspace):
    def test_sizes_are_free_and_labels_are_in_the_metadata(self):
        self.train(CASES["embedding"].model, inputs="words", target="tags")
        runtime = Runtime(self.export("onnx"))
        values = [*runtime.session.get_inputs(), *runtime.session.get_outputs()]
        self.assertEqual(
            [(value.name, value.type, value.shape) for value in values],
            [
                ("input", "tensor(int32)", ["steps", "batch"]),
                ("lengths", "tensor(int32)", ["batch"]),
                ("output", "tensor(float)", ["steps", "batch", len(WORDS)]),
            ],
        )
        self.assertEqual(json.loads(runtime.metadata["labels"]), WORDS)
        for token, length in [(-1, 2), (99, 2), (0, 3), (0, -1)]:
            with self.assertRaisesRegex(Exception, "out of range"):
                runtime.run({"input": np.full((2, 1), token, np.int32), "lengths": np.array([length], np.int32)})

    def test_a_language_model_takes_lengths_and_keeps_its_tie(self):
        (self.folder / "text.txt").write_text("the quick brown fox jumps over the lazy dog\n" * 20)
        model = [layer("embedding", size=6), layer("lstm", size=6), layer("dense", tie="embedding")]
        self.train(model, data={"type": "text", "train": "text.txt"}, loss="cross_entropy")
        lines = ["the lazy fox", "dog"]
        (self.folder / "new.txt").write_text("\n".join(lines))
        wanted = self.predict("new.txt")
        examples = [{"input": list(line)} for line in lines]
        runtime = Runtime(self.export("onnx"))
        output = runtime.run(runtime.inputs(examples))["output"]
        for row in range(2):
            assert_same(output[:, row], wanted[row]["output"])
        tables = [tensor.name for tensor in runtime.graph.initializer if sorted(tensor.dims) == [6, output.shape[2]]]
        self.assertEqual(tables, ["embedding.weight"])

        stream = Runtime(self.export("onnx", "--stream"))
        first = stream.run(stream.inputs(examples, 0, 1) | stream.first_state(2))
        state = {name: first["next_" + name] for name in ("state.lstm.h_l0", "state.lstm.c_l0")}
        assert_same(stream.run(stream.inputs(examples, 1, 3) | state)["output"][:, 1], wanted[1]["output"][1:])
        with self.assertRaisesRegex(Exception, "only full rows"):
            stream.run(stream.inputs(examples) | state)

    def test_a_refusal_names_the_layer_and_the_reason(self):
        self.train([layer("in_float64", name="wide"), "dense"])
        refusal = self.gyre("export", "run", "--format", "onnx", "-o", "no.onnx", status=2).stderr
        self.assert_mentions(refusal, '"wide"', "erf in float64")
        self.assertFalse((self.folder / "no.onnx").exists())
        refusal = self.gyre("export", "run", "--format", "npz", "--stream", "-o", "no.npz", status=2).stderr
        self.assert_mentions(refusal, "--stream has no effect")
