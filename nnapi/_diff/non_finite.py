"""Where a NaN or an infinity is made, and whether it does any harm."""

from collections.abc import Iterable
from itertools import islice

import numpy as np

from nnapi._diff.measure import measure
from nnapi._diff.trace import Piece, Trace
from nnapi._graph.data_types import Array
from nnapi._graph.graph import Node, Value

# These turn an infinity into a finite number that is not the limit of anything.
_HIDING = ("div", "reciprocal", "pow", "cast", "quantize_linear")
_NOTICED = 0.05  # of an output's largest magnitude
_MOST_TRIED = 4  # each takes a run of the rest of the graph


def severity(array: Array) -> int:
    """0 if all is finite. Minus infinity ranks lowest, because masks are made of it."""
    if array.dtype.kind != "f" or np.isfinite(array).all():
        return 0
    return 3 if np.isnan(array).any() else 2 if np.isposinf(array).any() else 1


def makes_non_finite(trace: Trace, node: Node, results: Iterable[Array]) -> bool:
    return any(map(severity, results)) and not any(map(severity, trace.operands(node).values()))


def origin(trace: Trace, value: Value) -> Node | None:
    """The node that made the value's worst elements. None if they were in an input or a weight."""
    found = None
    while (node := trace.producers.get(value)) and value in trace.arrays:
        operands = sorted(node.inputs.values(), key=lambda it: _position(trace, it))
        known = {it: severity(trace[it]) for it in operands if it.constant or it in trace.arrays}
        source = max(known, key=known.__getitem__, default=value)
        if not known.get(source):
            return node
        # A mask's minus infinity is not blamed for an overflow in another operand.
        if known[source] == 1 and severity(trace[value]) == 2 and node.op in ("add", "matmul"):
            return node
        found = node if severity(trace[value]) > known[source] else found
        value = source
    return found


def harmful_origin(trace: Trace, makers: Iterable[Node]) -> Node | None:
    """The first node whose NaN or infinity reaches an output, or changes one.

    `makers` are the nodes that make one from finite operands.
    """
    ruined = (it for it in trace.graph.outputs.values() if severity(trace[it]))
    if origins := list(filter(None, (origin(trace, it) for it in ruined))):
        return min(origins, key=trace.positions.__getitem__)
    hidden = islice((it for it in makers if _is_hidden(trace, it)), _MOST_TRIED)
    return next((it for it in hidden if _changes_outputs(trace, it)), None)


def _position(trace: Trace, value: Value) -> int:
    return trace.positions[trace.producers[value]] if value in trace.producers else -1


def _is_hidden(trace: Trace, node: Node) -> bool:
    pending, seen = list(node.outputs), set[Value]()
    while pending:
        for reader in filter(None, trace.readers[pending.pop()]):
            spoilt = [it for it in reader.outputs if it not in seen and severity(trace[it])]
            if not spoilt and reader.op in _HIDING and seen.isdisjoint(reader.outputs):
                return True
            seen.update(spoilt)
            pending += spoilt
    return False


def _changes_outputs(trace: Trace, node: Node) -> bool:
    """Whether large finite numbers in place of the node's infinities would give other outputs."""
    if trace.context is None:
        return False
    rerun, changed, later = Trace(trace.graph, trace.inputs), set(node.outputs), []
    for reader in trace.graph.nodes:
        if not changed.isdisjoint(reader.inputs.values()):
            later.append(reader)
            changed.update(reader.outputs)
    read = {it for reader in later for it in reader.inputs.values() if it in trace.arrays}
    rerun.arrays.update((it, trace[it]) for it in read - changed)
    for value in node.outputs:
        large = np.finfo(value.data_type).max / 4  # with room for a sum of a few
        rerun.arrays[value] = np.nan_to_num(trace[value], posinf=large, neginf=-large)
    outputs = tuple(it for it in trace.graph.outputs.values() if it in changed)
    results = rerun.run(trace.context, Piece(tuple(later), outputs))
    return any(measure(it, trace[value]).scaled > _NOTICED for value, it in results.items())
