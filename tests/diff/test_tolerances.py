"""The default tolerances, on results made up to be just legitimate or just wrong."""

import numpy as np
import pytest

from nnapi._diff.measure import measure
from nnapi._diff.tolerance import Judge
from nnapi._diff.trace import Trace
from nnapi._oracle import evaluate


def normal(*shape, data_type="float32"):
    return np.random.default_rng(shape).normal(size=shape).astype(data_type)


@pytest.fixture
def judged(build):
    """For a graph of one node: its exact result, and whether another result would pass."""

    def judged(function, **inputs):
        graph = build(function, **inputs)._graph
        trace, output = Trace(graph, inputs), graph.outputs["y"]
        exact = trace.arrays[output] = evaluate(graph, inputs)["y"]

        def passes(result):
            results = {output: np.asarray(result, exact.dtype)}
            with np.errstate(all="ignore"):
                return not Judge(trace).wrong(trace.piece(graph.nodes), results)

        return exact, passes

    return judged


@pytest.mark.parametrize("length", [3, 1000, 20_000])
@pytest.mark.parametrize("terms", ["random", "positive", "equal", "cancelling"])
def test_any_order_of_summation_passes(judged, length, terms):
    x = normal(8, length)
    x = {
        "random": x,
        "positive": np.abs(x),
        "equal": np.full_like(x, 0.1),
        "cancelling": np.hstack([np.abs(x), -np.abs(x)]),
    }[terms]
    exact, passes = judged(lambda builder, x: builder.reduce_sum(x, axes=[1]), x=x)
    for ordered in (x, x[:, ::-1], np.sort(x)):
        assert passes(np.cumsum(ordered, axis=1)[:, -1]) and passes(ordered.sum(axis=1))
    assert not passes(exact + np.abs(x).sum(axis=1) * 1e-3)


@pytest.mark.parametrize(("op", "term"), [("reduce_log_sum", abs), ("reduce_log_sum_exp", np.exp)])
def test_the_logarithm_of_a_running_sum_of_equal_terms_passes(judged, op, term):
    x = np.full(20_000, 0.1, "float32")
    exact, passes = judged(lambda builder, x: getattr(builder, op)(x), x=x)
    assert passes(np.log(np.cumsum(term(x))[-1])) and not passes(exact * 1.001)


IMAGE = normal(1, 16, 12, 12)
ONE_NODE = {
    **{op: (op, [normal(500)], {}) for op in ("exp", "gelu", "sigmoid", "tanh", "sin", "erf")},
    "long matmul": ("matmul", [normal(8, 8192), normal(8192, 8)], {}),
    "wide conv2d": ("conv2d", [normal(1, 512, 7, 7), normal(8, 512, 3, 3)], {}),
    "softmax": ("softmax", [normal(4, 30_000)], {"axis": 1}),
    "layer_normalization": ("layer_normalization", [normal(4, 4096)], {}),
    "instance_normalization": ("instance_normalization", [normal(1, 2, 224, 224)], {}),
    "average_pool2d": ("average_pool2d", [np.abs(normal(1, 4, 112, 112))], {}),
    "resample2d": ("resample2d", [IMAGE], {"mode": "linear", "scales": [2, 2]}),
    "gru_cell": (
        "gru_cell",
        [normal(2, 4), normal(9, 4), normal(9, 3), normal(2, 3)],
        {"hidden_size": 3},
    ),
    "float16 matmul": (
        "matmul",
        [normal(9, 64, data_type="f2"), normal(64, 9, data_type="f2")],
        {},
    ),
}


@pytest.mark.parametrize(("op", "operands", "options"), ONE_NODE.values(), ids=ONE_NODE)
def test_the_next_float_passes_and_a_bias_of_a_thousandth_does_not(judged, op, operands, options):
    exact, passes = judged(
        lambda builder, *inputs: getattr(builder, op)(*inputs, **options),
        **{f"x{number}": array for number, array in enumerate(operands)},
    )
    assert passes(np.nextafter(exact, np.inf))
    assert not passes(exact.astype(float) * 1.001)


def test_winograd_convolution_passes_beside_a_patch_of_zeros(judged):
    """F(4, 3), whose results are not quite zero where a direct convolution's are."""
    image, kernel = np.abs(normal(1, 3, 6, 6)) * 100, normal(32, 3, 3, 3)
    image[..., :3, :3] = 0
    points = np.array([0, 1, -1, 2, -2])
    powers = np.vstack([np.vander(points, 6, increasing=True), np.eye(6)[-1]])
    to_data = np.linalg.inv(powers).T.astype("f4")
    to_kernel, to_result = (
        np.vstack([powers[:5, :size], np.eye(size)[-1]]).astype("f4") for size in (3, 4)
    )
    products = (to_kernel @ kernel @ to_kernel.T) * (to_data @ image @ to_data.T)
    result = (to_result.T @ products.sum(axis=1) @ to_result)[None]
    exact, passes = judged(lambda builder, x, w: builder.conv2d(x, w), x=image, w=kernel)
    assert not exact[..., 0, 0].any() and result[..., 0, 0].any()
    assert passes(result)


def test_a_few_quantized_values_may_be_one_step_off(judged):
    def quantize(builder, x):
        scale, zero = builder.constant([0.05], "float32"), builder.constant([0], "int8")
        return builder.quantize_linear(x, scale, zero)

    exact, passes = judged(quantize, x=normal(1000))
    first = np.arange(1000) == 0
    assert passes(exact + first)
    assert not passes(exact + 2 * first)
    assert not passes(exact + 1)
    exact, passes = judged(quantize, x=np.full(1000, 0.125, "float32"))
    assert passes(np.full(1000, 2)) and passes(np.full(1000, 3)) and not passes(np.full(1000, 4))


def test_what_only_moves_data_must_be_exact(judged):
    exact, passes = judged(lambda builder, x: builder.transpose(x), x=IMAGE)
    assert passes(exact) and not passes(np.nextafter(exact, np.inf))


def test_a_subnormal_may_be_flushed(judged):
    _, passes = judged(lambda builder, x: builder.log(x), x=np.array([1e-40, 1], "float32"))
    assert passes([-np.inf, 0]) and not passes([-np.inf, -np.inf])


def test_a_nan_must_be_kept(judged):
    x = np.array([[np.nan, 1], [1, 1]], "float32")
    exact, passes = judged(lambda builder, x: builder.matmul(x, x), x=x)
    assert passes(exact) and not passes(np.nan_to_num(exact))


@pytest.mark.parametrize(
    ("data_type", "expected", "actual", "absolute", "ulp"),
    [
        ("int64", 2**62, 2**62 + 1, 1, 1),
        ("int64", -(2**63), 2**63 - 1, 2.0**64, 2.0**64),
        ("uint8", 255, 0, 255, 255),
        ("float16", 2.0**-24, -(2.0**-24), 2.0**-23, 2),
        ("float32", 0.0, -0.0, 0, 0),
        ("float32", np.nan, np.nan, 0, 0),
        ("float32", np.nan, 1, np.inf, np.inf),
    ],
)
def test_distances(data_type, expected, actual, absolute, ulp):
    with np.errstate(all="ignore"):
        difference = measure(np.array(expected, data_type), np.array(actual, data_type))
    assert (difference.absolute, difference.ulp) == (absolute, ulp)
