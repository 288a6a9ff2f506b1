"""Runs gyre in a temporary folder, on made-up data."""

import json
import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np

WORDS = ["alder", "elm", "larch", "oak", "pine"]


def example(random, length, inputs="numbers", target="steps"):
    """Numbers have three columns, which are off centre so that a lost scaler shows."""

    def numbers(*shape):
        return (np.round(random.normal(size=shape) * 8) / 4 + 1).tolist()

    def words(count):
        return random.choice(WORDS, count).tolist()

    return {
        "input": words(length) if inputs == "words" else numbers(length, 3),
        "site": numbers(4),
        "kind": words(1)[0],
        "target": {"steps": numbers(length, 3), "row": numbers(3), "label": words(1)[0], "tags": words(length)}[target],
    }


def manual_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (Path(__file__).parents[2] / "docs" / page).read_text(), re.DOTALL)


class Workspace(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def gyre(self, *arguments, status=0):
        environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        done = subprocess.run(
            [os.environ["GYRE"], *arguments], cwd=self.folder, env=environment, capture_output=True, errors="replace"
        )
        self.assertEqual(done.returncode, status, done.stderr)
        return done

    def run_program(self, *command, input=None):
        done = subprocess.run(command, cwd=self.folder, input=input, capture_output=True)
        self.assertEqual(done.returncode, 0, done.stderr.decode())
        return done.stdout

    def write_lines(self, name, examples):
        (self.folder / name).write_text("".join(json.dumps(line) + "\n" for line in examples))

    def write_tagged(self, name, examples):
        sentences = ["".join(map("{}\t{}\n".format, line["input"], line["target"])) for line in examples]
        (self.folder / name).write_text("\n".join(sentences))

    def train(self, model, inputs="numbers", target="steps", data=None, loss=None, train=None, out="run", status=0):
        """A few large steps, so that no gain, bias or statistic keeps its first value."""
        random = np.random.default_rng(1)
        data = {"type": "jsonl", "train": "examples", "batch_size": 8} | (data or {})
        write = self.write_tagged if data["type"] == "tagged" else self.write_lines
        write("examples", [example(random, 4 + i % 5, inputs, target) for i in range(24)])
        config = {
            "data": data,
            "model": model,
            "loss": loss or ("cross_entropy" if target in ("label", "tags") else "mse"),
            "train": {"epochs": 1, "optimizer": {"type": "adam", "learning_rate": 0.03}} | (train or {}),
        }
        (self.folder / "config.json").write_text(json.dumps(config))
        options = ["--out", out, "--overwrite", "--threads", "1", "--plugin", os.environ["GYRE_PLUGIN"]]
        return self.gyre("train", "config.json", *options, status=status)

    def train_to_reverse(self, encoder, decoder, out="run"):
        random = np.random.default_rng(1)
        sources = [random.choice(list("abcd"), 1 + i % 5) for i in range(96)]
        (self.folder / "pairs.tsv").write_text(
            "".join(f"{' '.join(s)}\t{' '.join(s[::-1]).upper()}\n" for s in sources)
        )
        options = {"data": {"type": "sequence_pairs", "train": "pairs.tsv"}, "train": {"epochs": 5}}
        self.train([{"type": "embedding", "size": 4}, encoder, decoder], loss="cross_entropy", out=out, **options)

    def export(self, format, *options, run="run"):
        self.gyre("export", run, "--format", format, "-o", f"model.{format}", *options)
        return str(self.folder / f"model.{format}")

    def predict(self, file, run="run"):
        return [json.loads(line) for line in self.gyre("predict", run, file, "--threads", "1").stdout.splitlines()]

    def assert_mentions(self, text, *parts):
        for part in parts:
            self.assertIn(part, text)
