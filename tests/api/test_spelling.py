"""Calls written as in JavaScript get an error that names the Python form."""

import pytest

import nnapi
from nnapi._graph.operators import OPERATORS
from nnapi._graph.operators.idl import idl_name


@pytest.fixture
def builder():
    with nnapi.create_context("wasm", threads=1) as context:
        yield nnapi.MLGraphBuilder(context)


def test_every_operator_and_option(builder):
    for op, operator in OPERATORS.items():
        if idl_name(op) != op:
            with pytest.raises(AttributeError, match=f"{idl_name(op)}'; .* spelled '{op}'"):
                getattr(builder, idl_name(op))
        for name in (*operator.operands, *operator.options):
            if idl_name(name) != name:
                with pytest.raises(TypeError, match=f"^{op}: .* spelled '{name}'"):
                    getattr(builder, op)(**{idl_name(name): None})


@pytest.mark.parametrize(
    ("call", "spelling"),
    [
        (lambda b: nnapi.createContext, "create_context"),
        (lambda b: nnapi.create_context(powerPreference="low-power"), "power_preference"),
        (lambda b: b.input("x", [1], dataType="int8"), "data_type"),
        (lambda b: b.input("x", [1]).dataType, "data_type"),
        (lambda b: b._context.opSupportLimits, "op_support_limits"),
        (lambda b: b._context.create_tensor([1], dataType="int8"), "data_type"),
        (lambda b: b._context.create_tensor([1]).dataType, "data_type"),
    ],
)
def test_the_rest_of_the_api(builder, call, spelling):
    with pytest.raises((AttributeError, TypeError), match=f"spelled '{spelling}'"):
        call(builder)


def test_a_dictionary_of_options(builder):
    with pytest.raises(TypeError, match=r"keyword arguments.*keep_dimensions"):
        builder.reduce_sum(builder.input("x", [1]), {"keepDimensions": True})
    with pytest.raises(TypeError, match="keyword arguments"):
        nnapi.create_context({"powerPreference": "low-power"})


def test_other_mistakes_keep_pythons_own_errors(builder):
    with pytest.raises(AttributeError, match="object has no attribute 'convolve'"):
        builder.convolve()
    with pytest.raises(TypeError, match="unexpected keyword argument 'slope'"):
        builder.relu(builder.input("x", [1]), slope=1)
