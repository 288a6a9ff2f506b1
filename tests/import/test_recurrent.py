"""LSTM, GRU and RNN with random attributes, against ONNX Runtime."""

import numpy as np
import onnx
from importing import ImportTest, declare, model_of, onnx_runtime

GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}
FUNCTIONS = {"LSTM": 3, "GRU": 2, "RNN": 1}
# Each with the number of its parameters.
ACTIVATIONS = {"Sigmoid": 0, "Tanh": 0, "Relu": 0, "Softsign": 0, "Softplus": 0, "HardSigmoid": 2, "ScaledTanh": 2}
ACTIVATIONS |= {"Affine": 2, "LeakyRelu": 1, "Elu": 1, "ThresholdedRelu": 1}
SIZE, WIDTH = 5, 3


class Recurrent(ImportTest):
    def maybe(self):
        return self.random.random() < 0.5

    def random_attributes(self, op, directions):
        attributes = {"hidden_size": SIZE}
        attributes["direction"] = "bidirectional" if directions == 2 else "reverse" if self.maybe() else "forward"
        if self.maybe():
            attributes["clip"] = 0.7
        if op != "RNN" and self.maybe():
            attributes["input_forget" if op == "LSTM" else "linear_before_reset"] = 1
        if self.maybe():
            # ONNX Runtime's RNN takes an alpha and a beta for each direction, whether its function has them or not.
            names = [name for name, count in ACTIVATIONS.items() if op != "RNN" or count == 2]
            chosen = attributes["activations"] = self.random.choice(names, directions * FUNCTIONS[op]).tolist()
            for key, least in [("activation_alpha", 1), ("activation_beta", 2)]:
                if count := sum(ACTIVATIONS[name] >= least for name in chosen):
                    attributes[key] = self.random.uniform(0.1, 0.9, count).tolist()
        return attributes

    def random_model(self, op, layout=0):
        directions = 1 + self.maybe()
        width = GATES[op] * SIZE
        weights = {"W": (width, WIDTH), "R": (width, SIZE), "B": (2 * width,), "P": (3 * SIZE,)}
        state = ["batch", directions, SIZE] if layout else [directions, "batch", SIZE]
        inputs = {"X": ["batch", "steps", WIDTH] if layout else ["steps", "batch", WIDTH], "lengths": ["batch"]}
        inputs |= {"h": state, "c": state}
        optional = ["B", "lengths", "h", "c", "P"][: 5 if op == "LSTM" else 3]
        names = ["X", "W", "R", *(name if self.maybe() else "" for name in optional)]
        outputs = ["Y", "Y_h", "Y_c"][: 3 if op == "LSTM" else 2]
        graph = onnx.helper.make_graph(
            [onnx.helper.make_node(op, names, outputs, layout=layout, **self.random_attributes(op, directions))],
            op,
            [declare(n, s, "int32" if n == "lengths" else "float32") for n, s in inputs.items() if n in names],
            [declare(name, None) for name in outputs],
            [
                onnx.numpy_helper.from_array(self.normal(directions, *s) / 3, n)
                for n, s in weights.items()
                if n in names
            ],
        )
        return onnx.helper.make_model(graph, ir_version=8, opset_imports=[onnx.helper.make_opsetid("", 17)])

    def random_inputs(self, model, steps, batch):
        inputs = {}
        for declared in model.graph.input:
            sizes = {"steps": steps, "batch": batch}
            shape = [sizes.get(dim.dim_param, dim.dim_value) for dim in declared.type.tensor_type.shape.dim]
            lengths = self.random.integers(1, steps + 1, batch).astype("int32")
            inputs[declared.name] = lengths if declared.name == "lengths" else self.normal(*shape)
        return inputs

    def test_all_attributes(self):
        for trial in range(90):
            model = self.random_model(list(GATES)[trial % 3])
            with self.subTest(onnx.printer.to_text(model.graph.node[0])):
                self.assert_agrees(model, self.random_inputs(model, 6, 4), self.random_inputs(model, 1, 1))

    def test_alphas_that_could_be_meant_for_other_activations_are_refused(self):
        text = """g (float[2, 1, 1] x) => (y) {{
          y = GRU<hidden_size = 1, activations = ["Sigmoid", "LeakyRelu"], activation_alpha = {}>(x, w, w)
        }}"""
        w = self.normal(1, 3, 1)
        self.assert_agrees(model_of(text.format([0.5, 0.5]), w=w), {"x": self.normal(2, 1, 1)})
        self.assert_refused(lambda: self.imported(model_of(text.format([0.0, 0.5]), w=w)), "activation_alpha")

    def test_batch_first_is_the_same_with_axes_swapped(self):
        """ONNX Runtime does not have this layout."""
        for op in list(GATES) * 3:
            seed = self.random.integers(1 << 30)
            models = []
            for layout in (0, 1):
                self.random = np.random.default_rng(seed)
                models.append(self.random_model(op, layout))
            inputs = self.random_inputs(models[0], 4, 3)
            expected = onnx_runtime(models[0])(inputs)
            swapped = {name: value.swapaxes(0, 1) if value.ndim == 3 else value for name, value in inputs.items()}
            expected = {n: v.transpose(2, 0, 1, 3) if n == "Y" else v.swapaxes(0, 1) for n, v in expected.items()}
            self.assert_same(self.imported(models[1]).run(swapped), expected)
