"""Follows docs/tutorial.md, and holds what it shows to what happens."""

import importlib.util
import json
import re
import sys
from pathlib import Path

from workspace import Workspace, manual_blocks

PAGE = Path(__file__).parents[2] / "docs/tutorial.md"


def without_numbers(text):
    return re.sub(r"\d[\d.]*", "0", text).replace("  (best)", "").splitlines()


class Tutorial(Workspace):
    def shell(self, script):
        """Its standard output. Standard error is kept in the file `log`."""
        prelude = 'gyre() { "$GYRE" "$@" 2> log || { cat log >&2; return 1; }; }; cc() { command $CC "$@"; }\n'
        return self.run_program("bash", "-euo", "pipefail", "-c", prelude + script).decode()

    def read(self, name):
        return (self.folder / name).read_text()

    def test_from_the_file_to_the_exports(self):
        download, init, check, train, evaluate, predict, export, in_c = manual_blocks(PAGE.name, "sh")
        rows, checked, log, forecasts = manual_blocks(PAGE.name, "text")

        # The tests' environment has the packages already.
        requirements = (Path(__file__).parent / "requirements-no-deps.txt").read_text().splitlines()
        self.assertIn(re.search(r"vega_datasets==\S+", download)[0], requirements)
        (self.folder / "vega_datasets").symlink_to(Path(importlib.util.find_spec("vega_datasets").origin).parent)
        self.shell(download.splitlines()[-1])
        self.assertTrue(self.read("seattle-weather.csv").startswith(rows))

        self.shell(init)
        self.assertIn(manual_blocks(PAGE.name, "jsonc")[0], self.read("weather.json"))
        self.assertEqual(self.shell(check), checked)
        self.shell(train)
        self.assertLessEqual(set(without_numbers(log)) - {"..."}, set(without_numbers(self.read("log"))))

        scores = json.loads(self.shell(evaluate))
        model, baseline = re.findall(r"\| ([\d.]+) \| ([\d.]+) \|", PAGE.read_text())
        for i, metric in enumerate(["mae", "rmse"]):
            self.assertAlmostEqual(scores[metric], float(model[i]), delta=0.1)
            self.assertAlmostEqual(scores["baseline"][metric], float(baseline[i]), delta=0.005)
            self.assertLess(scores[metric], scores["baseline"][metric])

        self.shell(predict)
        written, shown = self.read("forecast.csv").splitlines(), forecasts.splitlines()
        day, forecast = written[-1].split(",")
        self.assertEqual([written[0], day], [shown[0], shown[-1].split(",")[0]])

        self.shell(export)
        (self.folder / "main.c").write_text(manual_blocks(PAGE.name, "c")[0])
        from_python = self.run_program(sys.executable, "-c", manual_blocks(PAGE.name, "python")[0])
        for printed in (from_python, self.shell(in_c)):
            self.assertAlmostEqual(float(printed), float(forecast), delta=0.006)
