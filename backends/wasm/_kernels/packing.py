"""B in the micro-kernel's layout: `[outer batch, inner batch, panel, depth, panel width]`."""

from typing import NamedTuple

from nnapi._compiler.view import View, dense_strides
from nnapi._graph.data_types import Shape
from nnapi._rounding import ceil_div
from nnapi.backends._packing import Copy, Packing
from nnapi.backends.wasm._abi import PANEL_WIDTH, Strides
from nnapi.backends.wasm._jobs import Job
from nnapi.backends.wasm._kernels.maps import copy_job


class Panels(NamedTuple):
    data: View | Packing
    jobs: list[Job]  # that pack a B which is not constant

    @property
    def strides(self) -> Strides:
        outer, inner, *_ = shape = self.data.shape
        strides = dense_strides(shape)
        return Strides(strides[0] * (outer > 1), strides[1] * (inner > 1), strides[2])


def panels_shape(shape: Shape) -> Shape:
    *batches, depth, columns = shape
    return (*batches, ceil_div(columns, PANEL_WIDTH), depth, PANEL_WIDTH)


def panel_copies(b: View) -> tuple[Copy, ...]:
    """The whole panels of `b[outer, inner, depth, columns]`, and then what is left."""
    shape = panels_shape(b.shape)
    *batch_strides, down, across = b.strides
    source = b._replace(shape=shape, strides=(*batch_strides, across * PANEL_WIDTH, down, across))
    whole, overhang = divmod(b.shape[3], PANEL_WIDTH)
    strides = dense_strides(shape)
    copies = [Copy(source.slice(2, 0, whole), strides)] if whole else []
    if overhang:
        last = source.slice(2, whole, 1).slice(4, 0, overhang)
        copies.append(Copy(last, strides, whole * strides[2]))
    return tuple(copies)


def pack(b: View) -> Panels:
    """Panels of `b[outer, inner, depth, columns]`, once for all batches that are the same."""
    b = b.distinct_batches()
    shape, copies = panels_shape(b.shape), panel_copies(b)
    if b.is_constant:
        return Panels(Packing(b.data_type, shape, copies), [])
    # The rest of the last panel is not cleared, as it reaches only sums that are thrown away.
    packed = View.new(b.data_type, shape)
    jobs = [
        copy_job(View(packed.buffer, source.shape, strides, offset), source)
        for source, strides, offset, _ in copies
    ]
    return Panels(packed, jobs)
