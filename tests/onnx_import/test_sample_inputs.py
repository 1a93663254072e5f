import numpy as np
import pytest

from nnapi._onnx.sample_inputs import complete_inputs
from support.onnx_models import normal

TEXT = """g (int64[B,N] a, int32[B,N] b, int64[B,N] c) => (float[B,N] y)
    <int64 two = {2}, int64[1] zero = {0}> {
    shifted = Add(a, two)
    words = Gather(vocabulary, shifted)
    wide = Cast<to=7>(b)
    kinds = Gather(pair, wide)
    length = Shape<start=1>(a)
    places = Slice(positions, zero, length)
    mask = Cast<to=1>(c)
    y = Sum(words, kinds, places, mask)
}"""


@pytest.fixture
def model(load):
    return load(TEXT, vocabulary=normal(7), pair=normal(2), positions=normal(100))


def test_indices_fill_their_tables_and_masks_are_ones(model, agrees):
    inputs = complete_inputs(model, {}, {"B": 5, "N": 50})
    assert [np.unique(it).tolist() for it in inputs.values()] == [[0, 1, 2, 3, 4], [0, 1], [1]]
    agrees(model, **inputs)


def test_the_seed_decides_the_values(model):
    first, again, other = (complete_inputs(model, {}, {}, seed)["a"] for seed in (1, 1, 2))
    assert (first == again).all() and (first != other).any()


def test_sizes_come_from_given_inputs_or_are_ones_that_fit(model):
    assert complete_inputs(model, {"c": np.ones((3, 4), "int64")}, {})["a"].shape == (3, 4)
    assert complete_inputs(model, {}, {})["a"].shape == (1, 16)


def test_images_and_sums_of_sizes(load):
    model = load(
        'g (uint8[B,C,H,W] x, bool[B,"H + 1"] m) => (uint8[B,C,H,W] y) { y = Identity(x) }'
    )
    inputs = complete_inputs(model, {}, {"H": 8})
    assert (inputs["x"].shape, inputs["m"].shape) == ((1, 3, 8, 224), (1, 9))
    assert np.ptp(inputs["x"]) == 255 and inputs["m"].all()


@pytest.mark.parametrize(
    ("given", "dims", "message"),
    [
        ({}, {"M": 2}, r"unknown symbolic size 'M' \(the model has: 'B', 'N'\)"),
        ({"a": [[1]]}, {"B": 2}, "'B' is set to 2, but is 1"),
        ({"d": [[1]]}, {}, "unknown input 'd'"),
    ],
)
def test_mistakes_are_named(model, given, dims, message):
    with pytest.raises(TypeError, match=message):
        complete_inputs(model, given, dims)
