"""Resize, one axis at a time: each output element is a weighted sum of a few gathered ones."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from nnapi._api.operand import MLOperand
from nnapi._errors import NotSupportedError
from nnapi._graph.data_types import FLOAT_TYPES, Array
from nnapi._graph.limits import MAX_RESAMPLED_SIZE
from nnapi._graph.operators.movement import with_size
from nnapi._onnx.converters.registry import Ints, Result, axes_in, choice, converts
from nnapi._onnx.emitter import Emitter, along
from nnapi._onnx.sizes import has_no_elements, rising, varies
from nnapi._onnx.tensor import Tensor, check_limits


class _Axis(NamedTuple):
    number: int
    size: int
    length: int  # of the output
    stated_scale: float | None
    start: float = 0  # the region of interest, as fractions of the size
    end: float = 1

    @property
    def scale(self) -> float:
        return self.stated_scale or self.length / self.size


Locate: TypeAlias = Callable[[Array, _Axis], Array]


def _half_pixel(x: Array, axis: _Axis) -> Array:
    return (x + 0.5) / axis.scale - 0.5


def _spanning(x: Array, axis: _Axis, start: float, end: float, alone: float) -> Array:
    last = axis.size - 1
    if axis.length == 1:
        return x + alone * last
    return x * (end - start) * last / (axis.length - 1) + start * last


# By `coordinate_transformation_mode`: where in the input each position of the output lies.
_COORDINATES: dict[str, Locate] = {
    "align_corners": lambda x, it: _spanning(x, it, 0, 1, 0),
    "asymmetric": lambda x, it: x / it.scale,
    "half_pixel": _half_pixel,
    "half_pixel_symmetric": lambda x, it: _half_pixel(x, it) + (it.size - it.length / it.scale) / 2,
    "pytorch_half_pixel": lambda x, it: _half_pixel(x, it) if it.length > 1 else x,
    "tf_crop_and_resize": lambda x, it: _spanning(x, it, it.start, it.end, (it.start + it.end) / 2),
    "tf_half_pixel_for_nn": lambda x, it: (x + 0.5) / it.scale,
}
_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "ceil": np.ceil,
    "floor": np.floor,
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
}
_RADII = {"nearest": 0, "linear": 1, "bilinear": 1, "cubic": 2}
_POLICIES: dict[str, Any] = {"stretch": None, "not_larger": min, "not_smaller": max}


def cubic_near(distance: Any, a: float) -> Any:
    """Keys' kernel, for an array or operand of distances up to 1."""
    return (distance * (a + 2) - (a + 3)) * distance * distance + 1


def cubic_far(distance: Any, a: float) -> Any:
    """Keys' kernel, for distances from 1 to 2."""
    return (((distance - 5) * distance + 8) * distance - 4) * a


@dataclass(frozen=True)
class _Filter:
    radius: int
    cubic_a: float
    antialias: bool
    exclude_outside: bool

    def reach(self, axis: _Axis) -> int:
        return math.ceil(self.radius / min(axis.scale, 1)) if self.antialias else self.radius

    def taps(self, centres: Array, axis: _Axis) -> tuple[Array, Array]:
        """For each output position, the input positions that it reads and their weights."""
        shrink = min(axis.scale, 1) if self.antialias else 1
        reach = self.reach(axis)
        check_limits([axis.length, 2 * reach], "float64")
        taps = np.floor(centres)[:, None] + np.arange(1 - reach, reach + 1)
        distance = np.minimum(np.abs(taps - centres[:, None]) * shrink, self.radius)
        weights = 1 - distance
        if self.radius == 2:
            near, far = cubic_near(distance, self.cubic_a), cubic_far(distance, self.cubic_a)
            weights = np.where(distance <= 1, near, far)
        if self.exclude_outside:
            weights = weights * ((taps >= 0) & (taps < axis.size))
        return np.clip(taps, 0, axis.size - 1), weights / weights.sum(axis=1, keepdims=True)


def _scaled(scale: float, size: int) -> int:
    """The product is in float32, as in ONNX Runtime: 10 times 0.7 is 7."""
    if scale == 1 or (scale == int(scale) and size * int(scale) <= 2**24):
        return size * int(scale)
    length: int = rising(lambda it: int(np.float32(scale) * np.float32(it)), size)
    return length


def _plan(
    x: Tensor, axes: Ints, roi: Array | None, scales: Array | None, sizes: Ints, policy: str
) -> list[_Axis]:
    old = [x.shape[axis] for axis in axes]
    if sizes:
        factors = [None] * len(axes)
        if pick := choice("keep_aspect_ratio_policy", policy, _POLICIES):
            factor = pick(new / size for new, size in zip(sizes, old, strict=True))
            factors, sizes = [factor] * len(axes), [int(factor * size + 0.5) for size in old]
    elif scales is not None and scales.size:
        factors = scales.tolist()
        sizes = [_scaled(*pair) for pair in zip(scales.tolist(), old, strict=True)]
    else:
        raise ValueError("it has neither scales nor sizes")
    bounds = [] if roi is None else roi.reshape(2, -1).tolist()
    return [_Axis(*row) for row in zip(axes, old, sizes, factors, *bounds, strict=True)]


def _centres(locate: Locate, axis: _Axis) -> Array:
    return locate(np.arange(axis.length, dtype=np.float64), axis)


def _resampled(
    b: Emitter, x: MLOperand, plan: Sequence[_Axis], centres: Iterable[Array], linear: bool
) -> MLOperand | None:
    """WebNN's own resampling, where it reads the same positions."""
    if len(x.shape) != 4 or len(plan) != 2 or x.data_type not in FLOAT_TYPES:
        return None
    if any(varies(*axis) for axis in plan):
        return None
    for axis, wanted in zip(plan, centres, strict=True):
        own = (np.arange(axis.length) + 0.5) * axis.size / axis.length - 0.5
        # A nearest neighbour agrees if it is well inside the half-way marks.
        if np.abs(own - wanted).max() > (1e-6 if linear else 0.499):
            return None
    mode = "linear" if linear else "nearest-neighbor"
    sizes, axes = [it.length for it in plan], [it.number for it in plan]
    return b.resample2d(x, mode=mode, sizes=sizes, axes=axes)


@converts("Resize", "Upsample")
def resize(
    b: Emitter,
    x: Tensor,
    roi: Tensor | None = None,
    scales: Array | None = None,
    sizes: Ints = (),
    *,
    antialias: int = 0,
    axes: Ints = (),
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Result:
    is_early = b.node.opset < 11  # which has no region, and no choice of coordinates or rounding
    if is_early:
        scales, coordinate_transformation_mode = b.array(roi) if roi else scales, "asymmetric"
    locate = choice("coordinate_transformation_mode", coordinate_transformation_mode, _COORDINATES)
    crops = coordinate_transformation_mode == "tf_crop_and_resize"
    region = b.array(roi) if roi and crops else None
    axes = axes_in(x.rank, axes or range(x.rank))
    plan = _plan(x, axes, region, scales, sizes, keep_aspect_ratio_policy)
    lengths = {it.number: it.length for it in plan}
    shape = [lengths.get(axis, size) for axis, size in enumerate(x.shape)]
    check_limits(shape, "float32")
    if has_no_elements(shape):
        return np.zeros(shape, x.data_type)
    plan = [
        it
        for it in plan
        if (it.length, it.stated_scale or 1, it.start, it.end) != (it.size, 1, 0, 1)
    ]
    for length in (it.length for it in plan if it.length > MAX_RESAMPLED_SIZE):
        raise NotSupportedError(f"it resizes to {length:,}; the limit is {MAX_RESAMPLED_SIZE:,}")
    result = b.operand(x)
    if radius := choice("mode", mode, _RADII):
        kernel = _Filter(radius, cubic_coeff_a, bool(antialias), bool(exclude_outside))
        result = _interpolated(b, result, plan, locate, kernel)
    else:
        modes = [("floor" if it.scale > 1 else "ceil") if is_early else nearest_mode for it in plan]
        result = _nearest(b, result, plan, locate, modes)
    for axis in plan if crops else ():
        centres = _centres(locate, _Axis(axis.number, int(axis.size), int(axis.length), *axis[3:]))
        if (outside := (centres < 0) | (centres > axis.size - 1)).any():
            mask = b.constant(outside.reshape(along(axis.number, x.rank, axis.length)), "uint8")
            result = b.where(mask, b.constant(extrapolation_value, result.data_type), result)
    return result


def _nearest(
    b: Emitter, x: MLOperand, plan: Sequence[_Axis], locate: Locate, modes: Sequence[str]
) -> MLOperand:
    picks = (_picks(locate, mode, *axis) for axis, mode in zip(plan, modes, strict=True))
    if resampled := _resampled(b, x, plan, picks, linear=False):
        return resampled
    for axis, mode in zip(plan, modes, strict=True):
        x = b.gather(
            x, b.table([axis.length], "int32", _picks, locate, mode, *axis), axis=axis.number
        )
    return x


def _picks(locate: Locate, mode: str, *fields: Any) -> Array:
    axis = _Axis(*fields)
    centres = _centres(locate, axis)
    # A float32 scale such as 1/3 must not push a position across a whole number or a half.
    halves = np.rint(centres * 2) / 2
    snapped = np.where(np.isclose(centres, halves, rtol=1e-7, atol=1e-7), halves, centres)
    return np.asarray(np.clip(choice("nearest_mode", mode, _ROUNDINGS)(snapped), 0, axis.size - 1))


def _interpolated(
    b: Emitter, x: MLOperand, plan: Sequence[_Axis], locate: Locate, kernel: _Filter
) -> MLOperand:
    is_bilinear = kernel.radius == 1 and not (kernel.antialias and any(it.scale < 1 for it in plan))
    centres = (_centres(locate, axis) for axis in plan)
    if is_bilinear and (resampled := _resampled(b, x, plan, centres, linear=True)):
        return resampled
    result = b.as_type(x, "float32")
    for axis in plan:
        shape, after = [axis.length, 2 * kernel.reach(axis)], [1] * len(x.shape[axis.number + 1 :])
        check_limits(with_size(result.shape, axis.number, math.prod(shape)), "float32")
        taps = b.table(shape, "int32", _tap_table, kernel, locate, 0, *axis)
        weights = b.table([*shape, *after], "float32", _tap_table, kernel, locate, 1, *axis)
        terms = b.gather(result, taps, axis=axis.number) * weights
        result = b.reduce_sum(terms, axes=[axis.number + 1])
    return b.as_type(result if x.data_type in FLOAT_TYPES else b.round_even(result), x.data_type)


def _tap_table(kernel: _Filter, locate: Locate, which: int, *fields: Any) -> Array:
    axis = _Axis(*fields)
    return kernel.taps(_centres(locate, axis), axis)[which]
