"""The models that int8 exports are compared on."""

import numpy as np
from cases import case, from_gallery, layer
from safetensors.numpy import load_file
from workspace import Workspace

BY_HEADS = {"state": {"h": ["heads", "head_size"]}, "step": ["h = tanh(dense('h', h) + split_heads(dense('x', x)))"]}
# Narrower products would stay float. These widths leave each remainder of 4.
WIDEN = layer("dense", size=10)
INT8_CASES = {
    "standard_cells": case(WIDEN, layer("lstm", size=13), layer("gru", size=8), layer("rnn", size=11)),
    "both_ways": case(
        WIDEN, layer("gru", size=9, bidirectional=True), layer("pool", mode="max"), causal=False, target="row"
    ),
    "embedding": case(layer("embedding", size=9), layer("lstm", size=8), inputs="words", target="tags"),
    "weights_for_each_head": case(WIDEN, layer("cell", size=18, heads=2, **BY_HEADS)),
    "gated_delta": case(WIDEN, from_gallery("'rate'", heads=2)),
    "convolution": case(WIDEN, layer("conv1d", size=9, kernel=3, padding="causal")),
}


class Quantized(Workspace):
    """Each model that it trains is quantised, in its run folder."""

    def train(self, model, *arguments, out="run", **options):
        super().train(model, *arguments, out=out, **options)
        self.gyre("quantize", out, "-o", "int8.safetensors", "--no-scores")
        (self.folder / "int8.safetensors").replace(self.folder / out / "model.safetensors")

    def assert_close(self, got, wanted):
        """A last bit can tip a rounding, and later steps then differ too. Until then, the numbers are the same."""
        error = np.abs(np.ravel(got) - np.ravel(wanted))
        self.assertLess(error.max(), 0.03)
        self.assertGreaterEqual((error < 1e-5).sum(), 3)

    def one_product(self):
        """Trains a model that is one product. Gives hard inputs for it, and what NumPy makes of the file's bytes."""
        depth, width = 37, 11
        self.write_lines("own.jsonl", [{"input": [[1.0] * depth], "target": [[1.0] * width]}])
        self.train([layer("dense", name="only", bias=False)], data={"train": "own.jsonl"}, train={"epochs": 0})
        file = load_file(self.folder / "run/model.safetensors")
        weights, scales = file["only.weight"], file["only.weight:scale"].ravel()
        self.assertEqual(weights.dtype, np.int8)
        normal = np.random.default_rng(5).normal(size=(20, depth))
        ties = np.append(np.arange(depth - 1) - 17.5, 127)
        x = np.float32([*normal, ties, *np.sign(weights), np.zeros(depth), normal[0] * 1e-20, normal[0] * 1e30])
        largest = np.maximum(np.abs(x).max(1, keepdims=True), np.float32(1e-30))
        sums = np.rint(x * (np.float32(127) / largest)).astype(int) @ weights.T.astype(int)
        wanted = np.float32(sums) * scales * (largest / np.float32(127))
        not_finite = np.float32(normal[:4])
        not_finite[range(4), [0, 20, 36, 5]] = np.nan, -np.nan, np.inf, -np.inf
        return np.concatenate([not_finite, x]), np.concatenate([np.full((4, width), np.nan, np.float32), wanted])
