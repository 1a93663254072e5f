"""Cases for unary, binary and logical operators."""

import numpy as np

from nnapi._conform.generated.family import FLOAT32, ONE_OF_EACH_WIDTH, Family, Outputs
from nnapi._conform.generated.samples import SHAPES, Sampler, edge_values

family = Family()

_UNARY = (
    *("abs", "ceil", "clamp", "cos", "elu", "erf", "exp", "floor", "gelu", "hard_sigmoid"),
    *("hard_swish", "identity", "is_infinite", "is_nan", "leaky_relu", "linear", "log"),
    *("logical_not", "neg", "reciprocal", "relu", "round_even", "sigmoid", "sign", "sin"),
    *("softplus", "softsign", "sqrt", "tan", "tanh"),
)
_BINARY = (
    *("add", "sub", "mul", "div", "max", "min", "pow", "prelu"),
    *("equal", "not_equal", "greater", "greater_or_equal", "lesser", "lesser_or_equal"),
    *("logical_and", "logical_or", "logical_xor"),
)
_OPTIONS: dict[str, dict[str, float]] = {
    "clamp": {"min_value": 2, "max_value": 100},
    "elu": {"alpha": -1.5},
    "hard_sigmoid": {"alpha": 0.3, "beta": 0.4},
    "leaky_relu": {"alpha": 1.25},
    "linear": {"alpha": -0.7, "beta": 0.2},
}
# Here the formula gives NaN and its limit a number, and the specification does not choose.
_UNDEFINED_AT = {"gelu": [-np.inf], "hard_swish": [-np.inf], "softsign": [-np.inf, np.inf]}


@family.add(*_UNARY)
def edge_and_ordinary_values(s: Sampler) -> Outputs:
    edges = edge_values(s.data_type)
    edges = edges[~np.isin(edges, _UNDEFINED_AT.get(s.operator, []))]
    values = np.concatenate([edges, s.array([1000], spread=3), edges[::-1]])
    return s.call(s.given(values), **_OPTIONS.get(s.operator, {}))


@family.add("exp", "log", "reciprocal", "sigmoid", "softplus", "sqrt", "tanh", types=FLOAT32)
def across_magnitudes(s: Sampler) -> Outputs:
    sizes = np.concatenate([np.geomspace(1e-30, 1e30, 301), np.linspace(0.9, 1.1, 101)])
    return s.call(s.given([sizes, -sizes]))


@family.add("round_even", "ceil", "floor")
def halves_and_their_neighbours(s: Sampler) -> Outputs:
    whole = 2.0 ** np.finfo(s.data_type).nmant
    halves = np.array([*np.arange(0.5, 9), whole - 0.5, whole - 1.5, whole + 1], s.data_type)
    near = np.stack([halves, np.nextafter(halves, -halves), np.nextafter(halves, 2 * halves)])
    return s.call(s.given([near, -near]))


@family.add(*_BINARY)
def every_pair_of_edge_values(s: Sampler) -> Outputs:
    edges = edge_values(s.data_type)
    if s.operator == "prelu" and s.is_float:  # the formula multiplies the slope by zero
        return s.call(s.given(edges[:, None]), s.given(edges[np.isfinite(edges)]))
    values = np.concatenate([edges, s.array([14], spread=3)])
    return s.call(s.given(values[:, None]), s.given(values))


@family.add("div", "pow", types=("float32", "int32", "uint64"))
def constant_second_operand(s: Sampler) -> Outputs:
    """Compilers like to treat these numbers specially."""
    numbers = (0, 1, 2, 3) if s.data_type == "uint64" else (-2, -1, 0, 1, 2, 3)
    x = s.given(edge_values(s.data_type))
    return [s.call(x, s.fixed(number)) for number in numbers]


@family.add("add", "div", "greater", "max", "pow", types=("float16", "int8", "uint64"))
def constant_operands(s: Sampler) -> Outputs:
    edges = edge_values(s.data_type)
    return s.call(s.fixed(edges[:, None]), s.fixed(edges))


@family.add("clamp")
def absent_and_extreme_bounds(s: Sampler) -> Outputs:
    x = s.given(edge_values(s.data_type))
    return [
        s.call(x, min_value=1),
        s.call(x, min_value=np.nan, max_value=2**53 + 1),
        s.call(x, min_value=-1e30, max_value=np.inf),
    ]


@family.add("where")
def any_nonzero_condition(s: Sampler) -> Outputs:
    condition = s.given(s.random.choice([0, 0, 1, 2, 128, 255], (7, 1, 9)), "uint8")
    return s.call(condition, s.given(s.edges((5, 9))), s.given(s.edges((7, 5, 1))))


@family.add("sub", types=ONE_OF_EACH_WIDTH, also_variable=True)
def broadcast_at_every_rank(s: Sampler) -> Outputs:
    def alternate(shape: tuple[int, ...], phase: int) -> list[int]:
        return [size if axis % 2 == phase else 1 for axis, size in enumerate(shape)]

    shapes = [*SHAPES[:4], (2, 3, 2, 3, 2, 3, 2, 3)]
    return [s.call(s.input(*alternate(it, 0)), s.weight(*alternate(it, 1)[1:])) for it in shapes]


@family.add("abs", "is_nan", "tanh", types=FLOAT32)
def every_rank(s: Sampler) -> Outputs:
    return [s.call(s.given(s.edges(shape))) for shape in SHAPES]


@family.add("add", "lesser", types=ONE_OF_EACH_WIDTH)
def across_vectors_and_threads(s: Sampler) -> Outputs:
    flat = [s.call(s.input(size), s.input(size)) for size in (1, 3, 17, 257, 70_001)]
    return [*flat, s.call(s.input(263, 131), s.input(131)), s.call(s.input(263, 1), s.input(131))]
