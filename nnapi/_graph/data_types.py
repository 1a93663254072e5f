"""WebNN's data types, by their names, which but for the 4-bit ones are NumPy's too."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]

DATA_TYPES = ("float32", "float16", "int32", "uint32", "int64", "uint64", "int8", "uint8")
FLOAT_TYPES = ("float32", "float16")
# Browsers' 4-bit types, each with the NumPy type that holds one element unpacked.
PACKED_TYPES = {"int4": "int8", "uint4": "uint8"}
TENSOR_TYPES = (*DATA_TYPES, *PACKED_TYPES)
ITEM_SIZES = {name: np.dtype(name).itemsize for name in DATA_TYPES}


def data_type_name(data_type: DTypeLike) -> str:
    """The WebNN name of a type given by name or as a NumPy dtype."""
    name = data_type if isinstance(data_type, str | None) else np.dtype(data_type).name
    if name not in TENSOR_TYPES:
        raise TypeError(f"{name!r} is not a WebNN data type; use one of {', '.join(TENSOR_TYPES)}")
    return str(name)


def numpy_type(data_type: str) -> str:
    """The type of an array with one item for each element."""
    return PACKED_TYPES.get(data_type, data_type)


def cropped(array: Array, shape: Shape) -> Array:
    """A view of the start of each axis."""
    return array if array.shape == shape else array[tuple([slice(size) for size in shape])]


def pack(codes: Array, bits: int = 4) -> Array:
    """Small integers as a row of bytes, in row-major order and lowest bits first."""
    flat, per_byte = codes.reshape(-1), 8 // bits
    packed = np.zeros(-(-flat.size // per_byte), np.uint8)
    for place in range(per_byte):
        part = flat[place::per_byte].astype(np.uint8)
        packed[: part.size] |= (part & (2**bits - 1)) << (place * bits)
    return packed


def unpack(packed: Array, bits: int = 4, *, signed: bool = False) -> Array:
    """The row of integers that `pack` made these bytes from, with any that pad the last byte."""
    codes = np.empty((packed.size, 8 // bits), np.int8 if signed else np.uint8)
    for place in range(8 // bits):
        topmost = packed.reshape(-1) << (8 - bits - place * bits)
        codes[:, place] = topmost.view(codes.dtype) >> (8 - bits)
    return codes.reshape(-1)


def integer_range(data_type: str) -> tuple[int, int]:
    if data_type in PACKED_TYPES:
        return (-8, 7) if data_type == "int4" else (0, 15)
    limits = np.iinfo(data_type)
    return int(limits.min), int(limits.max)


def cast_number(number: float, data_type: str) -> float:
    """The nearest value of the type, as the specification casts an MLNumber."""
    if data_type in FLOAT_TYPES:
        if isinstance(number, int) and number.bit_length() > 128:
            return math.inf if number > 0 else -math.inf
        with np.errstate(over="ignore"):
            return float(np.array(float(number), data_type))
    if number != number:
        return 0
    low, high = integer_range(data_type)
    return round(min(max(number, low), high))
