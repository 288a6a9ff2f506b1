"""Runs the manual's examples as they stand there."""

import contextlib
import json
import shlex

import numpy as np
from cases import layer
from safetensors.numpy import save_file
from workspace import Workspace, manual_blocks

MODEL = [layer("lstm", name="rnn", size=4), layer("dense", name="head")]


class Manual(Workspace):
    def test_examples(self):
        self.train(MODEL, out="runs/mine")
        self.train_to_reverse(layer("gru", size=8), layer("decoder", cell=layer("gru", size=8)), out="runs/g2p")
        for command in "".join(manual_blocks("export.md", "sh")).splitlines():
            self.gyre(*shlex.split(command)[1:])
        names = {}
        with contextlib.chdir(self.folder):
            for block in manual_blocks("export.md", "python"):
                exec(block, names)
        self.write_lines("new.jsonl", [{"input": names["x"][:, 0].tolist()}])
        wanted = self.predict("new.jsonl", "runs/mine")[0]["output"]
        np.testing.assert_allclose(names["output"][:, 0], wanted, atol=1e-5)
        np.testing.assert_allclose(names["y"][0, 0], wanted[-1], atol=1e-5)
        np.testing.assert_equal(names["arrays"], names["weights"])
        (self.folder / "new.txt").write_text("c a b")
        self.assertEqual(names["greedy"]("cab"), self.predict("new.txt", "runs/g2p")[0]["output"].split())

        theirs = {name.replace("rnn.", "lstm.").replace("head.", "fc."): a for name, a in names["weights"].items()}
        save_file(theirs, self.folder / "pytorch.safetensors")
        self.train(MODEL, train=json.loads(manual_blocks("export.md", "json")[0])["train"])
        self.assertEqual(self.predict("new.jsonl")[0]["output"], wanted)
