from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

import gyre
from gyre import _core
from gyre._commands import FilePath, json_text
from gyre._core import Error
from gyre.torch._function import Source, as_indices, call, in_type, input_request, request_for, working_type

LayerConfig = Mapping[str, Any] | str
InputSize = int | tuple[int, ...] | None

ONLY_LAYER = "layer"


def input_names(count: int) -> list[str]:
    return ["input", *(f"input_{number}" for number in range(2, count + 1))]


class CompiledModule(nn.Module):
    """Holds a source's weights as parameters and buffers, in nested modules where their names have dots."""

    penalty: Tensor | None

    def _start(self, source: Source, request: str, seed: int, prefix: str = "") -> None:
        weights, self._draws, self._has_penalty = _core.start_weights(source.contents, source.is_model, request, seed)
        self._source = source
        self._weight_shapes = json.dumps({name: value.shape for name, value, _, _ in weights})
        self.penalty = None
        self._paths: dict[str, list[str]] = {}
        self._statistics = [name for name, _, _, is_statistic in weights if is_statistic]
        for name, value, trainable, is_statistic in weights:
            *outer, own = self._paths[name] = name.removeprefix(prefix).split(".")
            # Not by add_module, which refuses a part that a cell has named "train" or "type".
            module: Any = self
            for part in outer:
                module = module._modules.setdefault(part, nn.Module())
            if is_statistic or own.startswith("running_"):
                module._buffers[own] = torch.tensor(value)
            else:
                module._parameters[own] = nn.Parameter(torch.tensor(value), requires_grad=trainable)

    def _weight(self, name: str) -> Tensor:
        module: Any = self
        path = self._paths[name]
        for part in path[:-1]:
            module = module._modules[part]
        # Pruning and parametrizations put an attribute in a parameter's place.
        weight: Tensor = module._parameters[path[-1]] if path[-1] in module._parameters else getattr(module, path[-1])
        return weight

    def _weights(self) -> list[Tensor]:
        return [self._weight(name) for name in self._paths]

    def _call(
        self, inputs: list[str], arguments: list[Tensor], weights: list[Tensor], outputs: int, **request: Any
    ) -> tuple[list[Tensor], Tensor | None, list[Tensor]]:
        """Gives the outputs, their lengths and the states, and keeps the penalty and the statistics."""
        dtype, own_type = working_type(weights, arguments)
        for name, weight in zip(self._paths, weights, strict=True):
            # A statistic is overwritten before the backward pass.
            kept = weight.clone() if name in self._statistics else weight
            arguments.append(in_type(kept, dtype, name) if kept.is_floating_point() else kept)
        takes_seed = self._draws and self.training
        if takes_seed:
            arguments.append(torch.randint(2**62, (2,)) * torch.tensor([1, 0]))
        text = request_for(
            inputs,
            dtype,
            self._weight_shapes,
            training=self.training,
            takes_seed=takes_seed,
            gives_penalty=self._has_penalty,
            **request,
        )
        results = call(self._source, text, arguments)
        if own_type != dtype:
            results = [result.to(own_type) if result.is_floating_point() else result for result in results]

        rest = iter(results[outputs:])
        if self._has_penalty:
            self.penalty = next(rest)
        lengths = next(rest) if request["gives_lengths"] else None
        for name in self._statistics if self.training else []:
            self._weight(name).copy_(next(rest).detach())
        return results[:outputs], lengths, list(rest)

    def __getstate__(self) -> dict[str, Any]:
        return dict(super().__getstate__()) | {"penalty": None}


class Layer(CompiledModule):
    """Any layer or cell of a config, or a list of them, as a module. Its parameters have their names in Gyre.

    `input_size` is the width of the input, or a tuple for the shape of an image. It is None for tokens, and a list for
    several inputs. `torch.manual_seed` decides the first weights, and dropout.

    If the layer adds a penalty to the loss, `penalty` is that of the last call: add it to yours.
    """

    def __init__(
        self,
        config: LayerConfig | Sequence[LayerConfig],
        input_size: InputSize | list[InputSize] = None,
    ) -> None:
        super().__init__()
        self.config = json.loads(json_text(config))
        self.input_size = input_size
        sizes = input_size if isinstance(input_size, list) else [input_size]
        self._shapes = [None if size is None else shape_of(size) for size in sizes]
        layers, prefix = self.config, ""
        if not isinstance(layers, list):
            own = layers if isinstance(layers, dict) else {"type": layers}
            layers, prefix = [own | {"name": ONLY_LAYER, "inputs": input_names(len(sizes))}], ONLY_LAYER + "."
        source, seed = Source.of(json.dumps(layers).encode()), int(torch.randint(2**62, ()))
        try:
            self._start(source, self._request_with(has_steps=True), seed, prefix)
        except Error as error:
            # A few layers take only vectors, such as a cell with "steps".
            try:
                self._start(source, self._request_with(has_steps=False), seed, prefix)
            except Error:
                raise error from None

    def _request_with(self, has_steps: bool) -> str:
        inputs = [
            input_request(torch.float32 if shape else torch.int32, has_steps, shape or ()) for shape in self._shapes
        ]
        return request_for(inputs, torch.float32, training=True)

    def forward(
        self,
        x: Tensor | Sequence[Tensor],
        lengths: Tensor | Sequence[int] | None = None,
        state: Tensor | Sequence[Tensor] | None = None,
        *,
        return_state: bool = False,
        return_lengths: bool = False,
    ) -> Any:
        """The output for `x`, which is `[steps, batch, ...]` or `[batch, ...]`, or a tuple of several such inputs.

        Steps past a row's length are ignored, and give zeros. `state` is the initial state. For a cell, it has a tensor
        `[layers * directions, batch, ...]` for each of its states, or for the first few.

        With `return_state` the final state follows the output, and with `return_lengths` the output's lengths.
        """
        given = [x] if isinstance(x, Tensor) else list(x)
        if len(given) != len(self._shapes) or not all(isinstance(item, Tensor) for item in given):
            raise Error(f"x: expected {len(self._shapes)} of PyTorch's tensors, one for each input_size")
        weights = self._weights()
        dtype, _ = working_type(weights, given)
        inputs, arguments = [], []
        for item, shape in zip(given, self._shapes, strict=True):
            own = shape or ()
            leading = item.dim() - len(own)
            if leading not in (1, 2) or tuple(item.shape[leading:]) != own:
                axes = ["steps", "batch", *map(str, own)]
                raise Error(f"x must be [{', '.join(axes)}], or that without steps, not {list(item.shape)}")
            value = in_type(item, dtype, "x") if shape else as_indices(item, "without an input_size, x")
            arguments.append(value)
            inputs.append(input_request(value.dtype, leading == 2, own))
        if lengths is not None:
            arguments.append(as_indices(lengths, "lengths"))
        states = [] if state is None else [state] if isinstance(state, Tensor) else list(state)
        arguments += [in_type(item, dtype, "the state") for item in states]

        (y,), y_lengths, finals = self._call(
            inputs,
            arguments,
            weights,
            outputs=1,
            takes_lengths=lengths is not None,
            takes_states=len(states),
            gives_lengths=return_lengths,
            gives_states=return_state,
        )
        results = [y, *([tuple(finals)] if return_state else []), *([y_lengths] if return_lengths else [])]
        return y if len(results) == 1 else tuple(results)

    def extra_repr(self) -> str:
        return f"{json.dumps(self.config)}, input_size={self.input_size}"


def shape_of(size: Any) -> tuple[int, ...]:
    shape = tuple(size) if isinstance(size, tuple) else (size,)
    if not shape or not all(hasattr(number, "__index__") and number > 0 for number in shape):
        raise Error(f"input_size: expected a positive number, a tuple of them or None, not {size!r}")
    return tuple(map(int, shape))


class Model(CompiledModule):
    """A trained model as a module, with its scaling. It gives what `gyre.Model.predict` gives; `load` makes one."""

    def __init__(self, model: gyre.Model) -> None:
        super().__init__()
        self._inputs, self._outputs = model.inputs, list(model.outputs)
        source = Source.of(model._file.contents, is_model=True)
        self._start(source, request_for([], torch.float32, training=True), seed=0)
        self.eval()

    def forward(self, x: Tensor | Mapping[str, Tensor], lengths: Tensor | Sequence[int] | None = None) -> Any:
        """`x` is `[steps, batch, ...]` in the data's units. Several inputs or outputs are a dict by name."""
        given: dict[str, Any] = {next(iter(self._inputs)): x} if isinstance(x, Tensor) else dict(x)
        if lengths is not None:
            given["lengths"] = lengths
        arguments, all_lengths = [], {}
        for name, field in self._inputs.items():
            if name not in given:
                raise Error(f'the input "{name}" is missing; give a dict of {", ".join(self._inputs)}')
            value = given[name]
            arguments.append(as_indices(value, name) if field["labels"] else in_type(value, torch.float32, name))
            if field["lengths"] in given:
                all_lengths[field["lengths"]] = as_indices(given[field["lengths"]], field["lengths"])
            elif field["lengths"] and value.dim() > 1:
                all_lengths[field["lengths"]] = torch.full(value.shape[1:2], value.shape[0], dtype=torch.int32)
        for name in given:
            if name not in self._inputs and name not in all_lengths:
                raise Error(f'the model has no input "{name}"')
        arguments += all_lengths.values()
        outputs, _, _ = self._call([], arguments, self._weights(), len(self._outputs), gives_lengths=False)
        return outputs[0] if len(outputs) == 1 else dict(zip(self._outputs, outputs, strict=True))


def load(model: FilePath | gyre.Model) -> Model:
    """A run folder's model, a model file or a `gyre.Model` as a module, which starts in `eval()` mode."""
    return Model(model if isinstance(model, gyre.Model) else gyre.load(model))
