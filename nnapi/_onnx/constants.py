"""A model's constants, which all its graphs share."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from nnapi._graph.constant import Constant
from nnapi._graph.data_types import Array, numpy_type
from nnapi._graph.graph import Value
from nnapi._graph.limits import MAX_TENSOR_BYTES
from nnapi._graph.support import SupportLimits
from nnapi._graph.validation import checked_value
from nnapi._onnx.tensor import SMALL, check_limits, stored_type


class ConstantPool:
    """Backends share what they derive from the same constants."""

    def __init__(self, limits: SupportLimits) -> None:
        self.limits = limits
        self._by_contents = lru_cache(maxsize=2048)(_from_bytes)

    def value_for(self, array: Array) -> Value:
        """Small arrays are computed anew for each graph, so they are known by their contents."""
        if array.size <= SMALL:
            return self._by_contents(array.tobytes(), array.dtype, array.shape)
        check_limits(array.shape, stored_type(array.dtype.name), self.limits.max_tensor_bytes)
        return _adopted(np.asarray(array, order="C"))


def _from_bytes(data: bytes, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Value:
    check_limits(shape, dtype)
    return _adopted(np.frombuffer(data, dtype).reshape(shape))


def _adopted(array: Array) -> Value:
    value = checked_value(array.shape, stored_type(array.dtype.name), MAX_TENSOR_BYTES)
    constant = Constant.of(array)
    if (
        array.dtype != value.stored.data_type
    ):  # converted at each read, so that it is not held twice
        wanted = numpy_type(value.data_type)
        constant = replace(constant, read=lambda: value.packed(array.astype(wanted)))
    return replace(value, constant=constant)
