"""Turns a call into a node, or into the `TypeError` that the specification asks for."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice

from numpy.typing import DTypeLike

from nnapi._errors import NotSupportedError
from nnapi._graph.data_types import data_type_name
from nnapi._graph.graph import Graph, Node, Value
from nnapi._graph.limits import MAX_RANK, MAX_TENSOR_BYTES, MAX_UNROLLED_STEPS
from nnapi._graph.operators import NODE_OPERATORS
from nnapi._graph.operators.arguments import convert, positive, sequence
from nnapi._graph.operators.definition import Accepts, Call
from nnapi._graph.operators.recurrent import unrolled_steps
from nnapi._graph.operators.windows import require_computable

_OPERANDS_SHOWN = 8


class LimitError(TypeError):
    """A tensor is past a limit. Callers see a plain `TypeError`; the importer, its cause."""


def checked_value(shape: Iterable[int], data_type: DTypeLike, max_bytes: int) -> Value:
    """The value for a caller's descriptor."""
    value = Value(convert("shape", sequence(positive), shape), data_type_name(data_type))
    try:
        _check_size(value, max_bytes)
    except LimitError as error:
        raise TypeError(str(error)) from None
    return value


def _check_size(value: Value, max_bytes: int) -> None:
    if value.rank > MAX_RANK:
        raise LimitError(f"{value} has more than {MAX_RANK} axes")
    if value.rank and min(value.shape) < 1:
        raise TypeError(f"{value} has no elements")
    if value.nbytes > max_bytes:
        raise LimitError(f"{value} takes {value.nbytes:,} bytes; the limit is {max_bytes:,}")


def _check_operand(name: str, accepts: Accepts, inputs: Mapping[str, Value]) -> None:
    value = inputs[name]
    if value.data_type not in accepts.data_types:
        raise TypeError(f"{name} is {value.data_type}, not {' or '.join(accepts.data_types)}")
    if accepts.same_type_as and value.data_type != inputs[accepts.same_type_as].data_type:
        raise TypeError(f"{name} must have the data type of {accepts.same_type_as}")
    low, high = accepts.min_rank, accepts.max_rank
    if not low <= value.rank <= high:
        raise TypeError(f"{name} must have rank {low if low == high else f'{low} to {high}'}")


def rejection(op: str, label: str, problem: str) -> TypeError:
    return TypeError(f"[{label}] {op}: {problem}" if label else f"{op}: {problem}")


def make_node(
    op: str,
    inputs: Mapping[str, Value],
    options: Mapping[str, object],
    label: str = "",
    max_bytes: int = MAX_TENSOR_BYTES,
) -> Node:
    """Validate a call that gives every option. A node's own `options` are accepted again."""
    operator = NODE_OPERATORS[op]
    try:
        converted = {
            name: convert(name, converter, options[name])
            for name, converter in operator.options.items()
        }
        for name in inputs:
            _check_operand(name, operator.operands[name.rstrip("0123456789")], inputs)
        outputs = operator.rule(Call(inputs, converted))
        for output in outputs:
            _check_size(output, max_bytes)
    except TypeError as error:
        shown = ", ".join(f"{k}: {value}" for k, value in islice(inputs.items(), _OPERANDS_SHOWN))
        cause = error if isinstance(error, LimitError) else None
        raise rejection(op, label, f"{error} ({shown})" if shown else str(error)) from cause
    return Node(op, inputs, converted, tuple(outputs), label)


def computable_graph(
    inputs: Mapping[str, Value], nodes: Sequence[Node], outputs: Mapping[str, Value]
) -> Graph:
    """The graph that the outputs depend on, if a backend can be given it."""
    graph = Graph.reaching(inputs, nodes, outputs)
    for node in graph.nodes:
        require_computable(node)
    if (steps := sum(map(unrolled_steps, graph.nodes))) > MAX_UNROLLED_STEPS:
        raise NotSupportedError(
            f"the graph's gru and lstm nodes have {steps:,} steps in all; "
            f"the limit is {MAX_UNROLLED_STEPS:,}"
        )
    return graph
