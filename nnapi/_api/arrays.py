"""Callers' data, as the C-contiguous arrays that backends take."""

from collections.abc import Collection, Mapping
from typing import Any, TypeGuard

import numpy as np

from nnapi._graph.data_types import (
    FLOAT_TYPES,
    PACKED_TYPES,
    Array,
    Shape,
    integer_range,
    numpy_type,
)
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
    """An array of exactly that type, with one item for each element."""
    if _is_ready(data, data_type):
        return data
    return _converted(_convertible(data, data_type), data_type)


def _is_ready(data: Any, data_type: str) -> TypeGuard[Array]:
    """The usual case, for which a decoder's dozens of inputs make a short way worth having."""
    is_plain = type(data) is np.ndarray and data_type not in PACKED_TYPES
    return is_plain and data.dtype == data_type and data.flags.carray


def _convertible(data: Any, data_type: str) -> Array:
    """The data as an array, not yet converted. Raises unless the conversion is lossless.

    Integers may only be widened to integers, and floats to floats. NumPy has no 4-bit types of its
    own, so any integers may stand for those.
    """
    if isinstance(data, list | tuple) or type(data) in (bool, int, float):
        return _from_numbers(data, data_type)
    array = as_numpy(data)
    target = np.dtype(numpy_type(data_type))
    if array.dtype == target or array.dtype.name == data_type:  # a dtype's name is slow to get
        return array
    is_same_family = _FAMILIES.get(array.dtype.kind) == _FAMILIES[target.kind]
    if not (is_same_family and (data_type in PACKED_TYPES or np.can_cast(array.dtype, target))):
        given = type(data).__name__ if array.dtype.kind in "OSU" else array.dtype.name
        raise TypeError(f"expected {data_type} data, got {given}")
    return array


def _converted(array: Array, data_type: str) -> Array:
    if data_type in PACKED_TYPES and array.dtype.name != data_type:
        low, high = integer_range(data_type)
        for extreme in (array.min(), array.max()):
            if not low <= int(extreme) <= high:
                raise TypeError(f"the {array.dtype.name} {extreme} does not fit {data_type}")
    array = np.asarray(array, numpy_type(data_type), order="C")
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
    return exact.astype(numpy_type(data_type))


def as_input(name: str, data: Any, expected: Value) -> Array:
    """The stored array for a graph's input: one of exactly its shape, or 4-bit data's bytes."""
    if _is_ready(data, expected.data_type) and data.shape == expected.shape:
        return data
    try:
        if expected.data_type in PACKED_TYPES and _is_bytes(data, expected):
            return _from_bytes(data, expected)
        return _from_elements(data, expected, [expected.shape])
    except TypeError as error:
        raise TypeError(f"input {name!r}: {error}") from None


def as_contents(data: Any, expected: Value) -> Array:
    """The stored array for a tensor: from one of its shape, its elements in a row, or its bytes."""
    if _is_bytes(data, expected):
        return _from_bytes(data, expected)
    return _from_elements(data, expected, [expected.shape, (expected.size,)])


def _is_bytes(data: Any, expected: Value) -> bool:
    if isinstance(data, _BYTES):
        return memoryview(data).format == "B"
    if not isinstance(data, np.ndarray) or data.dtype != np.uint8:
        return False
    if expected.data_type in PACKED_TYPES:
        return data.size == expected.nbytes
    return data.shape == (expected.nbytes,) and expected.size != expected.nbytes


def _from_bytes(data: Any, expected: Value) -> Array:
    if (nbytes := memoryview(data).nbytes) != expected.nbytes:
        raise TypeError(f"{expected} takes {expected.nbytes} bytes, got {nbytes}")
    row = np.frombuffer(bytes(data), np.uint8) if isinstance(data, _BYTES) else data.ravel()
    stored = expected.stored
    return row.view(stored.data_type).reshape(stored.shape)


def _from_elements(data: Any, expected: Value, shapes: Collection[Shape]) -> Array:
    array = _convertible(data, expected.data_type)
    if array.shape not in shapes:  # before the copy, which for a broadcast view may be huge
        raise TypeError(f"expected shape {list(expected.shape)}, got {list(array.shape)}")
    array = _converted(array, expected.data_type)
    return expected.packed(
        array if array.shape == expected.shape else array.reshape(expected.shape)
    )


def check_names(role: str, given: object, expected: Collection[str]) -> None:
    """Check that inputs or outputs were given under exactly the expected names."""
    if not isinstance(given, Mapping):
        raise TypeError(f"the {role}s must be a mapping by name, not {type(given).__name__}")
    problems = [f"unknown {role} {name!r}" for name in given if name not in expected]
    problems += [f"missing {role} {name!r}" for name in expected if name not in given]
    if problems:
        known = ", ".join(map(repr, expected)) or "none"
        raise TypeError(f"{'; '.join(problems)} (the {role}s are: {known})")
