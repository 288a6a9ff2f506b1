"""Very large and very small values through each function, in C and in both ONNX runtimes, against NumPy's float64."""

import math

import numpy as np
from cases import layer
from runtime import Runtime
from test_c import Export

SIZES = np.array([1e-30, 1e-10, 1e-4, 0.3, 5, 15, 17, 30, 60, 79, 85, 100, 1e4, 1e10, 1e25, 3e38], np.float32)
X = np.concatenate([-SIZES, [0], SIZES]).astype(np.float64)
MODERATE = np.abs(X) <= 85
erf = np.vectorize(math.erf)


def softplus(x):
    return np.logaddexp(0, x)


def sigmoid(x):
    return np.exp(-softplus(-x))


def elu(x, alpha=1):
    return np.maximum(x, 0) + alpha * np.expm1(np.minimum(x, 0))


ACTIVATIONS = {
    "sigmoid": sigmoid,
    "tanh": np.tanh,
    "relu": lambda x: np.maximum(x, 0),
    "leaky_relu": lambda x: np.maximum(x, x / 100),
    "elu": elu,
    "selu": lambda x: 1.05070098 * elu(x, 1.67326324),
    "gelu": lambda x: x * (1 + erf(x / math.sqrt(2))) / 2,
    "silu": lambda x: x * sigmoid(x),
    "softplus": softplus,
    "softsign": lambda x: x / (1 + abs(x)),
    "hard_sigmoid": lambda x: np.clip(x / 6 + 0.5, 0, 1),
    "hard_tanh": lambda x: np.clip(x, -1, 1),
}
FUNCTIONS = {
    "sin(x)": np.sin,
    "cos(x)": np.cos,
    "erf(x)": erf,
    "floor(x)": np.floor,
    "sign(x)": np.sign,
    "exp(-abs(x))": lambda x: np.exp(-abs(x)),
    "sqrt(abs(x))": lambda x: np.sqrt(abs(x)),
    "rsqrt(abs(x) + 1e-20)": lambda x: (abs(x) + 1e-20) ** -0.5,
    "log(abs(x) + 1e-20)": lambda x: np.log(abs(x) + 1e-20),
    "log1p(abs(x))": lambda x: np.log1p(abs(x)),
    "pow(abs(x), 0.25)": lambda x: abs(x) ** 0.25,
    "maximum(x, 1)": lambda x: np.maximum(x, 1),
    "minimum(x, 1)": lambda x: np.minimum(x, 1),
}
# These show the digits of a value near zero. Each has a sigmoid of its own.
MAGNIFIERS = {
    "log(sigmoid(x))": lambda x: -softplus(-x),
    "log(sigmoid(-x) * 2 + 1e-30)": lambda x: np.log(sigmoid(-x) * 2 + 1e-30),
    "1 / sigmoid(x / 2)": lambda x: 1 / sigmoid(x / 2),
    "pow(sigmoid(x / 4), 0.01)": lambda x: sigmoid(x / 4) ** 0.01,
    "sigmoid(x - 1) / sigmoid(x + 1)": lambda x: sigmoid(x - 1) / sigmoid(x + 1),
    "select(sigmoid(-x / 2) > 0, 1, 0)": np.ones_like,
    "log(softplus(x))": lambda x: np.log(softplus(x)),
    "log(log1p(abs(x)) + 1e-35)": lambda x: np.log(np.log1p(abs(x)) + 1e-35),
    "log(tanh(abs(x)) + 1e-35)": lambda x: np.log(np.tanh(abs(x)) + 1e-35),
}


def cell(*step, **options):
    return layer("cell", size=1, step=list(step), **options)


class Extremes(Export):
    def results(self, layers, x, columns, **options):
        """By the name of what computed them: `[len(x), columns]`, with the layers side by side."""
        branches = [each | {"name": f"branch{i}", "inputs": "input"} for i, each in enumerate(layers)]
        joined = [layer("concatenate", inputs=[branch["name"] for branch in branches])] * (len(branches) > 1)
        self.write_lines("own.jsonl", [{"input": [[0.0]], "target": [[1.0] * columns]}])
        model = [*branches, *joined, layer("bias", bias_initializer="constant")]
        self.train(model, data={"train": "own.jsonl"}, train={"epochs": 0}, **options)
        self.write_lines("new.jsonl", [{"input": x[:, None].tolist()}])
        self.export_c()
        self.build("-O2", "-fsanitize=undefined,float-cast-overflow", "-fno-sanitize-recover")
        runtime = Runtime(self.export("onnx"))
        inputs = runtime.inputs([{"input": x[:, None]}])
        return {
            "Gyre": np.array(self.predict("new.jsonl")[0]["output"], float),
            "C": self.drive(x).reshape(2, -1, columns)[0],
            "ONNX Runtime": runtime.in_onnx_runtime(inputs)["output"][:, 0],
            "OpenVINO": runtime.in_openvino(inputs)["output"][:, 0],
        }

    def compare(self, layers, functions, x):
        for runner, got in self.results(layers, x, len(functions)).items():
            for (name, function), column in zip(functions.items(), got.T, strict=True):
                # OpenVINO puts in its own kernel for gelu, which may overflow early, as the manual says.
                kept = x < (1.7e38 if (name, runner) == ("gelu", "OpenVINO") else np.inf)
                with self.subTest(name, runner=runner):
                    np.testing.assert_allclose(column[kept], function(x)[kept], rtol=1e-5, atol=2e-6, equal_nan=False)

    def test_activations(self):
        self.compare(map(layer, ACTIVATIONS), ACTIVATIONS, X)

    def test_functions(self):
        self.compare([cell(f"h = {text} + 0 * tanh(h)") for text in FUNCTIONS], FUNCTIONS, X)

    def test_values_near_zero_keep_their_digits(self):
        self.compare([cell(f"h = {text} + 0 * tanh(h)") for text in MAGNIFIERS], MAGNIFIERS, X[MODERATE])

    def test_they_keep_them_through_a_state(self):
        delayed = cell("h = log(c + 1e-30) + 0 * tanh(h)", "c = sigmoid(x)", state=["h", "c"])
        self.compare([delayed], {"delayed": lambda x: np.log(np.append(0, sigmoid(x[:-1])) + 1e-30)}, X[MODERATE])

    def test_a_small_probability_keeps_its_digits(self):
        for runner, got in self.results([layer("sigmoid")], X[MODERATE], 1).items():
            np.testing.assert_allclose(got[:, 0], sigmoid(X[MODERATE]), rtol=1e-5, err_msg=runner)

    def test_integers_saturate_and_wrap_around(self):
        narrow = np.clip(X, -(2**31), 2**31 - 1).astype(np.int32)
        wide = np.trunc(np.clip(X, -(2**63), 2**63))
        wanted = np.stack([narrow, narrow, wide, narrow + narrow, abs(narrow), narrow // 3], 1)
        for runner, got in self.results([layer("integer_limits")], X, 6).items():
            # OpenVINO does some work on integers in float32.
            rows = np.abs(X) < (2**24 if runner == "OpenVINO" else np.inf)
            np.testing.assert_allclose(got[rows], wanted[rows], rtol=1e-6, err_msg=runner)
