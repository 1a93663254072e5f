import array
import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nnapi
from nnapi import InvalidStateError, MLGraphBuilder
from nnapi._graph.operators import OPERATORS


@pytest.fixture
def builder():
    with nnapi.create_context("wasm", threads=1) as context:
        yield MLGraphBuilder(context)


def evaluate(builder, operand, **inputs):
    return builder._context.compute(builder.build({"y": builder.identity(operand)}), inputs)["y"]


def test_each_operator_has_a_documented_method_with_the_tables_arguments():
    assert len(OPERATORS) == 95
    for name, operator in OPERATORS.items():
        method = getattr(MLGraphBuilder, name)
        expected = {"self", "label", *operator.operands, *operator.options}
        assert set(inspect.signature(method).parameters) == expected
        assert method.__doc__


def test_a_rejection_names_the_label_the_operator_and_the_shapes(builder):
    a, b = builder.input("a", [2, 3]), builder.input("b", [4, 5])
    with pytest.raises(TypeError, match=r"^\[head\] matmul: .*float32\[2, 3\].*float32\[4, 5\]"):
        builder.matmul(a, b, label="head")


@pytest.mark.parametrize("axis", [-1, 1.0, "0", None, True, 2**32])
def test_an_axis_must_be_an_unsigned_integer(builder, axis):
    with pytest.raises(TypeError, match="softmax: axis: expected an integer"):
        builder.softmax(builder.input("x", [2, 2]), axis)


@pytest.mark.parametrize(
    ("call", "problem"),
    [
        (lambda b, x: b.elu(x, alpha=10**400), "alpha: expected a finite number"),
        (lambda b, x: b.constant(x), "expected an array or a number, got MLOperand"),
        (lambda b, x: b.constant(bytes(8), "float32"), "bytes need a shape"),
    ],
)
def test_slips_are_named(builder, call, problem):
    with pytest.raises(TypeError, match=problem):
        call(builder, builder.input("x", [2]))


def test_foreign_operands_are_refused_in_parameters_and_options(builder):
    mine, foreign = builder.input("x", [2, 2]), MLGraphBuilder(builder._context).input("x", [2, 2])
    for call in (
        lambda: builder.add(mine, foreign),
        lambda: builder.gemm(mine, mine, c=foreign),
        lambda: builder.concat([mine, foreign], 0),
        lambda: builder.build({"y": -foreign}),
    ):
        with pytest.raises(TypeError, match="belongs to another builder"):
            call()
    with pytest.raises(TypeError, match="b must be an MLOperand, not NoneType"):
        builder.add(mine, None)


def test_a_builder_builds_once(builder):
    x = builder.input("x", [1])
    y = builder.relu(x)
    builder.build({"y": y})
    for call in (
        lambda: builder.build({"y": y}),
        lambda: builder.input("z", [1]),
        lambda: builder.constant(1, "int32"),
        lambda: builder.relu(x),
    ):
        with pytest.raises(InvalidStateError):
            call()


def test_a_refused_build_leaves_the_builder_usable(builder):
    x = builder.input("x", [1])
    for outputs in ({}, {"y": x}, {"y": builder.constant(1, "int8")}, {"": -x}):
        with pytest.raises(TypeError):
            builder.build(outputs)
    assert evaluate(builder, -x, x=[3]) == -3


def test_input_names_are_unique_and_not_empty(builder):
    builder.input("x", [1])
    for name in ("x", "", 7):
        with pytest.raises(TypeError, match="name"):
            builder.input(name, [1])


def test_a_graph_has_only_the_inputs_that_its_outputs_need(builder):
    builder.relu(builder.input("unused", [1]))
    graph = builder.build({"y": builder.cast(builder.input("x", [2], np.int8), np.float16)})
    assert graph.inputs == {"x": ((2,), "int8")}
    assert graph.outputs == {"y": ((2,), "float16")}


def test_a_constant_is_a_copy(builder):
    data = np.array([1, 2], np.int32)
    constant = builder.constant(data)
    data[:] = 0
    assert_array_equal(evaluate(builder, constant), [1, 2])


@pytest.mark.parametrize(
    ("number", "data_type", "expected"),
    [
        (300, "uint8", 255),
        (2.5, "int32", 2),
        (float("nan"), "int64", 0),
        (2**64 - 1, "uint64", 2**64 - 1),
        (1e6, "float16", np.inf),
        (np.float64(0.5), "float32", 0.5),
    ],
)
def test_a_number_is_cast_as_the_specification_says(builder, number, data_type, expected):
    result = evaluate(builder, builder.constant(number, data_type))
    assert (result.shape, result.dtype, result.item()) == ((), data_type, expected)


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ((1.0,), "needs a data_type"),
        (([1, 2],), "needs a data_type"),
        ((np.zeros(2),), "'float64' is not a WebNN data type"),
        ((np.zeros(2), "float32"), "expected float32 data, got float64"),
        ((np.zeros((0, 2), np.float32),), "shape"),
    ],
)
def test_unclear_constants_are_refused(builder, arguments, problem):
    with pytest.raises(TypeError, match=problem):
        builder.constant(*arguments)


def test_python_operators(builder):
    x = builder.input("x", [2, 2])
    data = np.array([[1, 2], [4, 8]], np.float32)

    def formula(x):
        return -(1 + x @ x) * 2 - 8 / x + (3 - x) / 2 + np.float32(2) * x + abs(3 - x)

    assert_array_equal(evaluate(builder, formula(x), x=data), formula(data))


def test_a_number_beside_an_integer_operand_is_never_rounded(builder):
    with pytest.raises(TypeError, match=r"0\.5 does not fit"):
        builder.input("x", [1], "int32") * 0.5


def test_powers(builder):
    data = np.array([-3, 0, 2], np.float32)
    x = builder.input("x", [3])
    result = evaluate(builder, builder.concat([x**2, x**3, 2**x, abs(x) ** x], 0), x=data)
    assert_allclose(result, np.concatenate([data**2, data**3, 2**data, abs(data) ** data]), 1e-6)


def test_abs_of_an_unsigned_operand_is_itself(builder):
    assert evaluate(builder, abs(builder.input("x", [1], "uint8")), x=[200]) == 200


def test_comparisons(builder):
    def compared(x):
        return [x < 1, x <= 1, x > 1, x >= 1, np.float32(1) < x, x > -x]

    data = np.array([0, 1, 2, np.nan], np.float32)
    result = evaluate(builder, builder.concat(compared(builder.input("x", [4])), 0), x=data)
    assert result.dtype == np.uint8
    assert_array_equal(result, np.concatenate(compared(data)))


def test_an_operand_is_hashable_true_and_equal_only_to_itself(builder):
    x, y = builder.input("x", [1]), builder.input("y", [1])
    assert {x: "x", y: "y"}[y] == "y"
    assert (x == y, x != y, x == 0, x in [y, x], bool(x)) == (False, True, False, True, True)


@pytest.mark.parametrize(
    "use", [lambda x: not x > 0, lambda x: 0 < x < 1, lambda x: max(x, 0), lambda x: sorted([x, x])]
)
def test_a_comparison_has_no_truth_value(builder, use):
    with pytest.raises(TypeError, match=r"no truth value.*builder\.where"):
        use(builder.input("x", [1]))


@pytest.mark.parametrize(
    "make",
    [
        lambda b: b.constant("int32", 7),
        lambda b: b.constant(np.int32, 7),
        lambda b: b.constant(nnapi.MLOperandDescriptor((), "int32"), 7),
        lambda b: b.constant({"dataType": "int32", "shape": [1, 1]}, np.int32(7).tobytes()),
        lambda b: b.constant({"data_type": "int32", "shape": [1, 1]}, np.array([7], np.int32)),
        lambda b: b.constant({"dataType": "int32", "shape": [1, 1]}, array.array("i", [7])),
        lambda b: b.constant(
            b._context.create_constant_tensor({"dataType": "int32", "shape": [1, 1]}, [7])
        ),
    ],
)
def test_a_constant_takes_the_specifications_forms(builder, make):
    result = evaluate(builder, make(builder))
    assert (result.dtype, result.item()) == ("int32", 7)


def test_a_descriptor_gives_the_shape_and_the_type(builder):
    stated = {"dataType": "int8", "shape": [2, 3], "readable": True}
    for name, descriptor in (("a", stated), ("b", nnapi.MLOperandDescriptor((2, 3), "int8"))):
        for made in (builder.input(name, descriptor), builder.constant(descriptor, bytes(6))):
            assert (made.shape, made.data_type) == ((2, 3), "int8")


@pytest.mark.parametrize(
    ("call", "problem"),
    [
        (lambda b: b.input("x", {"dataType": "int8", "dimensions": [1]}), "'shape'.*'dimensions'"),
        (lambda b: b.input("x", {"shape": [1]}), "'dataType'"),
        (lambda b: b.input("x", {"dataType": "int8", "shape": [1]}, "float32"), "its own data"),
        (lambda b: b.constant({"dataType": "int8", "shape": [1]}), "data must follow"),
        (lambda b: b.constant({"dataType": "int8", "shape": [1]}, [1], shape=[1]), "its own shape"),
        (lambda b: b.constant({"dataType": "int32", "shape": [2]}, bytes(4)), "takes 8 bytes"),
        (lambda b: b.constant("float64", 1), "'float64' is not a WebNN data type"),
    ],
)
def test_a_wrong_descriptor_is_named(builder, call, problem):
    with pytest.raises(TypeError, match=problem):
        call(builder)
