#!/usr/bin/env python3
"""Trains on a text and a table that exceed a limit on the process's own memory, and on the same files in memory.

Each is trained three times on one thread: as its cache is made, from that cache, and in memory with no limit. A run
prints the CPU seconds before its first step, the CPU milliseconds of a step, and the most memory of its own.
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


def cpu_seconds(pid: int) -> float:
    fields = pathlib.Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def own_megabytes(pid: int) -> int:
    """The resident memory that no file backs."""
    lines = pathlib.Path(f"/proc/{pid}/status").read_text().splitlines()
    return max((int(line.split()[1]) // 1000 for line in lines if line.startswith("RssAnon")), default=0)


def train(gyre: str, config: pathlib.Path, limit: int | None) -> dict[str, float]:
    environment = os.environ | {"GYRE_CACHE_DIR": str(config.parent / "cache"), "OPENBLAS_NUM_THREADS": "1"}
    environment["GYRE_DATA_MEMORY"] = "" if limit else "1T"

    def set_limit() -> None:
        if limit:
            resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))

    with tempfile.TemporaryDirectory(dir=config.parent) as folder:
        run = pathlib.Path(folder)
        command = [gyre, "train", str(config), "--out", folder, "--threads", "1", "--quiet"]
        process = subprocess.Popen(command, env=environment, preexec_fn=set_limit)
        start_up, end, memory = 0.0, 0.0, 0
        while process.poll() is None:
            memory = max(memory, own_megabytes(process.pid))
            # The report is first written just before the first step, and the model after the last.
            if not (run / "report.html").exists():
                start_up = cpu_seconds(process.pid)
            elif not (run / "model.safetensors").exists():
                end = cpu_seconds(process.pid)
            time.sleep(0.02)
        if process.returncode != 0:
            raise SystemExit(f"{' '.join(command)} failed")
        steps = json.loads((run / "metrics.jsonl").read_text().splitlines()[-1])["step"]
    return {"start_up_seconds": start_up, "step_ms": round(1000 * (end - start_up) / steps, 3), "own_mb": memory}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=list(CONFIGS))
    parser.add_argument("--text-bytes", type=float, default=4e9)
    parser.add_argument("--table-rows", type=float, default=1e8)
    parser.add_argument("--limit-bytes", type=float, default=1e9, help="as by ulimit -d")
    parser.add_argument("--seconds", type=float, default=10, help="of training in each run")
    parser.add_argument("--folder", help="where to put the files, which take up to 15 GB while this runs")
    parser.add_argument("--gyre", default=str(ROOT / "build/bin/gyre"))
    args = parser.parse_args()

    for kind in [args.only] if args.only else CONFIGS:
        with tempfile.TemporaryDirectory(dir=args.folder) as folder:
            source = pathlib.Path(folder) / ("a.txt" if kind == "text" else "a.csv")
            if kind == "text":
                write_text(source, int(args.text_bytes))
            else:
                write_table(source, int(args.table_rows))
            config = source.with_suffix(".json")
            settings = {"epochs": 1000, "time_budget_seconds": args.seconds}
            data = CONFIGS[kind]["data"] | {"train": source.name}
            config.write_text(json.dumps(CONFIGS[kind] | {"data": data, "train": settings}))
            limit = int(args.limit_bytes)
            for name, own_limit in [("making the cache", limit), ("from the cache", limit), ("in memory", None)]:
                print(json.dumps({"data": kind, "run": name} | train(args.gyre, config, own_limit)), flush=True)


if __name__ == "__main__":
    main()
