"""Maps, copies, reductions, pools and indexing, across their tiles and blocks."""

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nnapi
from support.wasm import Case

every_width = st.sampled_from(["uint8", "float16", "float32", "int64"])
sizes = st.sampled_from([1, 2, 3, 4, 9, 33, 70])


@st.composite
def permuted_shapes(draw):
    shape = draw(st.lists(sizes, min_size=2, max_size=4).filter(lambda s: np.prod(s) < 200_000))
    return shape, draw(st.permutations(range(len(shape))))


@settings(max_examples=100)
@given(permuted_shapes(), every_width, st.booleans())
def test_transposes(wasm_context, permuted, data_type, reverse):
    case = Case(wasm_context)
    x = case.random(*permuted[0], data_type=data_type)
    x = case.builder.reverse(x) if reverse else x
    case.check(case.builder.transpose(x, permutation=permuted[1]))


@settings(max_examples=100)
@given(permuted_shapes(), st.sampled_from(["float16", "float32", "int32", "int64"]), st.data())
def test_maps_of_strided_inputs_into_part_of_an_output(wasm_context, permuted, data_type, data):
    case = Case(wasm_context)
    x = case.builder.transpose(
        case.random(*permuted[0], data_type=data_type), permutation=permuted[1]
    )
    narrower = [data.draw(st.sampled_from([1, size])) for size in x.shape]
    y = x * case.random(*narrower, data_type=data_type) + 3
    axis = data.draw(st.integers(0, len(x.shape) - 1))
    case.check(case.builder.concat([y, x], axis))


def test_the_longest_and_widest_map(case):
    x = y = case.random(50, 61, data_type="int64")
    for number in range(100):
        y = y * (number + 2**40) + x
    np.testing.assert_array_equal(case.compute(y), case.expected())


@pytest.mark.parametrize("op", ["reduce_sum", "reduce_max", "arg_min", "cumulative_sum"])
@pytest.mark.parametrize("data_type", ["float32", "int64"])
@pytest.mark.parametrize(
    "shape", [(700, 3, 1), (3, 1001, 1), (2, 5000, 3), (2, 37, 32), (2, 50, 33), (3, 17, 600)]
)
def test_along_an_axis(case, op, data_type, shape):
    x, method = case.random(*shape, data_type=data_type), getattr(case.builder, op)
    case.check(method(x, axes=[1]) if op.startswith("reduce") else method(x, 1))


@pytest.mark.parametrize("op", ["reduce_max", "reduce_min", "arg_max", "arg_min", "softmax"])
def test_nan_is_found_wherever_it_lies(case, op):
    values = np.tile(np.arange(301, dtype=np.float32), (301, 1))
    np.fill_diagonal(values, np.nan)
    x, method = case.given(values), getattr(case.builder, op)
    case.check(method(x, axes=[1]) if op.startswith("reduce") else method(x, 1))


LONG = 1_000_003


@pytest.mark.parametrize(
    ("shape", "make"),
    [
        ((LONG,), lambda builder, x: builder.reduce_sum(x)),
        ((100_003, 40), lambda builder, x: builder.reduce_mean(x, axes=[0])),
        ((LONG,), lambda builder, x: builder.cumulative_sum(x, 0)),
        ((1, LONG), lambda builder, x: builder.softmax(x, 1)),
        ((1, 1, LONG, 1), lambda b, x: b.average_pool2d(x, window_dimensions=[LONG - 1, 1])),
    ],
)
def test_long_sums_stay_accurate(case, shape, make):
    values = np.full(shape, 0.1, np.float32)
    values.flat[0] = 1
    case.check(make(case.builder, case.given(values)), rtol=1e-6)


@pytest.mark.parametrize("size", [1, 3, 8, 13, 384, 100_001])
def test_normalization_of_rows_far_from_zero(case, size):
    x = case.normal(3, size) + 1000
    y = case.builder.layer_normalization(x, scale=case.normal(size), bias=case.normal(size))
    case.check(y, "normalize", atol=1e-3)


@pytest.mark.parametrize(
    "normalize",
    [
        lambda builder, x: builder.layer_normalization(x, axes=[3], epsilon=1e-12),
        lambda builder, x: builder.layer_normalization(x, axes=[1, 2], epsilon=1e-12),
        lambda builder, x: builder.instance_normalization(x, epsilon=1e-12),
        lambda builder, x: builder.instance_normalization(x, layout="nhwc", epsilon=1e-12),
    ],
)
def test_normalization_of_a_flat_row_is_zero(case, normalize):
    values = np.float32([3.3, -1e-3, 123456.7]).reshape(3, 1, 1, 1)
    x = case.given(np.tile(values, (1, 3, 101, 384)))
    assert not case.compute(normalize(case.builder, x)).any()


def test_normalization_of_a_row_that_differs_in_its_last_bit(case):
    values = np.full((2, 1001), 3.3, np.float32)
    values[1, ::3] = np.nextafter(values[1, 0], np.float32(4))
    case.check(case.builder.layer_normalization(case.given(values), epsilon=1e-20), atol=1e-5)


@pytest.mark.parametrize("size", [1, 3, 8, 13, 128, 700])
def test_softmax(case, size):
    case.check(case.builder.softmax(case.random(40, size) * 12, 1), "softmax", 1e-6, 1e-44)


@pytest.mark.parametrize("op", ["max_pool2d", "average_pool2d"])
@pytest.mark.parametrize("channels", [1, 7, 300])
@pytest.mark.parametrize(
    "options",
    [
        {"window_dimensions": [3, 3], "strides": [2, 2], "padding": [1, 1, 1, 1]},
        {"window_dimensions": [5, 7], "dilations": [2, 1], "padding": [0, 3, 4, 0]},
        {"window_dimensions": [2, 2], "padding": [3, 3, 3, 3]},  # some windows hold nothing
    ],
)
def test_pools(case, op, channels, options):
    x = case.random(2, 11, 9, channels)
    case.check(getattr(case.builder, op)(x, layout="nhwc", **options), rtol=1e-7)


@pytest.mark.parametrize("data_type", ["uint8", "float16", "float32", "int64"])
@pytest.mark.parametrize("inner", [1, 5, 2100])
@pytest.mark.parametrize("op", ["gather", "gather_elements", "scatter_elements"])
def test_indexing(case, op, inner, data_type):
    table = case.random(3, 4, inner, data_type=data_type)
    indices = case.random(*([9] if op == "gather" else [3, 9, inner]), data_type="int32")
    updates = [case.random(3, 9, inner, data_type=data_type)] if op.startswith("scatter") else []
    case.check(getattr(case.builder, op)(table, indices, *updates, axis=1))


@pytest.mark.parametrize("size", [3, 4099, 20_000])
def test_dynamic_quantization_finds_the_extremes_wherever_they_lie(wasm_context, size):
    model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["": 13]>
        fit (float[{size}] x) => (uint8[{size}] codes, float scale, uint8 zero) {{
            codes, scale, zero = DynamicQuantizeLinear(x)
        }}""")
    x = np.ones(size, np.float32)
    x[[size // 2, -1]] = 100, -27.5
    outputs = nnapi.load_onnx(model, wasm_context).run({"x": x})
    assert (outputs["scale"], outputs["zero"]) == (0.5, 55)
    np.testing.assert_array_equal(outputs["codes"], x * 2 + 55)
