"""Compiles and runs a C export."""

import json
import os
import re
import shlex
from pathlib import Path

import numpy as np
from cases import case, layer
from safetensors import safe_open
from workspace import Workspace, example

CC = shlex.split(os.environ["CC"])
STRICT = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"]
CORTEX_M4 = ["clang-19", "--target=thumbv7em-none-eabihf", "-mcpu=cortex-m4", "-isystem", "/usr/include/newlib"]
DRIVER = Path(__file__).with_name("driver.c")
WINDOW = 7
# Wide enough for every path of the products and sums.
WIDE = case(layer("lstm", size=35), layer("gru", size=48), "layer_norm", layer("dense", size=24), "softmax")


def encoded(field, steps):
    labels = field.get("labels")
    if field["name"] == "characters":
        return [[*map(labels.index, word), *[0] * (field["shape"][0] - len(word))] for word in steps]
    return [*map(labels.index, steps)] if labels else steps


class Export(Workspace):
    def export_c(self, *options, name="model"):
        self.report = self.gyre("export", "run", "--format", "c", "-o", f"{name}.c", *options).stderr
        self.header = (self.folder / f"{name}.h").read_text()
        return set(re.findall(r"_(step|window)\(", self.header))

    def build(self, *flags, compiler=CC):
        has_step = ["-DHAS_STEP"] * ("model_step(" in self.header)
        self.run_program(*compiler, *STRICT, *flags, *has_step, "-I.", DRIVER, "model.c", "-o", "driver", "-lm")

    def drive(self, numbers, *arguments):
        output = self.run_program("./driver", *arguments, input=np.array(numbers, np.float32).tobytes())
        return np.frombuffer(output, np.float32)

    def c_program(self, body, *sources, header="model.h"):
        text = f'#include <stdio.h>\n#include "{header}"\nint main(void) {{ {body} return 0; }}\n'
        (self.folder / "main.c").write_text(text)
        self.run_program(*CC, *STRICT, "main.c", *sources, "-o", "main", "-lm")
        return self.run_program("./main").decode()

    def assert_close(self, got, wanted):
        np.testing.assert_allclose(got, np.ravel(wanted), rtol=0, atol=1e-5, equal_nan=False)

    def compare(self, case, *flags):
        self.train(case.model, **case.options)
        random = np.random.default_rng(2)
        examples = [example(random, length, case.options.get("inputs")) for length in (WINDOW, WINDOW, 400)]
        lines = [{key: line[key] for key in ("input", "site")} for line in examples]
        if case.options.get("data", {}).get("type") == "tagged":
            (self.folder / "new").write_text("".join(" ".join(line["input"]) + "\n" for line in lines))
        else:
            self.write_lines("new", lines)
        wanted = [[value for name, value in line.items() if "label" not in name] for line in self.predict("new")]
        functions = self.export_c("--steps", str(WINDOW))
        self.assertEqual(functions, {"step", "window"} if case.causal else {"window"})
        self.build(*flags)

        def numbers(line, steps):
            parts = [line["site"] if field["name"] == "site" else encoded(field, steps) for field in fields]
            return np.concatenate([np.ravel(part) for part in parts])

        with safe_open(self.folder / "run/model.safetensors", "numpy") as file:
            fields = json.loads(file.metadata()["signature"])["inputs"]
        windows = self.drive([numbers(line, line["input"]) for line in examples[:2]], "window")
        self.assert_close(windows, np.concatenate([np.ravel(output) for line in wanted[:2] for output in line]))
        if case.causal:
            passes = self.drive([numbers(examples[2], [step]) for step in examples[2]["input"]])
            for steps in passes.reshape(2, -1):
                self.assert_close(steps[-np.size(wanted[2]) :], wanted[2])
