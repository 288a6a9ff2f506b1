#!/usr/bin/env python3
"""Times a training step of configs/g2p.json in Gyre and in PyTorch, and checks that the two are the same model."""

import argparse
import json
import pathlib
import random
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from peers import keep_freed_memory
from recipes import read
from safetensors import safe_open
from torch import nn
from torch.nn.utils.rnn import pad_sequence

ROOT = pathlib.Path(__file__).resolve().parent.parent
Pair = tuple[torch.Tensor, torch.Tensor]


class Batch(NamedTuple):
    """Padded with zeros, and with the longest targets first."""

    source: torch.Tensor
    source_lengths: torch.Tensor
    target: torch.Tensor
    real: torch.Tensor


class Speller(nn.Module):
    """The encoder's directions are apart, since packed sequences would lose oneDNN's fused LSTM."""

    def __init__(self, config: dict[str, Any], letters: int, phones: int) -> None:
        super().__init__()
        embedding, encoder, decoder = config["model"]
        dropout, maxout = decoder["readout"]
        width, size, embedded = 2 * encoder["size"], decoder["cell"]["size"], decoder["embedding_size"]
        self.letters = nn.Embedding(letters, embedding["size"])
        inputs = [embedding["size"]] + [width] * (encoder["layers"] - 1)
        self.ahead = nn.ModuleList(nn.LSTM(each, encoder["size"]) for each in inputs)
        self.back = nn.ModuleList(nn.LSTM(each, encoder["size"]) for each in inputs)
        self.embedding = nn.Embedding(phones, embedded)
        self.start = nn.Linear(width, size)
        self.cell = nn.GRUCell(embedded + width, size)
        self.readout = nn.Sequential(
            nn.Dropout(dropout["rate"]), nn.Linear(size + width + embedded, 2 * maxout["size"])
        )
        self.output = nn.Linear(maxout["size"], phones)

    def load(self, weights: dict[str, torch.Tensor]) -> None:
        def own_name(name: str) -> str:
            name = re.sub(r"^embedding", "letters", name)
            name = re.sub(r"^encoder(.*)_l(\d+)_reverse", r"back.\2\1_l0", name)
            name = re.sub(r"^encoder(.*)_l(\d+)", r"ahead.\2\1_l0", name)
            return re.sub(r"^(cell.*)_l0", r"\1", name.removeprefix("decoder."))

        self.load_state_dict({own_name(name): value for name, value in weights.items()})

    def encode(self, batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
        steps = torch.arange(len(batch.source))[:, None]
        real = steps < batch.source_lengths
        rows = len(batch.source_lengths)
        turned = (torch.where(real, batch.source_lengths - 1 - steps, steps) * rows + torch.arange(rows)).flatten()

        def turn(x: torch.Tensor) -> torch.Tensor:
            return x.flatten(0, 1).index_select(0, turned).view_as(x)

        both = self.letters(batch.source)
        for ahead, back in zip(self.ahead, self.back, strict=True):
            both = torch.cat([ahead(both)[0], turn(back(turn(both))[0])], -1)
        both = both * real[..., None]
        return both.transpose(0, 1).contiguous(), torch.where(real.T, 0.0, -torch.inf)[:, None]

    def forward(self, batch: Batch, drop_finished: bool) -> torch.Tensor:
        """The logits of the real steps."""
        memory, mask = self.encode(batch)
        h = torch.tanh(self.start(memory.sum(1) / batch.source_lengths[:, None]))
        context = memory.new_zeros(len(memory), memory.shape[2])
        before = self.embedding(nn.functional.pad(batch.target[:-1], (0, 0, 1, 0)))
        features = []
        for token, rows in zip(before.unbind(), batch.real.sum(1).tolist(), strict=True):
            if drop_finished and rows < len(h):
                h, context, memory, mask = h[:rows], context[:rows], memory[:rows], mask[:rows]
            h = self.cell(torch.cat([token[: len(h)], context], 1), h)
            scores = torch.baddbmm(mask, h[:, None], memory.transpose(1, 2), alpha=memory.shape[2] ** -0.5)
            context = torch.bmm(scores.softmax(-1), memory)[:, 0]
            features.append(torch.cat([h, context], 1)[:rows])
        pieces = self.readout(torch.cat([torch.cat(features), before[batch.real]], 1))
        logits: torch.Tensor = self.output(torch.maximum(*pieces.chunk(2, 1)))
        return logits


def batch_of(pairs: list[Pair]) -> Batch:
    sources, targets = zip(*sorted(pairs, key=lambda pair: -len(pair[1])), strict=True)
    real = torch.arange(len(targets[0]))[:, None] < torch.tensor([len(target) for target in targets])
    return Batch(pad_sequence(list(sources)), torch.tensor(list(map(len, sources))), pad_sequence(list(targets)), real)


def batches_by_length(pairs: list[Pair], size: int, bucket: int) -> Iterator[list[Batch]]:
    while True:
        chosen = sorted(random.sample(pairs, size * bucket), key=lambda pair: len(pair[0]))
        yield [batch_of(chosen[first : first + size]) for first in range(0, len(chosen), size)]


def time_pytorch(model: Speller, config: dict[str, Any], pairs: list[Pair], seconds: float, drop: bool) -> float:
    """Without the time to make batches, and without the first bucket, which warms up."""
    settings = config["train"]["optimizer"]
    optimizer = torch.optim.AdamW(
        model.parameters(), settings["learning_rate"], weight_decay=settings["weight_decay"], fused=True
    )
    times: list[float] = []
    buckets = batches_by_length(pairs, config["data"]["batch_size"], config["data"]["bucket"])
    while sum(times[1:]) < seconds:
        batches = next(buckets)
        start = time.perf_counter()
        for batch in batches:
            optimizer.zero_grad()
            logits, smoothing = model(batch, drop), config["loss"][0]["label_smoothing"]
            nn.functional.cross_entropy(logits, batch.target[batch.real], label_smoothing=smoothing).backward()
            nn.utils.clip_grad_norm_(model.parameters(), config["train"]["clip_norm"], foreach=True)
            optimizer.step()
        times.append(time.perf_counter() - start)
    return sum(times[1:]) / len(times[1:]) / config["data"]["bucket"]


def run_gyre(args: argparse.Namespace, folder: str, sample: list[str]) -> tuple[float, float]:
    """The seconds of a step, batching included, and the log probability of the sample under the trained model."""
    command = [args.gyre, "train", ROOT / "configs/g2p.json", "--data-dir", args.data_dir, "--out", folder, "--quiet"]
    for setting in ["data.split={}", "train.best_metric=loss", f"train.time_budget_seconds={args.seconds}"]:
        command += ["--set", setting]
    subprocess.run([*command, "--threads", str(args.threads)], check=True)
    last = json.loads((pathlib.Path(folder) / "metrics.jsonl").read_text().splitlines()[-1])
    scored = subprocess.check_output([args.gyre, "predict", folder, "-", "--score"], input="\n".join(sample), text=True)
    return last["seconds"] / last["step"], sum(json.loads(line)["score"] for line in scored.splitlines())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", required=True, help="the folder that holds cmudict/")
    parser.add_argument("--gyre", default=ROOT / "build/bin/gyre")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=15, help="for each of three timings")
    args = parser.parse_args()
    lines = read(str(next(pathlib.Path(args.data_dir).glob("cmudict/cmudict.dict*")))).splitlines()
    with tempfile.TemporaryDirectory() as folder:
        gyre_seconds, gyre_score = run_gyre(args, folder, lines[::1000])
        with safe_open(f"{folder}/model.safetensors", "pt") as file:
            weights = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            config, signature = (json.loads(file.metadata()[key]) for key in ["config", "signature"])

    letters, phones = ({x: i for i, x in enumerate(signature[side][0]["labels"])} for side in ["inputs", "targets"])
    pairs = []
    for line in lines:
        word, *sounds = re.sub(r"\(\d+\)| #.*", "", line).split()
        target = [phones[sound.rstrip("012")] for sound in [*sounds, "<eos>"]]
        pairs.append((torch.tensor([letters[letter] for letter in word]), torch.tensor(target)))

    keep_freed_memory()
    torch.set_flush_denormal(True)
    torch.set_num_threads(args.threads)
    model = Speller(config, len(letters), len(phones))
    model.load(weights)
    sample = batch_of(pairs[::1000])
    score = -nn.functional.cross_entropy(model.eval()(sample, True), sample.target[sample.real], reduction="sum").item()
    if abs(score / gyre_score - 1) > 1e-4:
        raise SystemExit(f"the models differ: a sample has the log probability {gyre_score}, and {score} in PyTorch")
    # PyTorch gets the faster of two ways to treat rows that have ended.
    seconds = min(time_pytorch(model.train(), config, pairs, args.seconds, drop) for drop in [False, True])
    times = {"gyre_ms": 1000 * gyre_seconds, "pytorch_ms": 1000 * seconds, "ratio": seconds / gyre_seconds}
    print(json.dumps({name: round(value, 2) for name, value in times.items()}))


if __name__ == "__main__":
    main()
