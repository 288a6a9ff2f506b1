"""A reader of model files that follows docs/formats.md and uses nothing of Gyre."""

import itertools
import json
import math
import zlib
from pathlib import Path

import numpy as np

STORED = {"F32": "<f4", "F64": "<f8", "I32": "<i4", "I64": "<i8", "BOOL": "?", "I8": "i1"}


def read_container(path):
    """Gives the metadata and the tensors."""
    content = Path(path).read_bytes()
    if content[8:50] != b'{"__metadata__":{"gyre_checksum":"%08x' % zlib.crc32(content[:42] + content[50:]):
        raise ValueError("the checksum does not match")
    start = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:start])
    metadata = header.pop("__metadata__")
    tensors = {
        name: np.frombuffer(content[start:][slice(*entry["data_offsets"])], STORED[entry["dtype"]]).reshape(
            entry["shape"]
        )
        for name, entry in header.items()
    }
    return {key: json.loads(text) for key, text in metadata.items() if key not in ("format", "gyre_checksum")}, tensors


def along(axis, index):
    return (slice(None),) * axis + (index,)


def cast(a, dtype):
    if a.dtype.kind == "f" and np.dtype(dtype).kind == "i":
        a = np.clip(np.nan_to_num(a.astype(np.longdouble)), np.iinfo(dtype).min, np.iinfo(dtype).max)
    return a.astype(dtype)


def checked(a, condition):
    if not np.all(condition):
        raise ValueError("a check of the graph failed")
    return a


def pad(a, axis, begin, size):
    result = np.zeros((*a.shape[:axis], size, *a.shape[axis + 1 :]), a.dtype)
    result[along(axis, slice(begin, begin + a.shape[axis]))] = a
    return result


def scatter_add(a, b, c, axis):
    result = a.copy()
    np.add.at(result, along(axis, b), c)
    return result


def grown(array, size):
    """An array is held as far as it was written."""
    return pad(array, 0, 0, max(size, len(array)))


def with_block(array, start, block, adds):
    result = grown(array, start + len(block))
    place = slice(start, start + len(block))
    result[place] = result[place] + block if adds else block
    return result


def swapped(a, whether):
    return a.swapaxes(-1, -2) if whether else a


def quantized(lines):
    largest = np.maximum(np.abs(lines).max(-1, keepdims=True), np.float32(1e-30))
    return np.rint(lines * (127 / largest)).astype(np.int32), largest / 127


def int8_product(a, b):
    (a, a_scales), (b, b_scales) = quantized(a), quantized(b)
    return (a @ b.swapaxes(-1, -2)).astype(np.float32) * b_scales.swapaxes(-1, -2) * a_scales


SAME_IN_NUMPY = "abs sign floor sqrt exp log log1p sin cos tanh logical_not add subtract multiply divide pow less"
SAME_IN_NUMPY += " less_equal equal logical_and logical_or floor_divide maximum minimum"

# Of the operands alone.
PLAIN_OPS = {name: getattr(np, name) for name in SAME_IN_NUMPY.split()} | {
    "negate": np.negative,
    "erf": lambda a: np.vectorize(math.erf, [a.dtype])(a),
    "rsqrt": lambda a: 1 / np.sqrt(a),
    "sigmoid": lambda a: 1 / (1 + np.exp(-a)),
    "tanh_slope": lambda a, b: a * (1 - b * b),
    "sigmoid_slope": lambda a, b: a * b * (1 - b),
    "select": np.where,
    "outer_sum": lambda a, b: a.reshape(-1, a.shape[-1]).T @ b.reshape(-1, b.shape[-1]),
    "identity": lambda a: a,
    "stop_gradient": lambda a: a,
    "array_write": lambda a, b, c: with_block(a, b, c, adds=False),
    "array_add": lambda a, b, c: with_block(a, b, c, adds=True),
    "array_sum": lambda a, b: with_block(a, 0, b, adds=True),
    "array_extent": len,
}

# Of `ints`, `dims`, `dtype` and the operands.
OPS = {
    "size_value": lambda i, d, t: d[0],
    "size_floor_divide": lambda i, d, t: d[0] // d[1] if d[1] else 0,
    "size_larger": lambda i, d, t: max(d),
    "size_smaller": lambda i, d, t: min(d),
    "iota": lambda i, d, t: np.arange(d[0], dtype=t),
    "cast": lambda i, d, t, a: cast(a, t),
    "sum": lambda i, d, t, a: a.sum(tuple(i), a.dtype, keepdims=True),
    "max": lambda i, d, t, a: a.max(
        tuple(i), keepdims=True, initial=-np.inf if a.dtype.kind == "f" else np.iinfo(a.dtype).min
    ),
    "argmax": lambda i, d, t, a: a.argmax(i[0], keepdims=True),
    "matmul": lambda i, d, t, a, b: a @ swapped(b, i[0]),
    "batch_matmul": lambda i, d, t, a, b: swapped(a, i[0]) @ swapped(b, i[1]),
    "check_shape": lambda i, d, t, a: checked(a, list(a.shape) == d),
    "check_index": lambda i, d, t, a: checked(a, (a >= 0) & (a < d[0])),
    "reshape": lambda i, d, t, a: a.reshape(d),
    "broadcast": lambda i, d, t, a: np.broadcast_to(a, d),
    "transpose": lambda i, d, t, a: a.transpose(i),
    "flip": lambda i, d, t, a: np.flip(a, i[0]),
    "slice": lambda i, d, t, a: a[along(i[0], slice(d[0], d[0] + d[1]))],
    "pad": lambda i, d, t, a: pad(a, i[0], *d),
    "concat": lambda i, d, t, *parts: np.concatenate(parts, i[0]),
    "gather": lambda i, d, t, a, b: a.take(checked(b, b >= 0), i[0]),
    "scatter_add": lambda i, d, t, a, b, c: scatter_add(a, b, c, i[0]),
    "array_new": lambda i, d, t: np.zeros([0, *d], t),
    "array_read": lambda i, d, t, a, b: grown(a, b + d[0])[b : b + d[0]],
}


class Model:
    def __init__(self, path):
        metadata, self.weights = read_container(path)
        if metadata["gyre_model_version"] not in (1, 2):
            raise ValueError("the version is not 1 or 2")
        for name in [name for name, tensor in self.weights.items() if tensor.dtype == np.int8]:
            self.weights[name] = self.weights[name] * self.weights.pop(f"{name}:scale")
        self.signature, self.roles = metadata["signature"], metadata["roles"]
        self.results = metadata["graph"]["results"]
        # The node that makes each value; None for a loop's parameter.
        self.makers = []
        self.number(metadata["graph"]["nodes"])
        self.ops_run = set()

    def number(self, nodes):
        for node in nodes:
            count = 1
            if node["op"] == "loop":
                node["index"] = len(self.makers)
                self.makers += [None] * (1 + node["active"] + len(node["carries"]) + len(node["sequences"]))
                self.number(node["body"])
                count = len(node["carries"]) + len(node["outputs"]) + 1
            node["first"] = len(self.makers)
            self.makers += [node] * count

    def name_of(self, result):
        """Of an input or a variable."""
        return self.makers[self.results[result]]["text"]

    def run(self, results, given):
        """`given` holds inputs, and any carried state, by name."""
        self.given, self.values = given, {}
        for node in self.makers:
            if node and node["op"] == "input" and node["text"] in given:
                for dim, size in zip(node["dims"], given[node["text"]].shape, strict=True):
                    if isinstance(dim, dict):
                        self.values[dim["terms"][0]["atoms"][0]] = np.int64(size)
                        self.ops_run.add("symbol")
        with np.errstate(all="ignore"):
            return [self.value(self.results[result]) for result in results]

    def size(self, dim):
        if isinstance(dim, int):
            return dim
        products = (math.prod(int(self.value(atom)) for atom in t["atoms"]) * t["factor"] for t in dim["terms"])
        return dim["constant"] + sum(products)

    def value(self, number):
        if number not in self.values:
            node = self.makers[number]
            self.ops_run.add(node["op"])
            made = self.run_loop(node) if node["op"] == "loop" else [self.run_op(node)]
            self.values |= {node["first"] + i: np.asarray(x) for i, x in enumerate(made)}
        return self.values[number]

    def run_op(self, node):
        op, dtype = node["op"], node.get("dtype", "float32")
        dims = [self.size(dim) for dim in node.get("dims", [])]
        operands = [self.value(number) for number in node.get("operands", [])]
        if op == "input":
            return self.given[node["text"]].astype(dtype)
        if op == "variable":
            return (self.given | self.weights).get(node["text"], np.zeros(dims, dtype))
        if op == "constant":
            values = [float(x) if isinstance(x, str) else x for x in node["tensor"]["values"]]
            return np.array(values, node["tensor"]["dtype"]).reshape(node["tensor"]["shape"])
        if op in ("matmul", "batch_matmul") and node.get("text") == "int8":
            return int8_product(*operands)
        return PLAIN_OPS[op](*operands) if op in PLAIN_OPS else OPS[op](node.get("ints"), dims, dtype, *operands)

    def run_loop(self, loop):
        """The stack of an output after no steps is left without the shape of an element."""
        indices = range(self.size(loop["steps"])) if "steps" in loop else itertools.count()
        carries = [self.value(carry["initial"]) for carry in loop["carries"]]
        stacks = [{} for _ in loop["outputs"]]
        taken, proceeds = 0, "enter" not in loop or self.value(loop["enter"])
        for index in reversed(indices) if loop["reverse"] else indices:
            if not proceeds:
                break
            active = index < self.value(loop["lengths"]) if "lengths" in loop else None

            def rows(part, x, otherwise=0, active=active):
                return (
                    np.where(active.reshape(-1, *[1] * (x.ndim - 1)), x, x.dtype.type(otherwise))
                    if part["per_row"]
                    else x
                )

            parameters = [np.int64(index), *[active] * loop["active"], *map(rows, loop["carries"], carries)]
            parameters += [rows(part, self.value(part["source"])[index]) for part in loop["sequences"]]
            for number in range(loop["index"], loop["first"]):
                self.values.pop(number, None)
            self.values |= {loop["index"] + i: np.asarray(x) for i, x in enumerate(parameters)}
            carries = [
                rows(part, self.value(part["next"]), old) for part, old in zip(loop["carries"], carries, strict=True)
            ]
            for part, stack in zip(loop["outputs"], stacks, strict=True):
                stack[index] = rows(part, self.value(part["value"]))
            taken, proceeds = taken + 1, "proceed" not in loop or self.value(loop["proceed"])
        return [*carries, *(np.array([stack[index] for index in sorted(stack)]) for stack in stacks), taken]
