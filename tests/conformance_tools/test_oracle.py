import numpy as np
import pytest

from nnapi import MLGraphBuilder
from nnapi._conform.vectors import conformance_cases
from support.oracle_backend import oracle_context
from support.vectors import vectors_folder

NAN, INF = float("nan"), float("inf")
LOWEST = -(2**63)

# The operator, the type, the operands, the other arguments, and the result worked out on paper.
OPEN_BEHAVIOUR = [
    ("cast", "float32", [[NAN, -1.9, 300, -INF]], ["int8"], [0, -1, 127, -128]),
    ("cast", "float32", [[-1, 2**63, 2**64]], ["uint64"], [0, 2**63, 2**64 - 1]),
    ("cast", "int32", [[-1, 257]], ["uint8"], [255, 1]),
    ("cast", "int64", [[2**60 + 2**36 + 1]], ["float32"], [2**60 + 2**37]),
    ("div", "int64", [[-7, 7, LOWEST], [2, 0, -1]], [], [-3, 0, LOWEST]),
    ("pow", "int8", [[2, -1, -1, 1, 3, 0], [-1, -3, -128, -5, 5, 0]], [], [0, -1, 1, 1, -13, 1]),
    ("min", "float32", [[NAN, 1], [1, NAN]], [], [NAN, NAN]),
    ("relu", "float16", [[NAN, -1]], [], [NAN, 0]),
    ("round_even", "float32", [[0.5, 1.5, -2.5]], [], [0, 2, -2]),
    ("is_nan", "float32", [[NAN, INF]], [], [1, 0]),
    ("is_infinite", "float32", [[NAN, -INF]], [], [0, 1]),
    ("logical_xor", "uint8", [[2, 0], [1, 4]], [], [0, 1]),
    ("reduce_sum", "uint64", [[2**64 - 1, 2**53 + 2]], [], 2**53 + 1),
    ("arg_min", "float32", [[0, NAN, -1, NAN]], [0], 1),
    ("gather", "int32", [[10, 20, 30], [-9, -1, 9]], [], [10, 30, 30]),
    ("scatter_elements", "int32", [[0, 0], [1, -1, 5], [1, 2, 3]], [], [0, 3]),
]


@pytest.mark.parametrize(("op", "data_type", "operands", "arguments", "expected"), OPEN_BEHAVIOUR)
def test_what_the_vectors_miss(op, data_type, operands, arguments, expected):
    context = oracle_context()
    builder = MLGraphBuilder(context)
    constants = [builder.constant(np.array(it, data_type)) for it in operands]
    graph = builder.build({"y": getattr(builder, op)(*constants, *arguments)})
    result = context.compute(graph, {})["y"]
    np.testing.assert_array_equal(result, np.array(expected, result.dtype), strict=True)


def test_oracle_passes_the_vectors():
    context = oracle_context()
    cases = conformance_cases(vectors_folder())
    assert {case.name: reason for case in cases if (reason := case.failure(context))} == {}
