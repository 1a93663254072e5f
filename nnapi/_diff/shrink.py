"""Cutting a failing piece of a graph down to the nodes that it takes to fail."""

from collections.abc import Callable
from typing import NamedTuple

from nnapi._api.context import MLContext
from nnapi._diff.trace import Piece, Results, Trace

_MAX_ATTEMPTS = 120  # each compiles and runs a graph

Check = Callable[[Piece, Results], Results]  # gives the wrong elements of the outputs with any


class Outcome(NamedTuple):
    """What a backend made of a piece. It has failed if anything is `wrong`."""

    piece: Piece
    results: Results
    wrong: Results


def shrink(trace: Trace, piece: Piece, fails: Callable[[Piece], object]) -> Piece:
    """Delta debugging: drop ever shorter runs of nodes, for as long as the rest still fails.

    The trace supplies whatever the dropped nodes computed, so the rest see the same data.
    """
    attempts = 0
    length = len(piece.nodes) // 2
    while length:
        before = len(piece.nodes)
        for start in reversed(range(0, before, length)):
            candidate = trace.piece(piece.nodes[:start] + piece.nodes[start + length :])
            if candidate.outputs and attempts < _MAX_ATTEMPTS:
                attempts += 1
                if fails(candidate):
                    piece = candidate
        if length > 1 or len(piece.nodes) == before:
            length = min(length, len(piece.nodes)) // 2
    return piece


def smallest_failure(trace: Trace, context: MLContext, failure: Outcome, check: Check) -> Outcome:
    """The failure is kept as it was seen, because a race may not show itself twice."""

    def fails(piece: Piece) -> Results:
        nonlocal failure
        results = trace.run(context, piece)
        if wrong := check(piece, results):
            failure = Outcome(piece, results, wrong)
        return wrong

    shrink(trace, failure.piece, fails)
    return failure
