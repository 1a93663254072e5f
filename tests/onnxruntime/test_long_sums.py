"""ONNX Runtime's kernels add one element after another, which a reference cannot afford."""

import numpy as np
import pytest

import nnapi

RANDOM = np.random.default_rng(0)
PAGES = {
    "a blank page": np.full((20, 20), 3.3),
    "a nearly flat page": 0.98 + 1e-3 * RANDOM.random((1024, 1024)),
    "a page with specks": np.where(RANDOM.random((1024, 1024)) < 1e-3, 0, 255),
}


def run(context, operator, x):
    builder = nnapi.MLGraphBuilder(context)
    with builder.build({"y": operator(builder, builder.input("x", x.shape))}) as graph:
        return context.compute(graph, {"x": x})["y"]


@pytest.mark.parametrize("page", PAGES)
@pytest.mark.parametrize("operator", ["instance_normalization", "layer_normalization"])
def test_normalizing(backend_context, operator, page):
    x = PAGES[page].astype(np.float32)[None, None]
    centred = x - x.mean(dtype=np.float64).item() * np.ones(1)
    found = run(backend_context, lambda builder, x: getattr(builder, operator)(x), x)
    np.testing.assert_allclose(found, centred / np.sqrt(centred.var() + 1e-5), atol=5e-5)


@pytest.mark.parametrize(("exclusive", "reverse"), [(False, False), (True, True)])
def test_running_sums(backend_context, exclusive, reverse):
    x = np.full((1, 480_001, 2), 0.1, np.float32)
    options = {"exclusive": exclusive, "reversed": reverse}
    found = run(backend_context, lambda builder, x: builder.cumulative_sum(x, 1, **options), x)
    expected = x.cumsum(1, np.float64) - x * exclusive
    np.testing.assert_allclose(found, expected[:, ::-1] if reverse else expected, rtol=2e-6)


def test_sums_across_rows(backend_context):
    x = np.full((16_000, 2), 0.1, np.float32)
    found = run(backend_context, lambda builder, x: builder.reduce_sum(x, axes=[0]), x)
    np.testing.assert_allclose(found, x.sum(0, np.float64), rtol=2e-6)


def test_softmax(backend_context):
    x = PAGES["a nearly flat page"].astype(np.float32).reshape(1, -1)
    powers = np.exp(x.astype(np.float64))
    found = run(backend_context, lambda builder, x: builder.softmax(x, 1), x)
    np.testing.assert_allclose(found, powers / powers.sum(), rtol=2e-6)
