"""Weights out to NumPy and safetensors, and in from them."""

import json

import numpy as np
from cases import layer
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from workspace import Workspace

MODEL = [layer("gru", name="rnn", size=4, bidirectional=True), layer("dense", name="head")]
RECURRENT = {"weight_ih": (12, 3), "weight_hh": (12, 4), "bias_ih": (12,), "bias_hh": (12,)}
SHAPES = {f"rnn.{name}_l0{way}": shape for name, shape in RECURRENT.items() for way in ("", "_reverse")}
SHAPES |= {"head.weight": (3, 8), "head.bias": (3,)}


def weights():
    """Every floating type holds these values exactly."""
    random = np.random.default_rng(3)
    return {name: (random.integers(-64, 64, shape) / 64).astype(np.float32) for name, shape in SHAPES.items()}


class Weights(Workspace):
    def start_from(self, file, status=0, **options):
        return self.train(MODEL, train={"init": file, "epochs": 0} | options, status=status).stderr

    def assert_exports(self, wanted):
        with np.load(self.export("npz")) as arrays:
            np.testing.assert_equal(dict(arrays), wanted)
        np.testing.assert_equal(load_file(self.export("safetensors")), wanted)

    def test_each_format_and_type_goes_in_and_comes_out(self):
        for dtype in (np.float16, np.float32, np.float64):
            arrays = {name: value.astype(dtype) for name, value in weights().items()}
            save_file(arrays, self.folder / "in.safetensors")
            np.savez_compressed(self.folder / "in.npz", **{name: np.asfortranarray(a) for name, a in arrays.items()})
            for file in ("in.safetensors", "in.npz"):
                self.start_from(file)
                self.assert_exports(weights())

    def test_bfloat16_goes_in(self):
        # NumPy has no such type, so the upper halves are saved as float16 and then relabelled.
        halves = {name: (a.view(np.uint32) >> 16).astype(np.uint16).view(np.float16) for name, a in weights().items()}
        path = self.folder / "in.safetensors"
        save_file(halves, path)
        data = path.read_bytes()
        end = 8 + int.from_bytes(data[:8], "little")
        header = data[8:end].replace(b'"F16"', b'"BF16"')
        path.write_bytes(len(header).to_bytes(8, "little") + header + data[end:])
        self.start_from(path.name)
        self.assert_exports(weights())

    def test_tied_weights_stay_tied(self):
        model = [layer("embedding", size=4), layer("dense", name="head", tie="embedding")]
        (self.folder / "text.txt").write_text("abracadabra" * 99)
        options = {"data": {"type": "text", "train": "text.txt"}, "loss": "cross_entropy"}
        self.train(model, **options)
        path = self.export("safetensors")
        arrays = load_file(path)
        np.testing.assert_equal(arrays["head.weight"], arrays["embedding.weight"])
        with safe_open(path, "numpy") as file:
            self.assertEqual(json.loads(file.metadata()["tied"]), {"head.weight": "embedding.weight"})
        for dropped in ("head.weight", "embedding.weight"):
            np.savez(self.folder / "in.npz", **{name: a for name, a in arrays.items() if name != dropped})
            self.train(model, train={"init": "in.npz", "epochs": 0}, **options)
            self.assert_exports(arrays)
        np.savez(self.folder / "in.npz", **arrays | {"head.weight": arrays["head.weight"] + 1})
        refusal = self.train(model, train={"init": "in.npz", "init_partial": True}, status=2, **options).stderr
        self.assert_mentions(refusal, "unequal: head.weight and embedding.weight")

    def test_weights_for_other_scaling_get_a_warning(self):
        self.train(MODEL, data={"scale": "standard"})
        self.assertIn("other scaling", self.start_from(self.export("safetensors")))
        self.assertNotIn("other scaling", self.start_from(self.export("safetensors")))

    def test_renaming(self):
        theirs = {"module." + name.replace("head.", "rnn_out."): value for name, value in weights().items()}
        np.savez(self.folder / "in.npz", **theirs)
        for renames in [{"module": "", "module.rnn_out": "head"}, {"module.rnn.": "rnn.", "module.rnn_out.": "head."}]:
            self.start_from("in.npz", init_rename=renames)
            self.assert_exports(weights())
        for renames, fault in [
            ({"module.rn": "rnn"}, '"module.rn" renames no tensor'),
            ({"module.rnn_out.bias": "a", "module.rnn_out.weight": "a"}, 'two tensors would be named "a"'),
            (["module"], "give an object"),
        ]:
            self.assert_mentions(self.start_from("in.npz", 2, init_rename=renames), "train.init_rename", fault)
        self.assert_mentions(self.start_from(None, 2, init_rename={"a": "b"}), 'there is no "init"')

    def test_a_misfit_stops_the_run_unless_it_may_be_partial(self):
        self.start_from(None)
        first = load_file(self.export("safetensors"))
        fitting = {name: value for name, value in weights().items() if name.startswith("rnn.")}
        np.savez(self.folder / "in.npz", **fitting, **{"head.weight": np.ones((8, 3)), "extra": np.ones(2)})
        faults = ["missing: head.bias [3]", "misshapen: head.weight is [8, 3]", "unused: extra [2]"]
        self.assert_mentions(self.start_from("in.npz", 2), "train.init", "init_partial", *faults)
        self.assert_mentions(self.start_from("in.npz", init_partial=True), "loaded 8 of the model's 10", *faults)
        self.assert_exports(first | fitting)

        np.savez(self.folder / "in.npz", extra=np.ones(2))
        self.assert_mentions(self.start_from("in.npz", 2, init_partial=True), "does not fit")
        self.assert_mentions(self.start_from("in.pt", 2), "safetensors.torch")
