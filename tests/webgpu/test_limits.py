"""Under WebGPU's default limits, and past them."""

import numpy as np
import pytest

import nnapi
from support.webgpu import backend_of, build, check, integers, normal, plain_device
from support.webgpu_cases import blocks, times

BINDING_BYTES = 4096


@pytest.fixture(scope="module")
def narrow_gpu():
    """Tensors outgrow its bindings at a size that is quick to test."""
    limits = {"max-storage-buffer-binding-size": BINDING_BYTES, "max-buffer-size": 1 << 16}
    with nnapi.create_context(device=plain_device(limits)) as context:
        yield context


def conv(builder, x, **options):
    weights = builder.constant(normal(4, 4, 3, 3))
    return builder.conv2d(x, weights, input_layout="nhwc", **options)


def conv_transpose(builder, x):
    options = {"strides": [2, 1], "padding": [1, 0, 1, 1], "input_layout": "nhwc"}
    return builder.conv_transpose2d(x, builder.constant(normal(4, 4, 3, 3)), **options)


def max_pool(builder, x):
    options = {"window_dimensions": [3, 2], "strides": [2, 1], "padding": [1, 1, 0, 0]}
    return builder.max_pool2d(x, layout="nhwc", **options)


def pad_bytes(builder, x):
    return builder.pad(builder.reverse(x), [1, 2], [2, 1], value=7)


TABLE = normal(300, 12)
OVERSIZED = {
    "map": (lambda b, x, y: x + y, normal(50, 61), normal(61)),
    "transpose": (lambda b, x: b.transpose(x), normal(50, 61)),
    "bytes": (pad_bytes, integers(256, 101, 103, dtype="uint8")),
    "gather": (lambda b, i: b.gather(b.constant(TABLE), i), integers(300, 200)),
    "gather bytes": (
        lambda b, x, i: b.gather(x, i),
        integers(256, 3001, 3, dtype="uint8"),
        integers(3001, 99),
    ),
    "scatter": (
        lambda b, x, i, u: b.scatter_elements(x, i, u, axis=1),
        normal(50, 61),
        integers(61, 50, 9),
        normal(50, 9),
    ),
    "matmul rows": (lambda b, x, y: x @ y, normal(300, 12), normal(12, 8)),
    "matmul transposed": (lambda b, x, y: x @ b.transpose(y), normal(2, 12), TABLE),
    "matmul constant": (lambda b, x: x @ b.transpose(b.constant(TABLE)), normal(2, 12)),
    "matmul inner": (
        lambda b, x, y: b.relu(b.gemm(x, y, c=b.constant(normal(12)), alpha=2.0)),
        normal(2, 300),
        TABLE,
    ),
    "4-bit weights": (times(blocks, "uint4", 163, 96, 32), normal(2, 96)),
    "4-bit table": (lambda b, i: b.gather(blocks(b, "uint4", 163, 96, 32), i), integers(163, 9)),
    "conv": (lambda b, x: conv(b, x, padding=[2, 2, 1, 1], dilations=[2, 1]), normal(2, 70, 8, 4)),
    "conv strided": (lambda b, x: conv(b, x, strides=[3, 1]), normal(1, 90, 8, 4)),
    "conv transposed": (conv_transpose, normal(1, 50, 8, 4)),
    "pool": (max_pool, normal(2, 71, 8, 4)),
    "reduce": (lambda b, x: b.reduce_sum(x, axes=[1]), normal(50, 61)),
    "reduce columns": (lambda b, x: b.reduce_mean(x, axes=[0]), normal(50, 61)),
    "reduce all": (lambda b, x: b.reduce_max(x), normal(50, 61)),
    "scan": (lambda b, x: b.cumulative_sum(x, 1), normal(50, 61)),
    "softmax": (lambda b, x: b.softmax(x, 1), normal(50, 61)),
    "normalize": (lambda b, x: b.layer_normalization(x), normal(50, 61)),
}


@pytest.mark.parametrize("name", OVERSIZED)
def test_tensors_larger_than_a_binding(narrow_gpu, name):
    assert len(check(narrow_gpu, *OVERSIZED[name])) > 1


def test_what_cannot_be_split_is_refused_by_name(narrow_gpu):
    with pytest.raises(nnapi.NotSupportedError, match=r"totals needs a tensor of 8,000 .* 4,096"):
        build(narrow_gpu, lambda b, x: b.cumulative_sum(x, 0, label="totals"), normal(2000))


def test_a_tensor_larger_than_a_buffer_is_refused(narrow_gpu):
    assert narrow_gpu.op_support_limits()["max_tensor_byte_length"] == 1 << 16
    with pytest.raises(TypeError):
        narrow_gpu.create_tensor([1 << 15])


def test_inputs_that_together_outgrow_a_buffer(narrow_gpu):
    check(narrow_gpu, lambda b, x, y, z: x + y * z, *normal(3, 10_001))


def test_the_plain_device_is_plain(plain_gpu):
    assert plain_gpu.info["features"] == []
    assert plain_gpu.info["max_binding_bytes"] == 128 << 20


@pytest.mark.parametrize("dtype", ["float16", "int8", "uint8", "int64", "uint64"])
def test_types_that_wgsl_lacks_with_six_inputs(plain_gpu, dtype):
    def combined(b, *xs):
        return b.max(b.min(b.max(xs[0], xs[1]), xs[2]), b.min(b.max(xs[3], xs[4]), xs[5]))

    check(plain_gpu, combined, *integers(100, 6, 7, dtype=dtype))


def test_the_widest_fused_attention(plain_gpu):
    def attend(b, q, k, v):
        return b.softmax(q @ b.transpose(k), 1) @ v

    assert check(plain_gpu, attend, *normal(3, 16, 64)) == ["attention"]


def test_an_embedding_table_of_154_megabytes(plain_gpu):
    table = np.arange(50257 * 768, dtype=np.int32).reshape(50257, 768)
    indices = np.array([50256, 0, 25128, 43691], np.int32)
    graph, inputs = build(plain_gpu, lambda b, i: b.gather(b.constant(table), i), indices)
    with graph:
        np.testing.assert_array_equal(plain_gpu.compute(graph, inputs)["y"], table[indices])


def test_profile_without_timestamps(plain_gpu):
    assert "timestamp-query" not in backend_of(plain_gpu).device.features
    graph, inputs = build(plain_gpu, lambda b, x: b.softmax(x + x, 1), normal(3, 5))
    lines = plain_gpu._profile(graph, inputs)
    assert [(line.kernel, line.seconds > 0) for line in lines] == [("map", True), ("softmax", True)]


@pytest.mark.parametrize("op", ["softmax", "layer_normalization"])
def test_rows_too_long_for_one_workgroup(gpu, op):
    def along_rows(b, x):
        return b.softmax(x, 1) if op == "softmax" else b.layer_normalization(x)

    assert "reduce" in check(gpu, along_rows, normal(2, 70_001))[0]


def test_a_window_of_more_elements_than_a_loop_may_have(gpu):
    options = {"window_dimensions": [300, 300], "layout": "nhwc"}
    check(gpu, lambda b, x: b.average_pool2d(x, **options), normal(1, 301, 300, 1) + 1)


def test_windows_are_right_as_far_as_positions_go_and_refused_past_that(gpu):
    def pool_with(stride):
        options = {"window_dimensions": [2, 2], "output_shape_rounding": "ceil"}
        return lambda b, x: b.max_pool2d(x, strides=[stride, stride], **options)

    image = np.arange(16, dtype=np.float32).reshape(1, 1, 4, 4)
    graph, inputs = build(gpu, pool_with(2**31 - 2), image)
    assert gpu.compute(graph, inputs)["y"].tolist() == [[[[5, 0], [0, 0]]]]
    with pytest.raises(nnapi.NotSupportedError, match=r"max_pool2d: .* 2,147,483,647"):
        build(gpu, pool_with(2**32 - 1), image)
