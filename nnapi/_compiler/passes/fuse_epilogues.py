"""Moves scaling, bias, batch norm, residual and activation into the matmul or conv before them."""

import math
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from nnapi._compiler.expression import Expression, apply, literal, load
from nnapi._compiler.passes.fold_constants import can_fold, recipe
from nnapi._compiler.passes.fusion import Fusion, reindex
from nnapi._compiler.program import Conv, Map, MatMul, Program
from nnapi._compiler.view import Buffer, View

Product: TypeAlias = MatMul | Conv

# Folded into weights or a bias, a factor outside this range might overflow or flush them.
_SAFE_FACTORS = (2.0**-40, 2.0**40)


def fuse_epilogues(program: Program) -> Program:
    fusion = Fusion(program)
    for position, step in enumerate(fusion.steps):
        if isinstance(step, Product) and step.output.is_whole:
            found = fusion.sole_reader(step)
            if found and (merged := _merged(step, *found[1:])):
                fusion.merge(position, found[0], merged)
    return fusion.result()


def _merged(step: Product, reader: Map, read: View) -> Product | None:
    moved = {}
    for view in (reader.output, *reader.inputs):
        new = reindex(view, read, step.output)
        if new is None or new.data_type != "float32":
            return None
        moved[view] = new
    output = _with_unit_stride(step, moved[reader.output])
    if output is None:
        return None
    absorbed = _absorb(step, reader.expression.with_views(moved.__getitem__), moved[read])
    return absorbed and replace(absorbed, output=output)


def _absorb(step: Product, expression: Expression, result: View) -> Product | None:
    """The step that gives the expression, where `result` stands for what the step gives now."""
    if expression.op == "load":
        return step if expression.value == result else None
    op, arguments = expression.op, expression.arguments
    if op in ("add", "mul") and result not in arguments[0].loads():
        arguments = arguments[::-1]
    if not arguments or any(result in other.loads() for other in arguments[1:]):
        return None
    inner = _absorb(step, arguments[0], result)
    if inner is None:
        return None
    if op in ("max", "min") and arguments[1].op == "literal":
        return _with_bound(inner, op, arguments[1].value)
    if inner.epilogue.activation != "none":
        return None
    if op == "gelu":
        return _with_epilogue(inner, activation="gelu")
    if inner.epilogue.residual is not None:
        return None
    if op in ("add", "sub") and arguments[1].op == "load":
        return _with_term(inner, op, arguments[1].value)
    if op in ("mul", "div") and arguments[1].op == "literal":
        return _with_scale(inner, op, arguments[1].value)
    if op in ("mul", "div") and arguments[1].op == "load":
        return _with_channel_factors(inner, op, arguments[1].value)
    return None


def _with_epilogue(step: Product, **changes: Any) -> Product:
    return replace(step, epilogue=replace(step.epilogue, **changes))


def _with_bound(step: Product, op: str, bound: float) -> Product | None:
    if step.epilogue.activation == "gelu" or math.isnan(bound):
        return None
    limit = max if op == "max" else min
    bounds = tuple([limit(each, bound) for each in step.epilogue.bounds])
    return _with_epilogue(step, activation="clamp", bounds=bounds)


def _with_term(step: Product, op: str, term: View) -> Product | None:
    bias, vector = step.epilogue.bias, _per_channel(term)
    if vector and can_fold([vector, bias] if bias else [vector]):
        total = apply(op, load(bias) if bias else 0, load(vector))
        return _with_epilogue(step, bias=_constant(total))
    if op == "sub":
        return None
    if vector and vector.is_whole and bias is None:
        return _with_epilogue(step, bias=vector)
    residual = _with_unit_stride(step, term)
    return residual and _with_epilogue(step, residual=residual)


def _with_scale(step: Product, op: str, factor: float) -> Product | None:
    scale = step.epilogue.scale
    if not are_safe_factors(factor):
        return None
    scale = scale * factor if op == "mul" else scale / factor
    scaled = _with_scaled_bias(step, op, literal(factor, "float32"))
    return _with_epilogue(scaled, scale=scale) if scaled and are_safe_factors(scale) else None


def _with_channel_factors(step: Product, op: str, factors: View) -> Product | None:
    """Fold a factor for each output channel into constant weights."""
    vector = _per_channel(factors)
    weights = step.b if isinstance(step, MatMul) else step.filter
    if not vector or weights.is_broadcast or not can_fold([weights, vector]):
        return None
    scaled = _with_scaled_bias(step, op, load(vector)) if are_safe_factors(vector.array()) else None
    if scaled is None:
        return None
    folded = _constant(apply(op, load(weights), load(vector.broadcast(weights.shape))))
    return (
        replace(scaled, b=folded) if isinstance(scaled, MatMul) else replace(scaled, filter=folded)
    )


def _with_scaled_bias(step: Product, op: str, factor: Expression) -> Product | None:
    bias = step.epilogue.bias
    if bias is None:
        return step
    scaled = apply(op, load(bias), factor)
    return _with_epilogue(step, bias=_constant(scaled)) if can_fold(scaled.loads()) else None


def are_safe_factors(factors: Any) -> bool:
    low, high = _SAFE_FACTORS
    return bool(np.all((low <= np.abs(factors)) & (np.abs(factors) <= high)))


def _constant(expression: Expression) -> View:
    view = expression.loads()[0]
    return View.of(Buffer("float32", view.size, recipe(expression, "float32")), view.shape)


def _per_channel(view: View) -> View | None:
    """The view as a vector, if it varies along its last axis only."""
    leading = zip(view.shape[:-1], view.strides[:-1], strict=True)
    if any(size > 1 and stride for size, stride in leading):
        return None
    return View(view.buffer, view.shape[-1:], view.strides[-1:], view.offset)


def _with_unit_stride(step: Product, view: View) -> View | None:
    """The view as the step's kernel can address it for an output or a residual, if it can."""
    if view.is_whole:
        return View.of(view.buffer, view.shape)
    if isinstance(step, Conv) or min(view.strides) < 0:
        return None
    if view.shape[-1] > 1 and view.strides[-1] != 1:
        return None
    return view._replace(strides=(*view.strides[:-1], 1))
