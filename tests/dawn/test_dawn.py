"""Dawn, on a GPU or a software adapter with subgroup matrices, such as conda-forge's lavapipe."""

import os

import numpy as np
import pytest

import nnapi
from nnapi._oracle import evaluate
from nnapi.backends.webgpu._kernels import matrices
from support.graphs import affine
from support.webgpu import backend_of, build, check, kernels_of, normal
from support.webgpu_matrix_cases import ATTENTION_CASES, MATRIX_CASES, half

ONES = np.ones((2, 3), np.float32)


@pytest.fixture(scope="module")
def dawn():
    try:
        context = nnapi.create_context("webgpu", variant="dawn")
    except nnapi.NotSupportedError as reason:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(reason))
    if not context.info["subgroup_matrices"]:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("it has no subgroup matrices")
    with context:
        yield context


@pytest.fixture(params=matrices.MATRIX_TILES, ids=str)
def each_tile(request, dawn, monkeypatch):
    """A software adapter has one tile of its own, which takes the place of the first."""
    tile, limits = request.param, backend_of(dawn)._limits
    if limits.is_software and tile is matrices.MATRIX_TILES[0]:
        return
    shapes = {shape.is_integer: shape for shape in limits.matrix_shapes}
    if limits.is_software or not all(tile.fits(shape, limits) for shape in shapes.values()):
        pytest.skip("this adapter never gets the tile")
    monkeypatch.setattr(matrices, "choose_matrices", lambda it, _: matrices.tiling_of(it, tile))


def checked_kernels(context, case):
    """Compare with the oracle, and give the names of the shaders that ran."""
    graph, inputs = build(context, *case)
    actual, expected = context.compute(graph, inputs)["y"], evaluate(graph._graph, inputs)["y"]
    tolerance = 3 * np.finfo(expected.dtype).eps * np.abs(expected).max()
    np.testing.assert_allclose(actual, expected, atol=tolerance)
    return {kernel.split()[0] for kernel in kernels_of(graph._executable().plan)}


@pytest.mark.usefixtures("each_tile")
@pytest.mark.parametrize("name", MATRIX_CASES)
def test_products_on_subgroup_matrices(dawn, name):
    kernels = checked_kernels(dawn, MATRIX_CASES[name])
    assert {it for it in kernels if it.startswith("mat")} - {"matmul_finish"} == {"matmul_matrices"}


@pytest.mark.parametrize("name", ATTENTION_CASES)
def test_attention_on_subgroup_matrices(dawn, name):
    assert "attention_matrices" in checked_kernels(dawn, ATTENTION_CASES[name])


@pytest.mark.parametrize(
    ("activation", "bounds"),
    [("none", (-np.inf, np.inf)), ("relu", (0, np.inf)), ("clamp", (0, 6))],
)
def test_a_clamp_after_a_product_keeps_nan_of_either_sign(dawn, activation, bounds):
    bias = np.array([np.nan, -np.nan, np.inf, -np.inf, -3, 0, 2, 7] * 2, np.float16)

    def layer(builder, x):
        biased = x @ builder.constant(half(32, 16)) + builder.constant(bias)
        return -builder.clamp(biased, min_value=bounds[0], max_value=bounds[1])

    graph, inputs = build(dawn, layer, np.zeros((16, 32), np.float16))
    (product,) = (it for it in graph._executable().plan.shaders if it.name == "matmul_matrices")
    assert product.variant["activation"] == activation
    expected = np.tile(-bias.clip(*bounds), (16, 1))
    np.testing.assert_array_equal(dawn.compute(graph, inputs)["y"], expected)


def test_a_float16_product_needs_no_conversion_around_it(dawn):
    graph, _ = build(dawn, lambda b, x, y: x @ y, half(40, 64), half(64, 48))
    assert [it.split()[0] for it in kernels_of(graph._executable().plan)] == ["matmul_matrices"]


def test_float32_is_never_narrowed(dawn):
    assert "matrices" not in check(dawn, lambda b, x, y: x @ y, normal(16, 16), normal(16, 12))[0]


@pytest.mark.parametrize("op", ["abs", "neg"])
def test_a_clamp_keeps_the_change_of_sign_before_it(dawn, op):
    def clamped(builder, x):
        return builder.clamp(getattr(builder, op)(x), min_value=0, max_value=2**31 - 1)

    check(dawn, clamped, np.arange(-9, 9, dtype=np.int32))


def test_dawn_and_wgpu_work_in_one_process(dawn):
    with nnapi.create_context("webgpu") as other:
        assert other.info["implementation"] != dawn.info["implementation"]
        results = [each.compute(affine(each), {"x": ONES})["y"] for each in (dawn, other, dawn)]
    assert all(np.array_equal(result, results[0]) for result in results)


@pytest.mark.usefixtures("dawn")
def test_a_lost_device_loses_the_context_and_the_next_one_works():
    context = nnapi.create_context(variant="dawn", checked=True)  # which has a device of its own
    graph = affine(context)
    expected = [context.compute(graph, {"x": ONES})["y"] for _ in range(5)][-1]
    backend_of(context).device.destroy()
    with pytest.raises(nnapi.OperationError, match="lost"):
        context.compute(graph, {"x": ONES})
    assert "lost" in context.lost.result(0).message
    with nnapi.create_context(variant="dawn", checked=True) as fresh:
        np.testing.assert_array_equal(fresh.compute(affine(fresh), {"x": ONES})["y"], expected)
