"""Scores of classes, balanced weights, thresholds, and init's config for a small set."""

import json

import numpy as np
from c_export import Export
from class_cases import CASES, rows_of
from runtime import Runtime
from safetensors.numpy import save_file
from workspace import Workspace, manual_blocks


class GivenProbabilities(Export):
    """The model's logits are its inputs, so a test decides the probabilities."""

    def learn(self, logits, labels, loss="cross_entropy", out="run", status=0, **train):
        classes = logits.shape[1]
        save_file({"head.weight": np.eye(classes, dtype="f")}, self.folder / "identity.safetensors")
        self.write_lines("given", rows_of(logits, labels))
        config = {
            "data": {"type": "jsonl", "train": "given", "valid": "given", "scale": "none"},
            "model": ["pool", {"type": "dense", "name": "head", "bias": False}],
            "loss": loss,
            "train": {"init": "identity.safetensors", "epochs": 0} | train,
        }
        (self.folder / "config.json").write_text(json.dumps(config))
        return self.gyre("train", "config.json", "--out", out, "--overwrite", "--threads", "1", status=status).stderr

    def scores(self, model="run", *file):
        return json.loads(self.gyre("eval", model, *file).stdout)

    def test_scores_are_those_of_scikit_learn(self):
        for name, case in CASES.items():
            with self.subTest(name):
                self.learn(*case.data(), **case.train)
                scores = self.scores()
                self.assertEqual(scores["confusion"], case.wanted["confusion"])
                for metric in case.wanted.keys() - {"confusion"}:
                    self.assertAlmostEqual(scores[metric], case.wanted[metric], 7, metric)
                self.assertEqual([one["count"] for one in scores["classes"]], np.sum(scores["confusion"], 1).tolist())

    def test_the_areas_stay_close_where_probabilities_are_joined(self):
        """With 200 classes, each keeps 5,000 distinct probabilities."""
        random = np.random.default_rng(3)
        labels = np.r_[np.arange(200), random.integers(0, 200, 11_800)]
        x = labels / 200 + random.normal(0, 0.2, len(labels))
        self.write_lines("many", [{"input": [a], "target": int(b)} for a, b in zip(x, labels, strict=True)])
        centres = np.arange(200, dtype="f") / 200
        save_file({"dense.weight": 9 * centres[:, None], "dense.bias": -4.5 * centres**2}, self.folder / "w")
        data = {"train": "many", "scale": "none", "batch_size": 500}
        self.train(["pool", "dense"], data=data, loss="cross_entropy", train={"init": "w", "epochs": 0})
        odds = np.exp(9 * np.outer(x, centres) - 4.5 * centres**2)
        ranks = (odds / odds.sum(1, keepdims=True)).argsort(0).argsort(0)
        counts = np.bincount(labels)
        sums = np.bincount(labels, ranks[np.arange(len(x)), labels])
        areas = (sums - counts * (counts - 1) / 2) / (counts * (len(x) - counts))
        self.assertAlmostEqual(self.scores("run", "many")["roc_auc"], areas.mean(), delta=1e-4)

    def test_balanced_weights_make_the_loss_the_mean_over_the_classes(self):
        logits, labels = CASES["four"].data()
        self.learn(logits, labels, {"type": "cross_entropy", "class_weights": "balanced"})
        each = np.log(np.exp(logits).sum(1)) - logits[np.arange(len(labels)), labels]
        self.assertAlmostEqual(self.scores()["loss"], np.mean([each[labels == k].mean() for k in range(4)]), 5)

        logits, labels = CASES["two"].data()
        x = logits[:, 1]
        self.learn(x[:, None], labels, {"type": "binary_cross_entropy", "positive_weight": "balanced"})
        each = np.where(labels, (labels == 0).sum() / labels.sum() * np.logaddexp(0, -x), np.logaddexp(0, x))
        self.assertAlmostEqual(self.scores()["loss"], each.mean(), 5)

    def test_the_threshold_is_the_best_of_all(self):
        logits, labels = CASES["two"].data()
        margins = logits[:, 1] - logits[:, 0]
        found = margins >= np.unique(margins)[:, None]
        precision, recall = (found & (labels == 1)).sum(1) / found.sum(1), found[:, labels == 1].mean(1)
        for goal, metric, best in [
            ("f1", "f1", (2 * precision * recall / (precision + recall)).max()),
            ("accuracy", "accuracy", (found == labels).mean(1).max()),
            ("balanced_accuracy", "balanced_accuracy", (recall + 1 - found[:, labels == 0].mean(1)).max() / 2),
            ({"recall": 0.9}, "precision", precision[recall >= 0.9].max()),
            ({"precision": 0.7}, "recall", recall[precision >= 0.7].max()),
        ]:
            with self.subTest(goal):
                self.learn(logits, labels, threshold=goal)
                self.assertAlmostEqual(self.scores()[metric], best)
        self.assertIn("no threshold gives", self.learn(-logits, labels, threshold={"precision": 0.99}))

    def test_predictions_and_exports_use_the_threshold(self):
        logits, labels = CASES["two"].data()
        for positive in (0, 1):
            self.learn(logits, labels, threshold={"recall": 0.99}, positive_class=f"c{positive}")
            threshold, lines = self.scores()["threshold"], self.predict("given")
            probabilities = np.array([line["output"] for line in lines], "f")
            wanted = np.where(probabilities[:, positive] >= threshold, positive, 1 - positive)
            self.assertGreater((wanted != probabilities.argmax(1)).sum(), 5)
            self.assertEqual([line["label"] for line in lines], [f"c{k}" for k in wanted])
            self.gyre("predict", "run", "given", "-o", "table.csv")
            rows = (self.folder / "table.csv").read_text().splitlines()[1:]
            self.assertEqual([row.split(",")[1] for row in rows], [f"c{k}" for k in wanted])

            runtime = Runtime(self.export("onnx"))
            np.testing.assert_equal(runtime.run(runtime.inputs(rows_of(logits, labels)))["label"], wanted)
            self.export_c("--steps", "1")
            table = ",".join(f"{{{a}f, {b}f}}" for a, b in probabilities)
            loop = f'for (i = 0; i < {len(labels)}; ++i) printf("%d", MODEL_OUTPUT_DECIDE(p[i]));'
            self.assertEqual(self.c_program(f"float p[][2] = {{{table}}}; int i; {loop}"), "".join(map(str, wanted)))

    def test_the_report_says_when_the_model_is_no_better_than_the_commonest_class(self):
        logits, labels = CASES["two"].data()
        for given, is_useless in ((logits, False), (logits - [0, 9], True)):
            self.learn(given, labels)
            self.assertEqual("does no better" in (self.folder / "run/report.html").read_text(), is_useless)

    def test_an_ensemble_chooses_its_own_threshold(self):
        logits, labels = CASES["two"].data()
        self.learn(logits, labels, out="a", threshold={"recall": 0.9})
        self.learn(
            logits, labels, out="b", threshold={"recall": 0.9}, epochs=3, optimizer={"type": "sgd", "learning_rate": 1}
        )
        self.gyre("ensemble", "a", "b", "-o", "both")
        scores = self.scores("both")
        self.assertGreaterEqual(scores["recall"], 0.9)
        self.assertNotIn(scores["threshold"], [self.scores(run)["threshold"] for run in "ab"])

        self.learn(logits, labels, out="a", threshold=0.25)
        self.learn(logits, labels, out="b", threshold=0.5)
        self.gyre("ensemble", "a", "b", "-o", "both")
        self.assertEqual(self.scores("both")["threshold"], 0.375)

    def test_what_cannot_work_is_refused(self):
        two, four = CASES["two"].data(), CASES["four"].data()
        self.assertIn("exactly two classes", self.learn(*four, status=2, threshold="f1"))
        self.assert_mentions(self.learn(*two, status=2, positive_class="c7"), "positive_class", "c7")
        for goal in (0, 1.5, "auc", {"recall": 2}, {"recall": 0.5, "precision": 0.5}):
            self.assertIn("train.threshold", self.learn(*two, status=2, threshold=goal))
        self.assertIn("balanced", self.learn(*two, {"type": "cross_entropy", "class_weights": "auto"}, status=2))
        self.learn(*two, threshold="f1")
        self.assertIn("validation", self.gyre("check", "config.json", "--set", "data.valid=null", status=2).stderr)


class Training(Workspace):
    def test_the_manuals_example_finds_the_rare_class(self):
        random = np.random.default_rng(1)
        for name in ("sensor.jsonl", "new.jsonl"):
            faulty = random.random(600) < 0.1
            signals = random.normal(size=(600, 6)) + 3.5 * faulty[:, None] * np.eye(6)[random.integers(0, 6, 600)]
            kinds = np.where(faulty, "fault", "good")
            self.write_lines(name, [{"input": x, "target": y} for x, y in zip(signals.tolist(), kinds, strict=True)])
        (self.folder / "job.json").write_text(next(b for b in manual_blocks("training.md", "json") if "sensor" in b))
        self.gyre("train", "job.json", "--out", "run", "--set", "data.test=new.jsonl", "--threads", "1")
        last = json.loads((self.folder / "run/metrics.jsonl").read_text().splitlines()[-1])
        scores = json.loads(self.gyre("eval", "run", "new.jsonl").stdout)
        self.assertGreaterEqual(last["valid"]["recall"], 0.9)
        self.assertEqual(scores["positive_class"], "fault")
        self.assertGreater(scores["roc_auc"], 0.9)
        for name in ("threshold", "recall", "precision"):
            self.assertEqual(scores[name], last["test"][name])
        self.assertEqual(scores["threshold"], last["valid"]["threshold"])
        page = (self.folder / "run/report.html").read_text()
        self.assertLess(page.index("ROC"), page.index("Best weights"))
        self.assertIn(f"threshold {scores['threshold']:.3f}", page)

        self.gyre("refit", "run", "--threads", "1")
        self.assertEqual(
            json.loads(self.gyre("eval", "run_refit", "new.jsonl").stdout)["threshold"], scores["threshold"]
        )

    def test_init_learns_a_shape_that_may_lie_anywhere_from_thirty_series(self):
        random = np.random.default_rng(1)
        for name, count in (("a_TRAIN.tsv", 30), ("a_TEST.tsv", 60)):
            series = random.normal(0, 0.2, (count, 100))
            for i, start in enumerate(random.integers(0, 90, count)):
                series[i, start : start + 10] += np.linspace(0, 2, 10)[:: 1 if i % 2 else -1]
            np.savetxt(self.folder / name, np.c_[np.arange(count) % 2, series], "%.4g", "\t")
        said = self.gyre("init", "a_TRAIN.tsv", "-o", "job.json").stderr
        self.assert_mentions(said, "30 examples", "100 steps to 50", "None is held out")
        self.gyre("train", "job.json", "--out", "run", "--threads", "1", "--set", "train.epochs=60")
        self.assertGreater(json.loads(self.gyre("eval", "run", "a_TEST.tsv").stdout)["accuracy"], 0.95)
        self.assertNotIn("warning", self.gyre("init", "a_TRAIN.tsv", "--set", "data.valid=a_TEST.tsv").stderr)
        self.assertNotIn("%", self.gyre("check", "job.json").stdout)
        self.assertIn(
            '"valid": 0.2',
            self.gyre("init", "a_TRAIN.tsv", "--set", "data.split.valid=0.2").stdout.replace(":0", ": 0"),
        )
