from collections.abc import Callable, Mapping, Sequence
from typing import Any, final

import numpy as np
from numpy.typing import ArrayLike, NDArray

version: str

class Error(Exception):
    """A fault in a config, the data, a model file or a call, as the command line words it."""

@final
class Stream:
    """Runs a causal model one step at a time. `Model.stream` makes one, which may outlive it."""

    @property
    def input_size(self) -> int:
        """The numbers of all inputs side by side."""

    @property
    def output_size(self) -> int:
        """The numbers of all outputs side by side."""

    def step(self, input: ArrayLike, /) -> NDArray[np.float32]:
        """Takes `input_size` numbers, of which a token is its position, and gives a new float32 vector."""

    def reset(self) -> None:
        """Goes back to before the first step."""

    def save(self) -> bytes:
        """The state, for any stream of the same model to go on from."""

    def restore(self, state: bytes, /) -> None:
        """Goes on from a state that `save` gave."""

# The rest is for the package alone. An array that goes in is contiguous, and is a NumPy array or a DLPack capsule.
# A `Function` and a `Tape` give capsules.

@final
class Model:
    def describe(self) -> str: ...
    def run(self, inputs: Mapping[str, Any], as_sequences: bool, /) -> dict[str, NDArray[Any]]: ...
    def stream(self) -> Stream: ...

@final
class Tape:
    def backward(self, result_gradients: Sequence[Any], /) -> list[Any]: ...

@final
class Function:
    def call(self, arguments: Sequence[Any], /) -> list[Any]: ...
    def forward(self, arguments: Sequence[Any], borrows: bool, /) -> tuple[list[Any], Tape]: ...
    def schedule(self) -> str: ...

def plain_json(text: bytes, source: bytes, /) -> str: ...
def csv_rows(columns: Sequence[tuple[NDArray[Any], Sequence[bytes]]], decimal_comma: bool, /) -> bytes: ...
def run_program(words: Sequence[bytes], /) -> int: ...
def run_command(
    words: Sequence[bytes],
    inputs: dict[bytes, bytes],
    outputs: Sequence[str],
    listen: Callable[[str, bytes], bool],
    tells_steps: bool,
    /,
) -> dict[str, bytes]: ...
def load_model(contents: bytes, path: bytes, threads: int, on_gpu: bool, exact: bool, /) -> Model: ...
def start_weights(
    source: bytes, is_model: bool, request: str, seed: int, /
) -> tuple[list[tuple[str, NDArray[Any], bool, bool]], bool, bool]: ...
def describe_results(source: bytes, is_model: bool, request: str, /) -> str: ...
def compile(source: bytes, is_model: bool, request: str, wanted: Sequence[int], threads: int, /) -> Function: ...
def save(
    path: bytes, source: bytes, is_model: bool, request: str, tokens: int, weights: Mapping[str, Any], /
) -> None: ...
def find_openmp_of(library: str, /) -> bool: ...
