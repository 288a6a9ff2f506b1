"""Calls compiled layers with PyTorch's tensors, under autograd and as a custom op.

A call is named by a `Source`'s key and a request, which are strings and so can be arguments of an op. Its arguments
are the inputs, the lengths, the states, the weights and the seed. Its results are the outputs, the penalty, the
output's lengths, in training the statistics, and the states.
"""

from __future__ import annotations

import hashlib
import itertools
import json
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.utils.dlpack import from_dlpack, to_dlpack

from gyre import _core
from gyre._core import Error

_core.find_openmp_of(torch._C.__file__)

TYPE_NAMES = {torch.float32: "float32", torch.float64: "float64", torch.int32: "int32", torch.int64: "int64"}


class Source:
    """A list of layers as JSON, or a model file, with what has been compiled of it. Equal modules share one."""

    _all: weakref.WeakValueDictionary[str, Source] = weakref.WeakValueDictionary()

    def __init__(self, key: str, contents: bytes, is_model: bool) -> None:
        self.key, self.contents, self.is_model = key, contents, is_model
        self._functions: dict[tuple[str, tuple[int, ...], int], _core.Function] = {}

    @staticmethod
    def of(contents: bytes, is_model: bool = False) -> Source:
        key = hashlib.sha256(contents).hexdigest()
        return Source._all.setdefault(key, Source(key, contents, is_model))

    @staticmethod
    def named(key: str) -> Source:
        if (source := Source._all.get(key)) is None:
            raise Error("the module that this op was traced from is gone; keep it, or make it again")
        return source

    def __reduce__(self) -> tuple[Any, ...]:
        return Source.of, (self.contents, self.is_model)

    def function(self, request: str, wanted: tuple[int, ...]) -> _core.Function:
        """`wanted` are the positions of the arguments that need gradients."""
        key = (request, wanted, torch.get_num_threads())
        if key not in self._functions:
            self._functions[key] = _core.compile(self.contents, self.is_model, *key)
        return self._functions[key]


def input_request(dtype: torch.dtype, has_steps: bool, shape: Sequence[int]) -> str:
    sizes = ", ".join([str(size) for size in shape])
    return f'{{"dtype": "{TYPE_NAMES[dtype]}", "has_steps": {flag(has_steps)}, "shape": [{sizes}]}}'


def request_for(
    inputs: Sequence[str],
    dtype: torch.dtype,
    weights: str = "{}",
    *,
    training: bool = False,
    takes_lengths: bool = False,
    takes_states: int = 0,
    takes_seed: bool = False,
    gives_penalty: bool = False,
    gives_lengths: bool = False,
    gives_states: bool = False,
) -> str:
    """The bindings' `CallRequest`. `weights` is JSON: their shapes by name, in the order of the arguments.

    It is written without the json module, which `torch.compile` cannot trace.
    """
    return (
        f'{{"inputs": [{", ".join(inputs)}], "dtype": "{TYPE_NAMES[dtype]}", "training": {flag(training)}, '
        f'"takes_lengths": {flag(takes_lengths)}, "takes_states": {takes_states}, "takes_seed": {flag(takes_seed)}, '
        f'"gives_penalty": {flag(gives_penalty)}, "gives_lengths": {flag(gives_lengths)}, '
        f'"gives_states": {flag(gives_states)}, "weights": {weights}}}'
    )


def flag(value: bool) -> str:
    return "true" if value else "false"


def in_plain_memory(tensors: Sequence[Tensor]) -> list[Tensor]:
    return [(tensor.resolve_neg() if tensor.is_neg() else tensor).contiguous() for tensor in tensors]


def capsules(tensors: Sequence[Tensor]) -> list[Any]:
    return list(map(to_dlpack, in_plain_memory(tensors)))


def marks_of(tensors: Sequence[Tensor]) -> list[tuple[int, int]]:
    """They change when a tensor is written to, or is given other memory."""
    return [(tensor._version, tensor.data_ptr()) for tensor in tensors]


class Tape(np.ndarray):
    """What a forward pass keeps, as the memory of a tensor that holds its number.

    Autograd saves that tensor like any other, and so the tape is freed when PyTorch would free its own.
    """

    _numbers = itertools.count()
    _waiting: weakref.WeakValueDictionary[int, Tape] = weakref.WeakValueDictionary()
    held: tuple[_core.Tape, list[Tensor], list[tuple[int, int]]]

    @staticmethod
    def hold(kept: _core.Tape, shared: list[Tensor]) -> Tensor:
        """The backward pass may read the memory of the `shared` tensors."""
        number = next(Tape._numbers)
        tape = Tape._waiting[number] = Tape((1,), np.int64)
        tape[0] = number
        tape.held = kept, shared, marks_of(shared)
        return torch.from_numpy(tape)

    @staticmethod
    def take(handle: Tensor) -> tuple[_core.Tape, list[Tensor]] | None:
        """None if it has been used, or if a shared tensor has changed."""
        tape = Tape._waiting.pop(int(handle), None)
        if tape is None:
            return None
        kept, shared, marks = tape.held
        del tape.held
        return (kept, shared) if marks_of(shared) == marks else None


def forward_pass(
    source: Source, request: str, wanted: tuple[int, ...], arguments: Sequence[Tensor], borrows: bool = False
) -> list[Tensor]:
    """If any gradient is wanted, the results are followed by the tape's handle.

    Unless it `borrows` the arguments, the tape has copies: a compiler may reuse their memory without leaving a mark.
    """
    function = source.function(request, wanted)
    if not wanted:
        return list(map(from_dlpack, function.call(capsules(arguments))))
    lent = in_plain_memory(arguments)
    found, tape = function.forward(list(map(to_dlpack, lent)), borrows)
    results = list(map(from_dlpack, found))
    # A result itself would come to hold the tape that holds it.
    shared = [result.detach() for result in results if not result.is_inference()]
    return [*results, Tape.hold(tape, shared + lent if borrows else shared)]


def backward_pass(
    source: Source,
    request: str,
    wanted: tuple[int, ...],
    arguments: Sequence[Tensor],
    handle: Tensor,
    result_gradients: Sequence[Tensor],
) -> list[Tensor]:
    # The shared tensors must live until the pass is over.
    taken = Tape.take(handle)
    tape = taken[0] if taken else source.function(request, wanted).forward(capsules(arguments), False)[1]
    return list(map(from_dlpack, tape.backward(capsules(result_gradients))))


def by_position(wanted: Sequence[int], gradients: Sequence[Tensor], count: int) -> list[Tensor | None]:
    found = dict(zip(wanted, gradients, strict=True))
    return [found.get(position) for position in range(count)]


class EagerCall(torch.autograd.Function):
    """Quicker to enter than the custom op."""

    @staticmethod
    def forward(ctx: Any, call: tuple[Source, str, tuple[int, ...]], *arguments: Tensor) -> tuple[Tensor, ...]:
        *results, handle = forward_pass(*call, arguments, borrows=True)
        ctx.call = call
        ctx.floating = [result.is_floating_point() for result in results]
        ctx.save_for_backward(handle, *arguments)
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise Error("gyre.torch has no gradients of gradients; leave create_graph out")
        handle, *arguments = ctx.saved_tensors
        source, request, wanted = ctx.call
        seeds = list(itertools.compress(gradients, ctx.floating))
        found = backward_pass(source, request, wanted, arguments, handle, seeds)
        return None, *by_position(wanted, found, len(arguments))


@torch.library.custom_op("gyre::forward", mutates_args=(), device_types="cpu")
def forward_op(key: str, request: str, wanted: list[int], arguments: list[Tensor]) -> list[Tensor]:
    return forward_pass(Source.named(key), request, tuple(wanted), arguments)


@torch.library.custom_op("gyre::backward", mutates_args=(), device_types="cpu")
def backward_op(
    key: str, request: str, wanted: list[int], arguments: list[Tensor], results: list[Tensor], gradients: list[Tensor]
) -> list[Tensor]:
    """It takes all the results so that the compiler does not reuse their memory, which the tape shares."""
    return backward_pass(Source.named(key), request, tuple(wanted), arguments, results[-1], gradients)


@forward_op.register_fake
def forward_shapes(key: str, request: str, wanted: list[int], arguments: list[Tensor]) -> list[Tensor]:
    source = Source.named(key)
    described = json.loads(_core.describe_results(source.contents, source.is_model, request))
    sizes: dict[Any, Any] = {}
    for argument, value in zip(arguments, described["arguments"], strict=True):
        sizes = dict(zip(value["shape"], argument.shape, strict=False)) | sizes

    def size_of(size: int | str) -> Any:
        if isinstance(size, str) and size not in sizes:
            sizes[size] = torch.library.get_ctx().new_dynamic_size()
        return size if isinstance(size, int) else sizes[size]

    shapes = [(list(map(size_of, value["shape"])), getattr(torch, value["dtype"])) for value in described["results"]]
    shapes += [([1], torch.int64)] if wanted else []
    return [arguments[0].new_empty(shape, dtype=dtype) for shape, dtype in shapes]


@backward_op.register_fake
def backward_shapes(
    key: str, request: str, wanted: list[int], arguments: list[Tensor], results: list[Tensor], gradients: list[Tensor]
) -> list[Tensor]:
    return [arguments[position].new_empty(arguments[position].shape) for position in wanted]


def save_op_call(ctx: Any, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
    *ctx.call, arguments = inputs
    ctx.arguments = len(arguments)
    ctx.save_for_backward(*arguments, *output)


def differentiate_op(ctx: Any, gradients: list[Tensor | None]) -> tuple[Any, ...]:
    saved = list(ctx.saved_tensors)
    arguments, results = saved[: ctx.arguments], saved[ctx.arguments :]
    key, request, wanted = ctx.call
    seeds = [
        torch.zeros_like(result) if gradient is None else gradient
        for result, gradient in zip(results, gradients, strict=True)
        if result.is_floating_point()
    ]
    found = backward_op(key, request, wanted, arguments, results, seeds)
    return None, None, None, by_position(wanted, found, len(arguments))


forward_op.register_autograd(differentiate_op, setup_context=save_op_call)


def call(source: Source, request: str, arguments: list[Tensor]) -> list[Tensor]:
    for argument in arguments:
        if not argument.is_cpu:
            raise Error(f"gyre.torch runs on the CPU, but a tensor is on {argument.device}")
    wanted = [i for i, argument in enumerate(arguments) if argument.requires_grad] if torch.is_grad_enabled() else []
    if torch.compiler.is_compiling():
        results: list[Tensor] = forward_op(source.key, request, wanted, arguments)
        return results[:-1] if wanted else results
    if wanted:
        return list(EagerCall.apply((source, request, tuple(wanted)), *arguments))
    # Either would take the results for constants.
    if torch.jit.is_tracing() or any(forward_ad.unpack_dual(argument).tangent is not None for argument in arguments):
        raise Error("gyre.torch has no forward-mode gradients, and cannot be traced; use backward, or torch.compile")
    return forward_pass(source, request, (), arguments)


def working_type(weights: Sequence[Tensor], inputs: Sequence[Tensor]) -> tuple[torch.dtype, torch.dtype]:
    """The type to compute in, and that of the results. Gyre has no 16-bit floats."""
    own = ([tensor.dtype for tensor in (*weights[:1], *inputs) if tensor.is_floating_point()] + [torch.float32])[0]
    return torch.float64 if own == torch.float64 else torch.float32, own


def in_type(tensor: Tensor, dtype: torch.dtype, what: str) -> Tensor:
    """Widens 16-bit floats, as autocast makes them."""
    if tensor.dtype == dtype:
        return tensor
    if tensor.dtype not in (torch.float16, torch.bfloat16):
        raise Error(f"{what} is {tensor.dtype}, but the module computes in {dtype}; convert one of them")
    return tensor.to(dtype)


def as_indices(value: Tensor | Sequence[int], what: str) -> Tensor:
    """A number that is too large stays so, and is then refused like any other that is out of range."""
    tensor = value if isinstance(value, Tensor) else torch.as_tensor(value)
    if tensor.is_floating_point() or tensor.is_complex() or tensor.dtype == torch.bool:
        raise Error(f"{what} must be integers, not {tensor.dtype}")
    return tensor if tensor.dtype == torch.int32 else tensor.long().clamp(-(2**31), 2**31 - 1).int()
