"""What saves launches and time in one step of a decoder."""

import numpy as np
import pytest

import nnapi
from nnapi._api.corners import read_corners, write_corners
from nnapi._onnx.stages.values import padded
from nnapi.backends.webgpu import _device, _replay
from support.decoders import decoder, steps
from support.webgpu import build, check, integers, kernels_of, normal


@pytest.fixture(params=["gpu", "plain_gpu"])
def any_gpu(request):
    """With subgroups and float16 if the adapter has them, and with core WGSL."""
    return request.getfixturevalue(request.param)


def rms_norm(builder, x):
    mean = builder.reduce_mean(x * x, axes=[1], keep_dimensions=True)
    return x / builder.sqrt(mean + 1e-5) * builder.constant(normal(x.shape[1]))


def weights(builder, data_type, inner, columns, seed=0):
    random = np.random.default_rng(seed)
    if data_type == "float32":
        return builder.constant(random.standard_normal((inner, columns), np.float32) / 8)
    codes = builder.constant(random.integers(-8, 8, (inner, columns)).tolist(), data_type)
    scales = builder.constant(random.uniform(0.01, 0.03, (inner // 32, columns)).astype("float32"))
    zeros = builder.constant(np.zeros(scales.shape, int).tolist(), data_type)
    return builder.dequantize_linear(codes, scales, zeros)


@pytest.mark.parametrize("data_type", ["float32", "int8", "int4"])
@pytest.mark.parametrize(("rows", "inner"), [(1, 96), (3, 4192)])
def test_a_gated_layer_with_its_norm_is_one_kernel(any_gpu, data_type, rows, inner):
    def layer(builder, x):
        x = rms_norm(builder, x)
        gate, up = (x @ weights(builder, data_type, inner, 44, seed) for seed in range(2))
        return gate * builder.sigmoid(gate) * up

    [kernel] = check(any_gpu, layer, normal(rows, inner))
    assert kernel.startswith("matvec")


def test_a_norm_that_is_needed_too_stays_apart(gpu):
    def layer(builder, x):
        x = rms_norm(builder, x)
        return x @ weights(builder, "float32", 96, 96) + x

    assert check(gpu, layer, normal(1, 96)) == ["normalize", "matvec"]


@pytest.mark.parametrize("seen", [1, 300, 1100])
def test_a_query_over_a_padded_cache(any_gpu, seen):
    def attend(builder, query, keys, values, mask):
        scores = query @ builder.transpose(keys, permutation=[0, 1, 3, 2])
        return builder.softmax(scores + mask, 3) @ values

    mask = np.where(np.arange(1100) < seen, 0, -np.inf).astype(np.float32)
    mask[seen // 2 + 1 : seen - 1] = -np.inf  # a hole is not the end
    kernels = check(any_gpu, attend, normal(1, 2, 1, 20), *normal(2, 1, 2, 1100, 20), mask)
    assert kernels[0] == "attention_few"


def test_a_layer_writes_both_caches_in_one_launch(gpu):
    with nnapi.load_onnx(decoder("llama-genai-4bit"), gpu).stream() as stream:
        for inputs in steps(stream.inputs, [5, 1]):
            stream.run(inputs)
        [entry] = stream._runner.padded_root.entries
        kernels = kernels_of(entry.compiled._executable().plan)
    assert kernels.count("overwrite") == kernels.count("attention_few") == 2


def test_runs_that_another_thread_finishes_leave_the_state_alone(gpu, monkeypatch):
    """Two are left over at each reset of the binding, and are run for nothing."""
    monkeypatch.setattr(_replay, "_LAUNCHES_WORTH_A_THREAD", 1)
    monkeypatch.setattr(_device, "_WORKGROUPS_PER_PIECE", 1 << 30)
    graph, inputs = build(gpu, lambda _, x: x + 1, np.zeros((600, 600), np.float32))
    for step in range(8):
        assert (gpu.compute(graph, {"x0": inputs["x0"] + step})["y"] == step + 1).all()
    source, target = (gpu.create_tensor([600, 600], readable=True, writable=True) for _ in "ab")
    for _ in range(8):
        gpu.dispatch(graph, {"x0": source}, {"y": target})
    gpu.write_tensor(source, inputs["x0"] + 7)
    assert len(graph._executable()._tensor_runs._bound[1]._finishing) == 2
    graph.destroy()
    assert (gpu.read_tensor(target) == 1).all()


@pytest.mark.parametrize("data_type", ["float32", "float16", "uint8"])
@pytest.mark.parametrize("corner", [(2, 3, 4, 6), (2, 3, 9, 5), (1, 2, 3, 4), (2, 3, 9, 6)])
def test_corners_go_to_the_device_and_back(gpu, data_type, corner):
    tensors = [gpu.create_tensor([2, 3, 9, 6], data_type, readable=True) for _ in "ab"]
    arrays = [integers(200, *corner, dtype=data_type) + each for each in range(2)]
    write_corners(gpu, list(zip(tensors, arrays, strict=True)))
    results = read_corners(gpu, [(tensor, corner) for tensor in tensors])
    for tensor, array, result in zip(tensors, arrays, results, strict=True):
        np.testing.assert_array_equal(result, array)
        np.testing.assert_array_equal(
            gpu.read_tensor(tensor), padded(array, tensor.shape, data_type)
        )


def test_a_decoding_graph_keeps_no_copy_of_the_cache(gpu):
    with nnapi.load_onnx(decoder("llama-genai-4bit"), gpu).stream() as stream:
        for inputs in steps(stream.inputs, [3, 1]):
            stream.run(inputs)
        steady = stream._steady
        (entry,) = stream._runner.padded_root.entries
    executable = entry.compiled._executable()
    cache = min(it.nbytes for it in steady.stage.graph.outputs.values() if len(it.shape) == 4)
    own = [*executable._inputs.values(), *executable._outputs.values()]
    assert sum(buffer.size for buffer in own) < cache
