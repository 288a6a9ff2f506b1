"""The C and ONNX exports of int8 models, against NumPy and `gyre predict`."""

import json
import re

import numpy as np
import onnx
from c_export import CC, Export
from cases import layer
from int8_cases import INT8_CASES, Quantized
from runtime import Runtime
from test_decoder import greedy
from workspace import WORDS, example

TIED = [layer("embedding", name="words", size=256), "tanh", layer("dense", tie="words", bias=False)]


class Int8InC(Quantized, Export):
    def test_a_product_is_exact(self):
        x, wanted = self.one_product()
        self.export_c()
        for compiler, *flags in [
            (CC, "-O3", "-march=native"),
            (CC, "-DMODEL_STATIC_SCRATCH", "-fsanitize=undefined", "-fno-sanitize-recover"),
            (["clang-19"], "-O2", "-march=native"),
        ]:
            self.build(*flags, compiler=compiler)
            np.testing.assert_array_equal(self.drive(x).reshape(2, *wanted.shape)[0], wanted)
        self.build("-O2", "-ffast-math")
        np.testing.assert_allclose(self.drive(x[:24]).reshape(2, 24, -1)[0], wanted[:24], rtol=1e-5)

    def test_a_tied_table_is_in_flash_once_as_bytes(self):
        self.train(TIED, "words", "tags", data={"type": "text", "unit": "word", "steps": 4, "batch_size": 2})
        self.export_c()
        rows = int(re.search(r"INPUT_LABEL_COUNT (\d+)", self.header)[1])
        self.assertIn(f"flash: {rows * (256 + 4)} bytes of weights", self.report)

    def test_the_self_test_notices_a_fault(self):
        self.train(INT8_CASES["standard_cells"].model)
        self.export_c()
        source = self.folder / "model.c"
        source.write_text(source.read_text().replace("weights[depth + k]", "weights[k]"))
        self.assertEqual(self.c_program('printf("%d", model_self_test());', "model.c"), "1")


class Int8InOnnx(Quantized):
    def runtime(self, *options):
        runtime = Runtime(self.export("onnx", *options))
        self.assertIn(onnx.TensorProto.UINT8, {tensor.data_type for tensor in runtime.graph.initializer})
        return runtime

    def compare(self, case):
        self.train(case.model, **case.options)
        random = np.random.default_rng(2)
        examples = [example(random, length, case.options.get("inputs")) for length in (3, 1, 60, 7, 5)]
        self.write_lines("new.jsonl", [{"input": line["input"]} for line in examples])
        wanted = np.concatenate([np.ravel(line["output"]) for line in self.predict("new.jsonl")])

        def without_padding(output):
            if output.ndim == 2:
                return output
            return np.concatenate([output[: len(line["input"]), row] for row, line in enumerate(examples)])

        whole = self.runtime()
        for run in (whole.in_onnx_runtime, whole.in_openvino):
            self.assert_close(without_padding(run(whole.inputs(examples))["output"]), wanted)
            self.assertEqual(run(whole.inputs([{"input": []}]))["output"].shape[:-1], (0, 1) if case.causal else (1,))
        self.assert_close(without_padding(whole.imported.run(whole.inputs(examples))["output"]), wanted)
        if case.causal:
            stream = self.runtime("--stream")
            stream.run = stream.in_onnx_runtime
            self.assert_close(without_padding(stream.streamed(examples, 4)), wanted)

    def test_a_product_is_exact(self):
        x, wanted = self.one_product()
        runtime = self.runtime()
        self.assertIn("MatMulInteger", {node.op_type for node in runtime.graph.node})
        inputs = {"input": x[None], "lengths": np.ones(len(x), np.int32)}
        np.testing.assert_array_equal(runtime.in_onnx_runtime(inputs)["output"][0], wanted)

    def test_a_tied_table_is_in_the_file_once_as_bytes(self):
        self.train(TIED, "words", "tags", data={"type": "text", "unit": "word", "steps": 4, "batch_size": 2})
        runtime = self.runtime()
        rows = len(json.loads(runtime.metadata["vocabulary"]))
        self.assertGreater(rows, len(WORDS))
        large = [tensor for tensor in runtime.graph.initializer if len(tensor.raw_data) > 8 * rows]
        self.assertEqual([len(tensor.raw_data) for tensor in large], [rows * 256])

    def test_an_encoder_and_its_decoder(self):
        self.train_to_reverse(layer("gru", size=12), layer("decoder", embedding_size=8, cell=layer("lstm", size=12)))
        sources = ["a", "b c", "d a b", "c c a d", "b d"]
        (self.folder / "new.txt").write_text("\n".join(sources))
        encoder, step = self.runtime(), Runtime(str(self.folder / "model_step.onnx"))
        encoder.run, step.run = encoder.in_onnx_runtime, step.in_onnx_runtime
        rows = greedy(encoder, step, [{"input": source.split()} for source in sources])
        self.assert_close([row["score"] for row in rows], [line["score"] for line in self.predict("new.txt")])


for name, each in INT8_CASES.items():
    setattr(Int8InC, f"test_{name}", lambda self, each=each: self.compare(each))
    setattr(Int8InOnnx, f"test_{name}", lambda self, each=each: self.compare(each))
