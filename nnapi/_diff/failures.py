"""The nodes at which a backend raises, or its process dies."""

from nnapi._api.context import MLContext
from nnapi._diff.shrink import shrink
from nnapi._diff.trace import BackendFailure, Piece, Trace

_MOST_NAMED = 8


def locate_failure(trace: Trace, context: MLContext, failure: BackendFailure) -> str:
    """Why a backend could not run the graph, with the first node that it cannot run alone.

    If it can run each, then with the fewest that it cannot run together.
    """
    reasons: dict[Piece, str] = {}

    def fails(piece: Piece) -> bool:
        try:
            if not context.lost.done():
                trace.run(context, piece)
        except BackendFailure as own:
            reasons[piece] = str(own)
            return True
        return False

    culprit = next(filter(fails, map(Piece.exposing, trace.graph.nodes)), None)
    if culprit is None and fails(whole := trace.piece(trace.graph.nodes)):
        culprit = shrink(trace, whole, fails)
    if culprit is None or len(culprit.nodes) > _MOST_NAMED:
        return str(failure)
    names = (f"{it.label or f'#{trace.positions[it]}'} ({it.op})" for it in culprit.nodes)
    return f"at {' + '.join(names)}: {reasons[culprit]}"
