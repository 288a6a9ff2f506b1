#!/usr/bin/env python3
"""Writes fixtures/sparse_adam.json: an embedding after three epochs of PyTorch's SparseAdam, in float64."""

import json
import pathlib

import torch

ROWS, WIDTH, STEPS, EXAMPLES, BATCH_SIZE, EPOCHS = 9, 2, 2, 8, 2, 3

torch.manual_seed(1)
torch.set_default_dtype(torch.float64)
tokens = torch.randint(ROWS - 1, (STEPS, EXAMPLES))
targets = torch.randn(STEPS, EXAMPLES, WIDTH).round(decimals=2)
table = torch.nn.Embedding.from_pretrained(torch.full((ROWS, WIDTH), 0.5), freeze=False, sparse=True)
# SparseAdam adds epsilon before the correction of the bias, and Adam after it. One this small hides that.
optimizer = torch.optim.SparseAdam(table.parameters(), lr=0.1, eps=1e-20)
for _ in range(EPOCHS):
    for inputs, wanted in zip(tokens.split(BATCH_SIZE, 1), targets.split(BATCH_SIZE, 1), strict=True):
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(table(inputs), wanted).backward()
        optimizer.step()

fixture = {"tokens": tokens, "targets": targets, "table": table.weight.round(decimals=8)}
text = json.dumps({name: values.flatten().tolist() for name, values in fixture.items()})
(pathlib.Path(__file__).parent / "fixtures/sparse_adam.json").write_text(text + "\n")
