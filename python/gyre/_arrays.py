"""Turns what users pass as arrays into the contiguous ones that the library takes, or says why it cannot."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gyre._core import Error

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray


def array_of(value: ArrayLike, what: str) -> NDArray[Any]:
    if hasattr(value, "mask") and isinstance(value, np.ma.MaskedArray) and value.mask.any():
        raise Error(f"{what}: the array has masked elements; fill them")
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise Error(f"{what}: this is not an array: {error}") from None
    is_text = array.dtype.kind in "OT" and all(isinstance(item, str) for item in array.flat)
    return np.array(array.tolist(), dtype=str) if is_text else array


def numbers(value: ArrayLike, dtype: str, what: str) -> NDArray[Any]:
    array = array_of(value, what)
    if array.dtype.kind not in "fiub":
        raise Error(f"{what}: expected real numbers, not {array.dtype}")
    return array.astype(dtype, order="C", copy=False)


def whole_numbers(value: ArrayLike, what: str) -> NDArray[np.int32]:
    array = array_of(value, what)
    with np.errstate(invalid="ignore"):
        converted = numbers(array, "int32", what)
    if not np.array_equal(converted, array):
        raise Error(f"{what}: expected whole numbers that fit in 32 bits")
    return converted


def label_positions(value: ArrayLike, labels: Sequence[str], what: str, *, by_number: bool) -> NDArray[np.int32]:
    """Strings are labels. So are numbers if `by_number`, and else they are positions already."""
    array = array_of(value, what)
    if array.dtype.kind != "U" and not by_number:
        return whole_numbers(array, what)
    if array.dtype.kind != "U":
        array = whole_numbers(array, what).astype(str)
    known = {label: position for position, label in enumerate(labels)}
    distinct, inverse = np.unique(array, return_inverse=True)
    positions = [known.get(label, known.get("<unk>", -1)) for label in distinct.tolist()]
    if -1 in positions:
        raise Error(f'{what}: the model does not know "{distinct[positions.index(-1)]}"')
    return np.array(positions, np.int32)[inverse].reshape(array.shape)


def in_nearest_type(value: ArrayLike, what: str) -> NDArray[Any]:
    """In the one of the library's types that holds its elements."""
    array = array_of(value, what)
    is_wide = array.dtype.itemsize > 4
    types = {"b": "bool", "f": "float64" if is_wide else "float32"}
    return numbers(array, types.get(array.dtype.kind, "int64"), what)
