"""Random graphs, run on a backend and held to the float64 oracle within error bounds."""

from typing import NamedTuple

import numpy as np

from nnapi._api.context import MLContext
from nnapi._diff.listing import listing
from nnapi._diff.measure import measure, worst
from nnapi._diff.shrink import shrink
from nnapi._diff.tolerance import Judge
from nnapi._diff.trace import BackendFailure, Piece
from nnapi._diff.wording import describe_difference
from nnapi._fuzz.generator import random_trace


class FuzzFinding(NamedTuple):
    seed: int
    problem: str
    graph: list[str]  # a listing of the smallest part of the random graph that still fails


@np.errstate(all="ignore")
def fuzz(context: MLContext, seed: int) -> FuzzFinding | None:
    """What goes wrong with the graph of that seed, if anything."""
    trace = random_trace(seed)
    judge = Judge(trace)
    problems: dict[Piece, str] = {}

    def fails(piece: Piece) -> bool:
        try:
            results = trace.run(context, piece)
        except BackendFailure as failure:
            problems[piece] = str(failure)
            return True
        if wrong := judge.wrong(piece, results):
            difference = worst(measure(trace[v], results[v], wrong[v]) for v in wrong)
            problems[piece] = describe_difference(difference)[0]
        return bool(wrong)

    if not fails(whole := trace.piece(trace.graph.nodes)):
        return None
    smallest = shrink(trace, whole, fails)
    return FuzzFinding(seed, problems[smallest], listing(trace.excerpt([smallest]).graph).lines)
