"""Winograd's convolution, and the repair of tiles that hold an outlier."""

import numpy as np
import pytest

from nnapi._diff.tolerance import Judge
from nnapi._diff.trace import Trace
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


@pytest.mark.parametrize(
    ("shape", "taps", "outputs", "dilation", "padding", "ending"),
    [
        ((1, 1, 219, 64), 3, 64, 1, (1, 1), ""),
        ((1, 1, 330, 36), 4, 44, 2, (0, 7), "bias clamp"),
        ((2, 3, 153, 132), 5, 72, 1, (9, 0), "residual gelu"),
        ((1, 1, 961, 32), 7, 268, 12, (36, 36), "bias residual clamp"),
        ((1, 1, 243, 260), 11, 36, 3, (15, 15), "bias residual"),  # some lines are a run shorter
        ((1, 1, 190, 40), 16, 40, 1, (0, 0), "bias"),
    ],
)
@pytest.mark.parametrize("constant", [True, False])
def test_along_one_axis(case, shape, taps, outputs, dilation, padding, ending, constant):
    x, w = case.normal(*shape), case.normal(1, taps, shape[3], outputs, constant=constant)
    options = {"padding": [0, 0, *padding], "dilations": [1, dilation], **CHANNELS_LAST}
    y = finish(case, case.builder.conv2d(x, w, **options), ending)
    case.check(y, "conv_winograd_1d", atol=2e-5 * np.sqrt(taps * shape[3]))


@pytest.mark.parametrize("outlier", [1e5, 1e9, np.finfo(np.float32).min, np.inf, np.nan])
@pytest.mark.parametrize(("taps", "dilation", "channels"), [(3, 1, 64), (5, 3, 132)])
def test_an_outlier_on_a_line_stays_in_its_window(wasm_context, outlier, taps, dilation, channels):
    random = np.random.default_rng(0)
    signal = random.standard_normal((1, 1, 480, channels), np.float32)
    signal[:, :, 100:200] = 0
    weights = random.uniform(0.05, 0.1, (1, taps, channels, 140)) * random.choice([-1, 1], 140)
    reach, is_reached = taps // 2 * dilation, np.zeros(480, bool)
    for x in (0, 41, 82, 150, 243, 479):
        signal[0, 0, x, x % channels] = outlier
        window = np.arange(x - reach, x + reach + 1, dilation)
        is_reached[window[(window >= 0) & (window < 480)]] = True
    case = Case(wasm_context)
    w = case.given(weights.astype(np.float32), constant=True)
    options = {"padding": [0, 0, reach, reach], "dilations": [1, dilation], **CHANNELS_LAST}
    y = case.builder.conv2d(case.given(signal), w, **options)
    result = case.compute(finish(case, y, "bias residual"))[0, 0]
    expected = case.expected()[0, 0]
    assert "conv_winograd_1d" in case.kernels()
    np.testing.assert_allclose(result[~is_reached], expected[~is_reached], atol=4e-5, rtol=0)
    np.testing.assert_allclose(result[is_reached], expected[is_reached], rtol=1e-5)


@pytest.mark.parametrize("kind", ["heavy-tailed", "sparse"])
@pytest.mark.parametrize(("taps", "dilation", "channels"), [(7, 3, 32), (11, 7, 128)])
def test_the_diff_finds_no_fault_on_a_line_with_a_pruned_filter(
    case, kind, taps, dilation, channels
):
    random = np.random.default_rng(0)

    def sparse(share, *shape):
        return random.standard_normal(shape, np.float32) * (random.random(shape) < share)

    shape = (1, 4, 420, channels)
    signal = sparse(0.03, *shape) if kind == "sparse" else np.float32(random.standard_cauchy(shape))
    w = case.given(sparse(0.1, 1, taps, channels, 64), constant=True)
    y = case.builder.conv2d(case.given(signal), w, dilations=[1, dilation], **CHANNELS_LAST)
    result, graph = case.compute(y), case.graph._graph
    trace, output = Trace(graph, case.inputs), graph.outputs["y"]
    trace.arrays[output] = case.expected().astype(np.float32)
    assert "conv_winograd_1d" in case.kernels()
    assert not Judge(trace).wrong(trace.piece(graph.nodes), {output: result})
    assert Judge(trace).wrong(trace.piece(graph.nodes), {output: result * np.float32(1.001)})
