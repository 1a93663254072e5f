"""Constant integers of 8, 4 or 2 bits, and their canonical layout."""

import math
from typing import NamedTuple

import numpy as np

from nnapi._compiler.dataflow import Dataflow
from nnapi._compiler.expression import Expression, cast, load
from nnapi._compiler.patterns.matching import Pattern, match, source
from nnapi._compiler.program import Map
from nnapi._compiler.recipe import computed
from nnapi._compiler.view import Buffer, View
from nnapi._graph.constant import Constant
from nnapi._graph.data_types import Array, pack, unpack


def shifted(view: View, shift: int, data_type: str) -> View:
    """The view plus a number, in the same layout."""
    if not shift and view.data_type == data_type:
        return view
    everything = load(View.of(view.buffer, [view.buffer.size]))
    return view._replace(buffer=computed(cast(everything, "int32") + shift, data_type).buffer)


def _bit_field(radix: int) -> list[Pattern]:
    """`bytes / places % radix`, in the maps of a 4-bit type or in WebNN's uint8 operators."""
    quotient: Pattern = ("div", "bytes", "places")
    stored: Pattern = ("narrow", quotient)
    return [
        ("sub", quotient, ("mul", ("div", quotient, radix), radix)),
        ("sub", stored, ("narrow", ("mul", ("narrow", ("div", stored, radix)), radix))),
    ]


_NIBBLE: Pattern = ("cast", _bit_field(16)[0])
_PACKINGS: dict[tuple[int, str], list[Pattern]] = {
    (2, "uint8"): _bit_field(4),
    (4, "uint8"): _bit_field(16),
    (4, "int8"): [("select", ("lt", _NIBBLE, 8), _NIBBLE, ("sub", _NIBBLE, 16))],
}


class Codes(NamedTuple):
    """Constant integers, and the row of bytes that holds them if they are packed."""

    values: View  # int8 or uint8, unpacked only when read
    bits: int = 8
    packed: View | None = None

    @staticmethod
    def behind(flow: Dataflow, view: View) -> "Codes | None":
        view = source(flow, view)
        if view.is_constant:
            return Codes(view)
        step = flow.producer(view)
        if not isinstance(step, Map) or not step.output.is_whole or not step.output.rank:
            return None
        per_byte = step.output.shape[-1]
        bits = 8 // per_byte if per_byte in (2, 4) else 0
        for found in match(flow, _PACKINGS.get((bits, view.data_type), ()), step.expression):
            if packed := _packed_row(found["bytes"], found["places"], bits):
                return Codes(view._replace(buffer=_unpacked(packed, bits, view)), bits, packed)
        return None

    @property
    def shift(self) -> int:
        """What brings them to the canonical type: signed in 8 bits, and else unsigned."""
        is_signed = self.values.data_type == "int8"
        return (0 if is_signed else -128) if self.bits == 8 else is_signed * 2 ** (self.bits - 1)

    def by_column(self) -> View:
        """From `[..., n]` to the canonical bytes. Those that already are so are not copied."""
        rank, columns = self.values.rank, self.values.shape[-1]
        transposed = self.values.permute((rank - 1, *range(rank - 1)))
        shape, per_byte = (columns, transposed.size // columns), 8 // self.bits
        if self.packed is None:
            codes = shifted(transposed, self.shift, "int8")
            return codes.reshape(shape) or View.of(computed(load(codes), "int8").buffer, shape)
        shape = (columns, shape[1] // per_byte)
        packed, signs = self.packed, np.uint8(0x88 if self.shift else 0)
        if transposed.is_whole and not signs:
            return View.of(packed.buffer, shape)

        def read() -> Array:
            row = packed.array() if transposed.is_whole else pack(transposed.array(), self.bits)
            return row ^ signs  # which adds 8 to each nibble

        constant = Constant(("packed", transposed.constant_key), read)
        return View.of(Buffer("uint8", math.prod(shape), constant), shape)


def _packed_row(packed: Expression, places: Expression, bits: int) -> View | None:
    """The constant bytes, if each is divided by the place of each of its fields in turn."""
    if not all(it.op == "load" and it.value.is_constant for it in (packed, places)):
        return None
    row = packed.value.select(packed.value.rank - 1, 0)
    if row.data_type != "uint8" or not row.is_whole or packed.value.strides[-1]:
        return None
    if any(places.value.normalised().strides[:-1]):
        return None
    divisors = places.value.array()[(0,) * row.rank].tolist()
    is_packing = divisors == [2**shift for shift in range(0, 8, bits)]
    return View.of(row.buffer, [row.size]) if is_packing else None


def _unpacked(packed: View, bits: int, like: View) -> Buffer:
    def read() -> Array:
        return unpack(packed.array(), bits, signed=like.data_type == "int8")

    key = ("unpacked", bits, like.data_type, packed.constant_key)
    return Buffer(like.data_type, like.buffer.size, Constant(key, read))
