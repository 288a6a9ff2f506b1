"""A reader that was written from docs/formats.md, against what Gyre gave for the files of each version."""

import json
import re
import unittest
from pathlib import Path

import numpy as np
from model_reader import Model, read_container
from safetensors.numpy import load_file

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "tests/formats/v1"


def lines_of(name):
    return [json.loads(line) for line in (FIXTURES / name).read_text().splitlines()]


EXPECTED = {case["run"]: case["gives"] for case in lines_of("expected.jsonl")}


def batch_of(rows, filler=0):
    steps = max(map(len, rows))
    padded = [np.concatenate([row, np.full((steps - len(row), *np.shape(row)[1:]), filler)]) for row in rows]
    return {"input": np.stack(padded, 1), "lengths": np.array([len(row) for row in rows])}


def assert_close(got, wanted):
    np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-5, equal_nan=False)


class Reader(unittest.TestCase):
    def test_every_op_of_the_page(self):
        models = [self.predict("ops", "steps.jsonl"), self.predict("imported", "steps.jsonl")]
        models += [self.predict("labels", "rows.jsonl"), self.decode()]
        tables = re.findall(r"^\| op \|.*?\n\n", (ROOT / "docs/formats.md").read_text(), re.MULTILINE | re.DOTALL)
        listed = re.findall(r"\w+", " ".join(re.findall(r"^\| (`[^|]*)", "".join(tables), re.MULTILINE)))
        self.assertEqual(set().union(*(model.ops_run for model in models)), set(listed))

    def predict(self, name, file):
        model = Model(FIXTURES / f"{name}.safetensors")
        batch = batch_of([line["input"] for line in lines_of(file)])
        for output in model.roles["outputs"]:
            (values,) = model.run([output["value"]], batch)
            for row, line in enumerate(EXPECTED[f"predict {name}.safetensors {file}"]):
                got = values[: batch["lengths"][row], row] if output["per_step"] else values[row]
                assert_close(got, line[output["name"]])
        return model

    def decode(self):
        model = Model(FIXTURES / "decoder.safetensors")
        decoder, signature = model.roles["decoder"], model.signature
        parts = decoder["memory"] + decoder["state"]
        pairs = (FIXTURES / "pairs.tsv").read_text().splitlines()
        for pair, wanted in zip(pairs, EXPECTED["predict decoder.safetensors pairs.tsv"], strict=True):
            source = [*map(signature["inputs"][0]["labels"].index, pair.split("\t")[0])]
            firsts = model.run([part["first"] for part in parts], batch_of([source]))
            given = {model.name_of(part["given"]): first for part, first in zip(parts, firsts, strict=True)}
            tokens, score = [], 0
            while tokens[-1:] != [0]:
                given[model.name_of(decoder["token"])] = np.array(tokens[-1:] or [0])
                logs, *after = model.run([decoder["log_probabilities"], *(p["next"] for p in decoder["state"])], given)
                given |= {model.name_of(p["given"]): x for p, x in zip(decoder["state"], after, strict=True)}
                tokens.append(logs[0].argmax())
                score += logs[0].max()
            self.assertEqual([signature["targets"][0]["labels"][i] for i in tokens[:-1]], wanted["output"].split())
            assert_close(score, wanted["score"])
        return model

    def test_state_carries_a_sequence_on(self):
        model = Model(FIXTURES / "text.safetensors")
        states, carried = model.roles["state"], {}
        for token, wanted in zip("a ba", EXPECTED["predict text.safetensors start.txt"][0]["output"], strict=True):
            given = {"input": np.array([[model.signature["inputs"][0]["labels"].index(token)]])} | carried
            output, *after = model.run([model.roles["outputs"][0]["value"], *(s["next"] for s in states)], given)
            carried = {model.name_of(state["variable"]): x for state, x in zip(states, after, strict=True)}
            assert_close(output[0, 0], wanted)

    def test_int8_products_and_embeddings(self):
        model = Model(FIXTURES / "../v2/int8.safetensors")
        tokens = [*map(model.signature["inputs"][0]["labels"].index, "a ba")]
        (output,) = model.run([model.roles["outputs"][0]["value"]], batch_of([tokens]))
        assert_close(output[:, 0], lines_of("../v2/expected.jsonl")[0]["gives"][0]["output"])

    def test_measures_give_the_loss(self):
        model, lines = Model(FIXTURES / "labels.safetensors"), lines_of("rows.jsonl")
        given = batch_of([line["input"] for line in lines])
        given |= {key: np.array([line[key] for line in lines]) for key in ("kind", "amount")}
        measures = dict(zip(model.roles["measures"], model.run(model.roles["measures"].values(), given), strict=True))
        loss = sum(measures[f"loss_sum/{name}"] / measures[f"loss_divisor/{name}"] for name in ("kind", "amount"))
        assert_close(loss, EXPECTED["eval labels.safetensors rows.jsonl"][0]["loss"])

    def test_each_file_has_its_checksum_and_only_keys_that_the_page_names(self):
        named = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`]*)`", (ROOT / "docs/formats.md").read_text()))))

        def keys(value):
            if isinstance(value, list):
                return {key for item in value for key in keys(item)}
            if not isinstance(value, dict):
                return set()
            # These have the user's own names, or keys that other pages give.
            free = ("config", "measures", "aliases", "compositions", "best", "recent_sums")
            return set(value) | keys([item for key, item in value.items() if key not in free])

        files = list(FIXTURES.parent.rglob("*.safetensors"))
        self.assertTrue(files)
        for file in files:
            metadata, tensors = read_container(file)
            np.testing.assert_equal(tensors, load_file(file))
            slots = {name.split("/")[1] for name in tensors if name.startswith("optimizer/")}
            self.assertEqual((keys(metadata) | slots) - named, set(), file)
