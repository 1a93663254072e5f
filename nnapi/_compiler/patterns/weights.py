"""Finds the narrow constant behind float32 weights."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from nnapi._compiler.dataflow import Dataflow
from nnapi._compiler.expression import Expression, literal, load, unrounded
from nnapi._compiler.patterns.codes import Codes, shifted
from nnapi._compiler.patterns.matching import Pattern, match, source
from nnapi._compiler.program import Map, Weights
from nnapi._compiler.quantized import BLOCK_MULTIPLE, Quantized
from nnapi._compiler.view import View

_DIFFERENCE: Pattern = ("sub", "codes", "zero")
_CENTRED: list[Pattern] = [("cast", _DIFFERENCE), _DIFFERENCE, "codes"]
_DEQUANTIZED: list[Pattern] = [*(("mul", it, "scale") for it in _CENTRED), *_CENTRED]


class Dequantized(NamedTuple):
    """`(codes - zero) * scale`. Those two are each a literal or a load."""

    codes: View  # 8-bit
    zero: Expression
    scale: Expression


def dequantized(flow: Dataflow, view: View) -> Dequantized | None:
    """`(float(codes) - zero) * scale` for 8-bit codes and zero points, where either step may lack.

    That is `dequantize_linear`, or a cast with its arithmetic written out.
    """
    for found in match(flow, _DEQUANTIZED, load(view)):
        codes = _small_integer(flow, found["codes"])
        zero = _small_integer(flow, found.get("zero", literal(0, "int32")))
        scale = found.get("scale", literal(1, "float32"))
        is_signed = found["codes"].data_type in ("int32", "float32")  # or the difference would wrap
        if is_signed and codes and codes.op == "load" and zero and scale.op in ("load", "literal"):
            return Dequantized(codes.value, zero, scale)
    return None


def _small_integer(flow: Dataflow, term: Expression) -> Expression | None:
    """The 8-bit load, or the whole number, that the term only widens."""
    while True:
        term = unrounded(term)
        if term.op == "literal":
            return term if float(term.value).is_integer() else None
        if term.op == "load" and term.value.data_type in ("int8", "uint8"):
            return term
        if term.op == "cast" and term.data_type in ("int32", "float32"):
            term = term.arguments[0]
        elif term.op == "load" and (expanded := flow.expand(term.value)):
            term = expanded
        else:
            return None


def narrow_weights(flow: Dataflow, view: View) -> Weights | None:
    """What stands for float weights `[..., n]`: a float16 constant, or constant codes.

    Copies may lie between. Scales and zero points may vary with `n` and, in a matrix, by blocks of
    a multiple of 16 rows.
    """
    key = ("weights", view)
    if key not in flow.cache:
        origin = source(flow, view)
        found = next(filter(None, _candidates(flow, origin)), None)
        is_half = origin.is_constant and origin.data_type == "float16"
        flow.cache[key] = found or (origin if is_half else None)
    weights: Weights | None = flow.cache[key]
    return weights


def _candidates(flow: Dataflow, view: View) -> Iterator[Quantized | None]:
    """The weights read as one block, then as blocks of each size that their map has an axis of."""
    step = flow.producer(view)
    if not isinstance(step, Map):
        return
    *rows, columns = view.shape
    shapes = [(1, *rows, columns)]
    if math.prod(rows) == rows[-1]:
        blocks = {n for n in step.output.shape if n % BLOCK_MULTIPLE == rows[-1] % n == 0}
        shapes += [(rows[-1] // block, block, columns) for block in sorted(blocks, reverse=True)]
    for shape in shapes:
        blocked = view.reshape(shape)
        parts = blocked and dequantized(flow, blocked)
        yield parts and _quantized(flow, view, parts)


def _quantized(flow: Dataflow, weights: View, parts: Dequantized) -> Quantized | None:
    """From parts of the shape `[blocks, ..., n]`."""
    blocks, *inside, columns = parts.codes.shape
    codes = Codes.behind(flow, parts.codes)
    scales = _scales(flow, parts.scale, (columns, blocks))
    if not codes or not scales or (codes.bits < 8 and math.prod(inside) % BLOCK_MULTIPLE):
        return None
    zero_points = _zero_points(flow, parts.zero, codes)
    if zero_points is None:
        return None
    return Quantized(weights.shape, codes.bits, codes.by_column(), scales, zero_points)


def _by_block(view: View) -> View | None:
    """From `[blocks, ..., n]` to `[n, blocks]`, if nothing varies within a block."""
    shape, strides = view.shape, view.strides
    by_block = view._replace(shape=(shape[-1], shape[0]), strides=(strides[-1], strides[0]))
    return None if any(strides[1:-1]) else by_block


def _scales(flow: Dataflow, scale: Expression, shape: tuple[int, int]) -> View | None:
    if scale.op == "literal":
        return View.of_numbers([scale.value]).broadcast(shape)
    view = source(flow, scale.value)
    return _by_block(view) if view.is_constant else None


def _zero_points(flow: Dataflow, zero: Expression, codes: Codes) -> View | int | None:
    if zero.op == "literal":
        view, least, most = None, int(zero.value), int(zero.value)
    else:
        points = Codes.behind(flow, zero.value)
        if not points or not (view := _by_block(points.values)):
            return None
        values = view.array()
        least, most = int(values.min()), int(values.max())
    lowest = -128 if codes.bits == 8 else 0
    if not lowest <= least + codes.shift <= most + codes.shift < lowest + 2**codes.bits:
        return None
    if view is None or least == most:
        return least + codes.shift
    return shifted(view, codes.shift, "int8" if lowest else "uint8")
