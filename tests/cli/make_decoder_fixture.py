#!/usr/bin/env python3
"""Writes decoder_values.json: what PyTorch computes, in float64, for the decoders in decoder_test.cpp."""

import json
import math
import pathlib

import torch
from torch.nn.functional import linear

# By frequency and then by bytes, as the reader sorts them.
SOURCES, TARGETS = ["<unk>", "a", "b", "c"], ["<eos>", "<unk>", "x", "y"]
PAIRS = [("abca", "xyx"), ("b", "yxxyx"), ("ac", "y")]
CASES = {
    "rnnsearch": {
        "cell": {"type": "gru", "size": 3, "layers": 2},
        "readout": {"type": "maxout", "size": 3},
    },
    "new_state": {"cell": {"type": "gru", "size": 4}, "attention": {"type": "dot", "query": "new_state"}},
    "no_attention": {"cell": {"type": "gru", "size": 3}, "attention": "none"},
    "own_tokens": {"cell": {"type": "gru", "size": 3}, "scheduled_sampling": {"rate": 1}},
}


class Decoder:
    def __init__(self, case):
        self.case, self.options, self.weights = case, CASES[case], {}

    def weight(self, name, *shape):
        if name not in self.weights:
            values = 0.7 * torch.sin(len(name) + 1.3 * torch.arange(math.prod(shape), dtype=torch.float64) ** 2)
            if name == "decoder.output.bias" and self.case == "own_tokens":
                values[3] = 25  # The decoder then always draws "y".
            self.weights[name] = values.reshape(shape).requires_grad_()
        return self.weights[name]

    def dense(self, name, x, size, bias=True):
        weight = self.weight(f"decoder.{name}.weight", size, x.shape[-1])
        return linear(x, weight, self.weight(f"decoder.{name}.bias", size) if bias else None)

    def gru(self, name, suffix, x, h):
        shapes = {"weight_ih": [len(x)], "weight_hh": [len(h)], "bias_ih": [], "bias_hh": []}
        weights = [self.weight(f"{name}.{key}{suffix}", 3 * len(h), *shape) for key, shape in shapes.items()]
        return torch.gru_cell(x[None], h[None], *weights)[0]

    def encode(self, vectors, suffix):
        states = [torch.zeros(2, dtype=torch.float64)]
        for x in vectors:
            states.append(self.gru("gru", suffix, x, states[-1]))
        return torch.stack(states[1:])

    def attend(self, query, memory):
        if self.case == "new_state":
            return (memory @ query / 2).softmax(0)
        hidden = self.dense("attention.key", memory, 4) + self.dense("attention.query", query, 4, False)
        return self.dense("attention.score", hidden.tanh(), 1, False)[:, 0].softmax(0)

    def run(self, source, target, training=False):
        """The log probability, and the alignment."""
        vectors = self.weight("embedding.weight", 4, 3)[[SOURCES.index(letter) for letter in source]]
        memory = torch.cat([self.encode(vectors, "_l0"), self.encode(vectors.flip(0), "_l0_reverse").flip(0)], 1)
        size, layers = self.options["cell"]["size"], self.options["cell"].get("layers", 1)
        states = list(self.dense("start", memory.mean(0), size * layers).tanh().chunk(layers))
        context = memory.mean(0) * (self.case == "no_attention")
        token, total, alignment = 0, 0, []
        for wanted in [*map(TARGETS.index, target), 0]:
            embedded = self.weight("decoder.embedding.weight", 4, 2)[token]
            if self.case in ("rnnsearch", "own_tokens"):
                alignment.append(self.attend(states[-1], memory))
                context = alignment[-1] @ memory
            x = torch.cat([embedded, context])
            for layer in range(layers):
                x = states[layer] = self.gru("decoder.cell", f"_l{layer}", x, states[layer])
            if self.case == "new_state":
                alignment.append(self.attend(x, memory))
                context = alignment[-1] @ memory
            x = torch.cat([x, context, embedded])
            if "readout" in self.options:
                x = torch.maximum(*self.dense("readout.0", x, 6).chunk(2))
            total += self.dense("output", x, 4).log_softmax(0)[wanted]
            token = 3 if training and self.case == "own_tokens" else wanted
        return total, alignment


def values_of(case):
    model = Decoder(case)
    before = [model.run(*pair) for pair in PAIRS]
    loss = -sum(model.run(*pair, training=True)[0] for pair in PAIRS) / sum(len(target) + 1 for _, target in PAIRS)
    torch.autograd.backward(loss)
    torch.optim.SGD(model.weights.values(), 1).step()
    return {
        "decoder": CASES[case],
        "scores": [round(total.item(), 6) for total, _ in before],
        "last_alignment": [round(weight, 6) for row in before[-1][1] for weight in row.tolist()],
        "scores_after_a_step": [round(model.run(*pair)[0].item(), 6) for pair in PAIRS],
    }


lines = [f' "{case}": {json.dumps(values_of(case))}' for case in CASES]
pathlib.Path(__file__).with_name("decoder_values.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
