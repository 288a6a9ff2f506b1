"""Users' text stays text in reports, tables, drawings and C. Each is read by a parser of its own kind."""

import csv
import json
import os
import wave
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
from cases import layer
from test_c import Export

# Each can be a layer's name and a file's, once it has no slash, and is one word.
PLAIN = [
    "</title></pre><script>alert(1)</script>",
    "\"><img/src=x>'onload='x",
    "]]><!--&amp;&lt;",
    "=SUM(A1:A2)",
    "+cmd|'x'!A0",
    "-2+3",
    "@x,y;z",
    "*/#error/*//",
    "??/??=%s%n{0}{}$",
    '"];a->b[label="\\N\\l\\',
    "été\u202e",
]
TEXTS = [*PLAIN, "new\nline", "\r=1", "\t=1", " =1", "\x1b[2J\x07\x7f", "\ufffe"]
JOINED = "".join(PLAIN)
PICTURES = {code: 0x2400 + code for code in range(32) if chr(code) not in "\n\t"} | {0x7F: 0x2421, 0xFFFE: 0xFFFD}


class Page(HTMLParser):
    TAGS = "html head meta title style body h1 h2 h3 p div table tr th td figure figcaption span svg line text g path"
    TAGS += " circle details summary pre b br ruby rt"
    ATTRIBUTES = "lang charset name content class viewbox role aria-label x y x1 x2 y1 y2 text-anchor d cx cy r scope"
    ATTRIBUTES += " style title"

    def __init__(self, path):
        super().__init__()
        self.open, self.text = [], ""
        source = path.read_bytes().decode()
        assert source == source.translate(PICTURES), "a control character"
        self.feed(source)
        assert self.open == []

    def handle_starttag(self, tag, attributes):
        assert tag in self.TAGS.split(), tag
        assert {name for name, _ in attributes} <= set(self.ATTRIBUTES.split()), attributes
        self.open += [tag] * (tag not in ("meta", "br"))

    def handle_endtag(self, tag):
        assert self.open.pop() == tag

    def handle_comment(self, text):
        raise AssertionError(text)

    def handle_data(self, text):
        self.text += text


class Text(Export):
    def assert_shown(self, page, *texts):
        self.assert_mentions(Page(self.folder / page).text, *(text.translate(PICTURES) for text in texts))

    def table(self, *arguments):
        """Gives the cells without the mark that keeps them from being formulas, which is the same for CSV and TSV."""
        tables = []
        for name, delimiter in [("out.csv", ","), ("out.tsv", "\t")]:
            self.gyre("predict", "run", *arguments, "-o", name, "--threads", "1")
            with open(self.folder / name, newline="") as file:
                rows = list(csv.reader(file, delimiter=delimiter, strict=True))
            self.assertEqual({len(row) for row in rows}, {len(rows[0])})
            for cell in sum(rows, []):
                if cell.lstrip(" \t").startswith(tuple("=+-@\r\n")):
                    float(cell)
            tables.append([[cell.removeprefix("'") for cell in row] for row in rows])
        self.assertEqual(*tables)
        return tables[0]

    def strings_in_c(self, *macros, name="model", stem="model"):
        self.export_c(name=name)
        body = f"if ({stem}_self_test() != 0) return 1;"
        for macro in macros:
            items = f"{stem.upper()}_{macro}" if macro.endswith("S") else f"{{{stem.upper()}_{macro}}}"
            body += f"""{{ const char* all[] = {items};
                for (size_t i = 0; i < sizeof all / sizeof *all; ++i) printf("%s%c", all[i], 0); }}"""
        return self.c_program(body, f"{name}.c", header=f"{name}.h").split("\0")[:-1]

    def test_labels_tokens_and_the_names_of_inputs_and_layers(self):
        name = "".join(TEXTS)
        model = [layer("embedding", size=2), layer("gru", name=JOINED, size=2, output="last"), "drawn", "dense"]
        self.write_lines("own.jsonl", [{name: [text], "target": text} for text in TEXTS])
        self.train(model, target="label", data={"train": "own.jsonl", "inputs": [name], "labels": TEXTS})
        self.assert_shown("run/report.html", *TEXTS, JOINED)

        header, *rows = self.table("own.jsonl")
        self.assertEqual(header, ["example", "label", *(f"label={text}" for text in TEXTS)])
        self.assertEqual([row[1] for row in rows], [line["label"] for line in self.predict("own.jsonl")])

        macros = ["OUTPUT_LABELS", "INPUT_NAME", "INPUT_LABELS"]
        strings = self.strings_in_c(*macros, name="2 my-$model", stem="model_2_my__model")
        self.assertEqual(strings, [*TEXTS, name, *sorted(TEXTS), "<unk>"])

        drawing = self.drawing()
        for text in (name, JOINED + ".weight_hh_l0"):
            spaced = text.translate(dict.fromkeys(range(32), " ")).translate(PICTURES)
            self.assertIn(spaced.replace("\\", "\\\\").replace('"', '\\"').replace(" ", ""), drawing)

    def drawing(self):
        """Gives its text without spaces."""
        svg = ElementTree.fromstring(self.run_program("dot", "-Tsvg", "graph.dot"))
        self.assertLessEqual(
            {element.tag.split("}")[1] for element in svg.iter()},
            {"svg", "g", "title", "polygon", "path", "ellipse", "text"},
        )
        return "".join("".join(svg.itertext()).split())

    def test_a_name_too_long_for_graphviz_is_cut(self):
        self.train([layer("dense", name="x" + "é" * 9000, size=2), "drawn", "dense"], train={"epochs": 0})
        self.assertRegex(self.drawing(), "xé{400,}\ufffd?[.]{3}")

    def test_tags_and_outputs(self):
        heads = [layer("dense", name=text, inputs="embedding") for text in PLAIN[:4:3]]
        losses = [layer("cross_entropy", output=PLAIN[0], target="tags"), layer("mse", output=PLAIN[3], target=JOINED)]
        self.write_lines("own.jsonl", [{"input": TEXTS, "tags": TEXTS, JOINED: [[1.5]] * len(TEXTS)}] * 2)
        data = {"train": "own.jsonl", "targets": ["tags", JOINED], "split": {"valid": 0.5}}
        self.train([layer("embedding", size=2), *heads], data=data, loss=losses)
        self.assert_shown("run/report.html", *TEXTS, f"{PLAIN[0]}.accuracy", f"{JOINED}, example 1")
        header = self.table("own.jsonl")[0]
        self.assertEqual([header[2], header[-1]], PLAIN[:4:3])
        self.assertEqual(self.strings_in_c("OUTPUT0_NAME", "OUTPUT1_NAME"), PLAIN[:4:3])

    def test_columns_categories_and_series(self):
        time, series, kind, *targets = [*PLAIN[4:7], *PLAIN[:4], "new\nline"]
        with open(self.folder / "own.csv", "w", newline="") as file:
            rows = [[t, text, text, *np.arange(len(targets)) * t] for text in PLAIN for t in range(3)]
            csv.writer(file, quoting=csv.QUOTE_ALL).writerows([[time, series, kind, *targets], *rows])
        data = {"type": "csv", "train": "own.csv", "time": time, "series": series, "categories": [kind]}
        data |= {"inputs": [kind, *targets], "targets": targets, "steps": 2, "horizon": 1}
        self.train([layer("gru", size=2, output="last"), "dense"], data=data)
        self.assert_shown("run/report.html", *targets[:4])
        header, *rows = self.table("own.csv")
        self.assertEqual(header, [series, time, *targets])
        self.assertEqual({row[0] for row in rows}, set(PLAIN))
        columns = [f"{kind}={text}" for text in sorted(PLAIN)] + targets
        self.assertEqual(self.strings_in_c("INPUT_COLUMNS", "OUTPUT_COLUMNS"), columns + targets)

    def test_what_a_decoder_writes(self):
        with open(self.folder / "own.tsv", "w", newline="") as file:
            csv.writer(file, delimiter="\t").writerows([text, text] for text in PLAIN)
        model = [layer("embedding", size=8), layer("decoder", cell=layer("gru", size=16))]
        data = {"type": "sequence_pairs", "train": "own.tsv", "batch_size": 16}
        self.train(model, data=data, loss="cross_entropy", train={"epochs": 60})
        self.assert_shown("run/report.html", *PLAIN)
        self.assertEqual([row[0] for row in self.table("own.tsv")[1:]], PLAIN)

    def write_sound(self, name):
        with wave.open(str(self.folder / name), "wb") as file:
            file.setparams((1, 2, 8000, 0, "NONE", ""))
            file.writeframes(np.random.default_rng(1).integers(-9000, 9000, 400, np.int16).tobytes())

    def test_controls(self):
        self.write_sound("a.wav")
        pairs = [{"input": "a.wav", "target": "a.wav", "controls": dict.fromkeys(TEXTS, 0.5)}]
        data = {"type": "audio_pair", "train": pairs, "steps": 50, "warm_up": 1, "delay": 0}
        self.train([layer("gru", size=2), "dense"], data=data)
        self.assert_shown("run/report.html", json.dumps(PLAIN[0]))
        self.assertEqual(self.strings_in_c("INPUT_COLUMNS"), ["channel_1", *TEXTS])
        self.assertEqual(len(self.table("a.wav", *(f"--control={text}=0.5" for text in TEXTS))), 401)

    def test_the_names_of_files_and_runs(self):
        names = [text.replace("/", "") for text in ("".join(TEXTS[:4]), "".join(TEXTS[4:]))]
        names[1] += os.fsdecode(b"\xff")
        shown = [name.replace("\udcff", "\ufffd") for name in names]
        for name, size in zip(names, (2, 3), strict=True):
            (self.folder / "data").mkdir(exist_ok=True)
            (self.folder / "data" / f"{name}.csv").write_text("a,b\n1,2\n3,5\n")
            model = [layer("gru", name=PLAIN[size], size=size), "dense"]
            self.train(model, data={"type": "csv", "train": "data", "targets": ["b"]}, out=f"runs/{name}")
        for name, text in zip(names, shown, strict=True):
            self.assert_shown(f"runs/{name}/report.html", text)

        printed = self.gyre("report", *(f"runs/{name}" for name in names), "-o", "both.html").stdout
        self.assert_shown("both.html", *shown, json.dumps(PLAIN[3]))
        self.assertEqual(printed, printed.translate(PICTURES))

        (self.folder / "runs" / names[0]).rename(self.folder / "run")
        self.assertEqual({row[0] for row in self.table("data")[1:]}, {f"data/{text}.csv" for text in shown})
