"""What the importer refuses, and what it says then."""

import numpy as np
import onnx
from importing import ImportTest, model_of


class Trust(ImportTest):
    def refuses(self, source, *parts):
        self.assert_refused(lambda: self.imported(source), *parts)

    def test_all_unsupported_ops_are_listed_at_once(self):
        model = model_of(
            """g (float[2, 2] x, bool c) => (y, z) {
              a = Det(x)
              b = NonZero(a)
              y = If(c) <then_branch = t () => (u) { u = local.Mystery(b) },
                         else_branch = e () => (v) { v = Unique(x) }>
              z = Elu<slope = 2.0>(x)
            }"""
        )
        self.refuses(model, "5 nodes", '"a" (Det)', '"b" (NonZero)', '"u" (local.Mystery)', '"v" (Unique)', '"slope"')

    def test_no_attribute_input_or_output_is_ignored(self):
        for nodes, part in [
            ("y = Relu<alpha = 1.0>(x)", 'does not take its attribute "alpha"'),
            ("y = Elu<alpha = 1>(x)", "wrong type"),
            ("y = Relu(x, x)", 'does not take its input "x"'),
            ("y, z = Relu(x)", "its output 2"),
            ('y = Gelu<approximate = "sigmoid">(x)', '"sigmoid"'),
            ("y = ReduceMax<keepdims = 2>(x)", "0 or 1"),
            ("y = Cast<to = 2>(x)", "uint8"),
            ("q, s, z = DynamicQuantizeLinear(x)  y = Add(q, q)", "8-bit integers"),
            ("y = Add(x, nothing)", '"nothing", which no earlier node makes'),
            ("y = Relu(x)  y = Neg(x)", 'two values are named "y"'),
        ]:
            with self.subTest(nodes):
                self.refuses(model_of(f"g (float[2] x) => (y) {{ {nodes} }}"), part)

    def test_files_that_are_no_model(self):
        model = model_of("g (float[2] x) => (y) { y = Add(x, w) }", w=self.normal(2))
        path = self.folder / "bad.onnx"
        for content, part in [
            (b"", "no ONNX file"),
            (model.SerializeToString()[:-20], "cut short"),
            (b"version https://git-lfs.example/spec/v1\noid sha256:0\n", "git lfs pull"),
            (model_of("g (float[2] x) => (y) { y = Relu(x) }", opset=9).SerializeToString(), "opset 9"),
        ]:
            path.write_bytes(content)
            self.refuses(path, "bad.onnx", part)
        model.graph.initializer[0].dims[0] = 2**29
        self.refuses(model, '"w"', "has 8 bytes")

    def test_half_precision_is_widened_with_a_warning(self):
        x, w = self.normal(4), self.normal(4).astype("float16")
        imported = self.imported(model_of("g (float16[4] x) => (y) { y = Mul(x, w) }", w=w))
        self.assertIn("half-precision", imported.warnings)
        self.assert_same(imported.run({"x": x}), {"y": x * w})

    def test_external_data_is_read_only_from_beside_the_file(self):
        w, x = self.normal(300), self.normal(300)
        path = self.folder / "model" / "m.onnx"
        path.parent.mkdir()
        model = model_of("g (float[300] x) => (y) { y = Add(x, w) }", w=w)
        onnx.save(model, path, save_as_external_data=True, location="m.data")
        self.assert_same(self.imported(path).run({"x": x}), {"y": x + w})

        outside = self.folder / "other.data"
        outside.write_bytes(w.tobytes())
        (path.parent / "link.data").symlink_to(outside)
        (path.parent / "folder").mkdir()
        for place, part in [
            ({"location": "../other.data"}, "outside"),
            ({"location": str(outside)}, "outside"),
            ({"location": "link.data"}, "outside"),
            ({"location": "folder"}, "no plain file"),
            ({"location": "none.data"}, "missing"),
            ({"location": "m.data", "offset": "4"}, "past the end"),
            ({"location": "m.data", "offset": "-4"}, "bad offset"),
            ({"location": "m.data", "length": "8"}, "its shape needs 1200"),
        ]:
            with self.subTest(place):
                entries = model.graph.initializer[0].external_data
                del entries[:]
                entries.extend(onnx.StringStringEntryProto(key=key, value=value) for key, value in place.items())
                path.write_bytes(model.SerializeToString())
                self.refuses(path, part)

    def test_limits(self):
        self.refuses(model_of("g (float[1] x) => (y) { y = Expand(x, s) }", s=[2**20, 2**20]), "2^32 elements")
        loop = """g (float[1] x) => (y) { y = Loop(n, , x) <body = b (int64 t, bool go, float[1] h) => (
          bool on, float[1] next) { on = Identity(go)  next = Sin(h) }> }"""
        self.refuses(model_of(loop, n=np.int64(2**30)), "limit of 16777216 steps")
        function = '<domain: "local", opset_import: ["" : 17, "local" : 1]> f{} (v) => (w) {{ {} }}'
        calls = "g (float[1] x) => (y) { y = local.f0(x) }"
        self.refuses(model_of(calls + function.format(0, "w = local.f0(v)")), "nest deeper")
        doubling = [function.format(i, f"u = local.f{i + 1}(v)  w = local.f{i + 1}(u)") for i in range(30)]
        self.refuses(model_of(calls + "".join(doubling) + function.format(30, "w = Identity(v)")), "200000 nodes")
        # A graph of five million empty nodes.
        (self.folder / "many.onnx").write_bytes(b"\x3a\x80\xad\xe2\x04" + b"\x0a\x00" * 5_000_000)
        self.refuses(self.folder / "many.onnx", "4000000 fields")
