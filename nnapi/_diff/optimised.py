"""Faults that only the optimised graph has: in a fused step, or between steps."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from nnapi._api.context import MLContext
from nnapi._compiler import compile_graph
from nnapi._diff.causes import has_threshold
from nnapi._diff.measure import Difference, distance, finite_magnitude
from nnapi._diff.shrink import Outcome, smallest_failure
from nnapi._diff.tolerance import Judge
from nnapi._diff.tolerance.site import PRODUCTS
from nnapi._diff.trace import Piece, Results, Trace
from nnapi._graph.graph import Node, Value
from nnapi.backends import StepTime

# Each matrix product in a chain loosens a worst-case error bound by about the square root of its
# inner size, so bounds are only used for chains of up to this many.
_MAX_BOUNDED_PRODUCTS = 2
# For longer chains, an error is a fault if it is this many times the error of the same backend with
# fusion prevented.
_NOISE_MARGIN = 16
_LEAST_NOTICED = {"float32": 1e-4, "float16": 2e-2}  # of a tensor's largest magnitude


def fused_pieces(trace: Trace, profile: Iterable[StepTime]) -> list[Piece]:
    """The fused steps: kernels that do the work of several nodes.

    A backend with an optimiser of its own may not report what it fused, so the fusions of nnapi's
    compiler are tried as well.
    """
    steps = [step.nodes for step in profile] + [it.nodes for it in compile_graph(trace.graph).steps]
    groups = [[node for node in nodes if node in trace.positions] for nodes in steps]
    stepped = {node for group in groups for node in group}
    pieces = (trace.piece(_with_views(trace, set(group), stepped)) for group in groups)
    return [it for it in dict.fromkeys(pieces) if len(it.nodes) > 1 and it.outputs and _bounded(it)]


def _with_views(trace: Trace, group: set[Node], stepped: set[Node]) -> set[Node]:
    """Add the nodes between a step's that became no step at all, such as a reshape."""
    joined = set(group)
    for value in (value for node in group for value in node.inputs.values()):
        between = []
        while (node := trace.producers.get(value)) is not None and node not in stepped:
            between.append(node)
            value = next(iter(node.inputs.values()))
        if node in group:
            joined.update(between)
    return joined


def _bounded(piece: Piece) -> bool:
    """Whether the longest chain of products is short enough for error bounds to be useful.

    Parallel products, such as those of queries, keys and values, count as one.
    """
    depths: dict[Value, int] = {}
    for node in piece.nodes:
        depth = max(depths.get(it, 0) for it in node.inputs.values()) + (node.op in PRODUCTS)
        depths.update(dict.fromkeys(node.outputs, depth))
    return max(depths.values(), default=0) <= _MAX_BOUNDED_PRODUCTS


class WholeGraphCheck:
    """Tells a fault in an optimised run from the rounding errors that add up along any graph."""

    def __init__(self, judge: Judge, accumulated: Sequence[Mapping[Value, Difference]]) -> None:
        """`accumulated` has the errors of some runs that are known to be sound."""
        self._judge = judge
        self._accumulated = accumulated
        has_halves = any(value.data_type == "float16" for value in judge.trace.producers)
        self._least_noticed = _LEAST_NOTICED["float16" if has_halves else "float32"]

    def suspects(self, results: Results) -> bool:
        trace = self._judge.trace
        return bool(self._beyond_noise(trace.piece(trace.graph.nodes), results))

    def failure(self, results: Results, context: MLContext | None) -> Outcome | None:
        """The smallest piece that fails. Without the backend's context, that is the whole graph."""
        judge = self._judge
        whole = judge.trace.piece(judge.trace.graph.nodes)
        by_default = judge.tolerance is None
        check = judge.wrong if by_default and _bounded(whole) else self._beyond_noise
        outcome = Outcome(whole, results, check(whole, results))
        if outcome.wrong and context is not None:
            outcome = smallest_failure(judge.trace, context, outcome, check)
        piece = outcome.piece
        if (
            outcome.wrong
            and by_default
            and (_bounded(piece) or any(map(has_threshold, piece.nodes)))
        ):
            outcome = outcome._replace(wrong=judge.wrong(piece, outcome.results))
        return outcome if outcome.wrong else None

    def _beyond_noise(self, piece: Piece, results: Results) -> Results:
        judge, wrong = self._judge, {}
        given = judge.allowed(piece) if judge.tolerance else {}
        for value in piece.outputs:
            expected = judge.trace[value]
            floor = self._least_noticed * finite_magnitude(expected).max()
            strayed = (it[value].absolute for it in self._accumulated if value in it)
            noise = _NOISE_MARGIN * max(strayed, default=np.inf)
            allowed = np.maximum(given.get(value, floor), noise)
            if (elements := np.asarray(distance(expected, results[value]) > allowed)).any():
                wrong[value] = elements
        return wrong
