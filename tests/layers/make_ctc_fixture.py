"""Writes ctc_values.json: PyTorch's CTC loss and gradient on random ragged batches. Run it by hand, with torch."""

import json
from pathlib import Path

import torch
from torch.nn import functional

torch.manual_seed(1)


def case(lengths, label_lengths, classes, spread):
    logits = torch.round(spread * torch.randn(max(lengths), len(lengths), classes, dtype=torch.float64), decimals=1)
    labels = torch.randint(1, classes, (max(label_lengths), len(lengths)))
    arguments = (labels.T, lengths, label_lengths)
    losses = functional.ctc_loss(logits.requires_grad_().log_softmax(2), *arguments, reduction="none")
    functional.ctc_loss(logits.log_softmax(2), *arguments, reduction="sum", zero_infinity=True).backward()
    return {
        "shape": list(logits.shape),
        "logits": logits.flatten().tolist(),
        "lengths": lengths,
        "labels": labels.flatten().tolist(),
        "label_lengths": label_lengths,
        "losses": [round(loss, 9) if loss < float("inf") else None for loss in losses.tolist()],
        "gradient": [round(value, 9) for value in logits.grad.flatten().tolist()],
    }


cases = [
    case([7, 3, 5, 1, 4, 2], [3, 0, 4, 1, 2, 3], 3, 1),
    case([4, 9, 6], [4, 5, 1], 6, 3),
    # The probabilities of these are far below what a float32 holds.
    case([40, 23], [14, 9], 3, 20),
]
lines = [json.dumps(item, separators=(",", ":")) for item in cases]
Path(__file__).with_name("ctc_values.json").write_text("[\n" + ",\n".join(lines) + "\n]\n")
