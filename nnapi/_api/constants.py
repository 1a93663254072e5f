"""Constant values from callers' data."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from nnapi._api.arrays import as_array, as_contents, as_numpy
from nnapi._api.descriptors import constant_arguments
from nnapi._graph.constant import Constant
from nnapi._graph.data_types import PACKED_TYPES, cast_number, data_type_name, numpy_type
from nnapi._graph.graph import Value
from nnapi._graph.validation import checked_value


def constant_value(first: Any, second: Any, shape: Iterable[int] | None, max_bytes: int) -> Value:
    """A value that holds its own copy of the data, from the arguments of `constant`."""
    data, data_type, shape = constant_arguments(first, second, shape)
    is_number = type(data) in (bool, int, float)
    if data_type is None:
        if is_number or isinstance(data, list | tuple | bytes | bytearray):
            raise TypeError(f"a Python {type(data).__name__} needs a data_type")
        if (array := as_numpy(data)).dtype.kind in "OSU":
            raise TypeError(f"expected an array or a number, got {type(data).__name__}")
        data, data_type = array, "uint8" if array.dtype == np.bool_ else array.dtype
    if shape is None and isinstance(data, bytes | bytearray):
        raise TypeError("bytes need a shape")
    name = data_type_name(data_type)
    if is_number or isinstance(data, np.integer | np.floating):
        data = np.array(cast_number(data if is_number else data.item(), name), numpy_type(name))
    elif isinstance(data, list | tuple):
        data = as_array(data, name)
        if name in PACKED_TYPES:
            data = data.astype(np.int8)  # since uint8 might be taken for packed bytes
    value = checked_value(as_numpy(data).shape if shape is None else shape, name, max_bytes)
    return Value(value.shape, name, Constant.of(as_contents(data, value).copy()))
