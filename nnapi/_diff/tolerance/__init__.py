"""Whether what a backend computed for a piece of a graph is close enough to the reference."""

import copy
import math
from dataclasses import dataclass

import numpy as np

from nnapi._diff.measure import distance, finite_magnitude, identical
from nnapi._diff.tolerance.propagation import propagate
from nnapi._diff.tolerance.rounding import rounding_error
from nnapi._diff.tolerance.site import TINY, Site
from nnapi._diff.trace import Piece, Results, Trace
from nnapi._graph.data_types import Array
from nnapi._graph.graph import Node, Value
from nnapi._graph.operators.arguments import convert, finite

_STRAY_STEPS = 0.01  # the share of quantized values that may be one step off with no tie in sight


@dataclass(frozen=True)
class Tolerance:
    """`|actual - expected| <= atol + rtol * |expected|`."""

    rtol: float
    atol: float

    @classmethod
    def given(cls, rtol: float | None, atol: float | None) -> "Tolerance | None":
        if rtol is None and atol is None:
            return None
        return cls(convert("rtol", _margin, rtol), convert("atol", _margin, atol))


def _margin(argument: object) -> float:
    number = 0.0 if argument is None else finite(argument)
    if number < 0:
        raise TypeError(f"expected a number that is not negative, got {argument}")
    return number


class Judge:
    """Holds results to a trace's values: by a given tolerance, or else by error bounds."""

    def __init__(self, trace: Trace, tolerance: Tolerance | None = None) -> None:
        self.trace = trace
        self.tolerance = tolerance
        self._rounding: dict[Node, list[Array]] = {}  # shared by all backends and pieces
        self._stepping: frozenset[Node] = frozenset()

    def allowing_a_step(self, quantizer: Node) -> "Judge":
        """For a backend on which that node is a step off here and there, which later nodes see."""
        judge = copy.copy(self)
        judge._stepping |= {quantizer}
        return judge

    def wrong(self, piece: Piece, results: Results) -> dict[Value, Array]:
        """For each output that is out of tolerance, which of its elements are."""
        trace = self.trace
        changed = [v for v in piece.outputs if not identical(trace[v], results[v])]
        allowed = self.allowed(piece) if changed else {}
        wrong = {v: np.asarray(distance(trace[v], results[v]) > allowed[v]) for v in changed}
        return {
            value: elements
            for value, elements in wrong.items()
            if elements.any() and not self._are_stray_steps(value, results[value], elements)
        }

    def allowed(self, piece: Piece) -> Results:
        """How far each element of each output may be off, when the piece's inputs are exact."""
        if (given := self.tolerance) is not None:
            return {
                value: given.atol + given.rtol * finite_magnitude(self.trace[value])
                for value in piece.outputs
            }
        radii: Results = {}
        last_readers = {value: node for node in piece.nodes for value in node.inputs.values()}
        for node in piece.nodes:
            site = Site(node, self.trace.operands(node), tuple(self.trace[v] for v in node.outputs))
            bounds = self._rounding_error(site)
            if node in self._stepping:
                bounds = [np.maximum(bound, 1) for bound in bounds]
            if inherited := {name: radii[v] for name, v in node.inputs.items() if v in radii}:
                bounds = list(map(np.add, bounds, propagate(site, inherited)))
            radii.update(zip(node.outputs, bounds, strict=True))
            for value in node.inputs.values():
                if last_readers[value] is node and value not in piece.outputs:
                    radii.pop(value, None)
        return {value: radii[value] for value in piece.outputs}

    def _rounding_error(self, site: Site) -> list[Array]:
        if site.node not in self._rounding:
            bounds = rounding_error(site)
            if flushed := _flushable(site):
                bounds = list(map(np.add, bounds, propagate(site, flushed)))
            self._rounding[site.node] = [_compact(bound) for bound in bounds]
        return [bound.astype(float) for bound in self._rounding[site.node]]

    def _are_stray_steps(self, value: Value, actual: Array, wrong: Array) -> bool:
        if self.tolerance is not None or self.trace.producers[value].op != "quantize_linear":
            return False
        few = np.count_nonzero(wrong) <= math.ceil(_STRAY_STEPS * wrong.size)
        return bool(few and distance(self.trace[value], actual)[wrong].max() <= 1)


def _flushable(site: Site) -> dict[str, Array]:
    """The radii of operands that hold float32 subnormals, which a GPU may take for zero."""
    radii = {}
    for name, array in site.operands.items():
        if array.dtype == np.float32 and (subnormal := (np.abs(array) < TINY) & (array != 0)).any():
            radii[name] = np.where(subnormal, site.magnitude(name), 0)
    return radii


def _compact(bound: Array) -> Array:
    return bound.astype(np.float32) if bound.any() else np.broadcast_to(np.float32(0), bound.shape)
