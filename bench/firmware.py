#!/usr/bin/env python3
"""Runs examples/firmware on the spoken digits' test set in QEMU: its labels, flash, RAM and instructions."""

import argparse
import json
import re
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
RECORDINGS = "fsdd/recordings/*_[0-4].wav"


def output_of(*command: str | Path, folder: Path) -> str:
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def measure(gyre: Path, model: Path, data: Path) -> dict[str, object]:
    with tempfile.TemporaryDirectory() as build:
        settings = [f"GYRE={gyre}", f"MODEL={model}", f"BUILD={build}", f"RECORDINGS={RECORDINGS}"]
        printed = output_of("make", "-s", "-f", ROOT / "examples/firmware/Makefile", "run", *settings, folder=data)
        sections = output_of("arm-none-eabi-size", "-A", "digits.elf", folder=Path(build))
        header = Path(build, "digits.h").read_text()
        listed = Path(build, "recordings.txt")
        listed.write_text("".join(f"{path.resolve()}\n" for path in sorted(data.glob(RECORDINGS))))
        on_host = [json.loads(line) for line in output_of(gyre, "predict", model, listed, folder=data).splitlines()]

    def figure(pattern: str, text: str) -> int:
        (found,) = re.findall(pattern, text, re.MULTILINE)
        return int(found)

    def size(*names: str) -> int:
        return sum(int(found) for name in names for found in re.findall(rf"(?m)^\.{name} +(\d+)", sections))

    labels = sorted(re.findall(r"(?m)^(.*\.wav): (.*)$", printed))
    return {
        "model": model.name,
        "recordings": len(labels),
        "as_on_host": sum(label == line["label"] for (_, label), line in zip(labels, on_host, strict=True)),
        "right": sum(label == Path(name).name.split("_")[0] for name, label in labels),
        "flash_bytes": size("text", "ARM.exidx", "data"),
        "constant_bytes": figure(r"flash: (\d+) bytes of weights", header),
        "variable_bytes": size("data", "bss"),
        "stack_bytes": figure(r"the stack took (\d+)", printed),
        "frame_instructions": figure(r"digits_frame takes (\d+)", printed),
        "step_instructions": figure(r"digits_step takes (\d+)", printed),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, help="run folders or model files")
    parser.add_argument("--data-dir", required=True, type=Path, help="the folder that holds fsdd/recordings/")
    parser.add_argument("--gyre", type=Path, default=ROOT / "build/bin/gyre")
    args = parser.parse_args()
    for model in args.models:
        print(json.dumps(measure(args.gyre.resolve(), model.resolve(), args.data_dir)), flush=True)


if __name__ == "__main__":
    main()
