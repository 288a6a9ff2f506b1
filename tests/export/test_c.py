"""The C export, compiled and run, against `gyre predict`."""

import json
import re
import wave

import numpy as np
from c_export import CC, CORTEX_M4, STRICT, WIDE, Export
from cases import CASES, layer
from workspace import WORDS, example, manual_blocks


class Layers(Export):
    def compare(self, case, *flags):
        super().compare(case, *flags)
        self.cross_compile(uses_double="in_float64" in case.model)

    def cross_compile(self, uses_double):
        self.run_program(*CORTEX_M4, *STRICT, "-c", "model.c")
        needed = set(self.run_program("nm", "--undefined-only", "--format=just-symbols", "model.o").decode().split())
        # The chip has no unit for doubles. The names with __aeabi are the compiler's own helpers.
        allowed = r"(sqrt|log|log1p|sin|cos|erf|pow|floor)f|__aeabi_[^d].*"
        allowed += r"|sqrt|log|log1p|sin|cos|pow|floor|exp|tanh|__aeabi_d.*" if uses_double else ""
        self.assertEqual([name for name in needed if not re.fullmatch(allowed, name)], [])

    def test_wide_layers_at_full_optimisation(self):
        self.compare(WIDE, "-O3", "-march=native")

    def test_static_scratch_within_bounds(self):
        self.compare(CASES["images"], "-DMODEL_STATIC_SCRATCH", "-fsanitize=undefined", "-fno-sanitize-recover")

    def test_arrays(self):
        self.train(CASES["arrays"].model)
        refusal = self.gyre("export", "run", "--format", "c", "-o", "no.c", "--steps", "3", status=2).stderr
        self.assert_mentions(refusal, '"through_arrays"', "no heap")
        self.assertEqual(list(self.folder.glob("no.*")), [])


for name, each in CASES.items():
    if not hasattr(Layers, f"test_{name}"):
        setattr(Layers, f"test_{name}", lambda self, each=each: self.compare(each))


class Interface(Export):
    def train_on(self, lines, model, loss="mse", **data):
        self.write_lines("own.jsonl", lines)
        self.train(model, data={"train": "own.jsonl"} | data, loss=loss)

    def test_the_functions_follow_from_the_model_and_its_data(self):
        last, both_ways = CASES["gru_last"].model, CASES["rnn_last"].model
        self.train(last, target="row")
        self.assertEqual(self.export_c(), {"step"})
        self.train(both_ways, target="row")
        for options, remedy in [([], "--steps"), (["--steps", "4", "--stream"], "leave it out")]:
            refusal = self.gyre("export", "run", "--format", "c", "-o", "no.c", *options, status=2).stderr
            self.assert_mentions(refusal, "model[0]", remedy)
        equal = [example(np.random.default_rng(seed), 6, target="row") for seed in range(4)]
        for model, functions in [(last, {"step", "window"}), (both_ways, {"window"})]:
            self.train_on(equal, model)
            self.assertEqual(self.export_c(), functions)
            self.assertIn("#define MODEL_WINDOW_STEPS 6\n", self.header)

    def test_a_model_of_a_tables_windows_steps_only_on_request(self):
        rows = np.round(np.random.default_rng(3).normal(size=(40, 2)) * [1, 3] + [2, -5], 2)
        for name, part in [("all.csv", rows), ("new.csv", rows[:5])]:
            np.savetxt(self.folder / name, part, "%g", ",", header="load,wind", comments="")
        data = {"type": "csv", "train": "all.csv", "inputs": ["wind", "load"], "targets": ["load"]}
        self.train(CASES["gru_last"].model, data=data | {"steps": 5, "horizon": 2})
        self.assertEqual(self.export_c(), {"window"})
        self.assertIn('MODEL_INPUT_COLUMNS {"wind", "load"}', self.header)
        self.assertEqual(self.export_c("--stream"), {"step", "window"})
        self.build()
        wanted = self.predict("new.csv")[-1]["output"]
        self.assert_close(self.drive(rows[:5, ::-1], "window"), wanted)
        self.assert_close(self.drive(rows[:5, ::-1])[-2:], wanted)

    def test_the_files_name_must_suit_c(self):
        self.train([layer("gru", size=2), "dense"])
        for file, reason in [('a"b.c', "quotes"), ("model.h", "ends in .c")]:
            self.assertIn(reason, self.gyre("export", "run", "--format", "c", "-o", file, status=2).stderr)

    def test_only_a_header_of_gyres_is_replaced(self):
        self.train([layer("gru", size=2), "dense"])
        self.export_c()
        self.assertEqual(self.export_c("--steps", "3"), {"step", "window"})
        (self.folder / "amp.h").write_text("/* mine */")
        refusal = self.gyre("export", "run", "--format", "c", "-o", "amp.c", status=2).stderr
        self.assert_mentions(refusal, "amp.h", "Gyre did not write")
        self.assertEqual([path.read_text() for path in self.folder.glob("amp*")], ["/* mine */"])

    def test_masks_and_bad_tokens_under_fast_math(self):
        attention = layer("attention", size=4, mask_future=True)
        self.train([layer("embedding", size=4), attention, layer("pool", mode="max"), "dense"], "words", "label")
        self.export_c("--steps", "3")
        self.write_lines("new.jsonl", [{"input": WORDS[:3]}])
        wanted = self.predict("new.jsonl")[0]["output"]
        labels = json.loads(
            re.search(r"INPUT_LABELS[^{]*{(.*?)}", self.header, re.DOTALL).expand(r"[\1]").replace("\\", "")
        )
        for compiler in (CC, ["clang-19"]):
            self.build("-O2", "-ffast-math", compiler=compiler)
            self.assert_close(self.drive([*map(labels.index, WORDS[:3])], "window"), wanted)
            self.assertTrue(np.isnan(self.drive([0, 99, 0], "window")).all())

    def test_a_bad_token_gives_nan_and_keeps_the_state(self):
        self.train(CASES["embedding"].model, **CASES["embedding"].options)
        self.export_c()
        self.build()
        bad = [-1, 0.5, len(WORDS) + 1, 1e30, np.nan]
        outputs = self.drive([1, *bad, 2]).reshape(2, -1, len(WORDS))[0]
        self.assertTrue(np.isnan(outputs[1:-1]).all())
        self.assert_close(outputs[[0, -1]].ravel(), self.drive([1, 2]).reshape(2, -1)[0])

    def test_activations_hold_at_any_size_of_input(self):
        names = ["sigmoid", "tanh", "elu", "softplus", "silu"]
        model = [
            *(layer(name, inputs="input") for name in names),
            layer("concatenate", inputs=names),
            layer("bias", bias_initializer="constant"),
        ]
        self.write_lines("own.jsonl", [{"input": [[1.0]], "target": [[1.0] * 5]}])
        self.train(model, data={"train": "own.jsonl"}, train={"epochs": 0})
        self.export_c()
        self.build("-O2")
        sizes = np.concatenate([np.geomspace(1e-30, 1e25, 300), np.linspace(0, 120, 1000)]).astype(np.float32)
        x = np.concatenate([sizes, -sizes]).astype(np.float64)
        sigmoid = np.exp(-np.logaddexp(0, -x))
        wanted = np.stack(
            [sigmoid, np.tanh(x), np.maximum(x, 0) + np.expm1(np.minimum(x, 0)), np.logaddexp(0, x), x * sigmoid], 1
        )
        got = self.drive([*x, np.nan]).reshape(2, -1, 5)[0]
        np.testing.assert_allclose(got[:-1], wanted, rtol=5e-7, atol=2e-7)
        self.assertTrue(np.isnan(got[-1]).all())

    def test_the_self_test_notices_a_fault_and_the_report_is_true(self):
        self.train([layer("lstm", size=4), "dense"])
        self.export_c()
        size, result = self.c_program(
            'printf("%d %d", (int)sizeof(model_state), model_self_test());', "model.c"
        ).split()
        self.assertEqual(result, "0")
        # The LSTM's two biases may be added in advance.
        self.assertIn(int(re.search(r"(\d+) bytes of weights", self.report)[1]) // 4, (143, 159))
        self.assertIn(f"{size} bytes of state", self.report)
        source = self.folder / "model.c"
        source.write_text(source.read_text().replace("model_tanh(v", "model_sigmoid(v", 1))
        self.assertEqual(self.c_program('printf("%d", model_self_test());', "model.c"), "1")

    def test_sound_goes_in_as_samples(self):
        random = np.random.default_rng(4)
        for name in ("a_1", "b_2"):
            samples = np.round(np.sin(np.arange(600) * random.random()) * 8000 + random.normal(0, 1600, 600))
            with wave.open(str(self.folder / f"{name}.wav"), "wb") as file:
                file.setparams((1, 2, 8000, 0, "NONE", ""))
                file.writeframes(samples.astype("<i2").tobytes())
        data = {"type": "audio", "train": "*.wav", "label": "{label}_*", "bands": 12}
        self.train([layer("gru", size=4, output="last"), "dense"], target="label", data=data)
        self.export_c()
        printed = self.c_program(
            f"""static const float samples[] = {{{", ".join(map(str, samples / 32768))}}};
            float frame[MODEL_INPUT_SIZE], output[2];
            model_state state;
            model_reset(&state);
            for (int at = 0; at + MODEL_FRAME_SAMPLES <= 600; at += MODEL_FRAME_HOP) {{
              model_frame(samples + at, frame);
              model_step(&state, frame, output);
            }}
            printf("[%d, %d, %f, %f]", model_self_test(), MODEL_SAMPLE_RATE, output[0], output[1]);""",
            "model.c",
        )
        self.assert_close(json.loads(printed), [0, 8000, *self.predict("b_2.wav")[0]["output"]])

    def test_the_manuals_program(self):
        self.train([layer("gru", size=4), "dense"])
        self.export_c()
        (self.folder / "main.c").write_text(manual_blocks("embedded.md", "c")[0])
        self.run_program(*CC, *STRICT, "main.c", "model.c", "-o", "main", "-lm")
        self.write_lines("new.jsonl", [{"input": [[0.5, 0, 0]] * 3}])
        self.assert_close([json.loads(self.run_program("./main"))], self.predict("new.jsonl")[0]["output"][2][0])
