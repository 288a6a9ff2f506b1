"""Changes the exporters' files at random. Each must run or be refused."""

import os

import numpy as np
import onnx
from importing import ImportTest, Refused, ask
from test_exporters import EXPORTED, inputs_for

NUMBERS = [0, 1, 2, 3, -1, -2, -3, 7, 2**31 - 1, 2**63 - 1, -(2**63)]


def graphs_in(graph):
    yield graph
    for attribute in (attribute for node in graph.node for attribute in node.attribute if attribute.HasField("g")):
        yield from graphs_in(attribute.g)


class Mutations(ImportTest):
    def any_of(self, items):
        return items[self.random.integers(len(items))]

    def mutate(self, model, ops):
        graph = self.any_of(list(graphs_in(model.graph)))
        position = self.random.integers(len(graph.node))
        node, number = graph.node[position], self.any_of(NUMBERS)
        earlier = [value.name for value in [*graph.input, *graph.initializer]]
        earlier += [name for before in graph.node[:position] for name in before.output]
        tensors = [*graph.initializer, *(a.t for n in graph.node for a in n.attribute if a.HasField("t"))]
        integers = [
            t for t in tensors if t.data_type in (onnx.TensorProto.INT32, onnx.TensorProto.INT64) and all(t.dims)
        ]
        attributes = [a for n in graph.node for a in n.attribute if a.ints or a.type == a.INT]
        kind = self.random.integers(5)
        if kind == 0:
            node.op_type = self.any_of(ops)
        elif kind == 1 and node.input:
            node.input[self.random.integers(len(node.input))] = self.any_of(["", *earlier])
        elif kind == 2 and attributes:
            attribute = self.any_of(attributes)
            if attribute.ints:
                attribute.ints[self.random.integers(len(attribute.ints))] = number
            else:
                attribute.i = number
        elif integers:
            tensor = self.any_of(integers)
            values = onnx.numpy_helper.to_array(tensor).copy()
            values.flat[self.random.integers(values.size)] = np.array(number).astype(values.dtype)
            tensor.CopyFrom(onnx.numpy_helper.from_array(values, tensor.name))

    def test_no_change_ends_the_program(self):
        ops, outcomes = ask(action="ops")["ops"], []
        for trial in range(int(os.environ.get("GYRE_MUTATIONS", "300"))):
            self.random = np.random.default_rng(trial)
            model = onnx.load(self.any_of(EXPORTED))
            inputs = inputs_for(model, self.random, 2, 3)
            self.mutate(model, ops)
            with self.subTest(trial=trial):
                try:
                    self.imported(model).run(inputs)
                    outcomes.append("ran")
                except Refused:
                    outcomes.append("refused")
        self.assertGreater(min(outcomes.count("ran"), outcomes.count("refused")), len(outcomes) / 10)
