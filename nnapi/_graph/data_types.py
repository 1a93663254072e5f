"""WebNN's data types, by their names, which are NumPy's too."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]

DATA_TYPES = ("float32", "float16", "int32", "uint32", "int64", "uint64", "int8", "uint8")
FLOAT_TYPES = ("float32", "float16")
ITEM_SIZES = {name: np.dtype(name).itemsize for name in DATA_TYPES}


def data_type_name(data_type: DTypeLike) -> str:
    """The WebNN name of a type given by name or as a NumPy dtype."""
    name = data_type if isinstance(data_type, str | None) else np.dtype(data_type).name
    if name not in ITEM_SIZES:
        raise TypeError(f"{name!r} is not a WebNN data type; use one of {', '.join(DATA_TYPES)}")
    return str(name)


def integer_range(data_type: str) -> tuple[int, int]:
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
