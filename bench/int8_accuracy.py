#!/usr/bin/env python3
"""What `gyre quantize` costs five models in their scores, what it saves in bytes, and how a long stream drifts."""

import argparse
import ctypes
import gzip
import json
import subprocess
from pathlib import Path

import numpy as np
from safetensors import safe_open

ROOT = Path(__file__).resolve().parents[1]
# Each with the split that it is scored on. The language models have no test split.
JOBS = {
    "shakespeare": ("configs/shakespeare.json", "valid"),
    "tagger": ("configs/tagger.json", "test"),
    "spoken_digits": ("configs/spoken_digits.json", "test"),
    "vowels": ("configs/vowels.json", "test"),
    "gated_delta": ("bench/gated_delta.json", "valid"),
}
# The others need a whole sequence at once.
STREAMS = ("shakespeare", "gated_delta")
PASSAGE = 10_000


class Stream:
    def __init__(self, library: ctypes.CDLL, model: Path) -> None:
        library.gyre_model_load.restype = library.gyre_stream_new.restype = ctypes.c_void_p
        library.gyre_stream_step.argtypes = [ctypes.c_void_p] * 3
        self.library = library
        self.stream = ctypes.c_void_p(library.gyre_stream_new(ctypes.c_void_p(library.gyre_model_load(bytes(model)))))

    def run(self, tokens: np.ndarray) -> np.ndarray:
        outputs = np.empty((len(tokens), self.library.gyre_stream_output_size(self.stream)), np.float32)
        source, target, stride = tokens.ctypes.data, outputs.ctypes.data, outputs.strides[0]
        for step in range(len(tokens)):
            if self.library.gyre_stream_step(self.stream, source + 4 * step, target + stride * step) != 0:
                raise RuntimeError("a step failed")
        return outputs


def drift(gyre: Path, models: list[Path], data: Path, steps: int) -> dict[str, float]:
    """The total variation between the two models' predictions, as a mean over each passage of one unbroken stream.

    The last passage is the first once more, so that only the stream's age differs between them.
    """
    with safe_open(models[0], "numpy") as file:
        vocabulary = json.loads(file.metadata()["signature"])["inputs"][0]["labels"]
    text = gzip.decompress((data / "tinyshakespeare/input.txt.gz").read_bytes()).decode()
    tokens = np.array([vocabulary.index(character) for character in text[: steps - PASSAGE] + text[:PASSAGE]], "f")
    library = ctypes.CDLL(str(gyre.parents[1] / "lib/libgyre_model.so"))
    before, after = (Stream(library, model) for model in models)
    passages = np.split(tokens, len(tokens) // PASSAGE)
    means = [float(np.abs(before.run(passage) - after.run(passage)).sum(1).mean() / 2) for passage in passages]
    figures = {"first": means[0], "last": means[-1], "least": min(means), "most": max(means)}
    return {"steps": len(tokens)} | {name: round(value, 6) for name, value in figures.items()}


def weight_bytes(model: Path) -> int:
    """All tensors of the file, scales and biases too."""
    content = model.read_bytes()
    return len(content) - 8 - int.from_bytes(content[:8], "little")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", required=True, type=Path, help="as in docs/recipes.md")
    parser.add_argument("--runs", type=Path, default=Path("runs"), help="a model that is not there yet is trained")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--passages", type=int, default=100, help=f"of {PASSAGE} steps; 0 leaves out the stream")
    parser.add_argument("--gyre", type=Path, default=ROOT / "build/bin/gyre")
    args = parser.parse_args()

    def gyre(*arguments: str | Path) -> bytes:
        return subprocess.run([args.gyre, *arguments], check=True, stdout=subprocess.PIPE).stdout

    with_data = ["--data-dir", args.data_dir, "--threads", "1", "--quiet"]

    for job in args.jobs:
        config, split = JOBS[job]
        models = [args.runs / job / "model.safetensors", args.runs / f"{job}_int8.safetensors"]
        if not models[0].exists():
            gyre("train", ROOT / config, "--out", args.runs / job, *with_data)
        gyre("quantize", models[0], "-o", models[1], "--no-scores")
        scores = [json.loads(gyre("eval", model, "--split", split, *with_data)) for model in models]
        row: dict[str, object] = {"job": job, "split": split}
        row |= {name: [score[name] for score in scores] for name in ("loss", "accuracy") if name in scores[0]}
        row["weight_bytes"] = [weight_bytes(model) for model in models]
        row["file_bytes"] = [model.stat().st_size for model in models]
        if job in STREAMS and args.passages > 0:
            row["drift"] = drift(args.gyre.resolve(), models, args.data_dir, args.passages * PASSAGE)
        print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
