"""Run by scripts/test-wheel.sh in a new environment: `alone` with only NumPy, and `frames PROGRAM` with pandas."""

import importlib.metadata
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

import gyre

# What manylinux lets a wheel take from the system.
OF_THE_SYSTEM = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|z|mvec))\.so")
COMMAND = Path(sys.executable).with_name("gyre")


def check_alone():
    package = Path(gyre.__file__).parent
    assert package.is_relative_to(sys.prefix) and (package / "py.typed").exists() and (package / "_core.pyi").exists()
    for name, path in re.findall(r"(\S+) => (\S+)", subprocess.check_output(["ldd", gyre._core.__file__], text=True)):
        assert Path(path).resolve().is_relative_to(sys.prefix) or OF_THE_SYSTEM.match(name), f"{name} is {path}"
    notices = [file.name for file in importlib.metadata.files("gyre") if "licenses" in file.parts]
    assert {"LICENSE", "libsndfile1", "nanobind"} <= set(notices) or not shutil.which("dpkg-query"), notices
    x = np.random.default_rng(0).normal(size=(5, 8, 2))
    model = gyre.train({"model": [{"type": "gru", "size": 4}, "dense"], "loss": "mse"}, train=(x, x), quiet=True)
    np.testing.assert_allclose(model.stream().step(x[0, 0]), model.predict(x)[0, 0], atol=1e-5)
    model.export("model.onnx")
    assert subprocess.check_output([COMMAND, "--version"], text=True).startswith(f"gyre {gyre.__version__}\n")


def check_frames(native):
    import pandas as pd

    frame = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=200), "sold": 9 + np.sin(np.arange(200))})
    frame.to_csv("sales.csv", index=False)
    data = {"type": "csv", "train": "sales.csv", "time": "day", "targets": "sold", "steps": 14, "horizon": 7}
    config = {"data": data, "model": [{"type": "gru", "size": 8, "output": "last"}, "dense"], "loss": "mse"}
    Path("sales.json").write_text(json.dumps(config))
    ours = gyre.train(config, train=frame, threads=1, quiet=True).forecast(frame)
    for program in (COMMAND, native):
        subprocess.run([program, "train", "sales.json", "--overwrite", "--quiet", "--threads", "1"], check=True)
        subprocess.run([program, "forecast", "runs/sales", "sales.csv", "-o", "future.csv", "--quiet"], check=True)
        theirs = pd.read_csv("future.csv", parse_dates=["day"], converters={"sold": float})
        pd.testing.assert_frame_equal(ours, theirs, check_exact=True)


{"alone": check_alone, "frames": check_frames}[sys.argv[1]](*sys.argv[2:])
