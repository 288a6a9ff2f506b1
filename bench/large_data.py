#!/usr/bin/env python3
"""Trains on a text and a table that exceed a limit on the process's own memory, and compares the speed in memory.

The first run makes the cache. Then runs from the cache alternate with runs on a hundredth of the data, held in memory
with no limit, and the fastest of each counts. All use one thread. A line gives the seconds before the first step, the
milliseconds of a step, and the most memory that no file backs.
"""

import argparse
import json
import os
import pathlib
import random
import resource
import subprocess
import tempfile
import time
from typing import Any

ROOT = pathlib.Path(__file__).resolve().parent.parent
CONFIGS: dict[str, dict[str, Any]] = {
    "text": {
        "data": {"type": "text", "steps": 50, "batch_size": 32},
        "model": [{"type": "embedding", "size": 16}, {"type": "lstm", "size": 64}, "dense"],
        "loss": "cross_entropy",
    },
    "table": {
        "data": {"type": "csv", "series": "id", "time": "t", "inputs": ["x", "y"], "targets": "y"}
        | {"steps": 50, "horizon": 1, "batch_size": 32},
        "model": [{"type": "lstm", "size": 64, "output": "last"}, "dense"],
        "loss": "mse",
    },
}


def write_text(path: pathlib.Path, size: int) -> None:
    draw = random.Random(0)
    words = ["".join(draw.choices("etaoinshrdlucmfwyp", k=draw.randint(2, 9))) for _ in range(5000)]
    block = "".join(" ".join(draw.choices(words, k=12)) + "\n" for _ in range(20_000)).encode()
    with path.open("wb") as file:
        for start in range(0, size, len(block)):
            file.write(block[: size - start])


def write_table(path: pathlib.Path, rows: int) -> None:
    draw = random.Random(0)
    length = min(rows, 100_000)
    series = "".join(f"#,{t},{draw.randint(0, 99)},{t % 24 + draw.randint(0, 9)}\n" for t in range(length)).encode()
    with path.open("wb") as file:
        file.write(b"id,t,x,y\n")
        for number in range(rows // length):
            file.write(series.replace(b"#", b"s%d" % number))


def own_megabytes(pid: int) -> int:
    """The resident memory that no file backs."""
    lines = pathlib.Path(f"/proc/{pid}/status").read_text().splitlines()
    return max((int(line.split()[1]) // 1000 for line in lines if line.startswith("RssAnon")), default=0)


def train(args: argparse.Namespace, config: pathlib.Path, limit: int | None) -> dict[str, float]:
    environment = os.environ | {"GYRE_CACHE_DIR": str(config.parent / "cache"), "OPENBLAS_NUM_THREADS": "1"}
    environment["GYRE_DATA_MEMORY"] = "" if limit else "1T"

    def set_limit() -> None:
        if limit:
            resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))

    with tempfile.TemporaryDirectory(dir=config.parent) as folder:
        run = pathlib.Path(folder)
        command = [args.gyre, "train", str(config), "--out", folder, "--threads", "1", "--quiet"]
        command += ["--set", f"train.time_budget_seconds={args.seconds}"]
        begin = time.monotonic()
        process = subprocess.Popen(command, env=environment, preexec_fn=set_limit)
        start_up, memory = 0.0, 0
        while process.poll() is None:
            memory = max(memory, own_megabytes(process.pid))
            # The report is first written just before the first step.
            if not (run / "report.html").exists():
                start_up = time.monotonic() - begin
            time.sleep(0.02)
        if process.returncode != 0:
            raise SystemExit(f"{' '.join(command)} failed")
        last = json.loads((run / "metrics.jsonl").read_text().splitlines()[-1])
    step_ms = 1000 * last["seconds"] / last["step"]
    return {"start_up_seconds": round(start_up, 2), "step_ms": round(step_ms, 3), "own_mb": memory}


def config_for(folder: pathlib.Path, kind: str, size: int) -> pathlib.Path:
    """Writes the data, unless an earlier run left it."""
    config = folder / f"{kind}-{size}.json"
    if not config.exists():
        source = config.with_suffix(".txt" if kind == "text" else ".csv")
        (write_text if kind == "text" else write_table)(source, size)
        data = CONFIGS[kind]["data"] | {"train": source.name}
        config.write_text(json.dumps(CONFIGS[kind] | {"data": data, "train": {"epochs": 1000}}))
    return config


def compare(args: argparse.Namespace, folder: pathlib.Path, kind: str) -> None:
    def show(run: str, figures: dict[str, float]) -> None:
        print(json.dumps({"data": kind, "run": run} | figures), flush=True)

    size = int(args.text_bytes if kind == "text" else args.table_rows)
    large, small = config_for(folder, kind, size), config_for(folder, kind, size // 100)
    limit = int(args.limit_bytes)
    show("first", train(args, large, limit))
    if args.repeats == 0:
        return
    runs = [(train(args, large, limit), train(args, small, None)) for _ in range(args.repeats)]
    cached, in_memory = (min(column, key=lambda run: run["step_ms"]) for column in zip(*runs, strict=True))
    show("in memory", in_memory)
    show("from the cache", cached | {"speed": round(in_memory["step_ms"] / cached["step_ms"], 3)})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=list(CONFIGS))
    parser.add_argument("--text-bytes", type=float, default=4e9)
    parser.add_argument("--table-rows", type=float, default=1e8)
    parser.add_argument("--limit-bytes", type=float, default=1e9, help="as by ulimit -d")
    parser.add_argument("--seconds", type=float, default=5, help="of training in each run")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--folder", type=pathlib.Path, help="keeps the files and caches here, for the next time")
    parser.add_argument("--gyre", default=str(ROOT / "build/bin/gyre"))
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as temporary:
        folder = args.folder or pathlib.Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        for kind in [args.only] if args.only else CONFIGS:
            compare(args, folder, kind)


if __name__ == "__main__":
    main()
