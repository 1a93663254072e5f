"""When a backend and the reference disagree on a node, the float64 oracle says which is off."""

from typing import NamedTuple

import numpy as np

from nnapi._diff.evidence import Evidence
from nnapi._diff.measure import distance
from nnapi._diff.shrink import Outcome
from nnapi._diff.tolerance import Judge
from nnapi._diff.trace import Piece, Results, Trace
from nnapi._graph.data_types import numpy_type
from nnapi._oracle import evaluate_node


class Ruling(NamedTuple):
    blames_backend: bool  # or else the reference, whose evidence has it beside the oracle
    evidence: Evidence


def arbitrate(judge: Judge, outcome: Outcome) -> Ruling | None:
    """None if both sides are close enough to the oracle, though not to each other."""
    trace, (piece, results, _) = judge.trace, outcome
    node, *others = piece.nodes
    if others:  # the oracle rounds after each node, so it is no better judge of a fused step
        return Ruling(True, Evidence.gather(trace, outcome))
    exact = Trace(*trace.excerpt([piece]))
    exact.context, copy = trace.context, exact.graph.nodes[-1]
    for value, same_value in zip(node.inputs.values(), copy.inputs.values(), strict=True):
        if same_value in exact.producers:
            exact.arrays[same_value] = trace[value]
    for value, array in zip(copy.outputs, evaluate_node(copy, exact.operands(copy)), strict=True):
        exact.arrays[value] = array.astype(numpy_type(value.data_type))
    copies = dict(zip(node.outputs, copy.outputs, strict=True))
    same = Piece((copy,), tuple(map(copies.__getitem__, piece.outputs)))
    oracle = Judge(exact, judge.tolerance)

    def judged(claims: Results) -> Outcome:
        return Outcome(same, claims, oracle.wrong(same, claims))

    def furthest(side: Outcome) -> float:
        return max(float(np.max(distance(exact[v], it))) for v, it in side.results.items())

    backend = judged({copies[value]: it for value, it in results.items()})
    reference = judged({copies[value]: trace[value] for value in piece.outputs})
    if judge.tolerance is None and not backend.wrong and not reference.wrong:
        return None
    may_be_right = not backend.wrong or judge.tolerance is not None
    if reference.wrong and may_be_right and furthest(backend) < furthest(reference):
        return Ruling(False, Evidence.gather(exact, reference))
    return Ruling(True, Evidence.gather(trace, outcome))
