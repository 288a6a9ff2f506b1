"""Writes what the fuzzers start from: data files, seeds/TARGET/* and seeds/TARGET.dict."""

import argparse
import gzip
import io
import json
import math
import re
import struct
import subprocess
import wave
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

FILE_BREAK = b"\n====\n"
# A target picks its options by the input's length, so each seed is written in several lengths.
PADDINGS = 12
ROOT = Path(__file__).resolve().parents[2]
EXPORTED = ROOT / "tests/import/exported"

TABLE = "t,s,a,b,c\n" + "".join(
    f"2024-01-{1 + i:02} 12:00,{'pq'[i // 8]},{i % 5}.5,{i % 3},{'uv'[i // 8]}\n" for i in range(16)
)
CONLLU = "# sent_id = 1\n1-2\tisn't" + "\t_" * 8 + "\n"
CONLLU += "".join(
    f"{i % 2 + 1}\tw{i}é\tw\t{'NV'[i % 2]}\t{'xy'[i % 2]}\t_\t0\troot\t_\t_\n" + "\n" * (i % 2) for i in range(8)
)
UEA = "@problemName p\n@timeStamps false\n@classLabel true a b\n@data\n1,2,3:4,5,6:a\n1,0:2,1e-3:b\n3:4:a\n5,6:7,8:b\n"
CELLS = [
    "f = sigmoid(dense('forget', x, h))\nh = (1 - f) * h + f * tanh(linear('candidate', x, f * h))",
    "c = c * 0.5 + layer_norm('n', dense('a', concat(x, h)))\nh = -c ^ 2 / (1 + abs(c)) + vector('v', 1) # note",
    "h = select(x > h, batch_norm('b', x), dropout(h, 0.1)) + sum(x) * mean(h) + vector('v')",
    "h = clamp(maximum(h, x), -1, 1) * softmax(dense('a', stop_gradient(h)))",
    "S = S * row(x) + outer(normalize(x[:2]), previous(h, 2))\nh = h\nreturn [1, 2] @ S + transpose(S) @ x[-2:]",
    "a = vector('a', init=log(uniform(1, 2)))\nh = matrix_exp(outer(range(3), [0, 1, 0]) // 2) @ h * a\npenalty h",
    "h = join_heads(dense('a', split_heads(x), size=head_size)) @ matrix('m', 3, size, init=he(), frozen=true)",
]
DATA: dict[str, dict[str, Any]] = {
    "text": {"type": "text", "train": "text.txt", "steps": 3, "batch_size": 2},
    "rows": {"type": "jsonl", "train": "rows.jsonl", "scale": "standard"},
    "classes": {"type": "ts", "train": "series.ts"},
    "forecast": {"type": "csv", "train": "table.csv", "time": "t", "targets": ["a", "b"], "steps": 4, "horizon": 1},
    "images": {"type": "idx", "train": "images", "unit": "image"},
    "arrays": {"type": "numpy", "train": "x.npy"},
    "tagged": {"type": "tagged", "train": "words.conllu", "characters": 3},
    "lines": {"type": "lines", "train": "lines.csv"},
    "pairs": {"type": "sequence_pairs", "train": "pairs.tsv"},
    "speech": {"type": "audio", "train": "*.wav", "label": "{label}_*", "bands": 3, "target_unit": "char"},
    "amp": {"type": "audio_pair", "train": [{"input": "a_1.wav", "target": "b_1.wav", "controls": {"gain": 0.5}}]}
    | {"steps": 20, "warm_up": 5, "delay": 0, "batch_size": 2},
    "adding": {"type": "adding", "steps": 4, "train_examples": 4, "valid_examples": 2, "test_examples": 0},
}


def layer(kind: str, size: int = 2, **options: Any) -> dict[str, Any]:
    return {"type": kind, "size": size, **options}


def configs() -> dict[str, Any]:
    words, last = layer("embedding", name="words"), layer("rnn", output="last")
    by_column = {"type": "each_column", "layers": [{"type": "segments", "steps": 2}, last, "dense"]}
    spelled = [words, layer("spelling", inputs=["characters"], embedding_size=2)]
    decoder = {"type": "decoder", "embedding_size": 2, "cell": layer("gru"), "readout": [layer("maxout")]}
    convolution = layer("conv1d", kernel=2, dilation=2, padding="causal", activation="tanh")
    networks: list[tuple[str, list[Any], Any]] = [
        ("text", [words, layer("lstm"), {"type": "dense", "tie": "words"}], "cross_entropy"),
        ("rows", [layer("cell", step=CELLS[0].split("\n")), {"type": "dropout", "rate": 0.1}, "dense"], "huber"),
        ("rows", [convolution, "prelu", "batch_norm", layer("gru"), "dense"], "mse"),
        ("rows", [layer("slstm"), "layer_norm", "highway", layer("min_gru"), "dense"], "gaussian"),
        ("classes", [layer("rnn", bidirectional=True), "attention", {"type": "pool", "mode": "max"}, "dense"], None),
        ("forecast", [{"type": "window_norm", "layers": [by_column]}], "mae"),
        ("images", [layer("conv2d", kernel=2), {"type": "pool2d", "kernel": 2}, "flatten", "dense"], None),
        ("arrays", ["reverse", {"type": "reshape", "shape": [-1]}, last, "dense"], "quantile"),
        ("tagged", [*spelled, {"type": "concatenate", "inputs": ["words", "spelling"]}, "dense"], None),
        ("lines", ["one_hot", layer("rnn", layers=2, output="last", initial_state="learned"), "dense"], None),
        ("pairs", [words, layer("rnn"), decoder], None),
        ("speech", [layer("rnn"), "dense"], "ctc"),
        ("amp", [layer("lstm"), "dense", {"type": "skip", "channels": [0]}], "error_to_signal"),
        ("adding", [last, "dense"], "mse"),
    ]
    train = {"optimizer": {"type": "adam"}, "schedule": {"type": "plateau"}, "average": {"type": "uniform"}}
    train_more = {"groups": [{"parameters": ["*.bias"], "l2": 0.1}], "early_stopping": {"patience": 5}, "epochs": 1}
    made = {}
    for number, (name, layers, loss) in enumerate(networks):
        data = DATA[name] | ({} if name == "adding" else {"valid": DATA[name]["train"]})
        made[f"{name}_{number}"] = {
            "data": data,
            "model": layers,
            "loss": {"type": loss or "cross_entropy"},
            "train": train | train_more if number % 2 else {"epochs": 1},
        }
    return made


def npy(kind: str, code: str, shape: tuple[int, ...], fortran: bool = False) -> bytes:
    header = repr({"descr": kind, "fortran_order": fortran, "shape": shape}).encode() + b"\n"
    values = [i % 2 for i in range(math.prod(shape))]
    return (
        b"\x93NUMPY\1\0"
        + struct.pack("<H", len(header))
        + header
        + struct.pack(f"{kind[0]}{len(values)}{code}", *values)
    )


def npz(compression: int, **arrays: bytes) -> bytes:
    made = io.BytesIO()
    with zipfile.ZipFile(made, "w", compression) as archive:
        for name, array in arrays.items():
            archive.writestr(name + ".npy", array)
    return made.getvalue()


def idx(*shape: int) -> bytes:
    return struct.pack(f">HBB{len(shape)}I", 0, 8, len(shape), *shape) + bytes(i % 2 for i in range(math.prod(shape)))


def write_data() -> None:
    rows = [{"input": [[i, 1.5]] * (2 + i % 2), "target": [[0.5 * i]] * (2 + i % 2)} for i in range(4)]
    texts = {
        "text.txt": "a cab, a bad dab\n" * 2,
        "rows.jsonl": "".join(json.dumps(row) + "\n" for row in rows),
        "series.ts": UEA,
        "table.csv": TABLE,
        "words.conllu": CONLLU,
        "lines.csv": 'label,text\nup,"good, Very"\ndown,not good\nup,fine\ndown,bad\n',
        "pairs.tsv": "a b\tx y\nb\ty\nb a a\ty x1 x\na\tx\n",
    }
    for name, text in texts.items():
        Path(name).write_text(text, encoding="utf-8")
    binaries = {
        "images": idx(4, 4, 4),
        "labels": idx(4),
        "x.npy": npy("<f4", "f", (4, 3, 2)),
        "y.npy": npy("<f4", "f", (4,)),
    }
    for name, content in binaries.items():
        Path(name).write_bytes(content)
    for pitch, name in enumerate(["a_1.wav", "b_1.wav"], 1):
        with wave.open(name, "wb") as sound:
            sound.setparams((1, 2, 4000, 0, "NONE", ""))
            sound.writeframes(struct.pack("<400h", *(int(9000 * math.sin(pitch * i * i / 99)) for i in range(400))))


def data_seeds() -> dict[str, list[Any]]:
    x, lengths = npy("<f4", "f", (4, 3, 2)), npy("<u8", "Q", (4,))
    targets = [
        npy("<i8", "q", (4,)),
        npy(">f8", "d", (4, 3, 2), True),
        npy("<u1", "B", (4, 3)),
        npy("<f2", "e", (4, 2)),
    ]
    stamped = "@timeStamps true\n@targetLabel true\n@data\n(2024-01-31 12:00:00,1),(2024-02-01,?):(2024-02-01,2):0.5\n"
    return {
        "numpy": [x + FILE_BREAK + y for y in targets]
        + [gzip.compress(x) + FILE_BREAK + targets[0]]
        + [
            npz(kind, x_train=x, y_train=targets[0], lengths=lengths)
            for kind in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        ],
        "ts": [UEA, stamped, "1\t0.5\t2\n2\t1\tNaN\n", "1.0e+00,1,2\n-1,3,4\n", gzip.compress(UEA.encode())],
        "idx": [idx(4, 2, 3) + FILE_BREAK + idx(4), gzip.compress(idx(2, 1, 1)) + FILE_BREAK + gzip.compress(idx(2))],
        "tagged": [
            CONLLU,
            "-DOCSTART- O\n\nan x D\nant y N\n\n# z P\n",
            'sentence_id,word,tag\n1,a,D\n1,",",P\n2,b,N\n',
        ],
        "csv": [TABLE, "title\n\n" + TABLE.replace(",", ";").replace(".", ",").replace("2024-01-", "1/2/20")],
        "jsonl": [
            Path("rows.jsonl").read_text(),
            '{"input": ["a", "b"], "target": "x"}\n{"input": ["b"], "target": "yx"}\n',
            '{"input": [1, 2], "target": [1, null]}\n{"input": [2], "target": [0]}\n',
        ],
        "pairs": [
            Path("pairs.tsv").read_text(),
            ";;; note\nab AE1 B\nab(2) EY B # other\n",
            'source,target\n"a, b",c\n',
        ],
        "lines": [Path("lines.csv").read_text(), "__label__a one\n__label__b two\n", "a\tone\nb\ttwo\n"],
        "equations": CELLS,
    }


def tensor_file_seeds(path: Path) -> list[Any]:
    """The file without its checksum, and the JSON that the targets make such a file from."""
    content = path.read_bytes()
    end = 8 + struct.unpack_from("<Q", content)[0]
    header = json.loads(content[8:end])
    del header["__metadata__"]["gyre_checksum"]
    text = json.dumps(header).encode()
    metadata = {key: json.loads(value) for key, value in header.pop("__metadata__").items() if key != "format"}
    tensors = {name: {"dtype": entry["dtype"], "shape": entry["shape"]} for name, entry in header.items()}
    return [{"metadata": metadata, "tensors": tensors}, struct.pack("<Q", len(text)) + text + content[end:]]


def model_seeds(gyre: str) -> dict[str, list[Any]]:
    seeds: dict[str, list[Any]] = {"config": list(configs().values()), "model": [], "import": []}
    seeds["config"].append("// note\n" + json.dumps(seeds["config"][0]) + "\0model.words.size=2")
    for name, config in configs().items():
        Path("resumed.json").write_text(json.dumps(config))
        subprocess.run(
            [gyre, "train", "resumed.json", "--out", f"runs/{name}", "--overwrite", "--quiet", "--threads=1"],
            check=True,
            stdout=subprocess.DEVNULL,
        )
        seeds["model"] += tensor_file_seeds(Path(f"runs/{name}/model.safetensors"))[: 1 if seeds["model"] else 2]
    seeds["checkpoint"] = tensor_file_seeds(Path(f"runs/{name}/checkpoint.safetensors"))
    for run, form in [("rows_2", "rtneural"), ("amp_12", "rtneural"), ("amp_12", "guitarml")]:
        subprocess.run([gyre, "export", f"runs/{run}", "--format", form, "-o", "exported.json", "--quiet"], check=True)
        seeds["import"].append(json.loads(Path("exported.json").read_text()))
    seeds["onnx"] = [path.read_bytes() for path in sorted(EXPORTED.glob("*.onnx"))]
    for run in ("text_0", "rows_1", "classes_4", "images_6"):
        subprocess.run(
            [gyre, "export", f"runs/{run}", "--format", "onnx", "-o", "exported.onnx", "--quiet"], check=True
        )
        seeds["onnx"].append(Path("exported.onnx").read_bytes())
    subprocess.run([gyre, "import", "exported.onnx", "-o", "imported.safetensors", "--quiet"], check=True)
    seeds["model"] += tensor_file_seeds(Path("imported.safetensors"))[:1]
    return seeds


def objects_in(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict) and value:
        yield value
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else []:
        yield from objects_in(item)


def option_objects(schema: Any) -> Iterator[dict[str, Any]]:
    """Each type of the config, with one of its options at a time."""
    samples = {"integer": 2, "number": 0.5, "boolean": True, "string": "a", "array": [2]}
    for section in objects_in(schema):
        options = section.get("properties", {})
        kind = options.get("type", {}).get("const", "dense")
        for key, option in options.items():
            for value in option.get("enum", [samples.get(str(option.get("type")), 2)])[:3]:
                yield {"type": kind, key: value}


WORDS = {
    "equations": "dense( linear( layer_norm( batch_norm( vector( dropout( concat( pow( maximum( minimum( abs( sign( "
    "floor( square( sqrt( rsqrt( exp( log( log1p( sin( cos( erf( stop_gradient( sum( mean( clamp( select( relu( gelu( "
    "softplus( log_softmax( 'a', 'b', x, h, h) x) +x *h -h /h +c <= ** 1e38 +0 *1 \nh=h \nc=c \nx= "
    "outer( row( column( transpose( split_heads( join_heads( previous( normalize( rms_norm( matrix( range( matrix_exp( "
    "uniform( normal( surrogate( @S @x [1:] [:-1] [1,2] // size input_size ,size=2 ,init= \nreturn \npenalty",
    "numpy": "<f2 >f4 <f8 |b1 |i1 >i2 <u2 <i4 >u4 <u8 |O True () 0, 4294967296, 9223372036854775807, lengths.npy",
    "ts": "@timeStamps @classLabel @targetLabel @data true NaN ? 1e38 inf (1,2) 2024-12-31T23:59:60Z 31/12/99 +01:00",
    "idx": "\0\0\0\0 \0\0\0\1 \0\1\0\0",
    "tagged": "word token tag label xpos sentence sent_id -DOCSTART- 1-2 0.1 \t_ \r\n \ufeff \u0301 \u0130 <unk>",
    "csv": "NA NaN 1e38 1.234,5 % sep=; \r\n \ufeff T Z +01:00 PM Jan 2024-W01 2024Q1 31/12/99 23:59:60 9999-12-31",
    "jsonl": 'null true [] [[ ]] 1e38 1000000 "input" "target"',
    "pairs": "source target (2) ;;; <unk> <eos> \r\n \u0301",
    "lines": "text label sentence __label__ \r\n \u0301",
    "onnx": " ".join(re.findall(r"`(\w+)`", (ROOT / "docs/import.md").read_text(encoding="utf-8"))),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__ + " All go in the present folder.")
    parser.add_argument("gyre", help="the program")
    gyre = parser.parse_args().gyre
    write_data()
    seeds = data_seeds() | model_seeds(gyre)
    schema = json.loads(subprocess.check_output([gyre, "schema"]))
    donors = [*objects_in([seeds["config"], seeds["model"], seeds["import"]]), *option_objects(schema)]
    Path("donors.json").write_text("[" + ",".join(sorted(set(map(json.dumps, donors)))) + "]")
    keys = " ".join(sorted({f'"{key}"' for donor in donors for key in donor}))
    for target, inputs in seeds.items():
        Path("seeds", target).mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(inputs):
            text = json.dumps(seed) if isinstance(seed, dict) else seed
            for padding in range(PADDINGS if isinstance(text, str) else 1):
                content = (text + " " * padding).encode() if isinstance(text, str) else text
                Path("seeds", target, f"{number}_{padding}").write_bytes(content)
        words = ("".join(f"\\x{byte:02x}" for byte in word.encode()) for word in WORDS.get(target, keys).split(" "))
        Path("seeds", f"{target}.dict").write_text("".join(f'"{word}"\n' for word in words))


if __name__ == "__main__":
    main()
