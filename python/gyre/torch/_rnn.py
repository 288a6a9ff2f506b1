from __future__ import annotations

import json
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence

from gyre._core import Error
from gyre.torch._function import Source, call, in_type, input_request, request_for, working_type


class Recurrent(nn.RNNBase):
    """PyTorch's own base makes, names and starts the parameters. Only the computation is Gyre's."""

    def __init__(self, mode: str, *arguments: Any, **options: Any) -> None:
        super().__init__(mode, *arguments, **options)
        self._stack, self._one_layer = (
            Source.of(json.dumps([self._config() | {"layers": layers}]).encode()) for layers in (self.num_layers, 1)
        )

    def _config(self) -> dict[str, Any]:
        config = {"type": self.mode.lower(), "size": self.hidden_size, "layers": self.num_layers}
        config |= {"bias": bool(self.bias), "bidirectional": bool(self.bidirectional)}
        return config | ({"projection": self.proj_size} if self.proj_size else {})

    def _run(self, input: Tensor | PackedSequence, state: list[Tensor]) -> tuple[Any, list[Tensor]]:
        if isinstance(input, PackedSequence):
            # Its rows stay sorted by length, so only the states are reordered.
            x, lengths = pad_packed_sequence(PackedSequence(input.data, input.batch_sizes))
            self._check(x, state, (x.shape[1],))
            state = [self.permute_hidden(part, input.sorted_indices) for part in state]
            y, finals = self._run_layers(x, lengths, state)
            packed = PackedSequence(pack_padded_sequence(y, lengths).data, *input[1:])
            return packed, [self.permute_hidden(part, input.unsorted_indices) for part in finals]
        if input.dim() == 2:
            self._check(input.unsqueeze(1), state, ())
            y, finals = self._run_layers(input.unsqueeze(1), None, [part.unsqueeze(1) for part in state])
            return y.squeeze(1), [part.squeeze(1) for part in finals]
        if input.dim() != 3:
            raise Error(f"{self.mode}: the input must have 2 or 3 axes, not {list(input.shape)}")
        x = input.transpose(0, 1) if self.batch_first else input
        self._check(x, state, (x.shape[1],))
        y, finals = self._run_layers(x, None, state)
        return y.transpose(0, 1) if self.batch_first else y, finals

    def _check(self, x: Tensor, state: list[Tensor], batch: tuple[int, ...]) -> None:
        if x.dim() != 3 or x.shape[2] != self.input_size:
            raise Error(f"{self.mode}: each step must have {self.input_size} features, not {list(x.shape[2:])}")
        passes = self.num_layers * (2 if self.bidirectional else 1)
        for part, width in zip(state, (self.proj_size or self.hidden_size, self.hidden_size), strict=False):
            if tuple(part.shape) != (passes, *batch, width):
                raise Error(f"{self.mode}: the state must be {[passes, *batch, width]}, not {list(part.shape)}")

    def _run_layers(self, x: Tensor, lengths: Tensor | None, state: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        weights = [getattr(self, name) for name in self._flat_weights_names]
        if not self.training or self.dropout == 0 or self.num_layers == 1:
            return compute(self._stack, x, lengths, state, weights)
        # With PyTorch's own dropout between the layers, a seed gives the masks that it gives torch.nn's modules.
        count = len(weights) // self.num_layers
        finals = []
        for layer in range(self.num_layers):
            if layer > 0:
                x = dropped(x, lengths, self.dropout)
            own_state = [part.chunk(self.num_layers)[layer] for part in state]
            x, final = compute(self._one_layer, x, lengths, own_state, weights[layer * count : (layer + 1) * count])
            finals.append(final)
        return x, [torch.cat(parts) for parts in zip(*finals, strict=True)]


def dropped(x: Tensor, lengths: Tensor | None, rate: float) -> Tensor:
    if lengths is None:
        return nn.functional.dropout(x, rate)
    packed = pack_padded_sequence(x, lengths)
    return pad_packed_sequence(PackedSequence(nn.functional.dropout(packed.data, rate), packed.batch_sizes))[0]


def compute(
    source: Source, x: Tensor, lengths: Tensor | None, state: list[Tensor], weights: list[Tensor]
) -> tuple[Tensor, list[Tensor]]:
    """Gyre's cells make their weights in the order that PyTorch has them in."""
    dtype, own_type = working_type(weights, ())
    arguments = [in_type(x, dtype, "the input"), *([] if lengths is None else [lengths.int()])]
    arguments += [in_type(part, dtype, "the state") for part in state]
    arguments += [in_type(weight, dtype, "a weight") for weight in weights]
    request = request_for(
        [input_request(dtype, True, [weights[0].shape[1]])],
        dtype,
        takes_lengths=lengths is not None,
        takes_states=len(state),
        gives_states=True,
    )
    results = call(source, request, arguments)
    if own_type != dtype:
        results = [result.to(own_type) for result in results]
    return results[0], results[1:]


class LSTM(Recurrent):
    """Stands in for `torch.nn.LSTM`, with its arguments, results and `state_dict`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        shared = (input_size, hidden_size, num_layers, bias, batch_first, dropout, bidirectional)
        super().__init__("LSTM", *shared, proj_size, device=device, dtype=dtype)

    def forward(
        self, input: Tensor | PackedSequence, hx: tuple[Tensor, Tensor] | None = None
    ) -> tuple[Any, tuple[Tensor, Tensor]]:
        if hx is not None and (isinstance(hx, Tensor) or len(hx) != 2):
            raise Error("LSTM: the state must be a pair (h, c)")
        output, (h, c) = self._run(input, [] if hx is None else list(hx))
        return output, (h, c)


class GRU(Recurrent):
    """Stands in for `torch.nn.GRU`, with its arguments, results and `state_dict`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        shared = (input_size, hidden_size, num_layers, bias, batch_first, dropout, bidirectional)
        super().__init__("GRU", *shared, device=device, dtype=dtype)

    def forward(self, input: Tensor | PackedSequence, hx: Tensor | None = None) -> tuple[Any, Tensor]:
        output, (h,) = self._run(input, [] if hx is None else [hx])
        return output, h
