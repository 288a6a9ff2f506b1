"""Saves a module as a Gyre model: `torch.fx` records its `forward`, and each call becomes a layer of a config."""

from __future__ import annotations

import operator
import os
import tempfile
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, fx, nn

import gyre
from gyre import _core
from gyre._commands import FilePath, json_text
from gyre._core import Error
from gyre.torch._function import input_request, request_for
from gyre.torch._layer import ONLY_LAYER, Layer, Model, input_names
from gyre.torch._rnn import Recurrent

ACTIVATIONS = ("relu", "tanh", "sigmoid", "silu", "softplus", "gelu")
LAST_STEP = {"type": "pool", "mode": "last"}
SUPPORTED = (
    "a saved module may call gyre.torch's modules, Linear, Embedding, LayerNorm, Dropout, "
    f"{', '.join(ACTIVATIONS)}, +, * and cat along the last axis, and may take the last step or the last layer's state"
)


class Value(NamedTuple):
    """The output of the layer `name`. For an LSTM or a GRU, `path` is what has been taken of its tuple of results."""

    name: str
    cell: Recurrent | None = None
    path: tuple[Any, ...] = ()


class Tracer(fx.Tracer):
    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        return isinstance(module, Layer | Recurrent) or super().is_leaf_module(module, name)


class Translation:
    def __init__(self, module: nn.Module, batch_first: bool) -> None:
        self.layers: list[dict[str, Any]] = []
        self.weights: dict[str, Tensor] = {}
        self._module, self._steps_axis = module, int(batch_first)
        self._names: dict[nn.Module, str] = {}
        self._values: dict[fx.Node, Value] = {}
        try:
            graph = fx.GraphModule(module, Tracer().trace(module)).graph
        except (fx.proxy.TraceError, TypeError) as error:
            raise Error(f"save: the module's forward cannot be recorded ({error}); {SUPPORTED}") from None
        graph.eliminate_dead_code()
        self._inputs = [node for node in graph.nodes if node.op == "placeholder" and not node.args]
        for node in graph.nodes:
            if node.op == "output":
                self._name_of(node.args[0], node)
            elif node.op == "placeholder":
                if node in self._inputs:
                    self._values[node] = Value(input_names(len(self._inputs))[self._inputs.index(node)])
            else:
                self._values[node] = self._translate(node)

    def _refuse(self, node: fx.Node) -> Error:
        is_module = node.op == "call_module"
        what = self._module.get_submodule(str(node.target))._get_name() if is_module else node.name
        return Error(f"save: Gyre has no layer for this use of {what}; {SUPPORTED}")

    def _name_of(self, argument: Any, user: fx.Node) -> str:
        value = self._values.get(argument) if isinstance(argument, fx.Node) else argument
        if not isinstance(value, Value) or value.cell is not None:
            raise self._refuse(user)
        return value.name

    def _add(self, node: fx.Node, config: Mapping[str, Any], inputs: Any, name: str | None = None) -> Value:
        name = name or node.name
        while name.startswith("input") or any(layer["name"] == name for layer in self.layers):
            name = "_" + name
        self.layers.append({**config, "name": name, "inputs": [self._name_of(item, node) for item in inputs]})
        return Value(name)

    def _translate(self, node: fx.Node) -> Value:
        if node.op == "call_module":
            return self._call_of(self._module.get_submodule(str(node.target)), node)
        function = node.target if isinstance(node.target, str) else getattr(node.target, "__name__", "")
        if node.target is operator.getitem:
            return self._item_of(node)
        if function == "dropout":
            return Value(self._name_of(node.args[0], node))
        if function in ACTIVATIONS and node.op != "get_attr":
            return self._add(node, {"type": function}, node.args[:1])
        if function in ("add", "mul") and not node.kwargs:
            return self._add(node, {"type": "add" if function == "add" else "multiply"}, node.args)
        if function == "cat" and [*node.args[1:], node.kwargs.get("dim")][0] in (-1, 2):
            return self._add(node, {"type": "concatenate"}, node.args[0])
        raise self._refuse(node)

    def _item_of(self, node: fx.Node) -> Value:
        whole, index = node.args
        value = self._values.get(whole) if isinstance(whole, fx.Node) else None
        if value is None:
            raise self._refuse(node)
        if value.cell is not None:
            path = (*value.path, index)
            if path == (0,):
                return Value(value.name)
            last_state = (1, 0, -1) if value.cell.mode == "LSTM" else (1, -1)
            if path != last_state or value.cell.bidirectional:
                return value._replace(path=path)
            return self._add(node, LAST_STEP, [Value(value.name)])
        indices = list(index) if isinstance(index, tuple) else [index]
        taken = [(axis, part) for axis, part in enumerate(indices) if part not in (slice(None), ...)]
        if taken != [(self._steps_axis, -1)]:
            raise self._refuse(node)
        return self._add(node, LAST_STEP, [whole])

    def _call_of(self, module: nn.Module, node: fx.Node) -> Value:
        if len(node.args) != 1 or node.kwargs:
            raise self._refuse(node)
        inputs = node.args[0] if isinstance(node.args[0], tuple | list) else node.args
        if isinstance(module, nn.Dropout | nn.Identity):
            return Value(self._name_of(inputs[0], node))
        config = config_of(module)
        if config is None:
            raise self._refuse(node)
        if module in self._names:
            value = self._add(node, {"type": "shared", "layer": self._names[module]}, inputs)
        else:
            value = self._add(node, config, inputs, str(node.target).replace(".", "_"))
            self._names[module] = value.name
            self.weights |= {f"{value.name}.{name}": weight for name, weight in weights_of(module).items()}
        return value._replace(cell=module) if isinstance(module, Recurrent) else value


def config_of(module: nn.Module) -> dict[str, Any] | None:
    if isinstance(module, Layer):
        config = {"type": module.config} if isinstance(module.config, str) else module.config
        return {"type": "block", "layers": config} if isinstance(config, list) else dict(config)
    if isinstance(module, Recurrent):
        return module._config()
    if isinstance(module, nn.Linear):
        return {"type": "dense", "size": module.out_features, "bias": module.bias is not None}
    if isinstance(module, nn.Embedding) and module.max_norm is None:
        return {"type": "embedding", "classes": module.num_embeddings, "size": module.embedding_dim}
    if isinstance(module, nn.LayerNorm) and len(module.normalized_shape) == 1 and module.bias is not None:
        return {"type": "layer_norm", "epsilon": module.eps}
    name = module._get_name().lower()
    return {"type": name} if name in ACTIVATIONS else None


def weights_of(module: nn.Module) -> dict[str, Tensor]:
    if isinstance(module, Layer):
        prefix = "" if isinstance(module.config, list) else ONLY_LAYER + "."
        return {name.removeprefix(prefix): module._weight(name) for name in module._paths}
    names = module._flat_weights_names if isinstance(module, Recurrent) else ["weight", "bias"]
    return {name: weight for name in names if (weight := getattr(module, name, None)) is not None}


class WithoutState(nn.Module):
    """An LSTM or a GRU that is saved by itself."""

    def __init__(self, rnn: Recurrent) -> None:
        super().__init__()
        self.rnn = rnn

    def forward(self, x: Tensor) -> Any:
        return self.rnn(x)[0]


def as_arrays(weights: Mapping[str, Tensor]) -> dict[str, Any]:
    floats = {name: weight.float() if weight.is_floating_point() else weight for name, weight in weights.items()}
    return {name: weight.detach().cpu().contiguous().numpy() for name, weight in floats.items()}


def require_agreement(module: nn.Module, saved: gyre.Model, example: list[Tensor], batch_first: bool) -> None:
    modes = {part: part.training for part in module.modules()}
    try:
        with torch.no_grad():
            expected = module.eval()(*example).float().numpy()
    finally:
        for part, training in modes.items():
            part.training = training
    arrays = [tensor.detach().numpy() for tensor in example]
    inputs = [
        x.swapaxes(0, 1) if batch_first and saved.inputs[name]["per_step"] else x
        for name, x in zip(saved.inputs, arrays, strict=True)
    ]
    actual = saved.predict(dict(zip(saved.inputs, inputs, strict=True)))
    if batch_first and saved.outputs["output"]["per_step"]:
        actual = actual.swapaxes(0, 1)
    tolerance = 1e-3 * np.abs(expected).max(initial=1e-3)
    if actual.shape != expected.shape or not np.allclose(actual, expected, rtol=0, atol=tolerance):
        raise Error(f"save: the model would not give the module's output for the example; {SUPPORTED}")


def save(module: nn.Module, path: FilePath, example: Tensor | tuple[Tensor, ...] | None = None) -> None:
    """Writes a model file, which predicts, streams and exports like any other.

    `example` is an input of `forward`, or a tuple of them: `[steps, batch, ...]`, or tokens `[steps, batch]`. It gives
    the sizes, and nothing is written unless the model gives the module's output for it. If the module's LSTMs and
    GRUs are `batch_first`, so is the example, but the model is not. What `load` gave needs no example.
    """
    if isinstance(module, Model):
        weights = {name: module._weight(name) for name in module._paths}
        _core.save(os.fsencode(path), module._source.contents, True, "", 0, as_arrays(weights))
        return
    if example is None:
        raise Error("save: give an example of the module's input")
    examples = [example] if isinstance(example, Tensor) else list(example)
    if isinstance(module, Recurrent):
        module = WithoutState(module)
    elif isinstance(module, Layer):
        module = nn.Sequential(module)
    batch_first = any(isinstance(part, Recurrent) and part.batch_first for part in module.modules())
    translation = Translation(module, batch_first)

    inputs = []
    for tensor in examples:
        dtype = torch.float32 if tensor.is_floating_point() else torch.int32
        has_steps = tensor.dim() > (2 if tensor.is_floating_point() else 1)
        inputs.append(input_request(dtype, has_steps, tensor.shape[1 + has_steps :]))
    request = request_for(inputs, torch.float32, takes_lengths=True)
    layers = json_text(translation.layers).encode()
    with tempfile.TemporaryDirectory() as folder:
        trial = os.path.join(folder, "model.safetensors")
        arguments = (layers, False, request, tokens_in(translation.layers), as_arrays(translation.weights))
        _core.save(os.fsencode(trial), *arguments)
        require_agreement(module, gyre.load(trial, threads=1), examples, batch_first)
    _core.save(os.fsencode(path), *arguments)


def tokens_in(layers: list[Any]) -> int:
    """The largest vocabulary of any embedding."""
    configs = [layer for layer in layers if isinstance(layer, dict)]
    inner = [tokens_in(layer["layers"]) for layer in configs if isinstance(layer.get("layers"), list)]
    return max([0, *inner, *(layer.get("classes", 0) for layer in configs)])
