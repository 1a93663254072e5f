"""The shaders' own functions, over the whole range of float32."""

import math

import numpy as np
import pytest

from support.webgpu import build

TINY = np.finfo(np.float32).tiny
SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 2.0, -2.0, 3.0, -3.0, np.inf, -np.inf, np.nan]
erfc = np.vectorize(math.erfc)


def samples(seed):
    """Of every magnitude, of everyday sizes and close to 1."""
    random = np.random.default_rng(seed)
    anywhere = 2 ** random.uniform(-126, 127.9, 8000) * random.choice([-1, 1], 8000)
    nearby = [random.normal(0, 3, 8000), random.uniform(-90, 90, 8000), random.normal(1, 0.1, 8000)]
    return np.concatenate([anywhere, *nearby, SPECIAL]).astype(np.float32)


def run(context, function, *arrays):
    graph, inputs = build(context, function, *arrays)
    return context.compute(graph, inputs)["y"]


def assert_within(actual, exact, ulps):
    """Of the correctly rounded result. A subnormal one may be flushed."""
    expected = exact.astype(np.float32)
    is_normal = np.isfinite(expected) & (np.abs(expected) >= TINY)
    distance = actual.view(np.int32).astype(np.int64) - expected.view(np.int32)
    assert np.abs(distance[is_normal]).max() <= ulps
    np.testing.assert_allclose(actual[~is_normal], expected[~is_normal], rtol=0, atol=TINY)


@pytest.fixture(autouse=True)
def _no_floating_point_warnings():
    with np.errstate(all="ignore"):
        yield


UNARY = {
    "sqrt": (np.sqrt, 0),
    "reciprocal": (np.reciprocal, 0),
    "exp": (np.exp, 1),
    "log": (np.log, 1),
    "sin": (np.sin, 2),
    "cos": (np.cos, 2),
    "tan": (np.tan, 4),
    "tanh": (np.tanh, 3),
    "erf": (np.vectorize(math.erf), 3),
    "sigmoid": (lambda x: 1 / (1 + np.exp(-x)), 3),
    "gelu": (lambda x: x * erfc(-x / math.sqrt(2)) / 2, 8),
    "elu": (lambda x: np.where(x > 0, x, np.expm1(x)), 2),
    "softplus": (lambda x: np.logaddexp(x, 0), 3),
}


@pytest.mark.parametrize("name", UNARY)
def test_unary(gpu, name):
    formula, ulps = UNARY[name]
    x = samples(0)
    actual = run(gpu, lambda builder, x: getattr(builder, name)(x), x)
    assert_within(actual, formula(x.astype(np.float64)), ulps)


@pytest.mark.parametrize(("name", "formula", "ulps"), [("div", np.divide, 0), ("pow", np.power, 6)])
def test_binary(gpu, name, formula, ulps):
    left, right = (grid.ravel().astype(np.float32) for grid in np.meshgrid(SPECIAL, SPECIAL))
    x = np.concatenate([samples(1), samples(2), samples(3), left])
    shuffled = np.random.default_rng(4).permutation(samples(5))
    y = np.concatenate([samples(6), shuffled, np.round(shuffled), right])
    actual = run(gpu, lambda builder, x, y: getattr(builder, name)(x, y), x, y)
    assert_within(actual, formula(x.astype(np.float64), y), ulps)


def test_every_float16_widens_exactly(gpu):
    halves = np.arange(2**16).astype(np.uint16).view(np.float16)
    actual = run(gpu, lambda builder, x: builder.cast(x, "float32"), halves)
    np.testing.assert_array_equal(actual, halves.astype(np.float32))


def test_float16_rounds_to_nearest_even_at_every_midpoint(gpu):
    halves = np.arange(0x7C00).astype(np.uint16).view(np.float16).astype(np.float32)
    middles = (halves + np.append(halves[1:], np.float32(65536))) / 2
    x = np.concatenate([middles, np.nextafter(middles, 0), -np.nextafter(middles, np.inf)])
    actual = run(gpu, lambda builder, x: builder.cast(x, "float16"), x)
    np.testing.assert_array_equal(actual.view(np.uint16), x.astype(np.float16).view(np.uint16))


def test_the_compiler_may_not_simplify_infinities_away(gpu):
    x = np.array([np.inf, 1e30, 1.0], np.float32)
    actual = run(gpu, lambda builder, x: (x - x) + ((x + 1) - x), x)
    np.testing.assert_array_equal(actual, [np.nan, 0, 1])


@pytest.mark.parametrize("size", [3, 1024])
def test_nor_in_a_shader_that_mesa_would_specialise_on_its_uniforms(gpu, size):
    x = np.resize(np.array([np.inf, np.nan, 1.0], np.float32), size)
    for function in (lambda b, x: b.hard_swish(x - x), lambda b, x: b.hard_swish(x * 0)):
        np.testing.assert_array_equal(run(gpu, function, x), np.resize([np.nan, np.nan, 0], size))
