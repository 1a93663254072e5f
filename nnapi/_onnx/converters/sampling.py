"""Operators that interpolate an image at coordinates which the model computes."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

from nnapi._api.operand import MLOperand
from nnapi._onnx.converters.registry import Result, choice, converts
from nnapi._onnx.converters.resize import cubic_far, cubic_near
from nnapi._onnx.converters.shapes import merged
from nnapi._onnx.emitter import Emitter

_CUBIC_A = -0.75


class _Tap(NamedTuple):
    position: MLOperand  # whole numbers, in float32
    weight: MLOperand


def _nearest_taps(b: Emitter, x: MLOperand) -> list[_Tap]:
    return [_Tap(b.round_even(x), b.constant(1, "float32"))]


def _linear_taps(b: Emitter, x: MLOperand) -> list[_Tap]:
    first = b.floor(x)
    return [_Tap(first, 1 - (x - first)), _Tap(first + 1, x - first)]


def _cubic_taps(b: Emitter, x: MLOperand) -> list[_Tap]:
    first = b.floor(x)
    kernels = {-1: cubic_far, 0: cubic_near, 1: cubic_near, 2: cubic_far}
    return [
        _Tap(first + n, kernel(b.abs(x - first - n), _CUBIC_A)) for n, kernel in kernels.items()
    ]


_TAPS: dict[str, Callable[[Emitter, MLOperand], list[_Tap]]] = {
    "nearest": _nearest_taps,
    **dict.fromkeys(("linear", "bilinear"), _linear_taps),
    **dict.fromkeys(("cubic", "bicubic"), _cubic_taps),
}


def _reflected(b: Emitter, x: MLOperand, low: float, high: float) -> MLOperand:
    if low == high:
        return x
    period = 2 * (high - low)
    offset = x - low
    return b.abs(offset - b.round_even(offset / period) * period) + low


def _zero_outside(b: Emitter, tap: _Tap, size: int) -> _Tap:
    inside = b.equal(tap.position, b.clamp(tap.position, min_value=0, max_value=size - 1))
    return _Tap(tap.position, b.where(inside, tap.weight, b.constant(0, "float32")))


def _sampled(b: Emitter, x: MLOperand, taps: Sequence[Sequence[_Tap]]) -> MLOperand:
    """`[batch, channels, points]`, from each spatial axis's taps of shape `[batch, 1, points]`."""
    sizes = x.shape[2:]
    image = merged(b, b.as_type(x, "float32"), 2, len(x.shape))
    offsets = [
        [
            tap._replace(
                position=b.cast(b.clamp(tap.position, min_value=0, max_value=size - 1), "int32")
                * math.prod(sizes[axis + 1 :])
            )
            for tap in taps[axis]
        ]
        for axis, size in enumerate(sizes)
    ]
    terms = []
    for corner in itertools.product(*offsets):
        places = reduce(b.add, [tap.position for tap in corner])
        spread = b.expand(places, [*x.shape[:2], places.shape[2]])
        weight = reduce(b.mul, [tap.weight for tap in corner])
        terms.append(b.gather_elements(image, spread, axis=2) * weight)
    return reduce(b.add, terms)


@converts("GridSample")
def grid_sample(
    b: Emitter,
    x: MLOperand,
    grid: MLOperand,
    *,
    align_corners: int = 0,
    mode: str = "linear",
    padding_mode: str = "zeros",
) -> Result:
    taps_at = choice("mode", mode, _TAPS)
    choice("padding_mode", padding_mode, dict.fromkeys(("zeros", "border", "reflection")))
    sizes, rank = x.shape[2:], len(x.shape) - 2
    points = b.reshape(b.as_type(grid, "float32"), [x.shape[0], math.prod(grid.shape[1:-1]), rank])
    points = b.permuted(points, [0, 2, 1])
    taps = []
    for axis, size in enumerate(sizes):
        low, high = (0, size - 1) if align_corners else (-0.5, size - 0.5)
        centres = (b.part(points, 1, rank - 1 - axis, 1) + 1) * ((high - low) / 2) + low
        if padding_mode == "reflection" and mode == "nearest":
            centres = _reflected(b, centres, low, high)
        taps.append(taps_at(b, centres))
        if padding_mode == "zeros":
            taps[-1] = [_zero_outside(b, tap, size) for tap in taps[-1]]
        elif padding_mode == "reflection":
            taps[-1] = [
                tap._replace(position=_reflected(b, tap.position, low, high)) for tap in taps[-1]
            ]
    result = b.as_type(_sampled(b, x, taps), x.data_type)
    return b.reshape(result, [*x.shape[:2], *grid.shape[1:-1]])
