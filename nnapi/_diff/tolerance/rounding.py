"""How far two sound implementations of a node may be apart, given the very same operands.

Each bound follows the magnitudes that the operator rounds, which are not those of its result
where terms cancel. An operator with no rule here must be exact.
"""

from collections.abc import Callable

import numpy as np

from nnapi._diff.measure import finite_magnitude
from nnapi._diff.tolerance.propagation import normalization_parameter, propagate
from nnapi._diff.tolerance.site import (
    NORMALIZATIONS,
    RECURRENT,
    TINY,
    UNIT,
    Site,
    spacing,
    summing_units,
)
from nnapi._graph.data_types import FLOAT_TYPES, Array

Rule = Callable[[Site], Array | float | None]  # None: exact

_ARITHMETIC = 8 * UNIT  # WGSL allows a division 2.5 ULP
_FUNCTION = 64 * UNIT  # polynomial approximations
_DEVIATIONS = 7  # standard deviations: more than any element of a large tensor reaches by chance
_WINOGRAD = 128 * UNIT
_WINOGRAD_REACH = 5  # F(4, 3) mixes the inputs of outputs this far apart, and F(6, 3) too
_MAX_DRIFT = 8192 * UNIT  # half of 0.1%, so that a bias of that size is still caught


def rounding_error(site: Site) -> list[Array]:
    """A bound for each of the node's results."""
    data_type = site.node.outputs[0].data_type
    is_float = data_type in FLOAT_TYPES
    rule = (_FLOAT_RULES if is_float else _INTEGER_RULES).get(site.node.op)
    bound = rule(site) if rule else None
    if bound is None:
        return [np.broadcast_to(0.0, result.shape) for result in site.results]
    # NaN comes of a NaN operand, whose result must be NaN too.
    bound = np.fmax(bound, 0) + (16 * TINY if is_float else 0)
    bounds = [np.broadcast_to(bound, result.shape) for result in site.results]
    if data_type == "float16":
        pairs = zip(bounds, site.results, strict=True)
        return [it + spacing(finite_magnitude(result) + it, data_type) for it, result in pairs]
    return bounds


def _relative(units: float) -> Rule:
    return lambda site: units * site.y


def _function(floor: Callable[[Site], Array | float]) -> Rule:
    """For a function whose usual formulas have an absolute error too, in proportion to `floor`."""
    return lambda site: _FUNCTION * site.y + _ARITHMETIC * finite_magnitude(np.asarray(floor(site)))


def _affine(site: Site) -> Array:
    return _ARITHMETIC * (finite_magnitude(site["alpha"] * site.x) + float(abs(site["beta"])))


def _drift(site: Site) -> float:
    """Systematic error: equal terms all round the same way, so their errors do not cancel."""
    return min(site.terms * UNIT / 4, _MAX_DRIFT)


def _sum_error(site: Site, magnitudes: Array) -> Array:
    return summing_units(site.terms) * magnitudes + _drift(site) * site.y + site.terms * TINY


def _sum(site: Site) -> Array:
    return _sum_error(site, site.apply({"input": np.abs(site.x)})[0])


def _root_of_squares(site: Site) -> Array:
    return np.add(_sum_error(site, site.y), np.sqrt(site.terms * TINY))


def _magnitudes_summed(site: Site) -> Array:
    return site.product({name: site.factor(name) for name in site.operands})


def _matrix_product(site: Site) -> Array:
    bound = _sum_error(site, _magnitudes_summed(site))
    if not site.node.may_quantize:
        return bound
    # The roundings of a row are independent, unless its elements are equal.
    half_step = site.factor("a").max(-1, keepdims=True) / 254
    b = np.asarray(site.operands["b"], np.float32)
    spread = _DEVIATIONS * np.sqrt(np.einsum("...kn,...kn->...n", b, b) / 3) + np.abs(b.sum(-2))
    return np.asarray(bound + half_step * spread[..., None, :])


def _scatter_reduce(site: Site) -> Array | None:
    """The updates of a row may come in any order."""
    magnitudes = {**site.operands, **{it: site.magnitude(it) for it in ("input", "updates")}}
    if site["reduction"] == "add":
        return _sum_error(site, site.apply(magnitudes)[0])
    if site["reduction"] != "mul":
        return None
    ones = {**magnitudes, **{it: np.ones_like(magnitudes[it]) for it in ("input", "updates")}}
    [counts] = site.apply(ones, reduction="add")
    large = {**magnitudes, **{it: np.maximum(magnitudes[it], 1) for it in ("input", "updates")}}
    return _product_error(site, counts, site.apply(large)[0])


def _convolution(site: Site) -> Array | float:
    if not np.isfinite(site.operands["filter"]).all():
        return np.inf  # padding may be multiplied by it, or skipped
    magnitudes = _magnitudes_summed(site)
    bound = _sum_error(site, magnitudes)
    kernel = dict(zip(site["filter_layout"], site.operands["filter"].shape, strict=True))
    if kernel["h"] == kernel["w"] == 1:
        return bound
    # Winograd's transforms spread each rounding error over a tile of outputs, and each NaN too.
    # The outputs of a tile share inputs, so they lie a dilation apart.
    nearby = np.where(np.isnan(magnitudes), np.inf, magnitudes).astype(np.float32)
    for name, dilation in zip("hw", site["dilations"], strict=True):
        axis = site["input_layout"].index(name)
        source = np.moveaxis(nearby.copy(), axis, 0)
        target = np.moveaxis(nearby, axis, 0)
        for shift in range(dilation, _WINOGRAD_REACH * dilation + 1, dilation):
            np.maximum(target[shift:], source[:-shift], out=target[shift:])
            np.maximum(target[:-shift], source[shift:], out=target[:-shift])
    return np.asarray(bound + _WINOGRAD * nearby)


def _product_of_elements(site: Site) -> Array:
    return _product_error(site, site.terms, site.apply({"input": np.maximum(np.abs(site.x), 1)})[0])


def _product_error(site: Site, terms: Array | int, largest: Array) -> Array:
    """In some order of multiplication, a partial product may overflow or underflow."""
    may_overflow = largest > np.finfo(np.float32).max
    return np.where(may_overflow, np.inf, (terms + 8) * 2 * UNIT * site.y + TINY * largest)


def _nudged(site: Site, units: float) -> Array:
    """What errors of that relative size in the first operand would do."""
    return propagate(site, {"input": units * finite_magnitude(site.x)})[0]


def _logarithm_of_sum(site: Site) -> Array:
    """The sum's relative error becomes an absolute one. Exponentials cannot cancel."""
    units = summing_units(site.terms)
    relative = _nudged(site, units) if site.node.op == "reduce_log_sum" else units
    return np.asarray(relative + _drift(site) + _FUNCTION * (1 + site.y))


def _softmax(site: Site) -> Array:
    exponent = np.abs(np.log(site.y + TINY))
    return np.add(_sum_error(site, site.y), site.y * (_FUNCTION + _ARITHMETIC * exponent))


def _normalization(site: Site) -> Array:
    magnitude = finite_magnitude(site.x)
    mean_error = summing_units(site.terms) * magnitude.mean(site.axes, keepdims=True)
    [spread] = propagate(site, {"input": mean_error + _ARITHMETIC * magnitude})
    bias = normalization_parameter(site, site.magnitude("bias")) if "bias" in site.operands else 0
    bound = spread + _sum_error(site, site.y) + _ARITHMETIC * bias
    return np.where(np.isnan(site.results[0]), 0, bound)


def _batch_normalization(site: Site) -> Array:
    """It may well be computed as `x * factor + (bias - mean * factor)`."""
    magnitudes = {name: site.magnitude(name) for name in site.operands if name != "variance"}
    [largest] = site.evaluate(**magnitudes | {"mean": -magnitudes["mean"]})
    return 4 * _ARITHMETIC * largest


def _resample(site: Site) -> Array | None:
    """The weights come of float32 coordinates, whose error grows along the axis."""
    if site["mode"] != "linear":
        return None
    length = max(site.x.shape[axis] for axis in site["axes"])
    largest = np.abs(site.x).max(site["axes"], keepdims=True)
    # Whether a neighbour of weight zero passes on its NaN or infinity is left open.
    return np.where(np.isfinite(largest), _ARITHMETIC * (2 + length) * largest, np.inf)


def _recurrent(site: Site) -> Array | float:
    if any(np.isinf(array).any() for array in site.operands.values()):
        return np.inf  # whether the NaN of two infinities gets through a gate is left open
    units = summing_units(site["hidden_size"] + site.x.shape[-1])
    radii = {name: units * finite_magnitude(array) for name, array in site.operands.items()}
    largest = max(finite_magnitude(result).max() for result in site.results)
    return np.asarray(propagate(site, radii)[0].max() + _FUNCTION * (1 + largest))


_FLOAT_RULES: dict[str, Rule] = {
    **dict.fromkeys(("add", "sub", "mul", "leaky_relu", "prelu"), _relative(4 * UNIT)),
    **dict.fromkeys(("div", "reciprocal", "sqrt", "dequantize_linear"), _relative(_ARITHMETIC)),
    "softsign": _relative(2 * _ARITHMETIC),
    **dict.fromkeys(("linear", "hard_sigmoid"), _affine),
    **dict.fromkeys(("erf", "log", "sigmoid", "softplus", "tanh"), _function(lambda site: 1.0)),
    **dict.fromkeys(("gelu", "hard_swish", "sin", "cos"), _function(lambda site: site.x)),
    "elu": _function(lambda site: site["alpha"]),
    "exp": _function(lambda site: site.y * site.x),
    "pow": _function(lambda site: site.y * np.log(site.y)),
    "tan": _function(lambda site: site.x * (1 + site.y**2)),
    **dict.fromkeys(("reduce_sum", "reduce_mean", "cumulative_sum", "average_pool2d"), _sum),
    **dict.fromkeys(("reduce_l1", "reduce_sum_square"), lambda site: _sum_error(site, site.y)),
    **dict.fromkeys(("reduce_l2", "l2_pool2d"), _root_of_squares),
    "reduce_product": _product_of_elements,
    **dict.fromkeys(("reduce_log_sum", "reduce_log_sum_exp"), _logarithm_of_sum),
    **dict.fromkeys(("matmul", "gemm"), _matrix_product),
    **dict.fromkeys(("conv2d", "conv_transpose2d"), _convolution),
    **dict.fromkeys(NORMALIZATIONS, _normalization),
    **dict.fromkeys(RECURRENT, _recurrent),
    "batch_normalization": _batch_normalization,
    "resample2d": _resample,
    "scatter_reduce": _scatter_reduce,
    "softmax": _softmax,
}

_INTEGER_RULES: dict[str, Rule] = {
    "quantize_linear": lambda site: _nudged(site, _ARITHMETIC),
    "resample2d": lambda site: 1.0 if site["mode"] == "linear" else None,
}
