"""An ONNX tensor during import: an array that is already known, or an operand."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from nnapi._api.operand import MLOperand
from nnapi._errors import NotSupportedError
from nnapi._graph.data_types import DATA_TYPES, Array, Shape
from nnapi._graph.graph import Value
from nnapi._graph.limits import MAX_RANK, MAX_TENSOR_BYTES

# Known arrays up to this size are folded with NumPy. Larger ones are left to the compiler, which
# folds them once for all the graphs of a model.
SMALL = 4096

# The ONNX types that a graph can hold, each with the WebNN type that holds it.
STORED_AS = {
    **{name: name for name in DATA_TYPES},
    "bool": "uint8",
    "int16": "int32",
    "uint16": "int32",
}
_NAMES = {np.dtype(name): name for name in STORED_AS}  # `dtype.name` is slow


@dataclass(eq=False, slots=True)
class Tensor:
    """An empty tensor is always known, since WebNN has no operand for it."""

    shape: Shape
    data_type: str  # NumPy's name for the ONNX type
    array: Array | None = None
    operand: MLOperand | None = None
    constant: Value | None = None  # the array, once a graph has used it
    derived: dict[Hashable, "Tensor"] = field(default_factory=dict)  # see `Emitter.derived`

    @classmethod
    def known(cls, data: Any) -> Self:
        array = np.asarray(data)
        return cls(array.shape, _NAMES.get(array.dtype) or array.dtype.name, array)

    @classmethod
    def computed(cls, operand: MLOperand, data_type: str | None = None) -> Self:
        return cls(operand.shape, data_type or operand.data_type, operand=operand)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def foldable(self) -> Array | None:
        """The array, if it is small, or of a type that only NumPy can compute with."""
        return self.array if self.size <= SMALL or self.data_type not in STORED_AS else None


def foldable_arrays(tensors: Sequence[Tensor]) -> list[Array] | None:
    arrays = [array for tensor in tensors if (array := tensor.foldable) is not None]
    return arrays if len(arrays) == len(tensors) else None


def stored_type(data_type: str) -> str:
    if data_type not in STORED_AS:
        raise NotSupportedError(f"WebNN has no {data_type} tensors")
    return STORED_AS[data_type]


def check_limits(
    shape: Sequence[int], data_type: DTypeLike, max_bytes: int = MAX_TENSOR_BYTES
) -> None:
    """Refuse a tensor that no graph could hold, before anything is allocated for it."""
    if min(shape, default=0) < 0:
        raise ValueError(f"the shape {list(shape)} has a negative size")
    if len(shape) > MAX_RANK:
        raise NotSupportedError(f"a tensor has {len(shape)} axes; the limit is {MAX_RANK}")
    if math.prod(shape) * np.dtype(data_type).itemsize > max_bytes:
        limit = f"the limit of {max_bytes:,} bytes"
        raise NotSupportedError(f"a tensor of {data_type}{list(shape)} is over {limit}")
