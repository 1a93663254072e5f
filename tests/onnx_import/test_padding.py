"""Padded graphs give what exact ones do, whatever their padding holds."""

import numpy as np
import pytest

import nnapi
from nnapi._onnx.stages import device
from support.onnx_models import assert_same, normal, parse, reference

# `x` is [n, 4] and `z` is [m, 4], for counts that the data decides. `row` is `x` as [1, 4, n].
PRELUDE = """g (float[40,4] all, bool[40] pick, bool[40] other) => (float[] y)
    <int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] back = {-1},
     int64[1] end = {9999}, int64[1] start = {-9999}, int64 i0 = {0}, int64 i1 = {1}> {
    x = Compress<axis=0>(all, pick)
    z = Compress<axis=0>(all, other)
    xt = Transpose(x)
    row = Unsqueeze(xt, zero)
    n = Shape<end=1>(x)
    m = Shape<end=1>(z)
    count = Squeeze(n)
    places = Range(i0, count, i1)
"""
WEIGHTS = {
    "w": normal(4, 4, 3),
    "scale": normal(4),
    "square": normal(4, 4),
    "gates": normal(2, 12, 4),
    "recurrence": normal(2, 12, 3),
    "gru": normal(2, 9, 4),
    "gru_recurrence": normal(2, 9, 3),
    "doubled": np.float32([1, 1, 2]),
    "shrunk": np.float32([1, 1, 0.6]),
    "codes": (normal(4, 4, 3) * 40).astype(np.int8).view(np.uint8),
    "codes_zero": np.uint8(120),
    "unit": np.float32(0.01),
    "offsets": np.int32([[5], [-700], [0], [31]]),
    "margins": np.int64([2, 0, 3, 1]),
}
STEPS = "s = Unsqueeze(x, one)"
MAY_BE_EMPTY = [
    "h = Exp(x) y = Mul(h, scale)",
    *(f"y = Reduce{it}(x, zero)" for it in ("Sum", "Prod", "L1", "L2", "SumSquare")),
    "y = Concat<axis=0>(x, all, z, x)",
    "y = Slice(x, one, two)",
    "y = Slice(x, back, start, zero, back)",
    "y = Slice(x, one, end, zero, two)",
    "y = Pad(x, margins)",
    "y = CumSum<reverse=1>(x, i0)",
    "y = MatMul(xt, x)",
    "y = Gemm(x, square, scale)",
    "y = Softmax<axis=0>(x)",
    "k = Concat<axis=0>(n, two) y = ConstantOfShape(k)",
    "k = Concat<axis=0>(two, two) y = Tile(x, k)",
    "k = Sub(back, places) y = Gather(x, k)",
    "k = Unsqueeze(places, one) y = ScatterND(all, k, x)",
    'k = Div(places, two) j = Unsqueeze(k, one) y = ScatterND<reduction="add">(all, j, x)',
    "y = Flatten<axis=0>(xt)",
]
NOT_EMPTY = [
    *(f"y = Reduce{it}(x, zero)" for it in ("Max", "Min", "Mean", "LogSumExp")),
    "k = ArgMax(x) y = Cast<to=1>(k)",
    "k = ArgMin<select_last_index=1>(x) y = Cast<to=1>(k)",
    "y = LogSoftmax<axis=0>(x)",
    "y, k = TopK<axis=0>(x, two)",
    "y = Conv<pads=[1,1]>(row, w)",
    "y = Conv<pads=[2,2], strides=[2], dilations=[2]>(row, w)",
    *(
        f"""q, s, k = DynamicQuantizeLinear(row)
        p = ConvInteger<pads=[1,2]>(q, codes, {zero}, codes_zero)
        a = Add(p, offsets) f = Cast<to=1>(a) u = Mul(s, unit) y = Mul(f, u)"""
        for zero in ("k", "codes_zero")
    ),
    "y = ConvTranspose<pads=[1,0], strides=[2]>(row, w, scale)",
    "y = InstanceNormalization(row, scale, scale)",
    "y = LayerNormalization(x, scale)",
    'y = Pad<mode="edge">(x, margins)',
    'y = Pad<mode="reflect">(x, margins)',
    "k = Concat<axis=0>(n, zero, m, one) y = Pad(x, k)",
    "p = MatMul(z, xt) k = Concat<axis=0>(n, back) y = Reshape(p, k)",
    "p = MatMul(z, xt) y = Trilu(p)",
    "k = Sub(n, two) y = Slice(all, k, n)",
    "y = Gather(x, back)",
    "k = Cast<to=1>(n) y = Div(x, k)",
    "a, y = Split<num_outputs=2>(x)",
    "k = Shape(x) j = Expand(back, k) y = GatherElements(x, j)",
    "p = Unsqueeze(places, one) k = Shape(x) j = Expand(p, k) y = ScatterElements(all, j, x)",
    "y = Resize(row, , doubled)",
    'y = Resize<mode="linear">(row, , shrunk)',
    f'{STEPS} y = LSTM<hidden_size=3, direction="bidirectional">(s, gates, recurrence)',
    f'{STEPS} a, b, y = LSTM<hidden_size=3, direction="bidirectional">(s, gates, recurrence)',
    f'{STEPS} a, y = GRU<hidden_size=3, direction="bidirectional">(s, gru, gru_recurrence)',
]
# No rule covers these, so each size has a graph of its own.
PINNED = [
    "y = AveragePool<kernel_shape=[3], pads=[1,1]>(row)",
    "e = EyeLike(x) y = Add(e, x)",
    'y = Pad<mode="wrap">(x, margins)',
]


@pytest.fixture(autouse=True)
def poisoned_padding(monkeypatch):
    def padded(array, shape, data_type):
        whole = np.full(shape, np.nan if "float" in data_type else 101, data_type)
        whole[(*map(slice, array.shape), ...)] = array
        return whole

    monkeypatch.setattr(device, "padded", padded)


def check(context, builds, nodes, counts):
    """Gives the number of graphs that the last count needed."""
    proto = parse(f"{PRELUDE} {nodes} }}", **WEIGHTS)
    model = nnapi.load_onnx(proto, context)
    for count in counts:
        pick = np.arange(40) < count
        inputs = {"all": normal(40, 4), "pick": pick, "other": np.arange(40) > 33 - count // 3}
        builds.clear()
        assert_same(model.run(inputs), reference(proto, inputs))
    return len(builds)


@pytest.mark.parametrize("nodes", MAY_BE_EMPTY)
def test_one_graph_serves_every_count(wasm, builds, nodes):
    assert check(wasm, builds, nodes, [9, 14, 0, 1, 11]) == 0


@pytest.mark.parametrize("nodes", NOT_EMPTY)
def test_one_graph_serves_every_count_that_the_operator_takes(wasm, builds, nodes):
    assert check(wasm, builds, nodes, [9, 14, 4, 11]) == 0


@pytest.mark.parametrize("nodes", PINNED)
def test_an_operator_that_padding_would_get_wrong_is_built_for_the_true_size(wasm, builds, nodes):
    assert check(wasm, builds, nodes, [9, 14, 11]) == 1


def test_padding_on_every_backend(backend_context, builds):
    nodes = """h = Conv<pads=[1,1]>(row, w) p = Softmax(h) s = MatMul(p, x) f = Squeeze(s, zero)
        y = Concat<axis=0>(z, f, x)"""
    assert check(backend_context, builds, nodes, [9, 14, 11]) == 0
