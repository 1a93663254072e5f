"""Whether a result is close enough to what a case expects."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from nnapi._graph.data_types import Array
from nnapi._graph.graph import Value


@dataclass(frozen=True)
class Expected:
    """One output. Floats are held in float64, as written or as the oracle found them."""

    data_type: str
    values: Array
    metric: Literal["ULP", "ATOL"]
    tolerance: float | Array  # for all elements, or for each

    def failure(self, actual: Array) -> str | None:
        """What is wrong with the result, if anything."""
        found = Value(actual.shape, actual.dtype.name)
        wanted = Value(self.values.shape, self.data_type)
        if str(found) != str(wanted):
            return f"expected {wanted}, got {found}"
        with np.errstate(all="ignore"):
            rounded = self.values.astype(self.data_type)
            suspects = np.flatnonzero(actual != (self.values if self.metric == "ATOL" else rounded))
            got, values = actual.ravel()[suspects], self.values.ravel()[suspects]
            distances = _DISTANCES[self.metric](got, values)
        allowed = np.broadcast_to(self.tolerance, actual.shape).flat[suspects]
        is_nan, wants_nan = got != got, values != values
        wrong = np.flatnonzero(
            np.where(is_nan | wants_nan, is_nan != wants_nan, distances > allowed)
        )
        if not wrong.size:
            return None
        worst = wrong[np.argmax(distances[wrong])]
        position = [int(index) for index in np.unravel_index(suspects[worst], actual.shape)]
        return (
            f"{wrong.size} of {actual.size} elements are wrong; at {position} expected "
            f"{values[worst]}, got {got[worst]} "
            f"({self.metric} {distances[worst]:.3g}, allowed {allowed[worst]:.3g})"
        )


def _absolute_distance(actual: Array, expected: Array) -> Array:
    if actual.dtype.kind != "f":
        return _ulp_distance(actual, expected)
    overflowed = np.isinf(actual) & (actual == expected.astype(actual.dtype))
    return np.where(overflowed, 0, np.abs(actual.astype(np.float64) - expected))


def _ulp_distance(actual: Array, expected: Array) -> Array:
    pair = [actual, expected.astype(actual.dtype)]
    if actual.dtype == np.float32:
        pair = [np.abs(x).view(np.int32).astype(np.int64) * np.where(x < 0, -1, 1) for x in pair]
    # The W3C tests count float16 ULPs on the raw bits, sign bit included.
    elif actual.dtype == np.float16:
        pair = [x.view(np.uint16) for x in pair]
    difference: Array = np.maximum(*pair) - np.minimum(*pair)
    return difference.view(f"u{difference.itemsize}").astype(np.float64)


_DISTANCES = {"ULP": _ulp_distance, "ATOL": _absolute_distance}
