"""Winograd's convolution, and the repair of tiles that hold an outlier."""

import numpy as np
import pytest

from support.wasm import CHANNELS_LAST, Case, finish


@pytest.mark.parametrize(
    ("shape", "outputs", "padding", "ending", "tile"),
    [
        ((1, 7, 7, 32), 36, [1, 1, 1, 1], "bias clamp", 2),
        ((1, 9, 12, 100), 32, [0, 2, 1, 0], "residual gelu", 2),
        ((2, 17, 19, 68), 72, [1, 1, 1, 1], "bias residual clamp", 4),
        ((1, 24, 22, 32), 32, [5, 0, 0, 6], "", 4),
        ((1, 99, 90, 32), 40, [0, 0, 0, 0], "bias clamp", 4),  # several slabs
    ],
)
def test_winograd(case, shape, outputs, padding, ending, tile):
    x, w = case.normal(*shape), case.normal(3, 3, shape[3], outputs, constant=True)
    y = finish(case, case.builder.conv2d(x, w, padding=padding, **CHANNELS_LAST), ending)
    typical = np.sqrt(9 * shape[3])
    case.check(y, f"conv_winograd_{tile}x{tile}", atol=2e-5 * typical)


@pytest.mark.parametrize(("side", "tile"), [(8, 2), (24, 4)])
def test_a_filter_that_is_not_constant_is_transformed_in_the_run(case, side, tile):
    x, w = case.normal(1, side, side, 36), case.normal(3, 3, 36, 40)
    y = case.builder.conv2d(x, w, padding=[1, 1, 1, 1], **CHANNELS_LAST)
    case.check(y, f"conv_winograd_{tile}x{tile}", atol=4e-4)


@pytest.mark.parametrize("outlier", [1e9, np.finfo(np.float32).min, np.inf, np.nan])
@pytest.mark.parametrize(("side", "channels", "tile"), [(9, 132, 2), (23, 32, 4)])
def test_an_outlier_stays_in_its_window(wasm_context, outlier, side, channels, tile):
    random = np.random.default_rng(0)
    image = random.standard_normal((1, side, side, channels), np.float32)
    image[:, :, -4:] = 0  # beside which an outlier has nothing to be compared with
    weights = random.uniform(0.05, 0.1, (3, 3, channels, 36)) * random.choice([-1, 1], 36)
    is_reached = np.zeros((side, side), bool)
    for y, x, channel in [(0, 0, 0), (4, 3, channels - 1), (side - 1, side - 2, 5)]:
        image[0, y, x, channel] = outlier
        is_reached[max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2] = True
    case = Case(wasm_context)
    w = case.given(weights.astype(np.float32), constant=True)
    y = case.builder.conv2d(case.given(image), w, padding=[1, 1, 1, 1], **CHANNELS_LAST)
    result = case.compute(finish(case, y, "bias residual"))[0]
    expected = case.expected()[0]
    assert f"conv_winograd_{tile}x{tile}" in case.kernels()
    np.testing.assert_allclose(result[~is_reached], expected[~is_reached], atol=1e-4, rtol=0)
    np.testing.assert_allclose(result[is_reached], expected[is_reached], rtol=1e-5)
