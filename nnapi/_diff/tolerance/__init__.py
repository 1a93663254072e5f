"""Whether what a backend computed for a piece of a graph is close enough to the reference."""

import copy
import math
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from nnapi._diff.measure import distance, finite_magnitude, identical
from nnapi._diff.store import Store
from nnapi._diff.tolerance.propagation import propagate
from nnapi._diff.tolerance.rounding import rounding_error
from nnapi._diff.tolerance.site import PRODUCTS, TINY, Site, spacing
from nnapi._diff.trace import Piece, Results, Trace
from nnapi._graph.data_types import Array
from nnapi._graph.graph import Node, Value
from nnapi._graph.operators.arguments import convert, finite

# The share of quantized values that may be one level off, though not near a rounding tie.
_STRAY_STEPS = 0.01


@dataclass(frozen=True)
class Tolerance:
    """`|actual - expected| <= atol + rtol * |expected|`."""

    rtol: float
    atol: float

    @classmethod
    def given(cls, rtol: float | None, atol: float | None) -> "Tolerance | None":
        if rtol is None and atol is None:
            return None
        return cls(convert("rtol", margin, rtol), convert("atol", margin, atol))

    def allowed(self, expected: Array) -> Array:
        return self.atol + self.rtol * finite_magnitude(expected)


def margin(argument: object) -> float:
    number = 0.0 if argument is None else finite(argument)
    if number < 0:
        raise TypeError(f"expected a number that is not negative, got {argument}")
    return number


class Judge:
    """Compares results with a trace's values, by a given tolerance or else by error bounds."""

    def __init__(self, trace: Trace, tolerance: Tolerance | None = None) -> None:
        self.trace = trace
        self.tolerance = tolerance
        self._bounds = Store[Hashable]()  # shared by all backends
        self._stepping: frozenset[Node] = frozenset()

    def allowing_a_step(self, quantizer: Node) -> "Judge":
        """A judge that lets this quantizer be one level off, and allows for that in later nodes."""
        judge = copy.copy(self)
        judge._stepping |= {quantizer}
        return judge

    def wrong(self, piece: Piece, results: Results) -> dict[Value, Array]:
        """For each output that is out of tolerance, which of its elements are."""
        trace = self.trace
        changed = {v: it for v in piece.outputs if not identical(it := trace[v], results[v])}
        allowed = self.allowed(piece) if changed else {}
        wrong = {v: np.asarray(distance(it, results[v]) > allowed[v]) for v, it in changed.items()}
        return {
            value: elements
            for value, elements in wrong.items()
            if elements.any() and not self._are_stray_steps(value, results[value], elements)
        }

    def allowed(self, piece: Piece) -> Results:
        """How far each element of each output may be off, when the piece's inputs are exact."""
        if (given := self.tolerance) is not None:
            return {value: given.allowed(self.trace[value]) for value in piece.outputs}
        stepping = self._stepping.intersection(piece.nodes)
        keys = {value: (piece.nodes, value, stepping) for value in piece.outputs}
        if not all(key in self._bounds for key in keys.values()):
            radii = self._radii(piece)
            self._bounds.update(
                (key, radii[value].astype(np.float32)) for value, key in keys.items()
            )
        return {value: self._bounds[key] for value, key in keys.items()}

    def _radii(self, piece: Piece) -> Results:
        radii: Results = {}
        last_readers = {value: node for node in piece.nodes for value in node.inputs.values()}
        for node in piece.nodes:
            site = Site(node, self.trace.operands(node), tuple(self.trace[v] for v in node.outputs))
            bounds = rounding_error(site)
            if node in self._stepping:
                bounds = [np.maximum(bound, 1) for bound in bounds]
            doubts = self._unrounded_weights(site) | _flushable(site)
            for name, value in node.inputs.items():
                if value in radii:
                    doubts[name] = radii[value] + doubts[name] if name in doubts else radii[value]
            if doubts:
                bounds = list(map(np.add, bounds, propagate(site, doubts)))
            if len(piece.nodes) > 1 and site.results[0].dtype == np.float16:
                # A fused step may hold in float32 what overflows here.
                bounds = [
                    np.where(np.isinf(y), np.inf, it)
                    for y, it in zip(site.results, bounds, strict=True)
                ]
            radii.update(zip(node.outputs, bounds, strict=True))
            for value in node.inputs.values():
                if last_readers[value] is node and value not in piece.outputs:
                    radii.pop(value, None)
        return radii

    def _unrounded_weights(self, site: Site) -> dict[str, Array]:
        """A kernel need not round the weights that it dequantizes. A float32 sum covers that."""
        return {
            name: spacing(site.magnitude(name), value.data_type)
            for name, value in site.node.inputs.items()
            if self.trace.producers.get(value) in self.trace.weights
            if value.data_type == "float16"
            or (value.data_type == "float32" and site.node.op not in PRODUCTS)
            if _is_dequantized(self.trace, value)
        }

    def _are_stray_steps(self, value: Value, actual: Array, wrong: Array) -> bool:
        if self.tolerance is not None or self.trace.producers[value].op != "quantize_linear":
            return False
        few = np.count_nonzero(wrong) <= math.ceil(_STRAY_STEPS * wrong.size)
        return bool(few and distance(self.trace[value], actual)[wrong].max() <= 1)


def _flushable(site: Site) -> dict[str, Array]:
    """Error radii for operands with float32 subnormals, which a GPU may flush to zero."""
    radii = {}
    for name, array in site.operands.items():
        if array.dtype == np.float32 and (subnormal := (np.abs(array) < TINY) & (array != 0)).any():
            radii[name] = np.where(subnormal, site.magnitude(name), 0)
    return radii


def _is_dequantized(trace: Trace, value: Value) -> bool:
    while (node := trace.producers.get(value)) and node.op != "dequantize_linear":
        value = next(iter(node.inputs.values()))
    return node is not None
