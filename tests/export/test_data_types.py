"""A model of each type of data in both ONNX runtimes, from the data's own units."""

import itertools
import json
import wave

import numpy as np
from cases import layer
from runtime import Runtime, assert_rows
from workspace import Workspace

TEXT = {"data": {"type": "text", "train": "text.txt"}, "loss": "cross_entropy"}


class DataTypes(Workspace):
    def assert_exports(self, examples, wanted, chunks=()):
        whole = Runtime(self.export("onnx"))
        assert_rows(whole.run(whole.inputs(examples))["output"], wanted)
        stream = Runtime(self.export("onnx", "--stream")) if chunks else None
        for chunk in chunks:
            assert_rows(stream.streamed(examples, chunk), wanted)
        return whole

    def train_on_text(self, *layers):
        (self.folder / "text.txt").write_text("the quick brown fox jumps over the lazy dog\n" * 20)
        self.train([layer("embedding", size=6), *layers, layer("dense", tie="embedding")], **TEXT)
        lines = ["the lazy fox", "dog", "q"]
        (self.folder / "new.txt").write_text("\n".join(lines))
        return [{"input": list(line)} for line in [*lines, ""]], [*self.predict("new.txt"), {"output": []}]

    def test_text_gets_lengths_and_keeps_its_tie(self):
        examples, wanted = self.train_on_text(layer("lstm", size=6), layer("min_gru", size=6, initial_state="learned"))
        whole = self.assert_exports(examples, wanted, [1, 5])
        shape = sorted([6, len(json.loads(whole.metadata["vocabulary"]))])
        tables = [tensor.name for tensor in whole.graph.initializer if sorted(tensor.dims) == shape]
        self.assertEqual(tables, ["embedding.weight"])

    def test_text_through_a_layers_own_scan(self):
        self.assert_exports(*self.train_on_text("running_sum", "smoother"), [1, 5])

    def test_a_stream_of_text_keeps_the_state_of_each_rows_own_end(self):
        examples, wanted = self.train_on_text(layer("gru", size=6))
        stream = Runtime(self.export("onnx", "--stream"))
        cuts = [7, 0]
        heads = [{"input": examples[0]["input"][:cut]} for cut in cuts]
        tails = [{"input": examples[0]["input"][cut:]} for cut in cuts]
        state = {
            "state.gru.h_l0": stream.run(stream.inputs(heads, 0, 9) | stream.first_state(2))["next_state.gru.h_l0"]
        }
        output = stream.run(stream.inputs(tails) | state)["output"]
        assert_rows(output, [{"output": wanted[0]["output"][cut:]} for cut in cuts])

    def test_a_length_that_cannot_be_honoured_fails_the_run(self):
        examples, wanted = self.train_on_text(layer("conv1d", size=6, kernel=3, padding="causal"))
        self.assert_exports(examples, wanted)
        stream = Runtime(self.export("onnx", "--stream"))
        assert_rows(stream.streamed(examples[:1], 4), wanted[:1])
        stream.assert_fails(stream.inputs(examples, 0, 4) | stream.first_state(len(examples)), "only full rows")

    def test_lines(self):
        (self.folder / "lines.txt").write_text("good,A Fine day\nbad,a dull DAY\n" * 8)
        data = {"type": "lines", "train": "lines.txt", "lowercase": True}
        self.train(
            [layer("embedding", size=4), layer("gru", size=4, output="last"), "dense"], target="label", data=data
        )
        (self.folder / "new.txt").write_text("Fine\nwhat a dull day\n")
        examples = [{"input": line.split()} for line in ("fine", "what a dull day")]
        whole = self.assert_exports(examples, self.predict("new.txt"), [1])
        self.assertEqual(json.loads(whole.metadata["labels"]), ["bad", "good"])
        options = json.loads(whole.metadata["data"])
        self.assertTrue(options["lowercase"])
        self.assertNotIn("train", options)

    def write_sound(self, name, samples):
        """Gives what the file holds, as `[samples, 1]`."""
        whole_numbers = np.round(samples * 32768).astype("<i2")
        with wave.open(str(self.folder / name), "wb") as file:
            file.setparams((1, 2, 8000, 0, "NONE", ""))
            file.writeframes(whole_numbers.tobytes())
        return whole_numbers[:, None] / 32768

    def write_tones(self, counts):
        random = np.random.default_rng(4)
        tones = [np.sin(np.arange(n) * (1 + i % 2) / 2) / 4 + random.normal(0, 0.05, n) for i, n in enumerate(counts)]
        return [{"input": self.write_sound(f"{i}_{'ab'[i % 2]}.wav", tone)} for i, tone in enumerate(tones)]

    def test_audio_goes_in_as_samples(self):
        # The second has gaps between its frames.
        for window, hop in [(200, 80), (100, 130)]:
            ends = [window, window + 3 * hop, window + 40 * hop]
            examples = self.write_tones([*ends, 1, window - 1, window + 1, 1234])
            data = {"type": "audio", "train": "*.wav", "label": "*_{label}", "bands": 12}
            data |= {"window_seconds": window / 8000, "hop_seconds": hop / 8000}
            self.train([layer("gru", size=4, output="last"), "dense"], target="label", data=data)
            wanted = self.predict(".")
            self.assert_exports(examples, wanted)
            self.assert_exports(examples[3:4], wanted[3:4])
            # A stream gives only whole frames.
            self.assert_exports(examples[:3], wanted[:3], [1, 77, 500])

    def test_ctc_gives_each_frames_probabilities(self):
        examples = self.write_tones([200 + 80 * frames for frames in (9, 30, 4, 12)])
        data = {"type": "audio", "train": "*.wav", "label": "*_{label}", "bands": 12, "target_unit": "char"}
        self.train([layer("gru", size=4), "dense"], data=data | {"transcripts": {"a": "no", "b": "yes"}}, loss="ctc")
        whole = Runtime(self.export("onnx"))
        labels = json.loads(whole.metadata["labels"])
        outputs = whole.run(whole.inputs([*examples, {"input": []}]))
        self.assertEqual(outputs["output_lengths"].tolist(), [10, 31, 5, 13, 0])
        calls = list(Runtime(self.export("onnx", "--stream")).in_chunks(examples, 333))
        for row, wanted in enumerate(self.predict(".")):
            frames = outputs["output"][: outputs["output_lengths"][row], row]
            text = "".join(labels[token] for token, _ in itertools.groupby(frames.argmax(1)) if token != 0)
            self.assertEqual(text, wanted["output"])
            self.assertAlmostEqual(np.log(frames.max(1)).sum(), wanted["score"], delta=1e-4)
            streamed = np.concatenate([call["output"][: call["output_lengths"][row], row] for call in calls])
            np.testing.assert_allclose(streamed, frames, rtol=0, atol=1e-5)

    def test_audio_pair(self):
        dry = self.write_sound("dry.wav", np.random.default_rng(5).normal(0, 0.1, 4000))
        self.write_sound("wet.wav", np.tanh(dry[:, 0] * 3) / 2)
        pairs = [{"input": "dry.wav", "target": "wet.wav", "controls": {"gain": gain}} for gain in (0.2, 0.8)]
        data = {"type": "audio_pair", "train": pairs, "steps": 100, "warm_up": 10, "delay": 0}
        self.train([layer("lstm", size=4), "dense", layer("skip", channels=[0])], data=data, loss="error_to_signal")
        line = json.loads(self.gyre("predict", "run", "dry.wav", "--control", "gain=0.5").stdout)
        steps = np.hstack([dry, np.full_like(dry, 0.5)])
        wanted = [line, {"output": line["output"][:300]}]
        self.assert_exports([{"input": steps}, {"input": steps[:300]}], wanted, [256])

    def write_table(self, name, rows):
        lines = [f"{load},{wind},{'calm' if calm else 'rough'}\n" for load, wind, calm in rows]
        (self.folder / name).write_text("load,wind,sea\n" + "".join(lines))

    def test_csv(self):
        random = np.random.default_rng(6)
        rows = np.round(random.normal([3, -1, 0], [0.5, 2, 1], (60, 3)) * 8) / 8
        rows[:, 2] = rows[:, 2] > 0
        self.write_table("table.csv", rows)
        data = {"type": "csv", "train": "table.csv", "inputs": ["load", "wind", "sea"], "categories": ["sea"]}
        data |= {"targets": ["load"], "steps": 8, "horizon": 2}
        self.train([layer("lstm", size=4, bidirectional=True, output="last"), "dense"], data=data, loss="quantile")
        steps = np.column_stack([rows, 1 - rows[:, 2]])
        wanted = self.predict("table.csv")
        whole = self.assert_exports([{"input": steps[end - 8 : end]} for end in range(8, 61)], wanted)
        columns = json.loads(whole.metadata["signature"])["inputs"][0]["columns"]
        self.assertEqual(columns, ["load", "wind", "sea=calm", "sea=rough"])
        # Both directions honour a length, though the model has met only full windows.
        assert_rows(whole.run(whole.inputs([{"input": steps[:8]}], 0, 11))["output"], wanted[:1])

        self.train([layer("gru", size=4), "pool", "dense"], data=data)
        whole = self.assert_exports([{"input": steps[:8]}], self.predict("table.csv")[:1])
        whole.assert_fails(whole.inputs([{"input": steps[:8]}], 0, 11), "only full rows")

        self.train([layer("gru", size=4), "dense"], data=data | {"carry_state": True})
        self.assert_exports([{"input": steps}], self.predict("table.csv"), [1, 7])

    def test_arrays_and_images(self):
        pixels = np.random.default_rng(8).integers(0, 256, (8, 4, 5), np.uint8)
        labels = np.arange(8, dtype=np.uint8) % 2
        np.savez(self.folder / "arrays.npz", x=pixels, y=labels)
        series = [":".join(",".join(map(str, channel)) for channel in image.T) for image in pixels]
        lines = "".join(f"{channels}:{label}\n" for channels, label in zip(series, labels, strict=True))
        (self.folder / "series.ts").write_text("@classLabel true 0 1\n@data\n" + lines)
        for name, array in [("images-idx3-ubyte", pixels), ("labels-idx1-ubyte", labels)]:
            header = np.array([0x800 + array.ndim, *array.shape], ">i4")
            (self.folder / name).write_bytes(header.tobytes() + array.tobytes())
        for type, file in [("numpy", "arrays.npz"), ("ts", "series.ts"), ("idx", "images-idx3-ubyte")]:
            data = {"type": type, "train": file, "scale": "standard"}
            self.train([layer("gru", size=4, output="last"), "dense"], target="label", data=data)
            self.assert_exports([{"input": image} for image in pixels], self.predict(file), [3])

        self.train(
            [layer("conv2d", size=2, kernel=2), "flatten", "dense"], target="label", data=data | {"unit": "image"}
        )
        output = Runtime(self.export("onnx")).run({"input": pixels[:, None].astype(np.float32)})["output"]
        assert_rows(output, self.predict(file))

    def test_every_type_of_data_is_here(self):
        choices = json.loads(self.gyre("schema").stdout)["$defs"]["data"]["anyOf"]
        registered = {choice["properties"]["type"]["const"] for choice in choices if "properties" in choice}
        # The first five are the data of the layers' and the decoders' tests, or have its form.
        tested = "jsonl tagged adding recall sequence_pairs text lines audio audio_pair csv numpy ts idx"
        self.assertEqual(registered, set(tested.split()))
