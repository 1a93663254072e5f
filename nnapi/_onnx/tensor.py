"""An ONNX tensor during import: an array that is already known, or an operand."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from nnapi._api.operand import MLOperand
from nnapi._errors import NotSupportedError
from nnapi._graph.constant import Constant
from nnapi._graph.data_types import DATA_TYPES, PACKED_TYPES, TENSOR_TYPES, Array, Shape
from nnapi._graph.graph import Value
from nnapi._graph.limits import MAX_RANK, MAX_TENSOR_BYTES
from nnapi._onnx.sizes import capacities, varies

# Known arrays up to this size are folded with NumPy. Larger ones are left to the compiler, which
# folds them once for all the graphs of a model.
SMALL = 4096

# The ONNX types that a graph can hold, each with the WebNN type that holds it.
STORED_AS = {
    **{name: name for name in TENSOR_TYPES},
    "bool": "uint8",
    **dict.fromkeys(("int16", "uint16"), "int32"),
    **dict.fromkeys(("bfloat16", "float64"), "float32"),
}
_NAMES = {np.dtype(name): name for name in (*DATA_TYPES, "bool")}  # `dtype.name` is slow


@dataclass(eq=False, slots=True)
class Tensor:
    """An empty tensor is always known, since WebNN has no operand for it.

    In a padded graph a shape may hold symbolic sizes, and a small integer tensor may have them as
    its elements.
    """

    shape: Shape
    data_type: str  # NumPy's name for the ONNX type
    array: Array | None = None
    operand: MLOperand | None = None
    constant: Value | None = None  # the array, once a graph has used it; or packed 4-bit data
    symbolic: Array | None = None  # of integers and sizes, in place of `array`
    whole: "Tensor | None" = None  # what this is a reshape of
    derived: dict[Hashable, "Tensor"] = field(default_factory=dict)  # see `Emitter.derived`

    @classmethod
    def known(cls, data: Any) -> Self:
        array = np.asarray(data)
        return cls(array.shape, type_of(array), array)

    @classmethod
    def computed(cls, operand: MLOperand, data_type: str | None = None) -> Self:
        """Floats have the operand's type, whatever the file calls them."""
        is_own = data_type is None or operand.data_type == "float32"
        return cls(operand.shape, operand.data_type if is_own else str(data_type), operand=operand)

    @classmethod
    def packed(cls, data: Array, data_type: str, shape: Sequence[int]) -> Self:
        """A 4-bit constant over its bytes, with the low half of each first. It copies nothing."""
        row = np.ascontiguousarray(data).reshape(-1).view(np.uint8)
        value = Value(tuple(shape), data_type, Constant.of(row))
        if value.nbytes != row.size:
            raise ValueError(f"{value} takes {value.nbytes:,} bytes, but has {row.size:,}")
        small = value.unpacked(row).astype(data_type) if value.size <= SMALL else None
        return cls(value.shape, data_type, small, constant=value if value.size else None)

    @classmethod
    def of_sizes(cls, sizes: Any, data_type: str = "int64") -> Self:
        elements = np.asarray(sizes, object)
        if varies(*elements.flat):
            return cls(elements.shape, data_type, symbolic=elements)
        return cls.known(elements.astype(data_type))

    def unpacked(self) -> Array:
        """The elements of a known tensor."""
        if self.array is not None:
            return self.array
        assert self.constant and self.constant.constant
        return self.constant.unpacked(self.constant.constant.read()).astype(self.data_type)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_empty(self) -> bool:
        """In every run. A padded tensor has an operand even in a run that leaves it empty."""
        return self.array is not None and not self.array.size

    @property
    def foldable(self) -> Array | None:
        """The array, if it is small, or of a type that only NumPy can compute with."""
        if self.array is None or self.array.size <= SMALL or self.data_type not in STORED_AS:
            return self.array
        return None


@dataclass(frozen=True, eq=False, slots=True)
class TensorSequence:
    items: tuple[Any, ...] | None  # None, in an import, for a sequence that only a run has


def type_of(array: Array) -> str:
    return _NAMES.get(array.dtype) or array.dtype.name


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
    if any(size < 0 for size in shape):
        raise ValueError(f"the shape {list(shape)} has a negative size")
    if len(shape) > MAX_RANK:
        raise NotSupportedError(f"a tensor has {len(shape)} axes; the limit is {MAX_RANK}")
    width = 0.5 if data_type in PACKED_TYPES else np.dtype(data_type).itemsize
    if math.prod(capacities(shape)) * width > max_bytes:
        limit = f"the limit of {max_bytes:,} bytes"
        raise NotSupportedError(f"a tensor of {data_type}{list(shape)} is over {limit}")
