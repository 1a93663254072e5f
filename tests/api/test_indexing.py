import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, basic_indices

import nnapi


@pytest.fixture(scope="module")
def wasm():
    with nnapi.create_context("wasm", threads=1) as context:
        yield context


def check_against_numpy(context, shape, indices):
    data = np.arange(math.prod(shape), dtype=np.int32).reshape(shape)
    builder = nnapi.MLGraphBuilder(context)
    x = builder.input("x", shape, "int32")
    outputs, expected = {"all": x[...]}, {"all": data}
    for index in indices:
        if data[index].size:
            outputs[repr(index)], expected[repr(index)] = x[index], data[index]
        else:
            with pytest.raises(TypeError, match="WebNN has no empty tensors"):
                x[index]
    for name, result in context.compute(builder.build(outputs), {"x": data}).items():
        np.testing.assert_array_equal(result, expected[name], name, strict=True)


@given(st.data(), array_shapes(min_dims=0, max_dims=4, min_side=2, max_side=6))
def test_any_basic_index_is_numpys(wasm, data, shape):
    indices = st.lists(basic_indices(shape, allow_newaxis=True, max_dims=6), min_size=4, max_size=4)
    check_against_numpy(wasm, shape, data.draw(indices))


def test_the_usual_indices_on_each_backend(backend_context):
    at = np.s_
    indices = [at[0, :, ::2], at[..., ::-2], at[None, -1, 3:0:-2], at[np.int64(1), 2, -5]]
    check_against_numpy(backend_context, (2, 4, 5), [*indices, at[-99:99, :: 10**20, 99::-3]])


@pytest.mark.parametrize(
    ("index", "error", "problem"),
    [
        (2, IndexError, "index 2 is out of bounds for axis 0 with size 2"),
        ((None, 0, -4), IndexError, "index -4 is out of bounds for axis 1 with size 3"),
        ((0, 0, 0), IndexError, "too many indices"),
        ((..., 0, ...), IndexError, "one ellipsis"),
        (slice(0, 2, 0), ValueError, "step cannot be zero"),
        (slice(0.5), TypeError, "must be integers"),
        *[(it, TypeError, r"builder\.gather") for it in ([0], np.arange(2), True, 1.0, "a")],
    ],
)
def test_other_indices_are_refused(wasm, index, error, problem):
    with pytest.raises(error, match=problem):
        nnapi.MLGraphBuilder(wasm).input("x", [2, 3])[index]


def test_an_operand_is_no_index_and_no_sequence(wasm):
    builder = nnapi.MLGraphBuilder(wasm)
    x = builder.input("x", [2, 3])
    with pytest.raises(TypeError, match=r"builder\.where"):
        x[x > 0]
    for use in (list, len, reversed, lambda x: 0 in x, lambda x: builder.concat(x, 0)):
        with pytest.raises(TypeError):
            use(x)
