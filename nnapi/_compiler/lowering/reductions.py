"""Reductions, scans and normalizations."""

import math
from collections.abc import Callable, Sequence

from nnapi._compiler.expression import Expression, apply, load, select
from nnapi._compiler.lowering.emitter import Operands, Result, Rule, StepEmitter, along
from nnapi._compiler.program import Normalize, Reduce, ReduceKind, Scan, Softmax
from nnapi._compiler.view import View


def reduce(emitter: StepEmitter, kind: ReduceKind, terms: Result, axes: Sequence[int]) -> View:
    """The reduction in the compute type, with the axes kept at size 1."""
    if isinstance(terms, View) and terms.buffer.is_half and kind.startswith("arg"):
        terms = emitter.exactly(terms)  # since rounding makes ties
    view = emitter.map(terms) if isinstance(terms, Expression) else emitter.widen(terms)
    grouped = emitter.group(view, [axis for axis in view.memory_order() if axis in axes])
    outer, _, inner = grouped.view.shape
    output = View.new("int32" if kind.startswith("arg") else view.data_type, (outer, inner))
    return grouped.restore(emitter.emit(Reduce, output, kind=kind, input=grouped.view), 1)


def _reduction(
    kind: ReduceKind,
    before: Callable[[Expression], Expression] | None = None,
    after: str | None = None,
) -> Rule:
    def rule(emitter: StepEmitter, operands: Operands) -> Result:
        view, options = operands["input"], emitter.options
        axes = options["axes"] if "axes" in options else [options["axis"]]
        reduced = reduce(emitter, kind, before(load(view)) if before else view, axes)
        return apply(after, load(reduced)) if after else reduced

    return rule


def _log_sum_exp(emitter: StepEmitter, operands: Operands) -> Result:
    view, axes = operands["input"], emitter.options["axes"]
    peak = load(reduce(emitter, "max", view, axes))
    shift = select(apply("lt", apply("abs", peak), math.inf), peak, 0)  # inf - inf would be NaN
    total = reduce(emitter, "sum", apply("exp", load(view) - shift), axes)
    return apply("log", load(total)) + shift


def _cumulative_sum(emitter: StepEmitter, operands: Operands) -> Result:
    options = emitter.options
    grouped = emitter.group(emitter.widen(operands["input"]), [options["axis"]])
    output = View.new(grouped.view.data_type, grouped.view.shape)
    direction = {"exclusive": options["exclusive"], "reversed": options["reversed"]}
    return grouped.restore(emitter.emit(Scan, output, input=grouped.view, **direction))


def _by_rows(
    emitter: StepEmitter,
    step: type[Softmax | Normalize],
    view: View,
    axes: Sequence[int],
    **fields: object,
) -> View:
    grouped = emitter.group(emitter.widen(view), axes, innermost=True)
    rows = View.of(grouped.view.buffer, grouped.view.shape[:2])
    output = View.new("float32", rows.shape)
    return grouped.restore(emitter.emit(step, output, input=rows, **fields))


def _softmax(emitter: StepEmitter, operands: Operands) -> Result:
    return _by_rows(emitter, Softmax, operands["input"], [emitter.options["axis"]])


def _layer_normalization(emitter: StepEmitter, operands: Operands) -> Result:
    axes, epsilon = emitter.options["axes"], emitter.options["epsilon"]
    affine = {
        name: emitter.dense(emitter.widen(view), [view.size])
        for name, view in operands.items()
        if name != "input"
    }
    return _by_rows(emitter, Normalize, operands["input"], axes, epsilon=epsilon, **affine)


def _instance_normalization(emitter: StepEmitter, operands: Operands) -> Result:
    layout, epsilon = emitter.options["layout"], emitter.options["epsilon"]
    axes = [layout.index("h"), layout.index("w")]
    result = load(_by_rows(emitter, Normalize, operands["input"], axes, epsilon=epsilon))
    for name, op in (("scale", "mul"), ("bias", "add")):
        if name in operands:
            result = apply(op, result, load(along(operands[name], layout.index("c"), 4)))
    return result


def _batch_normalization(emitter: StepEmitter, operands: Operands) -> Result:
    """One map an operation, each of which a convolution before it can absorb.

    The mean is subtracted first: merged into the bias, it would cancel away accuracy.
    """
    view, axis = operands["input"], emitter.options["axis"]
    vectors = {k: load(along(v, axis, view.rank)) for k, v in operands.items() if k != "input"}
    deviation = apply("sqrt", vectors["variance"] + emitter.options["epsilon"])
    factor = emitter.map(apply("div", vectors.get("scale", 1), deviation))
    scaled = load(emitter.map(load(view) - vectors["mean"])) * load(factor)
    return load(emitter.map(scaled)) + vectors["bias"] if "bias" in vectors else scaled


RULES: dict[str, Rule] = {
    "arg_max": _reduction("arg_max"),
    "arg_min": _reduction("arg_min"),
    "reduce_l1": _reduction("sum", lambda x: apply("abs", x)),
    "reduce_l2": _reduction("sum", lambda x: x * x, "sqrt"),
    "reduce_log_sum": _reduction("sum", after="log"),
    "reduce_log_sum_exp": _log_sum_exp,
    "reduce_max": _reduction("max"),
    "reduce_mean": _reduction("mean"),
    "reduce_min": _reduction("min"),
    "reduce_product": _reduction("product"),
    "reduce_sum": _reduction("sum"),
    "reduce_sum_square": _reduction("sum", lambda x: x * x),
    "cumulative_sum": _cumulative_sum,
    "softmax": _softmax,
    "layer_normalization": _layer_normalization,
    "instance_normalization": _instance_normalization,
    "batch_normalization": _batch_normalization,
}
