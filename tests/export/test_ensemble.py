"""An ensemble against the mean of its members, in NumPy."""

import json

import numpy as np
from c_export import Export
from cases import layer
from runtime import Runtime, assert_rows
from series import QUANTILE, WINDOW, Forecasts, column, weekly
from test_decoder import greedy
from workspace import WORDS, example


class Ensembles(Export):
    def join(self, first, second, **options):
        """The ensemble takes the place of a run's model, where the other helpers look for it."""
        self.train(first, out="a", **options)
        self.train(second, out="b", **options)
        return self.make_ensemble()

    def make_ensemble(self):
        (self.folder / "run").mkdir(exist_ok=True)
        return self.gyre("ensemble", "a", "b/model.safetensors", "-o", "run/model.safetensors")

    def examples(self):
        return [json.loads(line) for line in (self.folder / "examples").read_text().splitlines()]

    def mean_of_members(self):
        """Checks that the ensemble predicts it. The rows of all examples, one after another."""
        a, b, both = (
            np.vstack([line["output"] for line in self.predict("examples", run)]) for run in ("a", "b", "run")
        )
        self.assertGreater(np.abs(a - b).max(), 0.01)
        np.testing.assert_allclose(both, (a + b) / 2, atol=1e-5)
        return both

    def scores(self, file="examples"):
        return json.loads(self.gyre("eval", "run", file).stdout)

    def test_numbers_are_averaged_scored_streamed_and_exported(self):
        self.join([layer("lstm", size=4), "dense"], [layer("conv1d", size=3, kernel=2, padding="causal"), "dense"])
        examples = self.examples()
        targets = np.vstack([line["target"] for line in examples])
        errors = self.mean_of_members() - targets
        scores = self.scores()
        self.assertAlmostEqual(scores["mae"], np.abs(errors).mean(), 4)
        self.assertAlmostEqual(scores["loss"], scores["scaled_mse"], 4)

        wanted = self.predict("examples")
        runtime = Runtime(self.export("onnx", "--stream"))
        assert_rows(runtime.streamed(examples[:3], 2), wanted[:3])
        self.export_c()
        self.build()
        self.assert_close(
            self.drive(np.ravel(examples[4]["input"])), 2 * wanted[4]["output"]
        )  # before and after a reset
        self.assertIn("ensemble", self.gyre("export", "run", "--format", "rtneural", "-o", "x", status=2).stderr)

    def test_quantiles_and_deviations_have_the_loss_of_their_mean(self):
        models = [[layer("gru", size=size, output="last"), "dense"] for size in (3, 5)]
        options = {"target": "row", "data": {"scale": "none"}}
        self.join(*models, loss={"type": "quantile", "quantiles": [0.2, 0.5]}, **options)
        targets = np.array([line["target"] for line in self.examples()])
        errors = targets[:, None] - self.mean_of_members().reshape(-1, 2, 3)
        levels = np.array([[0.2], [0.5]])
        self.assertAlmostEqual(self.scores()["loss"], np.maximum(levels * errors, (levels - 1) * errors).mean(), 4)

        self.train(models[0], out="c", loss={"type": "quantile", "quantiles": [0.5, 0.8]}, **options)
        self.assert_mentions(self.gyre("ensemble", "a", "c", "-o", "x", status=2).stderr, "quantiles", "0.5", "0.2")

        self.join(*models, loss="gaussian", **options)
        mean, deviation = np.split(self.mean_of_members(), 2, 1)
        loss = np.log(2 * np.pi * deviation**2) / 2 + ((targets - mean) / deviation) ** 2 / 2
        self.assertAlmostEqual(self.scores()["loss"], loss.mean(), 4)

    def test_probabilities_are_averaged_and_members_can_be_shown(self):
        first = [layer("gru", name="rnn", size=3), "dense"]
        self.join(first, [layer("gru", size=4, bidirectional=True), "dense"], target="tags")
        probabilities = self.mean_of_members()
        targets = np.array([WORDS.index(tag) for line in self.examples() for tag in line["target"]])
        scores = self.scores()
        self.assertAlmostEqual(scores["accuracy"], (probabilities.argmax(1) == targets).mean())
        self.assertAlmostEqual(scores["loss"], -np.log(probabilities[np.arange(len(targets)), targets]).mean(), 4)
        self.assertAlmostEqual(np.log(scores["perplexity"]), scores["loss"], 4)

        def shown(run, name):
            return json.loads(self.gyre("predict", run, "examples", "--show", name).stdout.splitlines()[0])[name]

        np.testing.assert_allclose(shown("run", "member_1.rnn"), shown("a", "rnn"), atol=1e-6)
        np.testing.assert_allclose(shown("run", "member_2"), self.predict("examples", "b")[0]["output"], atol=1e-6)
        self.assertIn(
            "member_2", self.gyre("export", "run", "--format", "onnx", "--stream", "-o", "x", status=2).stderr
        )

    def test_decoders_search_together(self):
        for out, cell in (("a", layer("gru", size=6)), ("b", layer("lstm", size=5))):
            self.train_to_reverse(layer("gru", size=6), layer("decoder", cell=cell), out=out)
        self.make_ensemble()
        (self.folder / "new.txt").write_text("c a b")
        wanted = self.predict("new.txt")[0]
        encoder = Runtime(self.export("onnx"))
        found = greedy(encoder, Runtime(str(self.folder / "model_step.onnx")), [{"input": list("cab")}])[0]
        self.assertAlmostEqual(found["score"], wanted["score"], 4)
        # The search's steps and the graph that is scored must be the same model.
        (self.folder / "one.tsv").write_text(f"c a b\t{wanted['output']}\n")
        scores = self.scores("one.tsv")
        self.assertAlmostEqual(-scores["loss"] * scores["count"], wanted["score"], 3)

    def test_a_column_far_from_zero_keeps_its_digits(self):
        (self.folder / "far.csv").write_text("x\n" + "".join(f"{1e9 + np.sin(t):.4f}\n" for t in range(40)))
        data = {"type": "csv", "train": "far.csv", "targets": ["x"], "steps": 4, "horizon": 1}
        self.join(*([layer("gru", size=size, output="last"), "dense"] for size in (2, 3)), data=data)
        a, b, both = (np.array([line["output"] for line in self.predict("far.csv", run)]) for run in ("a", "b", "run"))
        np.testing.assert_allclose(both - 1e9, (a + b) / 2 - 1e9, atol=1e-4)
        self.assertGreater(np.ptp(both), 0.01)

    def test_members_must_match(self):
        model = [layer("gru", size=3), "pool", "dense"]
        self.train(model, out="a", target="label")
        self.train(model, out="b", target="row")
        refusal = self.gyre("ensemble", "a", "b", "-o", "x", status=2).stderr
        self.assert_mentions(refusal, "b does not match a", "targets")
        self.assertIn("two models", self.gyre("ensemble", "a", "-o", "x", status=2).stderr)
        self.assertIn("also read", self.gyre("ensemble", "a", "b", "-o", "a/model.safetensors", status=2).stderr)
        self.assertFalse((self.folder / "x").exists())

        self.train(model, out="a", target="row", data={"split": {"valid": 0.25}})
        self.assertIn("other splits", self.make_ensemble().stderr)
        self.write_lines("examples", [example(np.random.default_rng(2), 3, target="row")])
        self.mean_of_members()


class EnsemblesOfForecasts(Forecasts):
    def test_the_mean_is_calibrated_anew_and_has_the_members_kind_of_loss(self):
        series = weekly([150] * 4)
        self.write_long("sales.csv", series)
        loss = QUANTILE | {"scale_free": True, "calibrate": True}
        for name, epochs in (("a", 1), ("b", 4)):
            self.fit(WINDOW, loss, {"epochs": epochs}, transform="log", split={"valid": -50})
            (self.folder / "run").rename(self.folder / name)
        (self.folder / "run").mkdir()
        self.assertIn("calibrated", self.gyre("ensemble", "a", "b", "-o", "run/model.safetensors").stderr)
        scores = self.scores()
        self.assertAlmostEqual(scores["coverage"], 0.9, delta=2 / scores["count"])

        def quantiles(run):
            """[series, window, ahead, level], of the windows of the validation split"""
            lines = self.predict("sales.csv", run)
            values = np.array([line["output"] for line in lines]).reshape(4, -1, 3, 3).swapaxes(2, 3)
            return values[:, 100 - 14 : 148 - 14]

        both, mean = np.log(quantiles("run")), np.log((quantiles("a") + quantiles("b")) / 2)
        np.testing.assert_allclose(both[..., 1], mean[..., 1], atol=1e-5)
        factors = np.diff(both) / np.diff(mean)
        np.testing.assert_allclose(factors, np.median(factors), rtol=0.01)
        self.assertGreater(abs(np.median(factors) - 1), 0.01)

        windows = np.lib.stride_tricks.sliding_window_view(np.log(list(series.values())), 17, 1)[:, 100 - 14 :]
        unit = np.abs(windows[..., 7:14] - windows[..., :7]).mean(-1)
        errors = (windows[..., 14:, None] - both) / unit[..., None, None]
        levels = np.array(QUANTILE["quantiles"])
        self.assertAlmostEqual(scores["loss"], np.maximum(levels * errors, (levels - 1) * errors).mean(), 4)

        rows = self.forecast("sales.csv")
        runtime = Runtime(self.export("onnx"))
        exported = runtime.run(runtime.inputs([{"input": values[-14:, None].tolist()} for values in series.values()]))
        np.testing.assert_allclose(exported["output"][:, 6:].ravel(), column(rows, "sold_q0.95"), rtol=1e-4)

        (self.folder / "sales.csv").unlink()
        self.assertIn("--data-dir", self.refusal("ensemble", "a", "b", "-o", "other"))
