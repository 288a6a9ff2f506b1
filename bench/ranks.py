#!/usr/bin/env python3
"""Times one one-thread process against several one-thread MPI ranks, on the same config and global batch."""

import argparse
import json
import os
import pathlib
import subprocess
import tempfile

ROOT = pathlib.Path(__file__).resolve().parent.parent
ON_THIS_MACHINE = ["env", "OMPI_MCA_oob_tcp_if_include=lo", "OMPI_MCA_pml=ob1", "OMPI_MCA_btl=self,vader"]


def train(args: argparse.Namespace, ranks: int) -> tuple[float, float]:
    """The seconds of training and validation, without start-up, and the last training loss."""
    launcher = [*ON_THIS_MACHINE, "mpirun", "-n", str(ranks), "--use-hwthread-cpus"] if ranks > 1 else []
    if launcher and os.geteuid() == 0:
        launcher.append("--allow-run-as-root")
    with tempfile.TemporaryDirectory() as folder:
        command = [*launcher, args.gyre, "train", args.config, "--out", folder, "--threads", "1", "--quiet"]
        command += ["--data-dir", args.data_dir] if args.data_dir else []
        for setting in [f"train.epochs={args.epochs}", *args.set]:
            command += ["--set", setting]
        subprocess.run(command, check=True)
        lines = (pathlib.Path(folder) / "metrics.jsonl").read_text().splitlines()
    last = [record for record in map(json.loads, lines) if "test" not in record][-1]
    return last["seconds"], last["train"]["loss"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", nargs="?", default=str(ROOT / "configs/shakespeare.json"))
    parser.add_argument("--data-dir")
    parser.add_argument("--set", action="append", default=[], metavar="PATH=VALUE")
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=3, help="the runs alternate, and the fastest of each counts")
    parser.add_argument("--gyre", default=str(ROOT / "build/bin/gyre"))
    args = parser.parse_args()

    runs = [(train(args, 1), train(args, args.ranks)) for _ in range(args.repeats)]
    one_seconds, one_loss = min(one for one, _ in runs)
    seconds, loss = min(many for _, many in runs)
    print(json.dumps({"ranks": 1, "seconds": round(one_seconds, 2), "loss": round(one_loss, 4)}))
    speed_up = round(one_seconds / seconds, 2)
    print(json.dumps({"ranks": args.ranks, "seconds": round(seconds, 2), "loss": round(loss, 4), "speed_up": speed_up}))


if __name__ == "__main__":
    main()
