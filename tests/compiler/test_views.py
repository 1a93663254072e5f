import math

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from nnapi._compiler.view import View, coalesce


@st.composite
def views(draw):
    """A permuted and sliced view of consecutive numbers, and the same made by NumPy."""
    shape = draw(st.lists(st.sampled_from([1, 2, 3, 4, 6]), max_size=4))
    array = np.arange(math.prod(shape), dtype=np.int32).reshape(shape)
    order = draw(st.permutations(range(len(shape))))
    view, array = View.holding(array).permute(order), array.transpose(order)
    for axis, size in enumerate(array.shape):
        step = draw(st.sampled_from([1, 1, 2, -1]))
        array = array[(slice(None),) * axis + (slice(None, None, step),)]
        view = view.slice(axis, size - 1 if step < 0 else 0, array.shape[axis], step)
    return view, array


@given(views())
def test_a_view_reads_what_numpy_reads(pair):
    view, array = pair
    assert_array_equal(view.array(), array)
    assert_array_equal(coalesce([view])[0].array().ravel(), array.ravel())
    assert (view.span.start, view.span.stop) == (array.min(), array.max() + 1)
    assert view.is_dense == array.flags.c_contiguous


@settings(max_examples=200)
@given(views(), st.data())
def test_reshape_is_free_exactly_when_it_is_for_numpy(pair, data):
    view, array = pair
    first = data.draw(st.sampled_from([n for n in range(1, view.size + 1) if view.size % n == 0]))
    shape = (first, 1, view.size // first)
    reshaped = view.reshape(shape)
    assert (reshaped is not None) == np.shares_memory(array.reshape(shape), array)
    if reshaped is not None:
        assert_array_equal(reshaped.array(), array.reshape(shape))
