"""Why two runs give different outputs when no node is wrong: the place where the error jumps."""

import math
from collections.abc import Iterator, Mapping

from nnapi._diff.measure import Difference, finite_magnitude
from nnapi._diff.non_finite import origin, severity
from nnapi._diff.records import Cause, CauseKind, NodeRecord
from nnapi._diff.tolerance.site import NORMALIZATIONS, PRODUCTS
from nnapi._diff.trace import Trace
from nnapi._graph.data_types import FLOAT_TYPES
from nnapi._graph.graph import Node, Value

_ROUNDING = {"float16": 2.0**-11, "float32": 2.0**-23}
_MINOR = 0.1  # an operand with less of the error than this is not followed
_CANCELLED = 8  # how many times smaller than its terms a sum must be
_DIVISIONS = ("div", "reciprocal", "log", *NORMALIZATIONS)
_SUMS = ("add", "sub", "reduce_sum", "reduce_mean", "cumulative_sum", *PRODUCTS)


def has_threshold(node: Node) -> bool:
    """Whether the least change in an operand can make a result jump."""
    from_floats = next(iter(node.inputs.values())).data_type in FLOAT_TYPES
    to_integers = node.outputs[0].data_type not in FLOAT_TYPES
    rounds = node.op in ("ceil", "floor", "round_even", "sign") or node.may_quantize
    return from_floats and (to_integers or rounds)


def find_cause(
    name: str,
    reference: Trace,
    other: Trace,
    errors: Mapping[Value, Difference],
    output: Value,
    limit: float,
) -> Cause:
    """Follow the error back from an output, and find the node that amplifies it most.

    `errors` covers the values that the `other` run exposed, which need not be all.
    """
    scaled = {value: it.scaled for value, it in errors.items()}
    # Errors are relative to a tensor's largest magnitude, so adding a huge attention mask hides one
    # without removing it. Each value therefore carries the largest error of its operands.
    inherited: dict[Value, float] = {}
    carried: dict[Value, float] = {}
    for node in reference.graph.nodes:
        before = max(carried.get(it, 0.0) for it in node.inputs.values())
        for value in node.outputs:
            own = scaled.get(value, 0.0)
            inherited[value], carried[value] = before, max(before, own if own < math.inf else 0)

    def gain(value: Value) -> float:
        floor = _ROUNDING.get(value.data_type, _ROUNDING["float32"])
        return scaled.get(value, 0.0) / max(inherited[value], floor)

    def sources(value: Value) -> Iterator[Value]:
        """The operands to follow. An infinite error counts only if this value is wrong too."""
        is_marked = scaled.get(value, math.inf) > limit
        sizes = {
            it: math.inf if is_marked and scaled.get(it) == math.inf else carried[it]
            for it in reference.producers[value].inputs.values()
            if it in carried
        }
        largest = max(sizes.values(), default=0)
        return (it for it, size in sizes.items() if size >= _MINOR * largest)

    on_path = {output}
    for value in reversed(carried):
        if value in on_path:
            on_path.update(sources(value))
    path = [value for value in carried if value in on_path and value in scaled]
    # Every quantizer amplifies an error by a similar factor. Among similar jumps take the first,
    # since it caused the others.
    largest = max(map(gain, path))
    jump = next(it for it in path if gain(it) >= min(largest, largest**0.75))
    kind, node = _classified(reference, other, jump, scaled[jump])
    record = NodeRecord.of(name, reference, node, accumulated=errors[jump])
    return Cause(kind, record, inherited[jump], scaled[jump])


def _classified(
    reference: Trace, other: Trace, jump: Value, error: float
) -> tuple[CauseKind, Node]:
    nodes = reference.piece_for(
        jump, lambda it: it in other.arrays and it in reference.arrays
    ).nodes
    last = nodes[-1]
    operands = [it for node in nodes for it in node.inputs.values()]
    for trace in (reference, other):
        for value in (jump, *operands):
            level = severity(trace[value]) if value in trace.arrays else 0
            is_involved = level > 1 or (level and value is jump and error == math.inf)
            if is_involved and (node := origin(trace, value)):
                return "division" if _divides_by_little(reference, node) else "overflow", node
    for node in nodes:
        if node.op == "quantize_linear" or node.may_quantize:
            return "quantizer", node
    for node in nodes:
        if has_threshold(node):
            is_zero_point = any(
                it.op == "quantize_linear" for it in reference.graph.nodes if it.label == node.label
            )
            return "quantizer" if node.label and is_zero_point else "comparison", node
    for node in nodes:
        if _divides_by_little(reference, node):
            return "division", node
    for node in nodes:
        if node.op in _SUMS and _cancels(reference, node):
            return "cancellation", node
    return "rounding", last


def _divides_by_little(trace: Trace, node: Node) -> bool:
    if node.op not in _DIVISIONS or not set(node.inputs.values()) & trace.variable:
        return False
    if node.op in NORMALIZATIONS:
        return True
    divisor = node.inputs.get("b") or node.inputs["input"]
    if not (divisor.constant or divisor in trace.arrays):
        return True
    sizes = finite_magnitude(trace[divisor])
    return bool(sizes.min() <= 1e-2 * max(sizes.max(), 1))


def _cancels(trace: Trace, node: Node) -> bool:
    values = [*node.inputs.values(), node.outputs[0]]
    if not all(it.constant or it in trace.arrays for it in values):
        return False
    *operands, result = (finite_magnitude(trace[it]).max() for it in values)
    terms = math.prod(operands[:2]) if node.op in PRODUCTS else max(operands)
    return bool(result * _CANCELLED < terms)
