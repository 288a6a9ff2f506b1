"""ONNX's own node tests, from its Python package, for every op that Gyre takes."""

import importlib
import pkgutil
import re
import warnings
from pathlib import Path

import numpy as np
import onnx
from importing import ImportTest, Refused, ask, onnx_runtime
from onnx.backend.test.case import node as node_cases

TYPES = {"float32", "float64", "int32", "int64", "bool"}
BYTES = {"int8", "uint8"}
# The cases that Gyre must refuse, each with a part of its message.
REFUSED = {
    "batchnorm.*training_mode|training_dropout(?!_zero)": "training mode",
    "quantizelinear_blocked": '"block_size"',
    "maxpool_with_argmax": "cannot give its output 2",
    "resize.*antialias": "Gyre",
    "resize.*cubic": '"cubic"',
    "resize_tf_crop": '"tf_crop_and_resize"',
    "resize.*not_(larger|smaller)": "keep_aspect_ratio_policy",
    "scatter.*(mean|mul|max|min)": '"reduction"',
    "test_scan_sum$": "lacks its input 1",  # Scan as it was in opset 8
}
# Its values count what ceil_mode adds as padding, unlike the op's other cases, ONNX Runtime and PyTorch.
HELD_TO_ONNX_RUNTIME = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"


def cases_of(ops):
    """Making a module's cases takes time, so only those of `ops` are loaded."""
    wanted = {op.lower() for op in ops} | {"greaterequal", "lessequal", "batchnorm", "instancenorm", "rangeop"}
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        for module in pkgutil.iter_modules(node_cases.__path__):
            if module.name.replace("_", "") in wanted:
                importlib.import_module(f"{node_cases.__name__}.{module.name}")
    return [
        case
        for case in node_cases._NodeTestCases
        if "_expanded" not in case.name
        and all(node.op_type in ops for node in case.model.graph.node)
        and all(has_type(value, case) for inputs, outputs in case.data_sets for value in [*inputs, *outputs])
    ]


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def has_type(value, case):
    types = TYPES | BYTES if re.search("quantize|integer", case.name) else TYPES
    return isinstance(as_array(value), np.ndarray | np.generic) and as_array(value).dtype.name in types


def keep_bytes_inside(model, inputs, expected):
    """A graph's own inputs and outputs cannot be 8-bit. Returns the expected outputs as they are then."""
    for name in [name for name, value in inputs.items() if value.dtype.name in BYTES]:
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(inputs.pop(name)), name))
    for declared, value in zip(model.graph.output, expected, strict=True):
        if value.dtype.name in BYTES:
            model.graph.node.append(onnx.helper.make_node("Cast", [declared.name], [declared.name + "_wide"], to=6))
            declared.name += "_wide"
    return [value.astype("int32") if value.dtype.name in BYTES else value for value in expected]


class NodeCases(ImportTest):
    def run_case(self, case):
        """Inputs that decide the graph's form, such as axes, become initializers when the importer asks for that."""
        model = onnx.ModelProto()
        model.CopyFrom(case.model)
        # A case has the opset in which its op last changed.
        model.opset_import[0].version = max(model.opset_import[0].version, 11)
        given, expected = case.data_sets[0]
        inputs = {declared.name: as_array(value) for declared, value in zip(model.graph.input, given, strict=True)}
        expected = keep_bytes_inside(model, inputs, [as_array(value) for value in expected])
        while True:
            try:
                actual = self.imported(model).run(inputs)
                break
            except Refused as error:
                asked = re.search(r'its (?:input "(\w+)"|length) must be known before', str(error))
                if not asked:
                    raise
                name = asked[1] or next(name for name in inputs if "length" in name)
                model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(inputs.pop(name)), name))
        if case.name == HELD_TO_ONNX_RUNTIME:
            expected = onnx_runtime(model)(inputs).values()
        names = [declared.name for declared in model.graph.output]
        self.assert_same(actual, dict(zip(names, expected, strict=True)), case.rtol, max(case.atol, 1e-6))

    def test_each_op(self):
        ops = set(ask(action="ops")["ops"])
        passed = set()
        for case in cases_of(ops):
            with self.subTest(case.name):
                reason = next((text for pattern, text in REFUSED.items() if re.search(pattern, case.name)), None)
                if reason:
                    self.assert_refused(lambda case=case: self.run_case(case), reason)
                else:
                    self.run_case(case)
                    passed |= {node.op_type for node in case.model.graph.node}
        # The cases of these take or give sequences, which only a graph's inside may hold; test_control.py has them.
        self.assertEqual({op for op in ops - passed if "Sequence" not in op}, set())

    def test_the_manual_lists_the_ops(self):
        manual = (Path(__file__).parents[2] / "docs/import.md").read_text()
        table = manual.split("## The ops")[1].split("\n\n|")[1].split("\n\n")[0]
        self.assertEqual(sorted(re.findall(r"`(\w+)`", table)), ask(action="ops")["ops"])
