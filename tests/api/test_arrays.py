import array

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nnapi
from support.graphs import affine, shared_tensor
from support.oracle_backend import oracle_context

DATA = np.arange(6, dtype=np.float32).reshape(2, 3)


class DLPackOnly:
    def __dlpack__(self, **options):
        return DATA.__dlpack__(**options)

    def __dlpack_device__(self):
        return DATA.__dlpack_device__()


FORMS = {
    "strided": np.repeat(DATA, 2, axis=1)[:, ::2],
    "reversed": DATA[::-1].copy()[::-1],
    "read-only": np.frombuffer(DATA.tobytes(), np.float32).reshape(2, 3),
    "unaligned": np.frombuffer(b"\0" + DATA.tobytes(), np.float32, offset=1).reshape(2, 3),
    "fortran": np.asfortranarray(DATA),
    "byte-swapped": DATA.astype(">f4"),
    "narrower": DATA.astype(np.float16),
    "list": DATA.tolist(),
    "dlpack": DLPackOnly(),
}


@pytest.mark.parametrize("form", FORMS)
def test_any_form_of_an_array_works_everywhere(backend_context, form):
    context, data = backend_context, FORMS[form]
    assert_array_equal(context.compute(affine(context), {"x": data})["y"], DATA * 2 + 1)
    tensor = shared_tensor(context)
    context.write_tensor(tensor, data)
    assert_array_equal(context.read_tensor(tensor), DATA)
    builder = nnapi.MLGraphBuilder(context)
    graph = builder.build({"y": -builder.constant(data, "float32")})
    assert_array_equal(context.compute(graph, {})["y"], -DATA)


def round_trip(data, data_type):
    context = nnapi.create_context("wasm", threads=1)
    tensor = shared_tensor(context, [2], data_type)
    context.write_tensor(tensor, data)
    return context.read_tensor(tensor).tolist()


@pytest.mark.parametrize(
    ("data", "data_type", "expected"),
    [
        ([2**64 - 1, 1], "uint64", [2**64 - 1, 1]),
        ([-(2**63), 2**53 + 1], "int64", [-(2**63), 2**53 + 1]),
        (np.array([True, False]), "uint8", [1, 0]),
        (np.array([-1, 2], np.int32), "int64", [-1, 2]),
        (array.array("f", [1, 2]), "float32", [1, 2]),
    ],
)
def test_lossless_conversions(data, data_type, expected):
    assert round_trip(data, data_type) == expected


@pytest.mark.parametrize(
    ("data", "data_type", "problem"),
    [
        (np.zeros(2, np.int64), "int32", "expected int32 data, got int64"),
        (np.zeros(2, np.int8), "uint64", "expected uint64 data, got int8"),
        (np.zeros(2, np.uint8), "float32", "expected float32 data, got uint8"),
        (np.zeros(2, np.uint8), "int8", "expected int8 data, got uint8"),
        ([np.zeros(()), 1.5], "int32", "does not fit int32"),
        ([0, 256], "uint8", "256 does not fit uint8"),
        ([0, 1e5], "float16", "too large for float16"),
        ([[0], 1], "float32", "same length"),
        (["0", "1"], "float32", "other than numbers"),
        (None, "float32", "NoneType"),
    ],
)
def test_conversions_that_could_lose_data_are_refused(data, data_type, problem):
    with pytest.raises(TypeError, match=problem):
        round_trip(data, data_type)


def test_a_huge_broadcast_view_is_refused_by_its_shape_before_any_copy():
    context = oracle_context()
    huge = np.broadcast_to(np.float16(1), (2**24, 2**24))
    with pytest.raises(TypeError, match=r"expected shape \[2, 3\]"):
        context.compute(affine(context), {"x": huge})
    with pytest.raises(TypeError, match=r"expected shape \[6\]"):
        nnapi.MLGraphBuilder(context).constant(huge, "float32", shape=[6])
