"""Matrix products."""

from nnapi._graph.graph import Value
from nnapi._graph.operators.arguments import boolean, finite
from nnapi._graph.operators.definition import (
    FLOATS,
    Call,
    Operator,
    broadcast_shapes,
    require,
    require_broadcasts_to,
)


def _require_inner_sizes(columns: int, rows: int) -> None:
    require(columns == rows, f"a has {columns} columns but b has {rows} rows")


def _matmul(call: Call) -> list[Value]:
    a, b = call.inputs["a"].shape, call.inputs["b"].shape
    _require_inner_sizes(a[-1], b[-2])
    return call.result((*broadcast_shapes(a[:-2], b[:-2]), a[-2], b[-1]))


def _gemm(call: Call) -> list[Value]:
    a, b = (call.inputs[x].shape[:: -1 if call.options[f"{x}_transpose"] else 1] for x in "ab")
    _require_inner_sizes(a[1], b[0])
    if "c" in call.inputs:
        require_broadcasts_to(call.inputs["c"].shape, (a[0], b[1]))
    call.cast_options("alpha", "beta")
    return call.result((a[0], b[1]))


OPERATORS = {
    "matmul": Operator(
        {"a": FLOATS.at_least(2), "b": FLOATS.at_least(2).like("a")},
        {"output": FLOATS.at_least(2)},
        _matmul,
    ),
    "gemm": Operator(
        {
            "a": FLOATS.rank(2),
            "b": FLOATS.rank(2).like("a"),
            "c": FLOATS._replace(max_rank=2).like("a"),
        },
        {"output": FLOATS.rank(2)},
        _gemm,
        {"alpha": finite, "beta": finite, "a_transpose": boolean, "b_transpose": boolean},
    ),
}
