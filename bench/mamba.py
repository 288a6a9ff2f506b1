#!/usr/bin/env python3
"""Times a training step of configs/mamba.json in Gyre and in transformers, and checks that the two are the same model.

transformers gets the faster of its own scan and the parallel scan of mambapy, which must be installed.
"""

import argparse
import json
import pathlib
import subprocess
import tempfile
from typing import Any

import mambapy  # noqa: F401
import torch
import transformers
from peers import keep_freed_memory, median_ms
from recipes import read
from safetensors import safe_open
from torch import nn

ROOT = pathlib.Path(__file__).resolve().parent.parent
TEXT = "tinyshakespeare/input.txt.gz"


def run_gyre(args: argparse.Namespace, folder: str, sample: str) -> tuple[float, float]:
    """The milliseconds of a step, batching included, and the trained model's loss on the sample."""
    command = [args.gyre, "train", ROOT / "configs/mamba.json", "--data-dir", args.data_dir, "--out", folder, "--quiet"]
    for setting in ["data.split={}", "train.epochs=100", f"train.time_budget_seconds={args.seconds}"]:
        command += ["--set", setting]
    subprocess.run([*command, "--threads", str(args.threads)], check=True)
    last = json.loads((pathlib.Path(folder) / "metrics.jsonl").read_text().splitlines()[-1])
    path = pathlib.Path(folder) / "sample.txt"
    path.write_text(sample)
    scores = json.loads(subprocess.check_output([args.gyre, "eval", folder, path, "--threads", str(args.threads)]))
    return 1000 * last["seconds"] / last["step"], scores["loss"]


def same_model(config: dict[str, Any], weights: dict[str, torch.Tensor], parallel_scan: bool) -> nn.Module:
    vocabulary, width = weights["embeddings.weight"].shape
    settings = transformers.MambaConfig(
        vocab_size=vocabulary,
        hidden_size=width,
        num_hidden_layers=config["model"][1]["times"],
        tie_word_embeddings=False,
        use_mambapy=parallel_scan,
        use_cache=False,
    )
    model = transformers.MambaForCausalLM(settings).train()
    model.load_state_dict({("" if "lm_head" in name else "backbone.") + name: value for name, value in weights.items()})
    return model


def loss_on(model: nn.Module, streams: torch.Tensor) -> torch.Tensor:
    return nn.functional.cross_entropy(model(streams[:, :-1]).logits.flatten(0, 1), streams[:, 1:].flatten())


def time_step(model: nn.Module, config: dict[str, Any], streams: torch.Tensor, seconds: float) -> float:
    """On one batch, and from a zero state: transformers does not carry it in training."""
    settings = config["train"]["optimizer"]
    optimizer = torch.optim.AdamW(
        model.parameters(), settings["learning_rate"], weight_decay=settings["weight_decay"], fused=True
    )

    def step() -> None:
        optimizer.zero_grad()
        loss_on(model, streams[:, : config["data"]["steps"] + 1]).backward()
        nn.utils.clip_grad_norm_(model.parameters(), config["train"]["clip_norm"], foreach=True)
        optimizer.step()

    return median_ms(step, seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", required=True, help="the folder that holds tinyshakespeare/")
    parser.add_argument("--gyre", default=ROOT / "build/bin/gyre")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=8, help="for each of three timings")
    args = parser.parse_args()
    sample = read(str(pathlib.Path(args.data_dir) / TEXT))[:2048]
    with tempfile.TemporaryDirectory() as folder:
        gyre_ms, gyre_loss = run_gyre(args, folder, sample)
        with safe_open(f"{folder}/model.safetensors", "pt") as file:
            weights = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            config, signature = (json.loads(file.metadata()[key]) for key in ["config", "signature"])
    characters = signature["inputs"][0]["labels"]
    streams = torch.tensor([characters.index(c) for c in sample]).view(config["data"]["batch_size"], -1)

    keep_freed_memory()
    torch.set_flush_denormal(True)
    torch.set_num_threads(args.threads)
    times = {"gyre_ms": gyre_ms}
    for name, parallel_scan in [("transformers_ms", False), ("with_mambapy_ms", True)]:
        model = same_model(config, weights, parallel_scan)
        with torch.no_grad():
            loss = loss_on(model, streams).item()
        if abs(loss - gyre_loss) > 1e-4:
            raise SystemExit(f"the models differ: a sample has the loss {gyre_loss}, and {loss} in transformers")
        times[name] = time_step(model, config, streams, args.seconds)
    times["ratio"] = min(times["transformers_ms"], times["with_mambapy_ms"]) / gyre_ms
    print(json.dumps({name: round(value, 2) for name, value in times.items()}))


if __name__ == "__main__":
    main()
