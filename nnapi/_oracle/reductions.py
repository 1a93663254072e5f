"""Reductions, scans, normalizations and matrix products."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nnapi._graph.data_types import Array, Shape
from nnapi._graph.graph import Node


def _sum(x: Array, axes: Shape) -> Any:
    return x.sum(axes, x.dtype, keepdims=True)


def _log_sum_exp(x: Array, axes: Shape) -> Any:
    peak = x.max(axes, keepdims=True)
    shift = np.where(np.isfinite(peak), peak, 0)
    return np.log(_sum(np.exp(x - shift), axes)) + shift


_REDUCTIONS: dict[str, Callable[[Array, Shape], Any]] = {
    "reduce_l1": lambda x, axes: _sum(np.abs(x), axes),
    "reduce_l2": lambda x, axes: np.sqrt(_sum(x * x, axes)),
    "reduce_log_sum": lambda x, axes: np.log(_sum(x, axes)),
    "reduce_log_sum_exp": _log_sum_exp,
    "reduce_max": np.max,
    "reduce_mean": np.mean,
    "reduce_min": np.min,
    "reduce_product": lambda x, axes: x.prod(axes, x.dtype),
    "reduce_sum": _sum,
    "reduce_sum_square": lambda x, axes: _sum(x * x, axes),
}


def _reduce(node: Node, input: Array) -> Any:
    return np.reshape(_REDUCTIONS[node.op](input, node.options["axes"]), node.outputs[0].shape)


def _arg_extreme(node: Node, input: Array) -> Any:
    find = input.argmax if node.op == "arg_max" else input.argmin
    return find(node.options["axis"], keepdims=node.options["keep_dimensions"])


def _cumulative_sum(node: Node, input: Array) -> Array:
    axis, order = node.options["axis"], -1 if node.options["reversed"] else 1
    sums = np.moveaxis(input, axis, 0)[::order].cumsum(0, input.dtype)
    if node.options["exclusive"]:
        sums = np.concatenate([np.zeros_like(sums[:1]), sums[:-1]])
    return np.moveaxis(sums[::order], 0, axis)


def _softmax(node: Node, input: Array) -> Any:
    axes = (node.options["axis"],)
    powers = np.exp(input - input.max(axes, keepdims=True))
    return powers / _sum(powers, axes)


def _normalize(node: Node, x: Array, axes: Shape, along: Shape, given: dict[str, Array]) -> Any:
    """Statistics are taken over `axes` unless given. What is given lies `along` those axes."""
    shape = [size if axis in along else 1 for axis, size in enumerate(x.shape)]
    terms = {name: it.transpose(np.argsort(along)).reshape(shape) for name, it in given.items()}
    if "mean" not in terms:
        terms |= {"mean": x.mean(axes, keepdims=True), "variance": x.var(axes, keepdims=True)}
    standard = (x - terms["mean"]) / np.sqrt(terms["variance"] + node.options["epsilon"])
    return standard * terms.get("scale", 1) + terms.get("bias", 0)


def _instance_normalization(node: Node, input: Array, **given: Array) -> Any:
    channels, *spatial = map(node.options["layout"].index, "chw")
    return _normalize(node, input, tuple(spatial), (channels,), given)


def _gemm(node: Node, a: Array, b: Array, c: Array | float = 0) -> Any:
    options = node.options
    product = (a.T if options["a_transpose"] else a) @ (b.T if options["b_transpose"] else b)
    return options["alpha"] * product + options["beta"] * c


FORMULAS: dict[str, Callable[..., Array]] = {
    **dict.fromkeys(_REDUCTIONS, _reduce),
    **dict.fromkeys(("arg_max", "arg_min"), _arg_extreme),
    "batch_normalization": lambda node, input, **given: _normalize(
        node, input, (), (node.options["axis"],), given
    ),
    "cumulative_sum": _cumulative_sum,
    "gemm": _gemm,
    "instance_normalization": _instance_normalization,
    "layer_normalization": lambda node, input, **given: _normalize(
        node, input, node.options["axes"], node.options["axes"], given
    ),
    "matmul": lambda node, a, b: a @ b,
    "softmax": _softmax,
}
