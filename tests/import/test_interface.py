"""The command, its flags, and the forms in which an imported model runs."""

import contextlib
import importlib.util
import json
import os
import re
import subprocess
import unittest
from pathlib import Path

import numpy as np
import onnx
from importing import ImportTest, model_of, onnx_runtime
from safetensors import numpy as safetensors

MANUAL = Path(__file__).parents[2] / "docs/import.md"
STEP = """g (float[batch, width] input, float[1, batch, 4] state, int64 sr) => (
    float[batch, 1] output, float[1, batch, 4] stateN) {
  rate = Cast<to = 1>(sr)
  scaled = Div(input, rate)
  x = Unsqueeze(scaled, first)
  y, stateN = GRU<hidden_size = 4>(x, W, R, , , state)
  h = Squeeze(stateN, first)
  product = MatMul(h, head)
  output = Add(product, bias)
}"""
BATCH_FIRST = """g (float[{batch}, {steps}, 3] x) => (float[{batch}, {steps}, 4] all, float[{batch}, 4] last) {{
  t = Transpose<perm = [1, 0, 2]>(x)
  y, h = GRU<hidden_size = 4, direction = "{direction}">(t, W, R)
  flat = Squeeze(y, second)
  all = Transpose<perm = [1, 0, 2]>(flat)
  last = Squeeze(h, first)
}}"""


class Interface(ImportTest):
    def recurrent(self, text, width=3):
        weights = {"W": self.normal(1, 12, width), "R": self.normal(1, 12, 4), "head": self.normal(4, 1)}
        return model_of(text, first=[0], second=[1], bias=self.normal(1), **weights)

    def gyre(self, *arguments, status=0):
        done = subprocess.run([os.environ["GYRE"], *arguments], cwd=self.folder, capture_output=True, text=True)
        self.assertEqual(done.returncode, status, done.stderr)
        return done

    def stream_flags(self):
        return {"shapes": ["input=1,3"], "constants": ["sr=2"], "states": ["state=stateN"]}

    def stepped(self, model, steps):
        run, state, outputs = onnx_runtime(model), np.zeros((1, 1, 4), "float32"), []
        for step in steps:
            results = run({"input": step[None], "state": state, "sr": np.array(2)})
            state = results["stateN"]
            outputs.append(results["output"][0])
        return np.array(outputs)

    def test_a_stream_runs_by_steps_as_a_whole_and_by_name(self):
        model = self.recurrent(STEP)
        imported, x = self.imported(model, **self.stream_flags()), self.normal(9, 2, 3)
        expected = np.stack([self.stepped(model, x[:, row]) for row in range(2)], 1)
        self.assert_same({"output": imported.stream(x[:, 1])}, {"output": expected[:, 1]})
        for call in (imported.predict, imported.run):
            self.assert_same(call({"input": x}), {"output": expected})
        state = imported.run({"input": x[0, :1]})["stateN"]
        np.testing.assert_allclose(imported.run({"input": x[1, :1], "state": state})["output"], expected[1, :1], 1e-4)
        self.assertEqual(set(safetensors.load_file(imported.path)), {"W", "R", "head", "bias"})

    def test_state_is_pointed_out(self):
        self.assertIn("add --state state=stateN, and --constant sr=", self.imported(self.recurrent(STEP)).notes)
        plain = self.recurrent(BATCH_FIRST.format(batch="n", steps="t", direction="forward"))
        self.assertNotIn("--state", self.imported(plain).notes)

    def test_steps_and_batch_are_found(self):
        for batch, steps, direction in [
            ("n", "t", "forward"),
            (1, "t", "forward"),
            (1, 6, "forward"),
            ("n", 6, "forward"),
            (1, "t", "reverse"),
        ]:
            with self.subTest(batch=batch, steps=steps, direction=direction):
                model = self.recurrent(BATCH_FIRST.format(batch=batch, steps=steps, direction=direction))
                x = self.normal(6, 3, 3)
                imported = self.assert_agrees(model, {"x": x[None, :, 0]})
                rows = [onnx_runtime(model)({"x": x[None, :, row]}) for row in range(3)]
                expected = {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}
                self.assert_same(imported.predict({"x": x}), expected | {"all": expected["all"].swapaxes(0, 1)})
                if steps == 6:
                    self.assert_refused(lambda m=imported, x=x: m.predict({"x": x[:5]}), "fixed number of steps")
                if steps == "t" and direction == "forward":
                    np.testing.assert_allclose(imported.stream(x[:, 2])[:, :4], expected["all"][2], atol=1e-5)
                else:
                    self.assert_refused(lambda m=imported, x=x: m.stream(x[:, 2]), "needs the whole sequence")

    def test_tokens_must_be_whole_numbers(self):
        model = model_of("g (int64[batch, seq] ids) => (y) { y = Gather(table, ids) }", table=self.normal(5, 2))
        imported, ids = self.imported(model), np.array([[1, 4, 0]])
        expected = onnx_runtime(model)({"ids": ids})["y"]
        self.assert_same(imported.run({"ids": ids.astype("float32")}), {"y": expected})
        self.assert_same(imported.predict({"ids": ids.T.astype("float32")}), {"y": expected.swapaxes(0, 1)})
        self.assert_refused(lambda: imported.run({"ids": ids + 0.5}), "cannot hold")
        self.assert_refused(lambda: imported.predict({"ids": (ids.T + 0.5).astype("float32")}), "whole numbers")

    def test_a_file_without_steps_and_batch_runs_only_by_name(self):
        imported = self.assert_agrees(
            model_of("g (float[a, b, c] x) => (y) { y = Relu(x) }"), {"x": self.normal(2, 3, 4)}
        )
        self.assertIn("only by its ONNX names", imported.notes)
        self.assert_refused(lambda: imported.predict({"x": self.normal(2, 3, 4)}), "only run takes it")
        self.assert_refused(lambda: imported.run({"z": self.normal(2, 3, 4)}), 'no input "z"')
        self.assert_refused(lambda: imported.run({"x": self.normal(2, 3)}), "float32[a, b, c]")
        self.assert_refused(lambda: imported.run({"x": self.normal(2, 0, 1)}), "must not be empty")
        for command in (["export", "--format", "c", "-o", "m.c"], ["predict", "x.jsonl"], ["generate"]):
            self.assertIn("only run takes it", self.gyre(command[0], imported.path, *command[1:], status=2).stderr)

    def test_other_formats_get_a_remedy(self):
        for arguments, remedy in [(["m.PT"], "export the model to ONNX"), (["m.nam", "--state=a=b"], "only for ONNX")]:
            self.assertIn(remedy, self.gyre("import", *arguments, "-o", "m.safetensors", status=2).stderr)

    def test_bad_flags(self):
        model = self.recurrent(STEP)
        for change, *parts in [
            ({"shapes": ["imput=1,3"]}, 'did you mean "input"'),
            ({"shapes": ["input"]}, "write it as INPUT=1,576"),
            ({"shapes": ["input=1,-3"]}, '"-3" is no size'),
            ({"shapes": ["input=3"]}, "[batch,width]"),
            ({"shapes": ["input=1,3", "state=1,1,5"]}, "cannot change"),
            ({"shapes": ["input=1,3", "input=1,3"]}, "has a shape already"),
            ({"shapes": []}, "--shape input="),
            ({"shapes": ["input=1,5"]}, "(GRU)", '"input" [1, 5]'),
            ({"constants": ["sr=0.5"]}, "int64, which cannot hold 0.5"),
            ({"constants": ["sr=fast"]}, "is no number"),
            ({"constants": ["sr=1,2"]}, "2 numbers"),
            ({"states": ["state=stateM"]}, 'did you mean "stateN"'),
            ({"states": ["state=output"]}, "float32[1, 1, 4]", "float32[1, 1]"),
            ({"states": ["state=stateN", "sr=output"]}, "a constant or a state already"),
        ]:
            with self.subTest(change):
                flags = self.stream_flags() | change
                self.assert_refused(lambda flags=flags: self.imported(model, **flags), *parts)

    def test_gyres_own_files_predict_as_their_models_do(self):
        inputs = [self.normal(steps, 2).tolist() for steps in (5, 9, 4)]
        (self.folder / "new.jsonl").write_text("".join(json.dumps({"input": x}) + "\n" for x in inputs))
        for options, per_step in [({"bidirectional": True, "output": "last"}, False), ({}, True)]:
            with self.subTest(options):
                lines = ({"input": x, "target": x if per_step else x[0]} for x in inputs)
                (self.folder / "x.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
                config = {
                    "data": {"type": "jsonl", "train": "x.jsonl", "valid": "x.jsonl"},
                    "model": [{"type": "lstm", "size": 3, **options}, "dense"],
                    "loss": "mse",
                    "train": {"epochs": 1},
                }
                (self.folder / "job.json").write_text(json.dumps(config))
                self.gyre("train", "job.json", "--out", "run", "--overwrite", "--threads", "1")
                self.gyre("export", "run", "--format", "onnx", "-o", "run.onnx")
                self.gyre("import", "run.onnx", "-o", "again.safetensors")
                results = (self.gyre("predict", path, "new.jsonl").stdout for path in ("again.safetensors", "run"))
                for actual, expected in zip(*map(str.splitlines, results), strict=True):
                    np.testing.assert_allclose(json.loads(actual)["output"], json.loads(expected)["output"], atol=1e-5)

    def test_an_output_may_bring_its_own_lengths(self):
        model = model_of(
            """g (float[steps, batch, 1] x, int32[batch] lengths) => (y, y_lengths) {
              y = Slice(x, second, end)
              y_lengths = Sub(lengths, one)
            }""",
            second=[1],
            end=[2**62],
            one=np.int32(1),
        )
        (self.folder / "x.jsonl").write_text('{"x": [[1], [2], [3]]}\n{"x": [[4], [5]]}\n')
        lines = self.gyre("predict", self.imported(model).path, "x.jsonl").stdout.splitlines()
        self.assertEqual([json.loads(line) for line in lines], [{"y": [[2], [3]]}, {"y": [[5]]}])

    def test_the_manuals_command_then_predict_and_export(self):
        manual = MANUAL.read_text()
        command = re.search(r"```sh\ngyre (import .*?)```", manual, re.DOTALL)[1].replace("\\\n", "").split()
        model, x = self.recurrent(STEP, 576), self.normal(5, 576) * 300
        onnx.save(model, self.folder / command[1])
        self.assertIn("it can stream", self.gyre(*command).stderr)
        path, expected = command[command.index("-o") + 1], self.stepped(model, x / 8000)

        (self.folder / "x.jsonl").write_text(json.dumps({"input": x.tolist()}))
        np.testing.assert_allclose(
            json.loads(self.gyre("predict", path, "x.jsonl").stdout)["output"], expected, atol=1e-5
        )
        self.gyre("export", path, "--format", "onnx", "-o", "again.onnx")
        again = onnx_runtime(str(self.folder / "again.onnx"))({"input": x[:, None], "lengths": np.array([5], "int32")})
        np.testing.assert_allclose(again["output"][:, 0], expected, atol=1e-5)

    @unittest.skipUnless(importlib.util.find_spec("gyre"), "the build has no Python package")
    def test_the_manuals_python(self):
        model = self.recurrent(STEP, 576)
        imported = self.imported(model, **self.stream_flags() | {"shapes": ["input=1,576"]})
        imported.path.rename(self.folder / "silero.safetensors")
        names = {}
        with contextlib.chdir(self.folder):
            exec("".join(re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)), names)
        expected = self.stepped(model, names["frames"])
        np.testing.assert_allclose(names["speech"], expected, atol=1e-5)
        np.testing.assert_allclose(names["whole"][:, 0], expected, atol=1e-5)
        np.testing.assert_allclose(names["second"]["output"], expected[1:2], atol=1e-5)
