"""Operators that combine the elements along axes, and those that normalize by them."""

from nnapi._graph.data_types import Shape, data_type_name
from nnapi._graph.graph import Value
from nnapi._graph.operators.arguments import boolean, finite, optional, sequence, unsigned
from nnapi._graph.operators.definition import (
    ANY,
    FLOATS,
    SUMMABLE,
    Accepts,
    Call,
    Operator,
    require,
    same_kind,
)
from nnapi._graph.operators.windows import LAYOUT

_AXES = optional(sequence(unsigned))
_POSITIONS = Accepts(("int32", "int64"))
_PER_CHANNEL = FLOATS.rank(1).like("input")


def _reduced_shape(call: Call, axes: Shape) -> Shape:
    if call.options["keep_dimensions"]:
        return tuple([1 if axis in axes else size for axis, size in enumerate(call.first.shape)])
    return tuple([size for axis, size in enumerate(call.first.shape) if axis not in axes])


def _reduce(call: Call) -> list[Value]:
    return call.result(_reduced_shape(call, call.axes(range(call.first.rank))))


def _arg_extreme(call: Call) -> list[Value]:
    data_type = call.options["output_data_type"]
    allowed = data_type in _POSITIONS.data_types
    require(allowed, f"output_data_type must be int32 or int64, not {data_type}")
    return [Value(_reduced_shape(call, (call.axis(),)), data_type)]


def _along_axis(call: Call) -> list[Value]:
    call.axis()
    return call.result(call.first.shape)


def _normalization(call: Call, axes: Shape) -> list[Value]:
    shape = [call.first.shape[axis] for axis in axes]
    call.require_shapes(mean=shape, variance=shape, scale=shape, bias=shape)
    call.cast_options("epsilon")
    return call.result(call.first.shape)


def _reduction(accepts: Accepts) -> Operator:
    return same_kind(accepts, _reduce, axes=_AXES, keep_dimensions=boolean)


OPERATORS = {
    **dict.fromkeys(("reduce_max", "reduce_min"), _reduction(ANY)),
    **dict.fromkeys(
        ("reduce_l1", "reduce_product", "reduce_sum", "reduce_sum_square"), _reduction(SUMMABLE)
    ),
    **dict.fromkeys(
        ("reduce_l2", "reduce_log_sum", "reduce_log_sum_exp", "reduce_mean"), _reduction(FLOATS)
    ),
    **dict.fromkeys(
        ("arg_max", "arg_min"),
        Operator(
            {"input": ANY.at_least(1)},
            {"output": _POSITIONS},
            _arg_extreme,
            {"axis": unsigned, "keep_dimensions": boolean, "output_data_type": data_type_name},
        ),
    ),
    "cumulative_sum": same_kind(
        SUMMABLE.at_least(1), _along_axis, axis=unsigned, exclusive=boolean, reversed=boolean
    ),
    "softmax": same_kind(FLOATS.at_least(1), _along_axis, axis=unsigned),
    "batch_normalization": Operator(
        {
            "input": FLOATS.at_least(1),
            **dict.fromkeys(("mean", "variance", "scale", "bias"), _PER_CHANNEL),
        },
        {"output": FLOATS.at_least(1)},
        lambda call: _normalization(call, (call.axis(),)),
        {"axis": unsigned, "epsilon": finite},
    ),
    "instance_normalization": Operator(
        {"input": FLOATS.rank(4), "scale": _PER_CHANNEL, "bias": _PER_CHANNEL},
        {"output": FLOATS.rank(4)},
        lambda call: _normalization(call, (call.options["layout"].index("c"),)),
        {"epsilon": finite, "layout": LAYOUT},
    ),
    "layer_normalization": Operator(
        {"input": FLOATS, "scale": FLOATS.like("input"), "bias": FLOATS.like("input")},
        {"output": FLOATS},
        lambda call: _normalization(call, call.axes(range(1, call.first.rank))),
        {"axes": _AXES, "epsilon": finite},
    ),
}
