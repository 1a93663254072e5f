"""Element-wise operators, as formulas over their operands and options."""

import math
from collections.abc import Callable
from functools import partial

from nnapi._compiler.expression import (
    Expression,
    apply,
    cast,
    clamp,
    compute_type,
    hard_swish,
    select,
)
from nnapi._compiler.lowering.emitter import Operands, Result, Rule, StepEmitter
from nnapi._graph.data_types import ITEM_SIZES, integer_range

Formula = Callable[..., Expression]


def _is_true(x: Expression) -> Expression:
    return apply("ne", x, 0)


def _if_negative(x: Expression, replacement: Expression | float) -> Expression:
    return select(apply("lt", x, 0), replacement, x)


def _clamp(x: Expression, min_value: float, max_value: float) -> Expression:
    x = x if min_value == -math.inf else apply("max", x, min_value)
    return x if max_value == math.inf else apply("min", x, max_value)


def _softplus(x: Expression) -> Expression:
    return apply("max", x, 0) + apply("log1p", apply("exp", apply("neg", apply("abs", x))))


def _cast(x: Expression, data_type: str) -> Expression:
    converted = cast(x, compute_type(data_type))
    if x.data_type == "float32" and ITEM_SIZES[data_type] == 1:
        return clamp(converted, *integer_range(data_type))
    return converted


_PRIMITIVES = (
    *("add", "sub", "mul", "div", "max", "min", "pow", "abs", "neg", "ceil", "floor", "round_even"),
    *("sqrt", "exp", "log", "sin", "cos", "tan", "tanh", "erf", "gelu", "sigmoid"),
)

FORMULAS: dict[str, Formula] = {
    **{op: partial(apply, op) for op in _PRIMITIVES},
    "equal": partial(apply, "eq"),
    "not_equal": partial(apply, "ne"),
    "lesser": partial(apply, "lt"),
    "lesser_or_equal": partial(apply, "le"),
    "greater": lambda a, b: apply("lt", b, a),
    "greater_or_equal": lambda a, b: apply("le", b, a),
    "logical_not": lambda a: apply("eq", a, 0),
    "logical_and": lambda a, b: _is_true(apply("min", a, b)),
    "logical_or": lambda a, b: _is_true(apply("max", a, b)),
    "logical_xor": lambda a, b: apply("ne", _is_true(a), _is_true(b)),
    "is_nan": lambda a: apply("ne", a, a),
    "is_infinite": lambda a: apply("eq", apply("abs", a), math.inf),
    "where": select,
    "cast": _cast,
    "clamp": _clamp,
    "reciprocal": lambda x: apply("div", 1, x),
    "sign": lambda x: select(apply("lt", 0, x), 1, _if_negative(x, -1)),
    "relu": lambda x: apply("max", x, 0),
    "prelu": lambda x, slope: _if_negative(x, x * slope),
    "leaky_relu": lambda x, alpha: _if_negative(x, x * alpha),
    "elu": lambda x, alpha: _if_negative(x, apply("expm1", x) * alpha),
    "linear": lambda x, alpha, beta: x * alpha + beta,
    "hard_sigmoid": lambda x, alpha, beta: clamp(x * alpha + beta, 0, 1),
    "hard_swish": hard_swish,
    "softplus": _softplus,
    "softsign": lambda x: x / (apply("abs", x) + 1),
}


def _formula(emitter: StepEmitter, operands: Operands) -> Result:
    return FORMULAS[emitter.node.op](*map(emitter.exactly, operands.values()), **emitter.options)


RULES: dict[str, Rule] = dict.fromkeys(FORMULAS, _formula)
