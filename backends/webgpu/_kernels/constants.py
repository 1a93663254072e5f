"""Constants that a kernel reads in a layout of its own."""

from collections.abc import Sequence
from dataclasses import dataclass

from nnapi._compiler.view import Buffer, View, dense_strides
from nnapi._graph.constant import Constant
from nnapi.backends._packing import Copy, Packing


@dataclass(eq=False, slots=True, kw_only=True)
class PackedBuffer(Buffer):
    """It must not be packed again, since a plan's packings copy from the program's constants."""

    packing: Packing


def packed(shape: Sequence[int], copies: Sequence[Copy]) -> View:
    """A new constant of that shape: zeros, but for the copies."""
    packing = Packing(copies[0].source.data_type, tuple(shape), tuple(copies))
    constant = Constant(packing.key, packing.array)
    return View.of(PackedBuffer(packing.data_type, packing.size, constant, packing=packing), shape)


def stacked(views: Sequence[View], width: int, scales: Sequence[float] = ()) -> View:
    """Constants of one shape along a new first axis, with their rows padded to that width."""
    shape = (len(views), *views[0].shape[:-1], width)
    step, *strides = dense_strides(shape)
    copies = [
        Copy(view, tuple(strides), number * step, scales[number] if scales else 1.0)
        for number, view in enumerate(views)
    ]
    return packed(shape, copies).slice(len(strides), 0, views[0].shape[-1])
