"""B in the micro-kernel's layout: `[outer batch, inner batch, panel, depth, panel width]`."""

from typing import NamedTuple

from nnapi._compiler.view import View, dense_strides
from nnapi._graph.data_types import Array, Shape
from nnapi._rounding import ceil_div
from nnapi.backends.wasm._calls import Call, Weights
from nnapi.backends.wasm._kernels.maps import copy_call

_CACHED_ELEMENTS = 1 << 16


class Panels(NamedTuple):
    data: View | Weights
    calls: list[Call]  # that pack a B which is not constant

    @property
    def strides(self) -> Shape:
        """Between outer batches, inner batches and panels."""
        outer, inner, *_ = shape = self.data.shape
        strides = dense_strides(shape)
        return strides[0] * (outer > 1), strides[1] * (inner > 1), strides[2]


def panels_shape(shape: Shape, width: int) -> Shape:
    *batches, depth, columns = shape
    return (*batches, ceil_div(columns, width), depth, width)


def pack(b: View, width: int) -> Panels:
    """Panels of `b[outer, inner, depth, columns]`, once for all batches that are the same."""
    b = b.distinct_batches()
    shape = panels_shape(b.shape, width)
    if b.buffer.constant is not None:
        key = ("panels", b.constant_key)
        return Panels(Weights(key, shape, "float32", lambda to: fill_panels(to, b.array())), [])

    packed = View.new("float32", shape)
    whole, overhang = divmod(b.shape[3], width)
    *batch_strides, down, across = b.strides
    source = b._replace(shape=shape, strides=(*batch_strides, across * width, down, across))
    calls = []
    if whole:
        calls.append(copy_call(packed.slice(2, 0, whole), source.slice(2, 0, whole)))
    if overhang:  # the rest of the last panel reaches only sums that are thrown away
        last = [view.slice(2, whole, 1).slice(4, 0, overhang) for view in (packed, source)]
        calls.append(copy_call(*last))
    return Panels(packed, calls)


def fill_panels(panels: Array, b: Array) -> None:
    width = panels.shape[-1]
    *batches, depth, columns = b.shape
    whole, overhang = divmod(columns, width)
    source = b[..., : whole * width].reshape(*batches, depth, whole, width).swapaxes(-2, -3)
    to = panels[..., :whole, :, :]
    if b.strides[-1] == b.itemsize:  # then NumPy can move a panel's row as one element
        row = f"V{width * b.itemsize}"
        source, to = source.view(row), to.view(row)
    step = max(_CACHED_ELEMENTS // columns, 64)  # the rows of B stay cached for the next panel
    for first in range(0, depth, step):
        to[..., first : first + step, :] = source[..., first : first + step, :]
    if overhang:
        panels[..., whole, :, :overhang] = b[..., whole * width :]
        panels[..., whole, :, overhang:] = 0
