"""The B of a product in the layout of weights.h: `[outer, inner, panel, word, column, element]`."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from nnapi._compiler.program import Weights
from nnapi._compiler.quantized import Quantized
from nnapi._compiler.view import View, dense_strides
from nnapi._graph.data_types import ITEM_SIZES, Shape
from nnapi._util.rounding import ceil_div
from nnapi.backends._packing import Copy, Packing
from nnapi.backends.wasm import _abi
from nnapi.backends.wasm._abi import PANEL_WIDTH
from nnapi.backends.wasm._jobs import Job
from nnapi.backends.wasm._kernels.maps import copy_job


class Panels(NamedTuple):
    weights: _abi.Weights
    strides: _abi.Strides  # between batches, in columns
    jobs: list[Job]  # that pack a B which is not constant

    @classmethod
    def of(cls, words: View | Packing, jobs: list[Job] | None = None) -> "Panels":
        """Of float32 or float16 that is already in the layout."""
        outer, inner, panels, column_words, *_ = words.shape
        weights = _abi.Weights(
            words=words,
            bits=8 * ITEM_SIZES[words.data_type],
            column_words=column_words,
            block_words=column_words,
        )
        columns = panels * PANEL_WIDTH
        strides = _abi.Strides(inner * columns * (outer > 1), columns * (inner > 1), 0)
        return cls(weights, strides, jobs or [])


def pack(b: Weights, factors: View | None = None) -> Panels:
    """Of a matmul's `b`, once for all batches that are the same. `factors` scale its columns."""
    if isinstance(b, Quantized):
        return pack_codes(b)
    layout = panel_layout(b.distinct_batches(), 4 // ITEM_SIZES[b.data_type])
    if b.is_constant:
        panels = Panels.of(layout)
        scales = factors and panel_layout(factors.broadcast((*layout.shape[:2], 1, b.shape[3])), 1)
        return panels._replace(weights=panels.weights._replace(scales=scales))
    packed = View.new(b.data_type, layout.shape)
    jobs = [
        copy_job(View(packed.buffer, source.shape, strides, offset), source)
        for source, strides, offset, _ in layout.copies
    ]
    if spare := -b.shape[3] % PANEL_WIDTH:
        # These reach only sums that are thrown away, but stray subnormals would make them slow.
        rest = (
            packed.select(5, 0).select(2, packed.shape[2] - 1).slice(3, PANEL_WIDTH - spare, spare)
        )
        jobs.append(copy_job(rest, b.distinct_batches().slice(3, 0, 1).broadcast(rest.shape)))
    return Panels.of(packed, jobs)


def pack_codes(b: Quantized, groups: int = 1, pieces: int = 1) -> Panels:
    """Groups of columns become inner batches. Each piece of the depth starts a word."""

    def layout(view: View, word_size: int, pieces: int = 1) -> Packing:
        (columns, depth), (across, down) = view.shape, view.strides
        columns, depth = columns // groups, depth // pieces
        shape = (1, groups, pieces, depth, columns)
        strides = (0, columns * across, depth * down, down, across)
        return panel_layout(view._replace(shape=shape, strides=strides), word_size)

    panels, blocks = Panels.of(layout(b.codes, 4, pieces)), b.scales.shape[1]
    weights = panels.weights._replace(
        bits=b.bits,
        block_words=panels.weights.column_words // blocks,
        blocks=blocks,
        scales=layout(b.scales, 1),
        has_half_scales=b.scales.data_type == "float16",
    )
    if isinstance(b.zero_points, View):
        return panels._replace(weights=weights._replace(zero_points=layout(b.zero_points, 1)))
    return panels._replace(weights=weights._replace(zero_point=b.zero_points))


def panel_layout(b: View, word_size: int) -> Packing:
    """Of `b[outer, inner, depth, columns]`, or `b[outer, inner, pieces, depth, columns]`."""
    outer, inner, *pieces, depth, columns = b.shape
    *leading_strides, down, across = b.strides
    words = ceil_div(depth, word_size)
    full = (outer, inner, ceil_div(columns, PANEL_WIDTH), *pieces, words, PANEL_WIDTH, word_size)
    to = dense_strides(full)
    strides = (*leading_strides[:2], across * PANEL_WIDTH, *leading_strides[2:])
    strides += (down * word_size, across, down)
    copies = []
    for panels, rows in itertools.product(_parts(columns, PANEL_WIDTH), _parts(depth, word_size)):
        source = b._replace(shape=full, strides=strides)
        source = source.slice(2, panels.first, panels.length).slice(-2, 0, panels.filled)
        source = source.slice(-3, rows.first, rows.length).slice(-1, 0, rows.filled)
        copies.append(Copy(source, to, panels.first * to[2] + rows.first * to[-3]))
    shape: Shape = (*full[:3], math.prod(pieces) * words, *full[-2:])
    return Packing(b.data_type, shape, tuple(copies))


class _Part(NamedTuple):
    first: int
    length: int
    filled: int  # elements in each


def _parts(elements: int, size: int) -> Iterator[_Part]:
    """The whole units of that size, and then one with what is left."""
    whole, rest = divmod(elements, size)
    if whole:
        yield _Part(0, whole, size)
    if rest:
        yield _Part(whole, 1, rest)
