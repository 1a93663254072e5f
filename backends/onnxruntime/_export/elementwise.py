"""Arithmetic, comparisons and activations."""

from collections.abc import Callable

import numpy as np

from nnapi._graph.data_types import integer_range
from nnapi._graph.graph import Node
from nnapi.backends.onnxruntime._export.draft import Symbol

_SAME_IN_ONNX = {
    "abs": "Abs",
    "add": "Add",
    "ceil": "Ceil",
    "cos": "Cos",
    "elu": "Elu",
    "equal": "Equal",
    "erf": "Erf",
    "exp": "Exp",
    "floor": "Floor",
    "gelu": "Gelu",
    "greater": "Greater",
    "greater_or_equal": "GreaterOrEqual",
    "hard_sigmoid": "HardSigmoid",
    "hard_swish": "HardSwish",
    "identity": "Identity",
    "is_infinite": "IsInf",
    "is_nan": "IsNaN",
    "leaky_relu": "LeakyRelu",
    "lesser": "Less",
    "lesser_or_equal": "LessOrEqual",
    "log": "Log",
    "max": "Max",
    "min": "Min",
    "mul": "Mul",
    "neg": "Neg",
    "reciprocal": "Reciprocal",
    "round_even": "Round",
    "sign": "Sign",
    "sin": "Sin",
    "softplus": "Softplus",
    "softsign": "Softsign",
    "sqrt": "Sqrt",
    "sub": "Sub",
    "tan": "Tan",
    "tanh": "Tanh",
}
_LOGICAL = {"logical_and": "And", "logical_not": "Not", "logical_or": "Or", "logical_xor": "Xor"}


def _same(node: Node, **operands: Symbol) -> Symbol:
    first, *others = operands.values()
    return first.apply(_SAME_IN_ONNX[node.op], *others, **node.options)


def _logical(node: Node, **operands: Symbol) -> Symbol:
    first, *others = (operand.cast("bool") for operand in operands.values())
    return first.apply(_LOGICAL[node.op], *others)


def _div(node: Node, a: Symbol, b: Symbol) -> Symbol:
    divisors = None if a.data_type == "float32" else b.known()
    if a.data_type == "float32" or (divisors is not None and not np.isin(divisors, (0, -1)).any()):
        return a / b
    # ONNX Runtime's integer Div traps on a divisor of 0, and on the minimum divided by -1.
    # Multiplying by those divisors instead gives the results that nnapi defines.
    traps = b.apply("LessOrEqual", 0)
    if integer_range(b.data_type)[0] < 0:
        traps = traps.apply("And", b.apply("GreaterOrEqual", -1))
    return a / b.replace(traps, 1) * b.like(1).replace(traps, b)


def _pow(node: Node, a: Symbol, b: Symbol) -> Symbol:
    if a.data_type == "float32":
        return a.apply("Pow", b)
    # ONNX Runtime's integer Pow computes in float64, which loses low bits. Use exponentiation by
    # squaring instead, one bit of the exponent at a time.
    exponents = b.known()
    low, high = (
        integer_range(b.data_type)
        if exponents is None
        else (int(exponents.min()), int(exponents.max()))
    )
    result, square, rest = a.like(1), a, b
    for _ in range(max(-low, high, 1).bit_length()):
        half = rest / 2
        result = result * square.replace(rest.apply("Equal", half * 2), 1)
        square, rest = square * square, half
    if low >= 0:
        return result
    is_fraction = a.apply("Abs").apply("Equal", 1).apply("Not").apply("And", b.apply("Less", 0))
    return result.replace(is_fraction, 0)


def _relu(node: Node, input: Symbol) -> Symbol:
    # ONNX Runtime cannot open a model in which a Clip follows a Relu of integers.
    return input.apply("Relu") if input.data_type == "float32" else input.apply("Max", 0)


def _prelu(node: Node, input: Symbol, slope: Symbol) -> Symbol:
    if input.data_type == "float32" and node.inputs["input"].shape == node.outputs[0].shape:
        return input.apply("PRelu", slope)
    return input.replace(input.apply("Less", 0), input * slope)


def _sigmoid(node: Node, input: Symbol) -> Symbol:
    """Written out, because ONNX Runtime's Sigmoid is only accurate to about 1e-7 absolute.

    That leaves a small result with no correct digits.
    """
    return (input.apply("Neg").apply("Exp") + 1).apply("Reciprocal")


def _where(node: Node, condition: Symbol, true_value: Symbol, false_value: Symbol) -> Symbol:
    return false_value.replace(condition.cast("bool"), true_value)


TRANSLATIONS: dict[str, Callable[..., Symbol]] = {
    **dict.fromkeys(_SAME_IN_ONNX, _same),
    **dict.fromkeys(_LOGICAL, _logical),
    "clamp": lambda node, input: input.apply(
        "Clip", node.options["min_value"], node.options["max_value"]
    ),
    "div": _div,
    "linear": lambda node, input: input * node.options["alpha"] + node.options["beta"],
    "not_equal": lambda node, a, b: a.apply("Equal", b).apply("Not"),
    "pow": _pow,
    "prelu": _prelu,
    "relu": _relu,
    "sigmoid": _sigmoid,
    "where": _where,
}
