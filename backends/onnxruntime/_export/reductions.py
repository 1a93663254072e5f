"""Reductions and scans."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from nnapi._graph.graph import Node
from nnapi._util.rounding import ceil_div
from nnapi.backends.onnxruntime._export.draft import Symbol, int64s, signed_carrier

# ONNX Runtime's reductions add one element after another, so their rounding error grows with the
# count. Longer sums are written out as pairwise summation.
LONGEST_NATIVE_SUM = 2**14
_LONGEST_NATIVE_SCAN, _SCAN_BLOCK = 128, 16
LARGEST_FLOAT = float(np.finfo(np.float32).max)


class _Reduction(NamedTuple):
    native: str
    combine: str
    before: Callable[[Symbol], Symbol] = lambda x: x
    after: Callable[[Symbol, int], Symbol] = lambda total, count: total


_REDUCTIONS = {
    "reduce_l1": _Reduction(
        "ReduceL1", "Add", lambda x: x if "uint" in x.data_type else x.apply("Abs")
    ),
    "reduce_l2": _Reduction("ReduceL2", "Add", lambda x: x * x, lambda y, _: y.apply("Sqrt")),
    "reduce_log_sum": _Reduction("ReduceLogSum", "Add", after=lambda y, _: y.apply("Log")),
    "reduce_mean": _Reduction("ReduceMean", "Add", after=lambda y, count: y / count),
    "reduce_product": _Reduction("ReduceProd", "Mul"),
    "reduce_sum": _Reduction("ReduceSum", "Add"),
    "reduce_sum_square": _Reduction("ReduceSumSquare", "Add", lambda x: x * x),
}


def _is_short(shape: Sequence[int], axes: Sequence[int]) -> bool:
    """Whether ONNX Runtime's own reduction is accurate enough for this many terms.

    Over the last axes it keeps a partial sum in each SIMD lane. Over other axes it keeps just one.
    """
    count = math.prod(shape[axis] for axis in axes)
    is_contiguous = count == math.prod(shape[min(axes, default=0) :])
    return count <= (LONGEST_NATIVE_SUM if is_contiguous else LONGEST_NATIVE_SUM // 8)


def _fold_pairwise(x: Symbol, combine: str, axis: int, length: int) -> Symbol:
    """Pairwise reduction: halve an axis until its length is 1.

    Integers wrap on overflow here, which they do not in ONNX Runtime's reductions.
    """
    odd_ones = []
    while length > 1:
        half = length // 2
        if length % 2:
            odd_ones.append(x.slice(axis, length - 1, length))
        x = x.slice(axis, 0, half).apply(combine, x.slice(axis, half, 2 * half))
        length = half
    for odd_one in odd_ones:
        x = x.apply(combine, odd_one)
    return x


def fold_axes(x: Symbol, combine: str, shape: Sequence[int], axes: Sequence[int]) -> Symbol:
    for axis in sorted(axes):
        x = _fold_pairwise(x, combine, axis, shape[axis])
    return x


def zero_or_nan(floats: Symbol) -> Symbol:
    """NaN where the input is NaN, and else 0.

    ONNX Runtime's maximum and minimum kernels drop NaN. Adding a sum of this puts it back.
    """
    return floats.apply("Clip", 0, 0)


def extreme(x: Symbol, which: str, axes: Sequence[int], *, keep: bool = False) -> Symbol:
    """The `Max` or `Min` along the axes."""
    if not axes:
        return x
    along, op = int64s(axes), f"Reduce{which}"
    if x.data_type == "float32":
        nans = zero_or_nan(x).apply("ReduceSum", along, keepdims=int(keep))
        return x.apply(op, along, keepdims=int(keep)) + nans
    result = _signed_order(x).apply(op, along, keepdims=int(keep))
    return (result + -(2**63) if x.data_type == "uint64" else result).cast(x.data_type)


def _signed_order(x: Symbol) -> Symbol:
    """An order-preserving cast to a signed type, for ONNX Runtime's lack of unsigned kernels."""
    if x.data_type == "uint64":
        return (x + 2**63).cast("int64")
    return x.cast("int64") if x.data_type == "uint32" else x


def _reduce(node: Node, input: Symbol) -> Symbol:
    reduction, shape, axes = _REDUCTIONS[node.op], node.inputs["input"].shape, node.options["axes"]
    count = math.prod(shape[axis] for axis in axes)
    if input.data_type == "float32" and axes and _is_short(shape, axes):
        keep = int(node.options["keep_dimensions"])
        return input.apply(reduction.native, int64s(axes), keepdims=keep)
    total = fold_axes(reduction.before(input), reduction.combine, shape, axes)
    return reduction.after(total, count).reshape(node.outputs[0].shape)


def _reduce_extreme(node: Node, input: Symbol) -> Symbol:
    which = node.op.removeprefix("reduce_").title()
    return extreme(input, which, node.options["axes"], keep=node.options["keep_dimensions"])


def _log_sum_exp(node: Node, input: Symbol) -> Symbol:
    shape, axes = node.inputs["input"].shape, node.options["axes"]
    if _is_short(shape, axes):
        keep = int(node.options["keep_dimensions"])
        return input.apply("ReduceLogSumExp", int64s(axes), keepdims=keep) if axes else input
    peak = input.apply("ReduceMax", int64s(axes)).apply("Clip", -LARGEST_FLOAT, LARGEST_FLOAT)
    total = fold_axes((input - peak).apply("Exp"), "Add", shape, axes)
    return (total.apply("Log") + peak).reshape(node.outputs[0].shape)


def _arg_extreme(node: Node, input: Symbol) -> Symbol:
    axis, keep = node.options["axis"], int(node.options["keep_dimensions"])
    op = "ArgMax" if node.op == "arg_max" else "ArgMin"
    position = _signed_order(input).apply(op, axis=axis, keepdims=keep)
    if input.data_type != "float32":
        return position
    nans = input.apply("IsNaN").cast("uint8")
    has_nan = nans.apply("ReduceMax", int64s([axis]), keepdims=keep).cast("bool")
    return position.replace(has_nan, nans.apply("ArgMax", axis=axis, keepdims=keep))


def _cumulative_sum(node: Node, input: Symbol) -> Symbol:
    shape, axis = node.outputs[0].shape, node.options["axis"]
    exclusive, reverse = int(node.options["exclusive"]), int(node.options["reversed"])
    if input.data_type != "float32" or shape[axis] <= _LONGEST_NATIVE_SCAN:
        carried = input.cast(signed_carrier(input.data_type))
        return carried.apply("CumSum", int64s(axis), exclusive=exclusive, reverse=reverse)
    rows = input.reshape([math.prod(shape[:axis]), shape[axis], -1])
    return _scan_in_blocks(rows, shape[axis], exclusive, reverse).reshape(shape)


def _scan_in_blocks(x: Symbol, length: int, exclusive: int, reverse: int) -> Symbol:
    """A blocked prefix sum along axis 1 of three, whose rounding error grows slowly.

    Each result is the running sum within its block, plus the totals of the earlier blocks.
    """
    if length <= _SCAN_BLOCK:
        return x.apply("CumSum", int64s(1), exclusive=exclusive, reverse=reverse)
    count = ceil_div(length, _SCAN_BLOCK)
    padded = x.apply("Pad", int64s([0, 0, 0, 0, count * _SCAN_BLOCK - length, 0]))
    blocks = padded.reshape([0, count, _SCAN_BLOCK, -1])
    totals = blocks.apply("ReduceSum", int64s([2]), keepdims=0)
    before = _scan_in_blocks(totals, count, 1, reverse).reshape([0, count, 1, -1])
    sums = blocks.apply("CumSum", int64s(2), exclusive=exclusive, reverse=reverse) + before
    return sums.reshape([0, count * _SCAN_BLOCK, -1]).slice(1, 0, length)


TRANSLATIONS: dict[str, Callable[..., Symbol]] = {
    **dict.fromkeys(_REDUCTIONS, _reduce),
    **dict.fromkeys(("reduce_max", "reduce_min"), _reduce_extreme),
    **dict.fromkeys(("arg_max", "arg_min"), _arg_extreme),
    "cumulative_sum": _cumulative_sum,
    "reduce_log_sum_exp": _log_sum_exp,
}
