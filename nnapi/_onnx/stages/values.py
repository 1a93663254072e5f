"""The values that pass from one stage of a run to the next."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np

from nnapi._api.tensor import MLTensor
from nnapi._graph.data_types import Array, Shape, cropped
from nnapi._onnx.tensor import Tensor, TensorSequence, type_of


class Varying(int):
    """A size that differs between runs. Sizes that are one object are equal in every run."""


@dataclass(eq=False, slots=True)
class Datum:
    """A tensor on the host, on the device or on both. With neither, it is only a description."""

    shape: Shape
    data_type: str  # ONNX's
    array: Array | None = None
    resident: MLTensor | None = None  # which may be padded at the end of each axis
    constant: Tensor | None = None  # if it is one of the model's weights
    decides: bool = False  # it follows from shapes, so a stage is built for its value
    elements: tuple[int, ...] | None = None  # of the array, where some are `Varying`
    is_zero_padded: bool = False  # whether `resident` is known to be

    @classmethod
    def of(cls, array: Array, *, decides: bool = False) -> Self:
        return cls(array.shape, type_of(array), array, decides=decides)

    @classmethod
    def of_constant(cls, tensor: Tensor) -> Self:
        return cls(tensor.shape, tensor.data_type, tensor.array, constant=tensor)

    @classmethod
    def of_sizes(cls, elements: tuple[int, ...], like: Tensor, *, decides: bool) -> Self:
        array = np.array(elements, like.data_type).reshape(like.shape)
        return cls(like.shape, like.data_type, array, decides=decides, elements=elements)

    def read(self) -> Array:
        if self.array is None and self.resident is not None:
            whole = self.resident._context.read_tensor(self.resident)
            self.array = cropped(whole, self.shape).astype(self.data_type, copy=False)
        elif self.array is None:
            assert self.constant
            self.array = self.constant.unpacked()
        return self.array

    def take_to_host(self) -> None:
        self.array, self.resident = self.read(), None

    def as_data(self) -> "Datum":
        """The same tensor as an ordinary input of a graph, which then serves for any value."""
        if self.constant is None and not self.decides:
            return self
        return Datum(self.shape, self.data_type, self.read())


RunValue: TypeAlias = Datum | TensorSequence | None
Values: TypeAlias = Mapping[str, RunValue]


def padded(array: Array, shape: Shape, data_type: str) -> Array:
    if array.shape == shape:
        return array.astype(data_type, copy=False)
    whole = np.zeros(shape, data_type)
    cropped(whole, array.shape)[...] = array
    return whole
