"""Contexts on devices of a test's own, and comparison with the oracle."""

import numpy as np

import nnapi
from nnapi._oracle import evaluate

# What the WebGPU specification promises of every device.
DEFAULT_LIMITS = {
    "max-bind-groups": 4,
    "max-buffer-size": 256 << 20,
    "max-compute-invocations-per-workgroup": 256,
    "max-compute-workgroup-size-x": 256,
    "max-compute-workgroup-storage-size": 16384,
    "max-compute-workgroups-per-dimension": 65535,
    "max-storage-buffer-binding-size": 128 << 20,
    "max-storage-buffers-per-shader-stage": 8,
    "max-uniform-buffer-binding-size": 65536,
    "min-storage-buffer-offset-alignment": 256,
    "min-uniform-buffer-offset-alignment": 256,
}


def backend_of(context):
    return context._timeline.backend


def plain_device(limits=None):
    """With no optional feature, and the default limits unless they are lowered further."""
    with nnapi.create_context("webgpu") as context:
        adapter = backend_of(context).device.adapter
    return adapter.request_device_sync(required_limits=DEFAULT_LIMITS | (limits or {}))


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def integers(high, *shape, dtype="int32"):
    return np.random.default_rng(shape).integers(0, high, shape).astype(dtype)


def build(context, function, *arrays):
    """The graph of `function(builder, *operands)`, and its inputs."""
    builder = nnapi.MLGraphBuilder(context)
    inputs = {f"x{number}": array for number, array in enumerate(arrays)}
    operands = [builder.input(name, array.shape, array.dtype) for name, array in inputs.items()]
    return builder.build({"y": function(builder, *operands)}), inputs


def check(context, function, *arrays):
    """Compare with the oracle, and give the names of the kernels that ran."""
    graph, inputs = build(context, function, *arrays)
    with graph:
        actual, expected = context.compute(graph, inputs)["y"], evaluate(graph._graph, inputs)["y"]
        if expected.dtype.kind == "f":
            scale = np.abs(expected[np.isfinite(expected)]).max()
            np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5 * scale)
        else:
            np.testing.assert_array_equal(actual, expected)
        return kernels_of(graph._executable().plan)


def kernels_of(plan):
    """Without what checked mode adds, which belongs to no node."""
    return [launch.kernel for launch in plan.launches if launch.nodes]
