import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nnapi
from nnapi.image import _preprocessor, _resample, preprocess
from nnapi.image._preprocess import Recipe
from support.photos import IMAGENET, distance, photo, pillow_preprocess


def harsh(height, width):
    """Black and white noise, on which a cubic overshoots the most."""
    return np.random.default_rng(0).choice(np.uint8([0, 255]), (height, width, 3))


def run(context, pixels, size, **options):
    builder = nnapi.MLGraphBuilder(context)
    result = preprocess(builder, builder.input("pixels", pixels.shape, "uint8"), size, **options)
    with builder.build({"image": result}) as graph:
        return context.compute(graph, {"pixels": pixels})["image"]


def run_padded(preprocessor, pixels):
    context, recipe = preprocessor._context, preprocessor._recipe
    output = context.create_tensor(recipe.shape, readable=True)
    preprocessor.run(_preprocessor.stage(recipe, pixels), output)
    return context.read_tensor(output)


@pytest.fixture(scope="module")
def reference_context():
    with nnapi.create_context("onnxruntime", threads=1) as context:
        yield context


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
@pytest.mark.parametrize(
    ("pixels", "size", "resize"),
    [(photo(), (56, 56), 64), (harsh(130, 23), (35, 50), (41, 50))],
    ids=["photo", "noise stretched"],
)
def test_it_matches_pillow_on_every_backend(backend_context, pixels, size, resize, interpolation):
    options = {"resize": resize, "interpolation": interpolation, **IMAGENET}
    [actual] = run(backend_context, pixels, size, **options)
    levels = distance(actual, pillow_preprocess(pixels, size, **options)).T * IMAGENET["std"] * 255
    assert levels.max() < 2.001 and levels.mean() < 0.02


SIDES = st.tuples(st.integers(1, 300), st.integers(1, 300))


@given(
    SIDES,
    st.tuples(st.integers(1, 40), st.integers(1, 40)),
    st.integers(40, 70) | st.tuples(st.integers(40, 70), st.integers(40, 70)),
    st.sampled_from(["bilinear", "bicubic"]),
)
def test_any_shape_matches_pillow_padded_or_not(reference_context, shape, size, resize, filter):
    pixels, options = harsh(*shape), {"resize": resize, "interpolation": filter, "scale": 1}
    expected = pillow_preprocess(pixels, size, **options)[None]
    assert distance(run(reference_context, pixels, size, **options), expected).max() <= 2
    recipe = Recipe.checked(3, size, "nchw", "float32", **options)
    padded = run_padded(_preprocessor.Preprocessor(reference_context, recipe), pixels)
    assert distance(padded, expected).max() <= 2


@pytest.mark.parametrize("tiles", [(10, 9, 1), (15, 4, 1)], ids=["wide", "tall"])
def test_a_large_photo_goes_through_in_strips(reference_context, tiles):
    pixels = np.tile(photo(), tiles)
    assert pixels.size > 5 * _resample._STRIP_SAMPLES
    options = {"resize": 256, "interpolation": "bicubic", "scale": 1}
    [actual] = run(reference_context, pixels, 224, **options)
    assert distance(actual, pillow_preprocess(pixels, (224, 224), **options)).max() <= 2


@pytest.mark.parametrize(("data_type", "white"), [("uint8", 255), ("float16", 1)])
def test_a_crop_alone_keeps_the_pixels(backend_context, data_type, white):
    pixels = photo(size=(20, 30))
    [actual] = run(backend_context, pixels, 20, layout="nhwc", data_type=data_type)
    assert actual.dtype == data_type
    assert distance(actual, pixels[:, 5:25] * (white / 255)).max() < 0.001


def test_many_sizes_share_few_graphs(backend_context):
    recipe = Recipe.checked(3, 24, "nchw", "float32", resize=28, scale=1)
    preprocessor = _preprocessor.Preprocessor(backend_context, recipe)
    for height, width in [(55, 90), (36, 400), (45, 45), (44, 37), (46, 200), (56, 50)]:
        pixels = photo()[:height, :width]
        expected = pillow_preprocess(pixels, (24, 24), 28, scale=1)
        assert distance(run_padded(preprocessor, pixels)[0], expected).max() <= 2
    assert len(preprocessor._resizers) == 2


def test_the_graphs_kept_are_bounded(reference_context):
    recipe = Recipe.checked(3, 4, "nchw", "float32", resize=(4, 4))
    preprocessor = _preprocessor.Preprocessor(reference_context, recipe)
    for down, along in np.ndindex(5, 5):
        run_padded(preprocessor, harsh(4 << down, 4 << along))
    assert len(preprocessor._resizers) == _preprocessor._MOST_GRAPHS


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"resize": 7}, "does not fit"),
        ({"interpolation": "nearest"}, "bilinear, bicubic"),
        ({"layout": "chw"}, "nchw, nhwc"),
        ({"mean": (0, 1)}, "mean: expected one number or 3, got 2"),
        ({"std": 0}, "cannot be 0"),
        ({"scale": float("nan")}, "finite"),
    ],
)
def test_bad_options(reference_context, options, message):
    with pytest.raises(TypeError, match=message):
        run(reference_context, harsh(9, 9), 8, **options)
