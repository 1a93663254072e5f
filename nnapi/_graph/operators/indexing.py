"""Operators that read or write at positions given by a tensor."""

from nnapi._graph.data_types import Shape
from nnapi._graph.graph import Value
from nnapi._graph.operators.arguments import one_of, unsigned
from nnapi._graph.operators.definition import ANY, Accepts, Call, Operator, Rule, require
from nnapi._graph.operators.movement import with_size

_INDICES = Accepts(("int32", "uint32", "int64"))
_TABLE = {"input": ANY.at_least(1), "indices": _INDICES.at_least(1)}


def _gather(call: Call) -> list[Value]:
    shape, axis = call.first.shape, call.axis()
    return call.result((*shape[:axis], *call.inputs["indices"].shape, *shape[axis + 1 :]))


def _gather_elements(call: Call) -> list[Value]:
    indices, axis = call.inputs["indices"], call.axis()
    require(indices.rank == call.first.rank, "indices must have the input's rank")
    call.require_shapes(indices=with_size(call.first.shape, axis, indices.shape[axis]))
    return call.result(indices.shape)


def _gather_nd(call: Call) -> list[Value]:
    *positions, depth = call.inputs["indices"].shape
    require(depth <= call.first.rank, f"indices have {depth} coordinates, more than the rank")
    return call.result((*positions, *call.first.shape[depth:]))


def _inverse_of(gather: Rule) -> Rule:
    """A scatter's updates have the shape that the matching gather gives."""

    def rule(call: Call) -> list[Value]:
        gathered: Shape = gather(call)[0].shape
        call.require_shapes(updates=gathered)
        return call.result(call.first.shape)

    return rule


def _scatter_reduce(call: Call) -> list[Value]:
    call.require_shapes(updates=(*call.inputs["indices"].shape, call.first.shape[1]))
    return call.result(call.first.shape)


_ROWS = Accepts(("float32", "int32")).rank(2)

# Each row of `updates` is combined, by the WebNN operator named by `reduction`, with the row of
# `input` that `gather` would read at its index. Updates of one row may be applied in any order.
SCATTER_REDUCE = Operator(
    {"input": _ROWS, "indices": _INDICES.rank(1), "updates": _ROWS.like("input")},
    {"output": _ROWS},
    _scatter_reduce,
    {"reduction": one_of("add", "mul", "max", "min")},
)

OPERATORS = {
    "gather": Operator(
        {**_TABLE, "indices": _INDICES}, {"output": ANY}, _gather, {"axis": unsigned}
    ),
    "gather_elements": Operator(
        _TABLE, {"output": ANY.at_least(1)}, _gather_elements, {"axis": unsigned}
    ),
    "gather_nd": Operator(_TABLE, {"output": ANY}, _gather_nd),
    "scatter_elements": Operator(
        {**_TABLE, "updates": ANY.at_least(1).like("input")},
        {"output": ANY.at_least(1)},
        _inverse_of(_gather_elements),
        {"axis": unsigned},
    ),
    "scatter_nd": Operator(
        {**_TABLE, "updates": ANY.like("input")},
        {"output": ANY.at_least(1)},
        _inverse_of(_gather_nd),
    ),
}
