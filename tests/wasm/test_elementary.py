"""Functions of float32, over the whole range of its bit patterns."""

import numpy as np
import pytest

SIZES = np.array([0, 1e-45, 0.5, 1, 2, 3, 2**24 - 1, 2**24, 3e38, np.inf, np.nan], np.float32)
SPECIAL = np.concatenate([SIZES, -SIZES])
SAMPLES = np.concatenate(
    [
        SPECIAL,
        np.arange(0, 2**32, 65_521, np.uint64).astype(np.uint32).view(np.float32),
        np.linspace(-110, 110, 30_001, dtype=np.float32),
        np.linspace(-4, 4, 30_001, dtype=np.float32),
        (np.arange(1, 2000) ** 2 * np.pi / 2).astype(np.float32),
    ]
)


def assert_within(actual, exact, ulps):
    with np.errstate(over="ignore", invalid="ignore"):
        expected = exact.astype(np.float32)
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(actual[~finite], expected[~finite])
    spacing = np.spacing(np.minimum(np.abs(expected[finite]), 3e38)).astype(np.float64)
    assert np.max(np.abs(actual[finite] - exact[finite]) / spacing) <= ulps


@pytest.mark.parametrize(
    ("op", "ulps"),
    {
        **{"sin": 0.6, "cos": 0.6, "tan": 0.6, "sqrt": 0.5, "round_even": 0},
        **{"exp": 2, "log": 2, "elu": 3, "tanh": 4, "sigmoid": 4, "softplus": 4},
        **{"erf": 4, "gelu": 12},
    }.items(),
)
def test_accuracy(case, op, ulps):
    actual = case.compute(getattr(case.builder, op)(case.given(SAMPLES)))
    assert_within(actual, case.expected(), ulps)


def test_gelu_after_a_float16_product_is_off_by_little_more_than_its_rounding(case):
    every = np.arange(0x7C00, dtype=np.uint16).view(np.float16)
    x = case.given(np.concatenate([every, -every])[:, None])
    actual = case.compute(case.builder.gelu(x @ case.given(np.ones((1, 1), np.float16), True)))
    exact = case.expected()
    assert "matmul_float16" in case.kernels()
    spacing = np.spacing(np.abs(exact).clip(max=2**15).astype(np.float16)).astype(np.float64)
    assert np.max(np.abs(actual - exact) / spacing) <= 0.55


def test_pow(case):
    bases = np.concatenate([SPECIAL, SAMPLES[::400], np.linspace(0.99, 1.01, 50, dtype=np.float32)])
    powers = np.concatenate([SPECIAL, np.arange(-40, 40, 0.75, np.float32), [np.float32(7001)]])
    actual = case.compute(case.builder.pow(case.given(bases[:, None]), case.given(powers)))
    expected = case.expected()
    assert_within(actual, expected, 0.6)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(actual[numbers]), np.signbit(expected[numbers]))


def test_every_float16_widens_exactly(case):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    actual = case.compute(case.builder.cast(case.given(halves), "float32"))
    np.testing.assert_array_equal(actual, halves.astype(np.float32))


def test_float16_rounds_to_nearest_even(case):
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = (halves + np.append(halves[1:], np.float32(65536))) / 2
    values = np.concatenate([SAMPLES, -ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    actual = case.compute(case.builder.cast(case.given(values), "float16"))
    with np.errstate(over="ignore", invalid="ignore"):
        np.testing.assert_array_equal(actual, values.astype(np.float16))
