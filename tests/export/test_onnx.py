"""ONNX Runtime and OpenVINO against `gyre predict`."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from cases import CASES, RECURRENT_OPS, layer
from runtime import Runtime, assert_rows, assert_same
from workspace import WORDS, Workspace, example

# The lengths of the examples. The first three are also run as full batches.
LENGTHS = [1, 5, 400, 0, 2, 3, 400, 5, 1, 37]
FULL_BATCHES = [[i for i, own in enumerate(LENGTHS) if own == length] for length in LENGTHS[:3]]
BATCHES = [(rows * 17)[:size] for rows in FULL_BATCHES for size in (1, 3, 17)]
BATCHES += [[3], [3, 3, 3], [4, 3, 1], (list(range(len(LENGTHS))) * 2)[:17]]


class Layers(Workspace):
    def compare(self, case):
        self.train(case.model, **case.options)
        random = np.random.default_rng(2)
        examples = [example(random, length, case.options.get("inputs"), "tags") for length in LENGTHS]
        if "inputs" not in case.options:
            examples[1]["input"][2][0] = 7.25  # See nearly_rnn.
        if case.options.get("data", {}).get("type") == "tagged":
            self.write_tagged("new.txt", examples)
            lines = iter(self.predict("new.txt"))
            wanted = [next(lines) if length > 0 else {"output": []} for length in LENGTHS]
        else:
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
        if case.ops:
            no_rows = {
                name: value[:, :0] if value.ndim > 1 and name != "site" else value[:0]
                for name, value in whole.inputs(examples[:2]).items()
            }
            self.assertEqual({output.shape[-2] for output in whole.run(no_rows).values()}, {0})
        if case.causal:
            self.compare_stream(examples, wanted)
        else:
            refusal = self.gyre("export", "run", "--format", "onnx", "--stream", "-o", "no.onnx", status=2).stderr
            self.assertRegex(refusal, r"at model\[\d\]\S* needs the whole sequence")
            self.assertFalse((self.folder / "no.onnx").exists())

    def compare_stream(self, examples, wanted):
        stream = Runtime(self.export("onnx", "--stream"))
        for rows, chunk in [([2], 1), ([1, 3, 9], 1), (BATCHES[-1], 16)]:
            assert_rows(stream.streamed([examples[row] for row in rows], chunk), [wanted[row] for row in rows])

    def test_every_layer_has_a_case_and_is_in_the_manual(self):
        choices = json.loads(self.gyre("schema").stdout)["$defs"]["layer"]["anyOf"]
        registered = {choice["properties"]["type"]["const"] for choice in choices if "properties" in choice}
        self.assertIn("lstm", registered)
        used = {item if isinstance(item, str) else item["type"] for case in CASES.values() for item in flat(case.model)}
        self.assertEqual(registered - used, {"decoder", "pretrained"}, "add a case; these two have their own tests")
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
            inputs = {"input": np.full((2, 1), token, np.int32), "lengths": np.array([length], np.int32)}
            runtime.assert_fails(inputs, "out of range")

    def test_onnx_runtime_runs_peepholes_as_one_op(self):
        self.train(CASES["lstm_peepholes"].model)
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(self.folder / "loaded.onnx")
        onnxruntime.InferenceSession(self.export("onnx"), options)
        ops = [node.op_type for node in onnx.load(options.optimized_model_filepath).graph.node]
        self.assertEqual([op for op in ops if op in RECURRENT_OPS], ["LSTM"])

    def test_a_refusal_names_the_layer_and_the_reason(self):
        self.train([layer("erf_in_float64", name="wide"), "dense"])
        refusal = self.gyre("export", "run", "--format", "onnx", "-o", "no.onnx", status=2).stderr
        self.assert_mentions(refusal, '"wide"', "erf in float64")
        self.assertFalse((self.folder / "no.onnx").exists())
        refusal = self.gyre("export", "run", "--format", "npz", "--stream", "-o", "no.npz", status=2).stderr
        self.assert_mentions(refusal, "--stream has no effect")
