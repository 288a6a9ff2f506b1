#!/usr/bin/env python3
"""Streams four published models a frame at a time on one thread, in ONNX Runtime, OpenVINO and Gyre.

The folder holds silero_vad.onnx of Silero VAD, dtln_1.onnx and dtln_2.onnx, which are DTLN's model_1 and model_2, and
gtcrn_simple.onnx of GTCRN.
With the path of `gyre`, and its Python package installed, it imports each model, holds the stream to ONNX Runtime's
outputs and prints the speed-up over the faster peer. It also times `predict` on all the frames at once, as "recording".
Without, it times the peers alone.
"""

import argparse
import pathlib
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import onnxruntime

Shape = tuple[int, ...]
Model = tuple[tuple[str, Shape], str, list[tuple[str, str, Shape]], dict[str, int]]
Frames = list[Any]
Run = Callable[[Frames], Frames]

FRAMES = 300
# For each file: the input and its shape, the output, each state's input, output and shape, and constant inputs.
MODELS: dict[str, Model] = {
    "silero_vad": (("input", (1, 576)), "output", [("state", "stateN", (2, 1, 128))], {"sr": 16000}),
    "dtln_1": (("input_2", (1, 1, 257)), "activation_2", [("input_3", "tf_op_layer_stack_2", (1, 2, 128, 2))], {}),
    "dtln_2": (("input_4", (1, 1, 512)), "conv1d_3", [("input_5", "tf_op_layer_stack_5", (1, 2, 128, 2))], {}),
    "gtcrn_simple": (
        ("mix", (1, 257, 1, 2)),
        "enh",
        [
            ("conv_cache", "conv_cache_out", (2, 1, 16, 16, 33)),
            ("tra_cache", "tra_cache_out", (2, 3, 1, 1, 16)),
            ("inter_cache", "inter_cache_out", (2, 1, 33, 16)),
        ],
        {},
    ),
}


def carried(call: Callable[[dict[str, Any]], list[Any]], model: Model) -> Run:
    """Turns a function from a dict of inputs to [output, *states] into one over all frames."""
    (name, _), _, states, constants = model

    def run(frames: Frames) -> Frames:
        feed = {k: np.array(v) for k, v in constants.items()} | {i: np.zeros(s, "float32") for i, _, s in states}
        outputs = []
        for feed[name] in frames:
            output, *values = call(feed)
            feed.update(zip((i for i, _, _ in states), values, strict=True))
            outputs.append(output)
        return outputs

    return run


def in_onnxruntime(file: pathlib.Path, model: Model) -> Run:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    runtime, names = onnxruntime.InferenceSession(file, options), [model[1], *(o for _, o, _ in model[2])]
    return carried(lambda feed: runtime.run(names, feed), model)


def in_openvino(file: pathlib.Path, model: Model) -> Run | None:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # so that importing it reports nothing
    import openvino

    try:
        compiled = openvino.Core().compile_model(
            file, "CPU", {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
        )
    except RuntimeError:
        return None  # it cannot load silero_vad
    request, names = compiled.create_infer_request(), [model[1], *(o for _, o, _ in model[2])]
    return carried(lambda feed: list(map(request.infer(feed, share_inputs=True).__getitem__, names)), model)


def in_gyre(file: pathlib.Path, model: Model, program: str) -> dict[str, Run]:
    import gyre

    (name, shape), _, states, constants = model
    flags = [f"--shape={n}={','.join(map(str, s))}" for n, s in [(name, shape), *((i, s) for i, _, s in states)]]
    flags += [f"--state={i}={o}" for i, o, _ in states] + [f"--constant={k}={v}" for k, v in constants.items()]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([program, "import", file, "-o", f"{folder}/model.safetensors", *flags], check=True)
        start = time.perf_counter()
        imported = gyre.load(f"{folder}/model.safetensors", threads=1)
        stream = imported.stream()
        print(f"loaded and compiled in {1e3 * (time.perf_counter() - start):.0f} ms")

    def run(frames: Frames) -> Frames:
        stream.reset()
        return [stream.step(frame.ravel()) for frame in frames]

    return {"gyre": run, "recording": lambda frames: imported.predict(np.reshape(frames, (len(frames), 1, -1)))}


def frames_for(model: Model) -> Frames:
    """A tone that swells and fades, in noise."""
    size = int(np.prod(model[0][1]))
    t = np.arange(FRAMES * size)
    signal = 0.3 * np.sin(t / 9) * np.sin(t / 9000) + 0.03 * np.random.default_rng(0).standard_normal(len(t))
    return list(signal.astype("float32").reshape(FRAMES, *model[0][1]))


def error_of(run: Run, reference: Run, frames: Frames) -> float:
    actual, expected = (np.array(r(frames)).reshape(len(frames), -1) for r in (run, reference))
    return float(np.nan_to_num(abs(actual - expected).max() / abs(expected).max(), nan=np.inf))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=pathlib.Path, required=True, help="the folder of the four files")
    parser.add_argument("gyre", nargs="?")
    args = parser.parse_args()
    ratios = []
    for name, model in MODELS.items():
        file, frames = args.data_dir / f"{name}.onnx", frames_for(model)
        found = {"onnxruntime": in_onnxruntime(file, model), "openvino": in_openvino(file, model)}
        peers = {side: run for side, run in found.items() if run}
        sides = peers | (in_gyre(file, model, args.gyre) if args.gyre else {})
        best = dict.fromkeys(sides, np.inf)
        for _ in range(7):
            for side, run in sides.items():
                start = time.perf_counter()
                run(frames)
                best[side] = min(best[side], 1e6 * (time.perf_counter() - start) / FRAMES)
        errors = {side: error_of(run, sides["onnxruntime"], frames) for side, run in sides.items()}
        print(
            f"{name:13}",
            *(f"{side} {us:.0f} us (error {errors[side]:.0e})" for side, us in best.items()),
            sep="  ",
            flush=True,
        )
        if args.gyre:
            error = max(errors["gyre"], errors["recording"])
            assert error < 1e-4, f"{name} differs from ONNX Runtime by {error:.1e}"
            ratios.append(min(best[side] for side in peers) / best["gyre"])
    if ratios:
        print(f"geometric mean {statistics.geometric_mean(ratios):.2f}x, lowest {min(ratios):.2f}x")


if __name__ == "__main__":
    main()
