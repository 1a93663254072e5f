"""Transfers of the corners of tensors: the start of each axis, where the rest is padding."""

from collections.abc import Sequence
from typing import cast

from nnapi._api.context import MLContext
from nnapi._api.tensor import MLTensor
from nnapi._graph.data_types import Array, Shape
from nnapi.backends._protocol import CopiesCorners


def write_corners(context: MLContext, pairs: Sequence[tuple[MLTensor, Array]]) -> None:
    backend = cast(CopiesCorners, context._timeline.backend)
    context._timeline.call(lambda: backend.write_corners([(t._handle(), it) for t, it in pairs]))


def read_corners(context: MLContext, pairs: Sequence[tuple[MLTensor, Shape]]) -> list[Array]:
    backend = cast(CopiesCorners, context._timeline.backend)
    return context._timeline.call(
        lambda: backend.read_corners([(tensor._handle(), it) for tensor, it in pairs])
    )
