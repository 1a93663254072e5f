"""Interval arithmetic: how far a node's results can move, given error bounds on its operands.

A radius is the half-width of the interval around an element. These are worst cases. An infinite
radius says that nothing is known of an element: it may have crossed a pole or a threshold, or
become NaN.
"""

import itertools
from collections.abc import Callable, Mapping
from functools import reduce

import numpy as np

from nnapi._diff.measure import distance
from nnapi._diff.tolerance.site import NORMALIZATIONS, PRODUCTS, RECURRENT, Site, spacing, widened
from nnapi._graph.data_types import FLOAT_TYPES, Array
from nnapi._graph.operators import indexing, movement

Radii = Mapping[str, Array]  # by operand; one that is left out is exact
Rule = Callable[[Site, Radii], Array | list[Array]]

_ADDENDS = ("c", "bias")
_PROBES = 4
_PROBE_MARGIN = 8
_POLES = {"div": "b", "reciprocal": "input", "pow": "a"}  # the operand that must keep clear of 0


def propagate(site: Site, radii: Radii) -> list[Array]:
    """A radius for each of the node's results."""
    op = site.node.op
    # Integers wrap and index, so one that is in doubt can lead anywhere.
    radii = {
        name: radius if site.operands[name].dtype.kind == "f" else _unknown_if(radius > 0)
        for name, radius in radii.items()
        if radius.any() or name == _POLES.get(op)  # even the sign of a zero is in doubt
    }
    if not radii or "indices" in radii:
        return [np.broadcast_to(np.inf if radii else 0.0, result.shape) for result in site.results]
    spread = _RULES.get(op, _corners)(site, radii)
    spreads = spread if isinstance(spread, list) else [spread] * len(site.results)
    return [
        np.broadcast_to(np.where(np.isnan(radius), np.inf, radius), result.shape)
        for radius, result in zip(spreads, site.results, strict=True)
    ]


def _unknown_if(condition: Array) -> Array:
    return np.where(condition, np.inf, 0.0)


def _total(site: Site, radii: Radii) -> Array:
    return reduce(np.add, radii.values())


def _over_result(site: Site, array: Array) -> Array:
    """An operand's elements, repeated for each result that they bear on."""
    shape = site.results[0].shape
    if site.node.op == "batch_normalization" and array.ndim < len(shape):
        return site.along(site.axes, array)
    if "zero_point" in site.operands:
        for axis, size in enumerate(shape):
            array = array.repeat(size // array.shape[axis], axis)
    return array


def _corners(site: Site, radii: Radii) -> Array:
    """For an element-wise function that is monotonic in each operand."""
    [centre] = site.evaluate()
    spread = reduce(np.add, (_over_result(site, _unknown_if(np.isinf(r))) for r in radii.values()))
    ends = {
        name: (site.operands[name] - radius, site.operands[name] + radius)
        for name, radius in radii.items()
        if site.operands[name].dtype.kind == "f"
    }
    for corner in itertools.product(*ends.values()):
        [moved] = site.evaluate(**dict(zip(ends, corner, strict=True)))
        spread = np.maximum(spread, distance(centre, moved))
    if (pole := _POLES.get(site.node.op, "")) in radii:
        spread = spread + _unknown_if(site.magnitude(pole) <= radii[pole])
    return spread


def _power(site: Site, radii: Radii) -> Array:
    """A negative base gives NaN for all but whole exponents."""
    return np.add(_corners(site, radii), _unknown_if((site.x < 0) & (radii.get("b", 0) > 0)))


def _tangent(site: Site, radii: Radii) -> Array:
    return np.add(_corners(site, radii), _unknown_if(np.abs(np.cos(site.x)) <= radii["input"]))


def _equality(site: Site, radii: Radii) -> Array:
    doubt = _total(site, radii)
    return (doubt > 0) & (distance(site.operands["a"], site.operands["b"]) <= doubt)


def _cast(site: Site, radii: Radii) -> Array:
    if site["data_type"] not in FLOAT_TYPES:
        return _corners(site, radii)
    radius = radii["input"]
    return np.where(radius > 0, radius + spacing(site.y + radius, site["data_type"]), 0)


def _where(site: Site, radii: Radii) -> Array:
    branches = (radii.get(name, 0.0) for name in ("true_value", "false_value"))
    return np.add(np.where(site.x, *branches), radii.get("condition", 0.0))


def _slope(limit: float) -> Rule:
    return lambda site, radii: limit * _total(site, radii)


def _through(op: str = "", **options: str) -> Rule:
    """For a node that moves its radii as it, or the operator `op`, moves data."""

    def rule(site: Site, radii: Radii) -> list[Array]:
        operands = {
            name: array if name == "indices" else radii.get(name, np.zeros(array.shape))
            for name, array in site.operands.items()
        }
        return site.apply(operands, op, value=0.0, **options)  # pad's value is exact

    return rule


def _product(site: Site, radii: Radii) -> Array:
    reach = {name: site.factor(name) for name in site.operands if name not in _ADDENDS}
    reach |= {name: reach[name] + radii[name] for name in reach.keys() & radii.keys()}
    terms = [reach | {name: radii[name]} for name in reach if name in radii]
    if addends := {name: radii[name] for name in _ADDENDS if name in radii}:
        terms.append({name: np.zeros_like(it) for name, it in reach.items()} | addends)
    return reduce(np.add, map(site.product, terms))


def _scatter_reduce(site: Site, radii: Radii) -> list[Array] | Array:
    if site["reduction"] == "mul":
        return _unknown_if(_through(reduction="max")(site, radii)[0] > 0)
    return _through(reduction="add" if site["reduction"] == "add" else "max")(site, radii)


def _growth(site: Site, radii: Radii) -> Array:
    """For a polynomial with positive coefficients, which moves most away from zero."""
    magnitude = np.abs(site.x.astype(float))
    [near], [far] = (site.apply({"input": it}) for it in (magnitude, magnitude + radii["input"]))
    return np.where(np.isinf(_through("reduce_max")(site, radii)[0]), np.inf, far - near)


def _log_sum(site: Site, radii: Radii) -> Array:
    [total], [doubt] = (site.apply({"input": it}, "reduce_sum") for it in (site.x, radii["input"]))
    return np.asarray(-np.log1p(-doubt / np.abs(total)))


def _arg_extreme(site: Site, radii: Radii) -> Array:
    x, radius = site.x.astype(float) * (1 if site.node.op == "arg_max" else -1), radii["input"]
    floor = np.max(x - radius, site.axes, keepdims=True)
    rivals = x + radius >= floor
    contested = (rivals.sum(site.axes) > 1) & (rivals & (radius > 0)).any(site.axes)
    return _unknown_if(contested | np.isinf(radius).any(site.axes)).reshape(site.results[0].shape)


def _softmax(site: Site, radii: Radii) -> Array:
    """A masked score is huge and so has a huge radius, yet it adds nothing to the sum."""
    x, radius = site.x - site.x.max(site.axes, keepdims=True), radii["input"]
    radius = np.where(np.isneginf(x), 0, radius)
    low, centre, high = np.exp(x - radius), np.exp(x), np.exp(x + radius)
    least, total, most = (it.sum(site.axes, keepdims=True) for it in (low, centre, high))
    return np.asarray(np.maximum(high / least - centre / total, centre / total - low / most))


def normalization_parameter(site: Site, parameter: Array) -> Array:
    channels = site.node.op == "instance_normalization"
    return site.along((site["layout"].index("c"),) if channels else site.axes, parameter)


def _normalization(site: Site, radii: Radii) -> Array:
    def mean(array: Array) -> Array:
        return np.asarray(array.mean(site.axes, keepdims=True))

    radius = radii.get("input", np.zeros(site.results[0].shape))
    centred = site.x - mean(site.x)
    deviation = np.sqrt(mean(centred**2) + site["epsilon"])
    slack = np.sqrt(mean(radius**2))  # the most that the deviation can change
    score = np.abs(centred) / deviation
    spread = (radius + mean(radius) + score * slack) / np.maximum(deviation - slack, 0)
    if "scale" in site.operands:
        scale_radius = radii.get("scale", np.zeros(site.operands["scale"].shape))
        spread *= normalization_parameter(site, site.magnitude("scale") + scale_radius)
        spread += score * normalization_parameter(site, scale_radius)
    if "bias" in radii:
        spread += normalization_parameter(site, radii["bias"])
    return np.asarray(spread)


def _probe(site: Site, radii: Radii) -> Array:
    """Estimate by random perturbation: worst-case bounds explode over a recurrence."""
    if any(np.isinf(radius).any() for radius in radii.values()):
        return np.array(np.inf)
    random, centre, largest = np.random.default_rng(0), site.evaluate(), 0.0
    for _ in range(_PROBES):
        nudged = {
            name: widened(site.operands[name]) + radius * random.normal(size=radius.shape)
            for name, radius in radii.items()
        }
        pairs = zip(centre, site.evaluate(**nudged), strict=True)
        largest = max(largest, *(distance(*pair).max() for pair in pairs))
    return np.array(_PROBE_MARGIN * largest)


_RULES: dict[str, Rule] = {
    **dict.fromkeys((*movement.OPERATORS, *indexing.OPERATORS, "resample2d"), _through()),
    **dict.fromkeys(("average_pool2d", "l2_pool2d", "max_pool2d", "cumulative_sum"), _through()),
    **dict.fromkeys(("reduce_sum", "reduce_mean", "reduce_l1", "reduce_l2"), _through()),
    **dict.fromkeys(("reduce_max", "reduce_min", "reduce_log_sum_exp"), _through("reduce_max")),
    **dict.fromkeys(("reduce_product", "reduce_sum_square"), _growth),
    **dict.fromkeys(("add", "sub", "abs", "neg", "identity", "sin", "cos"), _slope(1)),
    **dict.fromkeys(("gelu", "hard_swish"), _slope(1.5)),
    **dict.fromkeys(("equal", "not_equal"), _equality),
    **dict.fromkeys(("arg_max", "arg_min"), _arg_extreme),
    **dict.fromkeys(PRODUCTS, _product),
    **dict.fromkeys(NORMALIZATIONS, _normalization),
    **dict.fromkeys(RECURRENT, _probe),
    "reduce_log_sum": _log_sum,
    "cast": _cast,
    "pow": _power,
    "scatter_reduce": _scatter_reduce,
    "softmax": _softmax,
    "tan": _tangent,
    "where": _where,
}
