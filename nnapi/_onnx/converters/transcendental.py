"""Functions that WebNN lacks, from those it has, without cancellation near zero."""

import math
from collections.abc import Callable

import numpy as np

from nnapi._api.operand import MLOperand
from nnapi._onnx.converters.registry import Result, converts
from nnapi._onnx.emitter import Emitter
from nnapi._onnx.tensor import Tensor

_HUGE = 2.0**28  # from here on, x * x + 1 is x * x in float32


def _below(b: Emitter, x: MLOperand, limit: float) -> MLOperand:
    return b.lesser(x, b.constant(limit, x.data_type))


def _odd_series(z: MLOperand, ratio: MLOperand, terms: int) -> MLOperand:
    """`z * (1 + ratio / 3 + ratio**2 / 5 + ...)`: atanh for a ratio of `z**2`, atan for `-z**2`."""
    total = ratio * (1 / (2 * terms - 1))
    for term in range(terms - 2, 0, -1):
        total = ratio * (total + 1 / (2 * term + 1))
    return z * (total + 1)


def log1p(b: Emitter, x: MLOperand) -> MLOperand:
    z = x / (x + 2)
    return b.where(_below(b, b.abs(x), 0.25), _odd_series(z, z * z, 5) * 2, b.log(x + 1))


def _expm1(b: Emitter, x: MLOperand) -> MLOperand:
    series = x * (1 / 7)
    for term in range(6, 0, -1):
        series = (series + 1) * x * (1 / term)
    return b.where(_below(b, b.abs(x), 0.25), series, b.exp(x) - 1)


def _half_exp(b: Emitter, x: MLOperand) -> MLOperand:
    """`exp(|x|) / 2`, which does not overflow before its result does."""
    root = b.exp(b.abs(x) * 0.5)
    return root * 0.5 * root


def _sinh(b: Emitter, x: MLOperand) -> MLOperand:
    return -b.sign(x) * _expm1(b, b.abs(x) * -2) * _half_exp(b, x)


def _cosh(b: Emitter, x: MLOperand) -> MLOperand:
    return _half_exp(b, x) + b.exp(-b.abs(x)) * 0.5


def _asinh(b: Emitter, x: MLOperand) -> MLOperand:
    size = b.abs(x)
    near = log1p(b, size + x * x / (b.sqrt(x * x + 1) + 1))
    return b.sign(x) * b.where(_below(b, size, _HUGE), near, b.log(size) + math.log(2))


def _acosh(b: Emitter, x: MLOperand) -> MLOperand:
    near = log1p(b, x - 1 + b.sqrt(x - 1) * b.sqrt(x + 1))
    return b.where(_below(b, x, _HUGE), near, b.log(x) + math.log(2))


def _atanh(b: Emitter, x: MLOperand) -> MLOperand:
    size = b.abs(x)
    return b.sign(x) * log1p(b, size * 2 / (1 - size)) * 0.5


def _atan(b: Emitter, x: MLOperand) -> MLOperand:
    size = b.abs(x)
    slope = b.min(size, b.reciprocal(b.clamp(size, min_value=1)))  # with no infinity at 0
    half = slope / (b.sqrt(slope * slope + 1) + 1)  # the tangent of half the angle
    angle = _odd_series(half, -half * half, 9) * 2
    return b.sign(x) * b.where(_below(b, size, 1), angle, math.pi / 2 - angle)


def _asin(b: Emitter, x: MLOperand) -> MLOperand:
    return _atan(b, x / b.sqrt((1 - x) * (1 + x)))


def _acos(b: Emitter, x: MLOperand) -> MLOperand:
    return _atan(b, b.sqrt((1 - x) / (1 + x))) * 2


_FORMULAS: dict[str, tuple[Callable[[Emitter, MLOperand], MLOperand], np.ufunc]] = {
    "Acos": (_acos, np.arccos),
    "Acosh": (_acosh, np.arccosh),
    "Asin": (_asin, np.arcsin),
    "Asinh": (_asinh, np.arcsinh),
    "Atan": (_atan, np.arctan),
    "Atanh": (_atanh, np.arctanh),
    "Cosh": (_cosh, np.cosh),
    "Expm1": (_expm1, np.expm1),
    "Log1p": (log1p, np.log1p),
    "Sinh": (_sinh, np.sinh),
}


@converts(*_FORMULAS)
def by_formula(b: Emitter, x: Tensor) -> Result:
    formula, fold = _FORMULAS[b.node.op]
    if (array := x.foldable) is not None:
        return np.asarray(fold(array))
    return b.as_type(formula(b, b.as_type(b.operand(x), "float32")), x.data_type)
