"""Operators that compute each output element from the matching input elements."""

import math

from nnapi._graph.data_types import PACKED_TYPES, data_type_name
from nnapi._graph.graph import Value
from nnapi._graph.operators.arguments import finite, number, optional
from nnapi._graph.operators.definition import (
    ANY,
    BOOLEAN,
    FLOATS,
    SIGNED,
    Accepts,
    Call,
    Operator,
    broadcast_shapes,
    require,
    same_kind,
)

_QUANTIZED = Accepts(("int32", "uint32", "int8", "uint8", *PACKED_TYPES))


def _broadcast(call: Call) -> tuple[int, ...]:
    return broadcast_shapes(*(value.shape for value in call.inputs.values()))


def _arithmetic(call: Call) -> list[Value]:
    call.cast_options(*call.options)
    return call.result(_broadcast(call))


def _truth(call: Call) -> list[Value]:
    return [Value(_broadcast(call), "uint8")]


def _cast(call: Call) -> list[Value]:
    data_type = call.options["data_type"]
    require(data_type not in PACKED_TYPES, f"only quantize_linear gives {data_type}")
    return [Value(call.first.shape, data_type)]


def _where(call: Call) -> list[Value]:
    return [Value(_broadcast(call), call.inputs["true_value"].data_type)]


def _clamp(call: Call) -> list[Value]:
    options = call.options
    for name, unbounded in (("min_value", -math.inf), ("max_value", math.inf)):
        if options[name] is None or options[name] != options[name]:
            options[name] = unbounded
    outputs = _arithmetic(call)
    low, high = options["min_value"], options["max_value"]
    require(low <= high, f"min_value {low} is above max_value {high}")
    return outputs


def _quantization(source: Accepts, zero_point: Accepts, scale: Accepts, result: str) -> Operator:
    def rule(call: Call) -> list[Value]:
        shape, blocks = call.first.shape, call.inputs["scale"].shape
        require(len(blocks) == len(shape), "scale must have the input's rank")
        call.require_shapes(zero_point=blocks)
        divides = all(size % count == 0 for size, count in zip(shape, blocks, strict=True))
        require(divides, "each size of scale must divide the input's")
        return [Value(shape, call.inputs[result].data_type)]

    operands = {"input": source, "scale": scale, "zero_point": zero_point}
    return Operator(operands, {"output": operands[result]}, rule)


def _pair(accepts: Accepts) -> dict[str, Accepts]:
    return {"a": accepts, "b": accepts.like("a")}


_FLOAT_FUNCTIONS = (
    *("ceil", "floor", "round_even", "reciprocal", "sqrt", "exp", "log", "sin", "cos", "tan"),
    *("erf", "gelu", "hard_swish", "sigmoid", "softplus", "softsign", "tanh"),
)
_BINARY = ("add", "sub", "mul", "div", "max", "min", "pow")
_COMPARISONS = ("equal", "not_equal", "greater", "greater_or_equal", "lesser", "lesser_or_equal")
_CONNECTIVES = ("logical_and", "logical_or", "logical_xor")

OPERATORS = {
    **dict.fromkeys(_FLOAT_FUNCTIONS, same_kind(FLOATS, _arithmetic)),
    **dict.fromkeys(("abs", "neg", "sign", "relu"), same_kind(SIGNED, _arithmetic)),
    **dict.fromkeys(("elu", "leaky_relu"), same_kind(FLOATS, _arithmetic, alpha=finite)),
    **dict.fromkeys(
        ("hard_sigmoid", "linear"), same_kind(FLOATS, _arithmetic, alpha=finite, beta=finite)
    ),
    **dict.fromkeys(_BINARY, Operator(_pair(ANY), {"output": ANY}, _arithmetic)),
    **dict.fromkeys(_COMPARISONS, Operator(_pair(ANY), {"output": BOOLEAN}, _truth)),
    **dict.fromkeys(_CONNECTIVES, Operator(_pair(BOOLEAN), {"output": BOOLEAN}, _truth)),
    # The specification's table allows any type here, but its method steps only floats.
    **dict.fromkeys(
        ("is_nan", "is_infinite"), Operator({"a": FLOATS}, {"output": BOOLEAN}, _truth)
    ),
    "logical_not": Operator({"a": BOOLEAN}, {"output": BOOLEAN}, _truth),
    "identity": same_kind(ANY, _arithmetic),
    "cast": same_kind(ANY, _cast, data_type=data_type_name),
    "clamp": same_kind(ANY, _clamp, min_value=optional(number), max_value=optional(number)),
    "prelu": Operator(
        {"input": SIGNED, "slope": SIGNED.like("input")}, {"output": SIGNED}, _arithmetic
    ),
    "where": Operator(
        {"condition": BOOLEAN, "true_value": ANY, "false_value": ANY.like("true_value")},
        {"output": ANY},
        _where,
    ),
    "quantize_linear": _quantization(FLOATS, _QUANTIZED, FLOATS.like("input"), "zero_point"),
    "dequantize_linear": _quantization(_QUANTIZED, _QUANTIZED.like("input"), FLOATS, "scale"),
}
