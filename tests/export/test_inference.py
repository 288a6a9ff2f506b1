"""The programs of docs/inference.md, which are linked with the static library, and the C interface."""

import ctypes
import itertools
import os
import re
import unittest

import numpy as np
import onnx
from cases import layer
from workspace import Workspace

MOVES = [0.1, 0.4, 0.9]
SANITIZED = bool(os.environ["GYRE_SANITIZE"])
loads_a_library = unittest.skipIf(SANITIZED, "Python cannot load a library that needs a sanitizer's runtime")


class Array(ctypes.Structure):
    _fields_ = [
        ("name", ctypes.c_char_p),
        ("data", ctypes.POINTER(ctypes.c_float)),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("rank", ctypes.c_size_t),
    ]


def c_library():
    gyre = ctypes.CDLL(os.environ["GYRE_MODEL_LIBRARY"])
    for name in ("last_error", "model_input_name", "model_output_name", "model_label"):
        getattr(gyre, f"gyre_{name}").restype = ctypes.c_char_p
    for name in ("model_load", "model_from_bytes", "model_run", "stream_new"):
        getattr(gyre, f"gyre_{name}").restype = ctypes.POINTER(ctypes.c_char)
    gyre.gyre_result_output.restype = ctypes.POINTER(Array)
    return gyre


def c_arrays(**inputs):
    values = {name: np.array(value, "float32") for name, value in inputs.items()}
    arrays = [
        Array(name.encode(), (ctypes.c_float * a.size)(*a.flat), (ctypes.c_int64 * a.ndim)(*a.shape), a.ndim)
        for name, a in values.items()
    ]
    return (Array * len(arrays))(*arrays), ctypes.c_size_t(len(arrays))


class Inference(Workspace):
    def setUp(self):
        super().setUp()
        lines = [{"input": [[move] for move in MOVES[: i + 1]], "target": ["up", "down"][i % 2]} for i in range(3)]
        self.write_lines("moves.jsonl", lines)
        model = [layer("gru", size=4, output="last"), "dense"]
        self.train(model, data={"train": "moves.jsonl"}, loss="cross_entropy")
        self.wanted = [line["output"] for line in self.predict("moves.jsonl")]

    def test_a_streaming_program_is_small_and_has_only_what_it_needs(self):
        program = os.environ["GYRE_STREAM_PROGRAM"]
        np.testing.assert_allclose(np.loadtxt(self.run_program(program, "run").splitlines()), self.wanted, atol=1e-5)
        if not SANITIZED:
            self.run_program("strip", "-o", "stripped", program)
            self.assertLess((self.folder / "stripped").stat().st_size, 5_000_000)
        libraries = self.run_program("ldd", program).decode()
        self.assertIn("blas", libraries)
        self.assertEqual(re.findall(r"lib(?:gyre|mpi|onnx|protobuf|sndfile|zip|icu)\S*", libraries), [])

    @loads_a_library
    def test_a_plug_in_runs_and_keeps_gyres_symbols_to_itself(self):
        path = os.environ["GYRE_STREAM_PLUG_IN"]
        output = (ctypes.c_float * 4)()
        ctypes.CDLL(path).run(bytes(self.folder / "run"), output)
        np.testing.assert_allclose(output, self.wanted[2] * 2, atol=1e-5)
        exported = self.run_program("nm", "--dynamic", "--defined-only", "--demangle", path).decode()
        self.assertEqual(re.findall(r" T gyre.*", exported), [])

    @loads_a_library
    def test_the_c_interface_predicts_and_reports_faults(self):
        gyre = c_library()
        size = ctypes.c_size_t
        data = (self.folder / "run/model.safetensors").read_bytes()
        self.assertFalse(gyre.gyre_model_from_bytes(data, size(len(data) - 1)))
        self.assertNotEqual(gyre.gyre_last_error(), b"")
        model = gyre.gyre_model_from_bytes(data, size(len(data)))
        inputs, output = (ctypes.c_float * 3)(*MOVES), (ctypes.c_float * 2)()
        for capacity, wanted in [(1, [0, 0]), (2, self.wanted[2])]:
            self.assertEqual(gyre.gyre_model_predict(model, inputs, size(3), output, size(capacity)), 2)
            np.testing.assert_allclose(output, wanted, atol=1e-5)
        stream = gyre.gyre_stream_new(model)
        gyre.gyre_model_free(model)
        for _ in range(2):
            self.assertEqual(gyre.gyre_stream_step(stream, inputs, output), 0)
            np.testing.assert_allclose(output, self.wanted[0], atol=1e-5)
            gyre.gyre_stream_reset(stream)
        self.assertEqual(gyre.gyre_stream_step(stream, None, output), -1)
        self.assertIn(b"'input' is NULL", gyre.gyre_last_error())
        gyre.gyre_stream_free(stream)

    @loads_a_library
    def test_the_c_interface_runs_batches_of_several_inputs_and_names_their_labels(self):
        lines = [
            {"words": ["b", "a", "b"], "level": [[1, 2], [3, 4], [5, 6]], "target": "up"},
            {"words": ["a"], "level": [[7, 8]], "target": "down"},
        ]
        self.write_lines("both.jsonl", lines)
        layers = [
            layer("embedding", inputs=["words"], size=2),
            layer("concatenate", inputs=["embedding", "level"]),
            layer("gru", size=4, output="last"),
            "dense",
        ]
        self.train(layers, data={"train": "both.jsonl", "inputs": ["words", "level"]}, loss="cross_entropy")
        gyre, size = c_library(), ctypes.c_size_t
        model = gyre.gyre_model_load(bytes(self.folder / "run"))

        def listed(function, *arguments):
            return list(itertools.takewhile(bool, (function(model, *arguments, size(i)) for i in itertools.count())))

        self.assertEqual(listed(gyre.gyre_model_input_name), [b"words", b"level"])
        self.assertEqual(listed(gyre.gyre_model_output_name), [b"output"])
        self.assertEqual(listed(gyre.gyre_model_label, b"output"), [b"down", b"up"])
        self.assertEqual([gyre.gyre_model_input_width(model, n) for n in (b"words", b"level", b"no")], [1, 2, -1])
        a, b = map(listed(gyre.gyre_model_label, b"words").index, (b"a", b"b"))
        batch = {"words": [[b, a], [a, 0], [b, 0]], "level": [[[1, 2], [7, 8]], [[3, 4], [0, 0]], [[5, 6], [0, 0]]]}
        self.assertFalse(gyre.gyre_model_run(model, *c_arrays(**batch, lengths=[3, 0.5])))
        self.assertIn(b"whole numbers", gyre.gyre_last_error())
        result = gyre.gyre_model_run(model, *c_arrays(**batch, lengths=[3, 1]))
        gyre.gyre_model_free(model)
        self.assertFalse(gyre.gyre_result_output(result, b"outptu"))
        output = gyre.gyre_result_output(result, b"output").contents
        actual = np.ctypeslib.as_array(output.data, output.shape[: output.rank])
        np.testing.assert_allclose(actual, [line["output"] for line in self.predict("both.jsonl")], atol=1e-5)
        gyre.gyre_result_free(result)

    @loads_a_library
    def test_the_c_interface_runs_an_imported_model_by_its_own_names(self):
        ports = [onnx.helper.make_tensor_value_info(name, onnx.TensorProto.INT64, [3]) for name in ("n", "square")]
        node = onnx.helper.make_node("Mul", ["n", "n"], ["square"])
        graph = onnx.helper.make_graph([node], "square", ports[:1], ports[1:])
        opsets = [onnx.helper.make_opsetid("", 17)]
        onnx.save(onnx.helper.make_model(graph, opset_imports=opsets), self.folder / "square.onnx")
        self.gyre("import", "square.onnx", "-o", "square.safetensors")
        gyre = c_library()
        model = gyre.gyre_model_load(bytes(self.folder / "square.safetensors"))
        result = gyre.gyre_model_run(model, *c_arrays(n=[1, 2, 3]))
        self.assertEqual(gyre.gyre_result_output(result, b"square").contents.data[:3], [1, 4, 9])
        gyre.gyre_result_free(result)
        gyre.gyre_model_free(model)

    @loads_a_library
    def test_a_stream_of_the_c_interface_goes_on_from_anothers_state(self):
        gyre, size = c_library(), ctypes.c_size_t
        model = gyre.gyre_model_load(bytes(self.folder / "run"))
        first, second = gyre.gyre_stream_new(model), gyre.gyre_stream_new(model)
        output = (ctypes.c_float * 2)()
        gyre.gyre_stream_step(first, ctypes.byref(ctypes.c_float(MOVES[0])), output)
        state = ctypes.create_string_buffer(gyre.gyre_stream_save(first, None, size(0)))
        gyre.gyre_stream_save(first, state, size(len(state)))
        self.assertEqual(gyre.gyre_stream_restore(second, state, size(len(state) - 1)), -1)
        self.assertEqual(gyre.gyre_stream_restore(second, state, size(len(state))), 0)
        gyre.gyre_stream_step(second, ctypes.byref(ctypes.c_float(MOVES[1])), output)
        np.testing.assert_allclose(output, self.wanted[1], atol=1e-5)
        for stream in (first, second):
            gyre.gyre_stream_free(stream)
        gyre.gyre_model_free(model)
