"""How far one array is from another."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from nnapi._graph.data_types import Array

# So that a tolerance which we quote still passes once it has been multiplied out.
_ROUNDED_UP = 1 + 2**-50


@dataclass(frozen=True)
class Difference:
    """A tensor against the reference's. A NaN or infinity on one side only is infinitely far."""

    absolute: float = 0.0  # the largest; so also the smallest `atol` that passes alone
    relative: float = 0.0  # likewise for `rtol`
    ulp: float = 0.0  # in representable values of the tensor's type
    tolerance: float = 0.0  # the smallest number that passes as both `rtol` and `atol`
    scaled: float = 0.0  # `absolute`, over the reference's largest magnitude
    mismatches: int = 0  # elements outside the tolerance in force
    size: int = 0
    index: tuple[int, ...] | None = None  # of the worst element; None if all are equal
    expected: float | None = None
    actual: float | None = None


def worst(differences: Iterable[Difference]) -> Difference:
    """What stands for a node with several outputs."""
    return max(differences, key=lambda it: (it.mismatches > 0, it.tolerance), default=Difference())


def distance(expected: Array, actual: Array) -> Array:
    """`|actual - expected|` in float64. NaN equals NaN, and is infinitely far from a number."""
    expected, actual = np.broadcast_arrays(expected, actual)
    gap = np.empty(expected.shape)
    if expected.dtype.kind != "f":  # float64 would lose the low bits of a 64-bit integer
        low, high = np.minimum(expected, actual), np.maximum(expected, actual)
        return np.subtract(high.astype(np.uint64), low.astype(np.uint64), out=gap)
    np.abs(np.subtract(actual, expected, out=gap, dtype=np.float64), out=gap)
    if np.isnan(gap.sum()):
        same = (expected == actual) | (np.isnan(expected) & np.isnan(actual))
        np.copyto(gap, np.where(same, 0, np.inf), where=np.isnan(gap))
    return gap


def identical(expected: Array, actual: Array) -> bool:
    return np.array_equal(expected, actual) or np.array_equal(expected, actual, equal_nan=True)


def finite_magnitude(array: Array) -> Array:
    """Absolute values in float64, with 0 for what is not finite."""
    magnitude = np.abs(array, out=np.empty(array.shape), dtype=np.float64)
    if not np.isfinite(magnitude.sum()):
        magnitude[~np.isfinite(magnitude)] = 0
    return np.asarray(magnitude)


def measure(expected: Array, actual: Array, wrong: Array | None = None) -> Difference:
    """`wrong` marks the elements that are out of tolerance; the worst is taken among them."""
    if identical(expected, actual):
        return Difference(size=expected.size)
    if expected.shape != actual.shape:  # as when a detector finds another number of boxes
        return Difference(np.inf, np.inf, np.inf, np.inf, np.inf, size=expected.size)
    gap, magnitude = distance(expected, actual), finite_magnitude(expected)
    mismatches = 0 if wrong is None else int(np.count_nonzero(wrong))
    position = np.argmax(np.where(wrong, gap, -1) if wrong is not None and mismatches else gap)
    index = np.unravel_index(position, gap.shape)
    largest = gap.max()
    return Difference(
        absolute=float(largest),
        relative=float(np.fmax.reduce(gap / magnitude, axis=None)) * _ROUNDED_UP,
        ulp=float(_ulp(expected, actual) if expected.dtype.kind == "f" else largest),
        tolerance=float((gap / (1 + magnitude)).max()) * _ROUNDED_UP,
        scaled=float(largest / magnitude.max()),
        mismatches=mismatches,
        size=expected.size,
        index=tuple(map(int, index)),
        expected=expected[index].item(),
        actual=actual[index].item(),
    )


def _ulp(expected: Array, actual: Array) -> float:
    undefined = np.isnan(expected)
    if not np.array_equal(undefined, np.isnan(actual)):
        return np.inf
    return float(np.abs(_rank(expected) - _rank(actual)).max(where=~undefined, initial=0))


def _rank(floats: Array) -> Array:
    """Each float's place in the order of its type, counted from zero."""
    return np.asarray(np.copysign(np.abs(floats).view(f"i{floats.itemsize}"), floats, dtype=float))
