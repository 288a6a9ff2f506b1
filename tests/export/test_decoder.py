"""Greedy decoding in both ONNX runtimes against `gyre predict`."""

import json

import numpy as np
from cases import from_gallery, layer
from runtime import Runtime
from workspace import Workspace

LENGTHS = [1, 5, 400, 2, 3, 4, 3, 5, 2]
BATCHES = [[0], [1], [2], [3, 0, 1], (list(range(len(LENGTHS))) * 2)[:17]]
OWN_CELL = layer(
    "cell", size=12, step=["f = sigmoid(dense('f', x, h))", "h = f * h + (1 - f) * tanh(dense('c', x, h))"]
)


def greedy(encoder, step, examples):
    """For each example: its tokens, their log probability, and the alignment of each step."""
    given = encoder.run(encoder.inputs(examples))
    longest = json.loads(step.metadata["signature"])["details"]["longest_target"]
    limits = np.array([2 * len(line["input"]) + longest for line in examples])
    token = np.zeros(len(examples), np.int32)
    rows = [{"tokens": [], "score": 0.0, "alignment": []} for _ in examples]
    running = np.ones(len(examples), bool)
    for count in range(limits.max() + 1):
        result = step.run(given | {"token": token})
        token = np.where(count < limits, result["log_probabilities"].argmax(1), 0).astype(np.int32)
        for row in np.flatnonzero(running):
            rows[row]["tokens"].append(token[row])
            rows[row]["score"] += float(result["log_probabilities"][row, token[row]])
            if "alignment" in result:
                rows[row]["alignment"].append(result["alignment"][row, : len(examples[row]["input"])])
        running &= token != 0
        if not running.any():
            return rows
        given = {name: result.get("next_" + name, value) for name, value in given.items()}


class Decoders(Workspace):
    def compare(self, encoder, **options):
        self.train_to_reverse(encoder, layer("decoder", embedding_size=4, **options))
        random = np.random.default_rng(7)
        examples = [{"input": random.choice(list("abcd"), length).tolist()} for length in LENGTHS]
        (self.folder / "new.txt").write_text("".join(" ".join(line["input"]) + "\n" for line in examples))
        attends = options.get("attention") != "none"
        lines = self.gyre("predict", "run", "new.txt", *["--alignments"] * attends).stdout.splitlines()
        wanted = [json.loads(line) for line in lines]
        self.assertGreater(len({line["output"] for line in wanted}), 3)

        first, step = Runtime(self.export("onnx")), Runtime(str(self.folder / "model_step.onnx"))
        labels = json.loads(step.metadata["labels"])
        for rows in BATCHES:
            for row, got in zip(rows, greedy(first, step, [examples[row] for row in rows]), strict=True):
                self.assertEqual(" ".join(labels[token] for token in got["tokens"][:-1]), wanted[row]["output"])
                self.assertAlmostEqual(got["score"], wanted[row]["score"], delta=1e-5 * len(got["tokens"]))
                np.testing.assert_allclose(got["alignment"], wanted[row].get("alignment", []), rtol=0, atol=1e-5)

    def test_additive_attention_and_maxout(self):
        encoder = layer("gru", size=8, bidirectional=True)
        self.compare(encoder, cell=layer("lstm", size=12, layers=2), readout=[layer("maxout", size=8)])

    def test_dot_attention_after_a_cell_from_the_config(self):
        attention = layer("dot", query="new_state")
        encoder = layer("lstm", size=6, bidirectional=True)
        self.compare(encoder, cell=OWN_CELL, attention=attention, scheduled_sampling={"rate": 0.2})

    def test_a_cell_with_matrix_states_history_and_a_penalty(self):
        cell = from_gallery("mix_r", heads=2)
        cell["step"].append("penalty 0.01 * g ^ 2")
        self.compare(layer("gru", size=8), cell=cell)

    def test_no_attention(self):
        self.compare(layer("gru", size=12, output="last"), cell=layer("gru", size=12), attention="none")
        for options, reason in [
            (["-o", "no.onnx", "--stream"], "always exported as one step"),
            (["-o", "-"], "two files"),
        ]:
            self.assertIn(reason, self.gyre("export", "run", "--format", "onnx", *options, status=2).stderr)

    def test_the_steps_file_replaces_only_an_export(self):
        self.train_to_reverse(layer("gru", size=2), layer("decoder", cell=layer("gru", size=2)))
        self.export("onnx")
        self.export("onnx")
        mine = self.folder / "mine_step.onnx"
        mine.write_text("mine")
        refusal = self.gyre("export", "run", "--format", "onnx", "-o", "mine.onnx", status=2).stderr
        self.assert_mentions(refusal, "mine_step.onnx", "Gyre did not write")
        self.assertEqual([path.read_text() for path in self.folder.glob("mine*")], ["mine"])
