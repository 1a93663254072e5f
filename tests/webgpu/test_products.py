"""Every tile and fused kernel, whichever of them this adapter would choose."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nnapi.backends.webgpu._kernels import tiles
from nnapi.backends.webgpu._limits import MAX_LOOP, Limits
from support.webgpu import backend_of, build, check, normal


@pytest.fixture(params=tiles.CODED_TILES, ids=str)
def tile(request):
    return request.param


@pytest.mark.parametrize("rounds", [1, 1000])
def test_convolution_over_several_tiles(gpu, tile, rounds, monkeypatch):
    monkeypatch.setattr(tiles, "choose_tiling", lambda *_: tiles.Tiling(tile, rounds * tile.depth))

    def block(builder, x, residual):
        weights, bias = builder.constant(normal(132, 12, 3, 3)), builder.constant(normal(132))
        options = {"padding": [1, 1, 2, 0], "strides": [1, 2], "input_layout": "nhwc"}
        return builder.relu(builder.conv2d(x, weights, bias=bias, **options) + residual)

    kernels = check(gpu, block, normal(2, 7, 10, 12), normal(2, 7, 5, 132))
    assert kernels[0].startswith(f"matmul {tile}")
    assert kernels[1:] == ["matmul_finish"] * (rounds == 1)


def test_batched_product_with_nothing_aligned(gpu, tile, monkeypatch):
    monkeypatch.setattr(tiles, "choose_tiling", lambda *_: tiles.Tiling(tile, 1024))
    a, b = normal(2, 1, 67, 71), normal(3, 71, 131)
    a[0, 0, -1, -1], b[1, -1, -1] = np.nan, np.inf  # the edges must not leak into their padding
    assert check(gpu, lambda builder, a, b: a @ b, a, b) == [f"matmul {tile}"]


def test_many_small_matrices_need_no_tiles(gpu):
    a, b = normal(400, 3, 5), normal(400, 5, 6)
    assert check(gpu, lambda builder, a, b: a @ b, a, b) == ["matmul_direct"]


@pytest.mark.parametrize(("inputs", "outputs"), [(4, 4), (1, 3)])
def test_small_groups_need_no_tiles(gpu, inputs, outputs):
    def grouped(builder, x):
        weights = builder.constant(normal(8 * outputs, inputs, 3, 3))
        options = {"groups": 8, "padding": [1, 1, 1, 1], "input_layout": "nhwc"}
        return builder.conv2d(x, weights, bias=builder.constant(normal(8 * outputs)), **options)

    assert check(gpu, grouped, normal(1, 13, 11, 8 * inputs)) == ["matmul_direct"]


sizes = st.integers(1, 5000) | st.integers(1, 3_000_000)


products = st.builds(
    tiles.Product,
    st.integers(1, 64),
    sizes,
    sizes,
    sizes,
    st.sampled_from([32, 16, 4]),
    st.booleans(),
)


@given(products, st.booleans())
def test_a_tiling_keeps_to_the_default_limits(product, is_software):
    tiling = tiles.choose_tiling(product, Limits(256 << 20, 128 << 20, 16384, is_software))
    assert tiling.tile.workgroup_bytes <= 16384
    assert tiling.tile.invocations <= 256
    assert 0 < tiling.inner_per_split <= MAX_LOOP * tiling.tile.depth * product.terms_per_word


def test_split_products_give_the_same_bits_every_time(gpu):
    graph, inputs = build(gpu, lambda builder, a, b: a @ b, normal(8, 4096), normal(4096, 8))
    assert "splits" in gpu._profile(graph, inputs)[0].kernel
    assert len({gpu.compute(graph, inputs)["y"].tobytes() for _ in range(5)}) == 1


def self_attention(builder, x, mask, heads=2):
    batch, length, width = x.shape

    def projected(number, order):
        weights = builder.constant(normal(3, width, width)[number] / 4)
        y = x @ weights + builder.constant(normal(3, width)[number])
        split = builder.reshape(y, [batch, length, heads, width // heads])
        return builder.transpose(split, permutation=order)

    scores = projected(0, [0, 2, 1, 3]) @ projected(1, [0, 2, 3, 1]) * 0.25 + mask
    return builder.softmax(scores, 3) @ projected(2, [0, 2, 1, 3])


def causal_mask(length):
    return np.triu(np.full((length, length), -np.inf, np.float32), 1)


@pytest.mark.parametrize("length", [37, 68])
def test_attention_is_two_kernels(gpu, length):
    mask = causal_mask(length)[:, ::-1].copy()  # early rows see nothing in the first blocks
    mask[5] = -np.inf  # and this one nothing at all, which is NaN
    kernels = check(gpu, self_attention, normal(2, length, 16), mask)
    assert [kernel.split()[0] for kernel in kernels] == ["matmul", "attention"]


def exported_attention(builder, queries, keys, values, mask):
    """As PyTorch writes it: the scale on both operands, and zeros for a row that is all NaN."""
    batch, heads, length, width = keys.shape
    turned = builder.transpose(
        builder.reshape(keys, [batch * heads, length, width]), permutation=[0, 2, 1]
    )
    scores = (queries * 0.5) @ (builder.reshape(turned, [batch, heads, width, length]) * 0.5)
    weights = builder.softmax(scores + mask, 3)
    return builder.where(builder.is_nan(weights), builder.constant(0, "float32"), weights) @ values


@pytest.mark.parametrize("batch", [1, 2])
def test_exported_attention_is_two_kernels_too(gpu, batch):
    def layer(builder, x, mask):
        projections = [
            x @ builder.constant(w) + builder.constant(w[0]) for w in normal(3, 16, 16) / 4
        ]
        by_head = [builder.reshape(it, [batch, 37, 2, 8]) for it in projections]
        operands = [builder.transpose(it, permutation=[0, 2, 1, 3]) for it in by_head]
        return exported_attention(builder, *operands, mask)

    kernels = check(gpu, layer, normal(batch, 37, 16), causal_mask(37))
    assert [kernel.split()[0] for kernel in kernels] == ["matmul", "attention"]


def test_exported_attention_gives_nan_rows_zero_weights(gpu):
    queries, keys, values = normal(3, 2, 2, 70, 8)
    mask = causal_mask(70)
    mask[5], mask[6, 2], mask[40, 35], mask[69, 68] = -np.inf, np.nan, np.inf, np.nan
    values[0, 1, 50, 3] = np.nan  # which no weight hides
    assert "attention" in check(gpu, exported_attention, queries, keys, values, mask)


def test_attention_whose_weights_are_needed_too_stays_apart(gpu):
    def attend(builder, q, k, v):
        weights = builder.softmax(q @ builder.transpose(k), 1)
        return weights @ v + builder.slice(weights, [0, 0], [20, 8])

    assert "attention" not in check(gpu, attend, *normal(3, 20, 8))


def test_graphs_share_their_packed_weights(gpu):
    weights = gpu.create_constant_tensor(normal(1001, 256))

    def dense(builder, x):
        return builder.gemm(x, builder.constant(weights), b_transpose=True)

    live_bytes, graphs = [], []
    for rows in (1, 2):
        live_bytes.append(backend_of(gpu).counters()["live_bytes"])
        graphs.append(build(gpu, dense, normal(rows, 256)))
    live_bytes.append(backend_of(gpu).counters()["live_bytes"])
    first, second = np.diff(live_bytes)
    assert first > 1_000_000 > 10 * second
    graphs[0][0].destroy()
    expected = normal(2, 256) @ normal(1001, 256).T
    np.testing.assert_allclose(gpu.compute(*graphs[1])["y"], expected, atol=1e-3)
