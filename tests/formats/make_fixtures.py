"""Makes the files of a new format version, from made-up data, with what each command then gives.

Usage: make_fixtures.py GYRE PLUGIN FOLDER, where PLUGIN is the build's libexport_test_layers.so.
A FOLDER named v2 gets only what that version adds.
A file that was released is never made again. For a new op, add a model here, and copy only its files and lines.
"""

import json
import math
import os
import random
import shutil
import struct
import subprocess
import sys
import wave
from pathlib import Path

PROGRAM, PLUGIN, FOLDER = (Path(argument).resolve() for argument in sys.argv[1:])
EXPECTED = []


def gyre(*words):
    return subprocess.run([PROGRAM, *words], check=True, stdout=subprocess.PIPE, text=True).stdout


def layer(type, **options):
    return {"type": type} | options


def numbers(count):
    return [round(random.uniform(-2, 3), 2) for _ in range(count)]


def write_lines(name, lines):
    Path(name).write_text("".join((line if isinstance(line, str) else json.dumps(line)) + "\n" for line in lines))


def write_sound(name, samples):
    with wave.open(name, "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(b"".join(struct.pack("<h", round(sample * 20000)) for sample in samples))


def expect(*commands):
    for command in commands:
        text = gyre(*command.split(), "--quiet")
        is_json = command.startswith(("predict", "eval"))
        EXPECTED.append({"run": command, "gives": [json.loads(x) if is_json else x for x in text.splitlines()]})


def train(name, config, *options):
    Path(f"{name}.json").write_text(json.dumps(config) + "\n")
    gyre("train", f"{name}.json", "--out", "run", "--overwrite", "--quiet", "--threads", "1", *options)


def model(name, data, layers, loss, epochs=3):
    settings = {"epochs": epochs, "optimizer": {"type": "adam", "learning_rate": 0.05}}
    train("job", {"data": data, "model": layers, "loss": loss, "train": settings}, "--plugin", PLUGIN)
    os.remove("job.json")
    os.rename("run/model.safetensors", f"{name}.safetensors")
    return f"{name}.safetensors"


def models_of_text():
    write_lines("story.txt", ["a bad cab", "a dab"] * 4)
    write_lines("start.txt", ["a ba"])
    layers = [layer("embedding", size=3), layer("lstm", size=3), layer("dense", tie="embedding")]
    data = {"type": "text", "train": "story.txt", "split": {"valid": 0.25}, "steps": 5, "batch_size": 2}
    file = model("text", data, layers, "cross_entropy", 30)
    expect(f"predict {file} start.txt", f"eval {file}", f"generate {file} --prompt a --length 8 --temperature 0")

    write_lines("reviews.txt", ["good,A fine day", "bad,a dull day", "good,so fine", "bad,Dull"])
    layers = [layer("embedding", size=2), layer("spelling", inputs="characters", size=2)]
    layers += [layer("concatenate", inputs=["embedding", "spelling"]), "pool", "dense"]
    data = {"type": "lines", "train": "reviews.txt", "lowercase": True, "characters": 3}
    file = model("words", data, layers, "cross_entropy")
    expect(f"predict {file} reviews.txt", f"eval {file} reviews.txt")

    write_lines("pairs.tsv", ["thé\tT E1", "hé\tE0", "té\tT E0", "ét\tE1 T"])
    data = {"type": "sequence_pairs", "train": "pairs.tsv", "source": {"unit": "char"}, "target": {"remove": "01"}}
    layers = [layer("embedding", size=3), layer("decoder", cell=layer("rnn", size=4))]
    file = model("decoder", data, layers, "cross_entropy", 40)
    expect(f"predict {file} pairs.tsv", f"predict {file} pairs.tsv --beam-size 3 --best 2 --alignments")
    expect(f"predict {file} pairs.tsv --score", f"eval {file} pairs.tsv")


def models_of_numbers():
    rows = [f"{13 + i}/03/2024;{x};{y};{'ab'[i % 3 > 0]}" for i in range(10) for x, y in [numbers(2)]]
    write_lines("load.csv", ["date;load;price;kind", *(row.replace(".", ",") for row in rows)])
    data = {"type": "csv", "train": "load.csv", "time": "date", "calendar": ["week"], "targets": ["load"]}
    data |= {"inputs": ["load", "kind"], "categories": ["kind"], "known": ["price"], "steps": 4, "horizon": 2}
    layers = [layer("window_norm", channels=[0], layers=[layer("rnn", size=2, output="last"), "dense"])]
    file = model("table", data, layers, layer("quantile", quantiles=[0.1, 0.9]))
    expect(f"predict {file} load.csv", f"eval {file} load.csv")

    write_lines("series.ts", ["@problemName made_up", "@classLabel true low high", "@data"])
    with open("series.ts", "a") as series:
        series.write("1,?,3:low\n5,6,4:high\n0,2,1:low\n7,5,?:high\n")
    data = {"type": "ts", "train": "series.ts", "missing": "mean"}
    file = model("series", data, ["batch_norm", "pool", "dense"], "binary_cross_entropy")
    expect(f"predict {file} series.ts", f"eval {file} series.ts")

    lines = [{"input": [numbers(3) for _ in range(n)], "kind": n % 2, "amount": numbers(1)} for n in (4, 2, 3, 5)]
    write_lines("rows.jsonl", lines)
    data = {"type": "jsonl", "train": "rows.jsonl", "targets": ["kind", "amount"], "scale": "standard"}
    layers = [layer("min_gru", name="both", size=2, bidirectional=True, output="last"), layer("dense", name="kind")]
    layers += [layer("dense", name="amount", inputs="both")]
    losses = [layer("cross_entropy", output="kind"), layer("gaussian", output="amount")]
    file = model("labels", data, layers, losses)
    expect(f"predict {file} rows.jsonl", f"eval {file} rows.jsonl")

    write_lines("steps.jsonl", [{"input": line["input"], "target": line["input"]} for line in lines[:2]])
    parts = ["rare_ops", "newton_root", "through_arrays", "with_integers", "in_float64"]
    layers = [*(layer(part, inputs="input") for part in parts), layer("concatenate", inputs=parts), "dense"]
    file = model("ops", {"type": "jsonl", "train": "steps.jsonl"}, layers, "mse", 0)
    expect(f"predict {file} steps.jsonl")

    recurrent = {"type": "gru", "shape": [None, None, 2], "activation": ""}
    recurrent["weights"] = [[[x / 3 for x in numbers(6)] for _ in range(rows)] for rows in (3, 2, 2)]
    dense = {"type": "dense", "shape": [None, None, 3], "activation": "tanh"}
    dense["weights"] = [[numbers(3), numbers(3)], numbers(3)]
    Path("theirs.json").write_text(json.dumps({"in_shape": [None, None, 3], "layers": [recurrent, dense]}))
    gyre("import", "theirs.json", "-o", "imported.safetensors", "--quiet")
    os.remove("theirs.json")
    expect("predict imported.safetensors steps.jsonl", "eval imported.safetensors steps.jsonl")


def models_of_sound():
    for name, pitch in [("low", 0.4), ("high", 1.9)]:
        write_sound(f"{name}.wav", [math.sin(pitch * t) * t / 200 + random.gauss(0, 0.05) for t in range(200)])
    write_lines("clips.tsv", ["low.wav\tlo", "high.wav\thi"])
    data = {"type": "audio", "train": "clips.tsv", "target_unit": "char", "bands": 4}
    data |= {"window_seconds": 0.008, "hop_seconds": 0.004}
    file = model("speech", data, [layer("conv1d", size=3, kernel=2, activation="tanh"), "dense"], "ctc", 30)
    expect(f"predict {file} clips.tsv", f"predict {file} clips.tsv --beam-size 4", f"eval {file} clips.tsv")

    dry = [x / 4 for x in numbers(24)]
    write_sound("dry.wav", dry)
    write_sound("wet.wav", [0, *(math.tanh(2 * x) for x in dry[:-1])])
    pairs = [{"input": "dry.wav", "target": "wet.wav", "controls": {"gain": gain}} for gain in (0.2, 0.8)]
    data = {"type": "audio_pair", "train": pairs, "valid": pairs[:1], "steps": 8, "warm_up": 2, "delay": 1}
    layers = [layer("conv1d", size=2, kernel=2, padding="causal"), layer("rnn", size=2, initial_state="learned")]
    file = model("amp", data | {"batch_size": 2}, [*layers, "dense", layer("skip", channels=[0])], "error_to_signal")
    expect(f"predict {file} dry.wav --control gain=0.5", f"eval {file}")


def quantized_model():
    write_lines("story.txt", ["a bad cab", "a dab"] * 4)
    write_lines("start.txt", ["a ba"])
    cell = layer("cell", size=16, heads=2, step=["h = join_heads(dense('b', split_heads(tanh(dense('a', x, h)))))"])
    layers = [layer("embedding", size=8), cell, layer("conv1d", size=8, kernel=2, padding="causal")]
    data = {"type": "text", "train": "story.txt", "split": {"valid": 0.25}, "steps": 5, "batch_size": 2}
    exact = model("exact", data, [*layers, layer("dense", tie="embedding")], "cross_entropy")
    gyre("quantize", exact, "-o", "int8.safetensors", "--no-scores", "--quiet")
    os.remove(exact)
    os.remove("story.txt")
    expect("predict int8.safetensors start.txt", "generate int8.safetensors --prompt a --length 8 --temperature 0")


def checkpoint(name, data, layers, loss, settings):
    """Stops a run after six steps. What is expected of the rest comes from a run that never stopped."""
    config = {"data": data, "model": layers, "loss": loss}
    config["train"] = {"epochs": 3, "validate_unit": "step", "validate_every": 2} | settings
    train(name, config)
    records = [json.loads(line) for line in Path("run/metrics.jsonl").read_text().splitlines()]
    later = [{key: x for key, x in record.items() if key != "seconds"} for record in records if record["step"] > 6]
    scores = json.loads(gyre("eval", "run", "--quiet"))
    EXPECTED.append({"run": f"train {name}.json --out {name} --resume", "in": f"{name}/metrics.jsonl", "gives": later})
    EXPECTED.append({"run": f"eval {name}", "gives": [scores]})

    train(name, config, "--set", 'train.early_stopping={"patience": 2, "min_improvement": 1e9}')
    os.mkdir(name)
    os.rename("run/checkpoint.safetensors", f"{name}/checkpoint.safetensors")


def checkpoints():
    data = {"type": "text", "train": "story.txt", "split": {"valid": 0.25}, "steps": 6, "batch_size": 2}
    layers = [layer("embedding", size=2), layer("lstm", size=2), "dense"]
    checkpoint("sgd", data, layers, "cross_entropy", {"optimizer": layer("sgd", learning_rate=0.5, momentum=0.9)})

    lines = [{"input": [numbers(2) for _ in range(2 + i % 3)], "target": numbers(1)} for i in range(10)]
    write_lines("noise.jsonl", lines)
    data = {"type": "jsonl", "train": "noise.jsonl", "split": {"valid": 0.2}, "batch_size": 2, "scale": "standard"}
    layers = ["batch_norm", layer("rnn", size=2, output="last"), "dense"]
    plateau = layer("plateau", factor=0.5, patience=0, threshold=0.5)
    settings = {"schedule": plateau, "average": layer("exponential", decay=0.5), "clip_norm": 1}
    checkpoint("adam", data, layers, "mse", settings | {"optimizer": layer("adam", learning_rate=0.1, amsgrad=True)})
    for optimizer in [layer("adagrad"), layer("adadelta"), layer("rmsprop", momentum=0.5, centered=True)]:
        checkpoint(optimizer["type"], data, ["pool", "dense"], "mse", {"optimizer": optimizer | {"learning_rate": 0.1}})


FOLDER.mkdir()
os.chdir(FOLDER)
random.seed(1)
if FOLDER.name == "v2":
    quantized_model()
else:
    models_of_text()
    models_of_numbers()
    models_of_sound()
    checkpoints()
shutil.rmtree("run")
write_lines("expected.jsonl", EXPECTED)
