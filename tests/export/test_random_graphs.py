"""On random graphs of layers, `gyre predict`, Gyre's stream, both ONNX runtimes and the C code all agree.

GYRE_RANDOM_GRAPHS=100 tries that many seeds.
"""

import ctypes
import json
import os
import random

import numpy as np
from cases import ACTIVATIONS, layer
from runtime import Runtime, assert_rows
from test_c import Export
from test_inference import SANITIZED
from workspace import example

SEEDS = range(int(os.environ.get("GYRE_RANDOM_GRAPHS", "12")))
WINDOW = 9
LENGTHS = [WINDOW, 0, 4, 1, WINDOW]
WIDTH = 4
OWN_STEP = ["f = sigmoid(dense('f', x, h))", "h = f * h + (1 - f) * tanh(dense('c', x, h))"]
SCANS = ["running_sum", "smoother"]


def recurrent(draw, causal):
    kinds = [
        layer("lstm", peepholes=draw.random() < 0.3),
        layer("lstm", layers=2),
        layer("gru", reset=draw.choice(["before", "after"])),
        layer("rnn", activation=draw.choice(["tanh", "relu", "softsign"])),
        layer("min_gru"),
        layer("slstm"),
        layer("cell", step=OWN_STEP),
    ]
    directions = [{}] if causal else [{}, {"reverse": True}, {"bidirectional": True, "size": WIDTH // 2}]
    start = {"initial_state": "learned"} if draw.random() < 0.4 else {}
    return draw.choice(kinds) | {"size": WIDTH} | draw.choice(directions) | start


def any_layer(draw, causal):
    """It keeps the width and the steps."""
    padding = "causal" if causal else draw.choice(["causal", "same"])
    kinds = [
        recurrent(draw, causal),
        recurrent(draw, causal),
        layer(draw.choice(SCANS)),
        layer(draw.choice(ACTIVATIONS)),
        layer(draw.choice(["highway", "batch_norm", "bias"])),
        layer("conv1d", size=WIDTH, kernel=draw.choice([2, 3]), dilation=draw.choice([1, 2]), padding=padding),
        layer("block", layers=[recurrent(draw, causal), "skip"]),
    ]
    return draw.choice(kinds if causal else [*kinds, layer("attention", size=WIDTH), layer("reverse")])


def random_graph(draw, causal, per_step):
    """Each layer reads the one before, or its sum with an earlier one."""
    model = [layer("dense", name="n0", size=WIDTH)]
    layers = [recurrent(draw, causal), layer(draw.choice(SCANS)), *(any_layer(draw, causal) for _ in range(3))]
    draw.shuffle(layers)
    for each in layers:
        if len(model) > 1 and draw.random() < 0.4:
            model.append(
                layer("add", name=f"n{len(model)}", inputs=[model[-1]["name"], draw.choice(model[:-1])["name"]])
            )
        model.append(each | {"name": f"n{len(model)}"})
    if not per_step:
        pools = [] if causal else [layer("pool", mode=mode) for mode in ("mean", "max", "last")]
        model.append(draw.choice([recurrent(draw, causal) | {"output": "last"}, *pools]))
    return [*model, "dense"]


class RandomGraphs(Export):
    def gyres_stream(self, steps):
        """The output of each step, through the C interface."""
        gyre = ctypes.CDLL(os.environ["GYRE_MODEL_LIBRARY"])
        gyre.gyre_model_from_bytes.restype = gyre.gyre_stream_new.restype = ctypes.POINTER(ctypes.c_char)
        data = (self.folder / "run/model.safetensors").read_bytes()
        model = gyre.gyre_model_from_bytes(data, ctypes.c_size_t(len(data)))
        self.addCleanup(gyre.gyre_model_free, model)
        stream = gyre.gyre_stream_new(model)
        self.addCleanup(gyre.gyre_stream_free, stream)
        outputs = [(ctypes.c_float * 3)() for _ in steps]
        for step, output in zip(steps, outputs, strict=True):
            self.assertEqual(gyre.gyre_stream_step(stream, (ctypes.c_float * 3)(*step), output), 0)
        return np.ravel(outputs)

    def compare(self, model, causal, per_step, numbers):
        self.train(model, target="steps" if per_step else "row")
        examples = [{"input": example(numbers, length)["input"]} for length in LENGTHS]
        self.write_lines("new.jsonl", examples)
        wanted = self.predict("new.jsonl")
        steps, first = examples[0]["input"], wanted[0]["output"]

        whole = Runtime(self.export("onnx"))
        assert_rows(whole.run(whole.inputs(examples))["output"], wanted)
        assert_rows(whole.run(whole.inputs(examples[:1]))["output"], wanted[:1])
        whole.fix_sizes(whole.inputs(examples))
        assert_rows(whole.run(whole.inputs(examples))["output"], wanted)
        self.export_c("--steps", str(WINDOW))
        self.build()
        self.assert_close(self.drive(steps, "window"), first)
        if not causal:
            return
        stream = Runtime(self.export("onnx", "--stream"))
        for chunk in (1, 4):
            assert_rows(stream.streamed(examples, chunk), wanted)
        stream.fix_sizes(stream.inputs(examples, 0, 1) | stream.first_state(len(examples)))
        assert_rows(stream.streamed(examples, 1), wanted)
        self.assert_close(self.drive(steps)[-np.size(first) :], first)
        if not SANITIZED:
            self.assert_close(self.gyres_stream(steps)[-np.size(first) :], first)

    def test_all_ways_to_run_a_model_agree(self):
        for seed in SEEDS:
            causal, per_step = seed % 3 != 0, seed % 4 != 0
            model = random_graph(random.Random(seed), causal, per_step)
            with self.subTest(seed=seed, model=json.dumps(model)):
                self.compare(model, causal, per_step, np.random.default_rng(seed))
