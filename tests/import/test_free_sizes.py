"""Random ops on inputs with free axes, against ONNX Runtime at several sizes. ONNX's node tests have none."""

import numpy as np
from importing import ImportTest, model_of

ANY = "(float[a, 2, b] x) => (y)"


def listed(values):
    return str([int(value) for value in values])


class FreeSizes(ImportTest):
    def agree(self, nodes, sizes=((1, 1), (2, 5), (7, 3)), opset=19, **initializers):
        with self.subTest(nodes=nodes, **{name: value for name, value in initializers.items() if np.size(value) < 9}):
            model = model_of(f"g {ANY} {{ {nodes} }}", opset, **initializers)
            self.assert_agrees(model, *({"x": self.normal(a, 2, b)} for a, b in sizes))

    def test_slices(self):
        bounds = [*range(-4, 5), 2**31 - 1, -(2**63) + 1]
        for _ in range(60):
            starts, ends = self.random.choice(bounds, (2, 2))
            steps = self.random.choice([1, 1, 2, 3, -1, -2], 2)
            # ONNX Runtime departs from the standard here.
            ends[(steps < 0) & (ends == 2**31 - 1)] = 4
            self.agree("y = Slice(x, s, e, axes, k)", s=starts, e=ends, axes=[0, -1], k=steps)

    def test_pads(self):
        for mode in ("constant", "reflect", "edge", "wrap") * 3:
            pads = self.random.integers(-1 if mode == "constant" else 0, 3, 6) * [1, 0, 1, 1, 0, 1]
            self.agree(f'y = Pad<mode = "{mode}">(x, pads, fill)', [(3, 4), (6, 3)], pads=pads, fill=np.float32(2))

    def test_convolutions_and_pools(self):
        for trial in range(60):
            op = ("Conv", "ConvTranspose", "MaxPool", "AveragePool")[trial % 4]
            kernel, stride = self.random.integers(2, 4), self.random.integers(1, 3)
            auto_pad = self.random.choice(["NOTSET", "NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"])
            attributes = f'kernel_shape = [{kernel}], strides = [{stride}], auto_pad = "{auto_pad}"'
            if auto_pad == "NOTSET":
                attributes += f", pads = {listed(self.random.integers(0, 2, 2))}, dilations = [{trial // 4 % 2 + 1}]"
                attributes += f", ceil_mode = {self.random.integers(2)}" if "Pool" in op else ""
            attributes += f", count_include_pad = {self.random.integers(2)}" if op == "AveragePool" else ""
            attributes += f", output_padding = [{stride - 1}]" if op == "ConvTranspose" and auto_pad == "NOTSET" else ""
            if "Pool" in op:
                self.agree(f"y = {op}<{attributes}>(x)", [(1, 5), (3, 8)])
            else:
                weights = {"w": self.normal(4, 1, kernel) if op == "Conv" else self.normal(2, 2, kernel)}
                self.agree(f"y = {op}<{attributes}, group = 2>(x, w, c)", [(1, 5), (3, 8)], c=self.normal(4), **weights)

    def test_arithmetic_on_shapes(self):
        integers = {"i0": [0], "i1": [1], "i2": [2], "i3": [3], "rest": [-1], "zero": 0, "one": 1}
        sizes = "s = Shape(x)  n = Gather(s, i0)  m = Gather(s, rest)"
        for nodes in [
            "t = Concat<axis = 0>(m, rest, i1)  y = Reshape(x, t)",
            "p = Mul(n, i2)  t = Concat<axis = 0>(p, m)  y = Reshape(x, t)",
            "t = Concat<axis = 0>(i0, rest)  y = Reshape(x, t)",
            "p = ReduceProd(s)  y = Reshape(x, p)",
            "h = Div(m, i2)  y = Slice(x, h, m, i2)",
            "d = Sub(n, m)  y = Slice(x, d, i3, i2)",
            "d = Sub(n, m)  y = Div(d, i2)",
            "d = Sub(n, m)  y = Mod<fmod = 1>(d, i3)",
            "r = Mod(m, i3)  p = Concat<axis = 0>(i0, i0, r, i0, i0, n)  y = Pad(x, p)",
            "t = Concat<axis = 0>(m, i1, i2)  y = Tile(x, t)",
            "t = Concat<axis = 0>(i3, n, i1, i1)  y = Expand(x, t)",
            "e = Equal(s, rest)  t = Where(e, i1, s)  c = ConstantOfShape(t)  y = Add(c, x)",
            "f = Cast<to = 1>(m)  r = Sqrt(f)  c = Ceil(r)  k = Cast<to = 7>(c)  y = Slice(x, i0, k, i2)",
            "l = Squeeze(m, i0)  r = Range(l, zero, minus)  p = Sub(r, one)  y = Gather<axis = 2>(x, p)",
            "y = Gather<axis = 2>(x, minus)",
            "l = Sub(m, i1)  p = Concat<axis = 0>(i1, l)  u, y = Split<axis = 2>(x, p)",
            "y = CumSum<reverse = 1, exclusive = 1>(x, zero)",
        ]:
            self.agree(f"{sizes}  {nodes}", minus=-1, **integers)

    def test_resize(self):
        for mode in ("nearest", "linear"):
            for scale in (2, 1.5, 0.6):
                self.agree(
                    f'y = Resize<mode = "{mode}">(x, , k)', [(1, 4), (2, 7)], k=np.array([1, 1, scale], "float32")
                )

    def test_scatters_at_known_places(self):
        for count in (1, 7, 90):
            places = self.random.permutation(100)[:count]
            indices = np.stack([places // 10 - 10, places % 10], -1)
            model = model_of("g (float[10, 10, 2] x, float[n, 2] u) => (y) { y = ScatterND(x, at, u) }", at=indices)
            self.assert_agrees(model, {"x": self.normal(10, 10, 2), "u": self.normal(count, 2)})
