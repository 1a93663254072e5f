"""Moves the map after a kernel into that kernel, one operation at a time.

A product's epilogue has a fixed order, so each rule says what the result `y` may already hold.
Roundings to float16 along the way are left to whoever reads the end result.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias

from nnapi._compiler.dataflow import Dataflow
from nnapi._compiler.expression import Expression, apply, load, unrounded
from nnapi._compiler.program import Attention, Map, MatMul, Normalize, Product, Softmax, Step
from nnapi._compiler.quantized import Quantized
from nnapi._compiler.recipe import are_safe_factors, can_fold, computed
from nnapi._compiler.view import View, reindex

# From a product, an operation on its result and that operation's other arguments.
Rule: TypeAlias = Callable[..., Product | None]


def fuse_epilogues(flow: Dataflow) -> None:
    for step in flow.steps():
        if isinstance(step, Product | Attention | Normalize | Softmax) and step.output.is_whole:
            found = flow.sole_reader(step)
            if found and (merged := _merged(step, *found)):
                flow.replace(found[0], merged)


def _merged(step: Step, reader: Map, read: View) -> Step | None:
    moved = reindex((reader.output, *reader.inputs), read, step.output)
    output = moved and _with_unit_stride(step, moved[reader.output])
    if not moved or not output:
        return None
    expression = reader.expression.with_views(moved.__getitem__)
    if unrounded(expression).op == "load":  # a copy, which may transpose
        defers_rounding = expression.op == "load" or output.buffer.is_half
        fits = defers_rounding and output.data_type == read.data_type
        return replace(step, output=output) if fits else None
    if not isinstance(step, Product) or read.data_type != "float32":
        return None
    if output.data_type != "float32" and expression.op != "quantize":
        return None
    absorbed = _absorb(step, expression, moved[read])
    return absorbed and replace(absorbed, output=output)


def _absorb(step: Product, expression: Expression, result: View) -> Product | None:
    """The step that gives the expression, where `result` stands for what the step gives now."""
    expression = unrounded(expression)
    if expression.op == "load":
        return step if expression.value == result else None
    op, arguments = expression.op, expression.arguments
    if op not in _RULES:
        return None
    if op in ("add", "mul") and result not in arguments[0].loads():
        arguments = arguments[::-1]
    others = [unrounded(other) for other in arguments[1:]]
    if any(other.op not in ("load", "literal") or other.value == result for other in others):
        return None
    inner = _absorb(step, arguments[0], result)
    if inner is None or inner.epilogue.gate:
        return None
    return next(filter(None, (rule(inner, op, *others) for rule in _RULES[op])), None)


def _scale(step: Product, op: str, factor: Expression) -> Product | None:
    """`(product * scale + bias) * c = product * (scale * c) + bias * c`, for a safe number."""
    if factor.op != "literal" or not _is_affine(step) or not are_safe_factors(factor.value):
        return None
    scale = step.epilogue.scale
    scale = scale * factor.value if op == "mul" else scale / factor.value
    scaled = _with_scaled_bias(step, op, factor)
    return _with(scaled, scale=scale) if scaled and are_safe_factors(scale) else None


def _channel_factors(step: Product, op: str, factors: Expression) -> Product | None:
    """`(x @ w + bias) * f[n] = x @ (w * f) + bias * f`, for safe constants.

    They go into float32 weights or scales. Float16 weights would have to be rounded again, so
    their epilogue keeps the factors.
    """
    vector, weights, earlier = _per_channel(factors), step.operands[1], step.epilogue.factors
    if not vector or not vector.is_constant or not _is_affine(step):
        return None
    scaled = _with_scaled_bias(step, op, load(vector)) if are_safe_factors(vector.array()) else None
    if scaled is None:
        return None
    if isinstance(weights, Quantized):
        scales = _times(weights.scales.permute((1, 0)), op, vector)
        return scales and scaled.with_weights(weights._replace(scales=scales.permute((1, 0))))
    if weights.data_type == "float16":
        folded = _times(earlier or View.of_numbers([1]).broadcast(vector.shape), op, vector)
        return folded and _with(scaled, factors=folded)
    folded = None if weights.is_broadcast else _times(weights, op, vector)
    return folded and scaled.with_weights(folded)


def _times(view: View, op: str, vector: View) -> View | None:
    """A constant times a vector along its last axis, unless that would widen a float16 matrix."""
    is_narrow = view.data_type != "float32" and view.size > vector.size
    if is_narrow or not can_fold([view, vector]):
        return None
    return computed(apply(op, load(view), load(vector.broadcast(view.shape))))


def _bias(step: Product, op: str, term: Expression) -> Product | None:
    """`(product * scale + bias) + b[n]`, where both are constant or there is no bias yet."""
    bias, vector = step.epilogue.bias, _per_channel(term)
    if not vector or not _is_affine(step):
        return None
    if can_fold([vector, bias] if bias else [vector]):
        return _with(step, bias=computed(apply(op, load(bias) if bias else 0, load(vector))))
    is_ready = op == "add" and vector.is_whole and vector.data_type == "float32"
    return _with(step, bias=vector) if is_ready and bias is None else None


def _residual(step: Product, op: str, term: Expression) -> Product | None:
    """`(product * scale + bias) + r[m, n]`."""
    residual = _per_element(step, term) if _is_affine(step) else None
    return residual and _with(step, residual=residual)


def _activation(step: Product, op: str) -> Product | None:
    """`gelu(y)`, `silu(y)` or `hard_swish(y)`, as the only activation."""
    return _with(step, activation=op) if step.epilogue.activation == "none" else None


def _bound(step: Product, op: str, bound: Expression) -> Product | None:
    """`max(y, c)` or `min(y, c)`, for a number, after no activation but a clamp."""
    epilogue = step.epilogue
    if bound.op != "literal" or math.isnan(bound.value):
        return None
    if epilogue.activation not in ("none", "clamp"):
        return None
    limit = max if op == "max" else min
    bounds = tuple([limit(each, bound.value) for each in epilogue.bounds])
    return _with(step, activation="clamp", bounds=bounds)


def _gate(step: Product, op: str, factors: Expression) -> Product | None:
    """`y * g[m, n]`, where `y` has no residual."""
    gate = None if step.epilogue.residual else _per_element(step, factors)
    return gate and _with(step, gate=gate)


def _requantize(step: Product, op: str, scale: Expression, zero: Expression) -> Product | None:
    """`quantize(clamp(y, low, high), s, z)` as `round_even(clamp(y / s, low / s, high / s)) + z`.

    For an integer product with no residual, and numbers `z` and `s > 0`.
    """
    activation, (low, high) = step.epilogue.activation, step.epilogue.bounds
    if not step.quantization or activation not in ("none", "clamp"):
        return None
    if not scale.op == zero.op == "literal" or not scale.value > 0:
        return None
    scaled = _scale(_with(step, activation="none"), "div", scale)
    bounds = (low / scale.value, high / scale.value)
    return scaled and _with(scaled, activation=activation, bounds=bounds, zero_point=zero.value)


_RULES: dict[str, tuple[Rule, ...]] = {
    "add": (_bias, _residual),
    "sub": (_bias,),
    "mul": (_scale, _channel_factors, _gate),
    "div": (_scale, _channel_factors),
    "quantize": (_requantize,),
    **dict.fromkeys(("max", "min"), (_bound,)),
    **dict.fromkeys(("gelu", "silu", "hard_swish"), (_activation,)),
}


def _is_affine(step: Product) -> bool:
    return step.epilogue.activation == "none" and step.epilogue.residual is None


def _with(step: Product, **changes: Any) -> Product:
    return replace(step, epilogue=replace(step.epilogue, **changes))


def _with_scaled_bias(step: Product, op: str, factor: Expression) -> Product | None:
    bias = step.epilogue.bias
    if bias is None:
        return step
    scaled = apply(op, load(bias), factor)
    return _with(step, bias=computed(scaled)) if can_fold(scaled.loads()) else None


def _per_channel(term: Expression) -> View | None:
    """What is loaded, as a vector, if it varies along its last axis only."""
    if term.op != "load" or any(term.value.strides[:-1]):
        return None
    view: View = term.value
    return View(view.buffer, view.shape[-1:], view.strides[-1:], view.offset)


def _per_element(step: Product, term: Expression) -> View | None:
    is_wide = term.op == "load" and term.value.data_type == "float32"
    return _with_unit_stride(step, term.value) if is_wide else None


def _with_unit_stride(step: Step, view: View) -> View | None:
    """The view as the step's kernel can address it for an output or a residual, if it can."""
    if view.is_whole:
        return View.of(view.buffer, view.shape)
    return view.by_rows() if isinstance(step, MatMul | Attention) else None
