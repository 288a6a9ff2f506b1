"""The programs of docs/inference.md, which are linked with the static library, and the C interface."""

import ctypes
import os
import re
import unittest

import numpy as np
from cases import layer
from workspace import Workspace

MOVES = [0.1, 0.4, 0.9]
SANITIZED = bool(os.environ["GYRE_SANITIZE"])
loads_a_library = unittest.skipIf(SANITIZED, "Python cannot load a library that needs a sanitizer's runtime")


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
        gyre = ctypes.CDLL(os.environ["GYRE_MODEL_LIBRARY"])
        gyre.gyre_last_error.restype = ctypes.c_char_p
        gyre.gyre_model_from_bytes.restype = gyre.gyre_stream_new.restype = ctypes.POINTER(ctypes.c_char)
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
