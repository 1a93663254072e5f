"""Callers' data, as the C-contiguous arrays that backends take."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from nnapi._graph.data_types import FLOAT_TYPES, Array, integer_range
from nnapi._graph.graph import Value

_BYTES = (bytes, bytearray, memoryview)
_FAMILIES = {"b": "integer", "i": "integer", "u": "integer", "f": "float"}


def as_numpy(data: Any) -> Array:
    """Anything that carries its own data type, without a copy where possible."""
    if isinstance(data, np.ndarray | np.generic) or not hasattr(data, "__dlpack__"):
        return np.asarray(data)
    try:
        return np.from_dlpack(data)
    except (BufferError, RuntimeError) as error:
        raise TypeError(f"the tensor cannot be read from the host: {error}") from None


def as_array(data: Any, data_type: str) -> Array:
    """An array of exactly that type. Typed data is only ever widened, within its family."""
    if isinstance(data, list | tuple) or type(data) in (bool, int, float):
        return _from_numbers(data, data_type)
    array = as_numpy(data)
    target = np.dtype(data_type)
    if array.dtype != target and not (
        _FAMILIES.get(array.dtype.kind) == _FAMILIES[target.kind]
        and np.can_cast(array.dtype, target)
    ):
        given = type(data).__name__ if array.dtype.kind in "OSU" else array.dtype.name
        raise TypeError(f"expected {data_type} data, got {given}")
    array = np.asarray(array, target, order="C")
    return array if array.flags.aligned else array.copy()


def _from_numbers(numbers: Any, data_type: str) -> Array:
    """Python's numbers have no width of their own, so they need only be in range."""
    try:
        array = np.array(numbers)
    except ValueError:
        raise TypeError("the lists are not all the same length") from None
    if data_type in FLOAT_TYPES:
        if array.dtype.kind not in _FAMILIES:
            raise TypeError(f"expected {data_type} data, got something other than numbers")
        try:
            with np.errstate(over="raise"):
                return array.astype(data_type)
        except FloatingPointError:
            raise TypeError(f"a {array.dtype.name} value is too large for {data_type}") from None
    low, high = integer_range(data_type)
    exact = np.array(numbers, object)  # NumPy would round a mix of huge and small integers
    for number in exact.flat:
        if not isinstance(number, int | np.integer | np.bool_) or not low <= int(number) <= high:
            raise TypeError(f"the {type(number).__name__} {number!r} does not fit {data_type}")
    return exact.astype(data_type)


def as_input(name: str, data: Any, expected: Value) -> Array:
    """The array for a graph's input, whose shape must match exactly."""
    try:
        array = as_array(data, expected.data_type)
    except TypeError as error:
        raise TypeError(f"input {name!r}: {error}") from None
    if array.shape != expected.shape:
        raise TypeError(
            f"input {name!r}: expected shape {list(expected.shape)}, got {list(array.shape)}"
        )
    return array


def as_contents(data: Any, expected: Value) -> Array:
    """What fills a tensor: an array of its shape, its elements in one row, or its bytes."""
    if isinstance(data, _BYTES) and memoryview(data).format == "B":
        data = np.frombuffer(bytes(data), np.uint8)
        is_bytes = True
    else:
        is_row = isinstance(data, np.ndarray) and data.shape == (expected.nbytes,)
        is_bytes = is_row and data.dtype == np.uint8 and expected.size != expected.nbytes
    if is_bytes:
        if data.size != expected.nbytes:
            raise TypeError(f"{expected} takes {expected.nbytes} bytes, got {data.size}")
        array: Array = np.ascontiguousarray(data).view(expected.data_type)
    else:
        array = as_array(data, expected.data_type)
    if array.shape not in (expected.shape, (expected.size,)):
        raise TypeError(f"expected shape {list(expected.shape)}, got {list(array.shape)}")
    return array.reshape(expected.shape)


def check_names(role: str, given: object, expected: Collection[str]) -> None:
    """Check that inputs or outputs were given under exactly the expected names."""
    if not isinstance(given, Mapping):
        raise TypeError(f"the {role}s must be a mapping by name, not {type(given).__name__}")
    problems = [f"unknown {role} {name!r}" for name in given if name not in expected]
    problems += [f"missing {role} {name!r}" for name in expected if name not in given]
    if problems:
        known = ", ".join(map(repr, expected)) or "none"
        raise TypeError(f"{'; '.join(problems)} (the {role}s are: {known})")
