"""What a comparison of a narrow model with its source found."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from nnapi._diff.float16 import MASKED
from nnapi._graph.data_types import Array


@dataclass(frozen=True)
class Layer:
    """The nodes between matched tensors. Errors are signal to noise in dB, so more is better."""

    label: str  # of its main node in the baseline, as `nodes_to_exclude` takes it
    op: str
    tensor: str  # the name of its result
    position: int
    harm: float | None  # of the outputs, with this layer alone narrow; None if it was not tried
    local: float  # of its result, from the baseline's inputs to it
    accumulated: float  # of its result, with every layer narrow
    cosine: float  # likewise
    clipped: float  # the largest share of a tensor that is outside a quantizer's or float16's range
    weights: float | None


@dataclass(frozen=True)
class OutputError:
    snr: float
    cosine: float
    scaled: float  # the largest error, over the largest magnitude


@dataclass(frozen=True)
class BaselineReport:
    model: str  # the baseline
    matched: int  # of its `tensors`: those floats that depend on an input and have a name
    tensors: int
    samples: int
    outputs: Mapping[str, OutputError]
    snr: float  # over the outputs that layers are ranked by
    worst: tuple[Layer, ...]  # every layer, the most harmful first
    nodes_to_exclude: tuple[str, ...]  # the few that are worth keeping in float32
    restored_snr: float | None  # as `snr`, from a run with those taken from the baseline
    max_output_error: float

    @property
    def ok(self) -> bool:
        return all(it.scaled <= self.max_output_error for it in self.outputs.values())


class Noise:
    """Sums that compare a tensor with the baseline's, over any number of runs."""

    def __init__(self) -> None:
        self._signal = self._noise = self._product = self._energy = 0.0
        self.scaled = 0.0

    def add(self, expected: Array, actual: Array) -> "Noise":
        """Masks are left out: each type has its own number for minus infinity."""
        x, y = (np.asarray(it, np.float32).ravel() for it in (expected, actual))
        if not (x.min() > MASKED and x.max() < math.inf):
            kept = np.isfinite(x) & (x > MASKED)
            x, y = x[kept], y[kept]
        gap = y - x
        self._signal += _dot(x, x)
        self._noise += _dot(gap, gap)
        self._product += _dot(x, y)
        self._energy += _dot(y, y)
        if gap.any():
            scaled = np.abs(gap).max() / np.abs(x).max()
            self.scaled = max(self.scaled, math.inf if np.isnan(scaled) else float(scaled))
        return self

    @property
    def ratio(self) -> float:
        """Of the error's power to the signal's."""
        if not self._noise:
            return 0.0
        return (
            self._noise / self._signal if math.isfinite(self._noise) and self._signal else math.inf
        )

    @property
    def snr(self) -> float:
        return decibels(self.ratio)

    @property
    def cosine(self) -> float:
        norms = math.sqrt(self._signal * self._energy)
        return self._product / norms if 0 < norms < math.inf else float(not self._noise)


def decibels(ratio: float) -> float:
    return -10 * math.log10(ratio) if ratio else math.inf


def _dot(x: Array, y: Array) -> float:
    return float(np.einsum("i,i", x, y, dtype=np.float64))
