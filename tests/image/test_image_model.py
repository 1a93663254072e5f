import pickle

import models
import numpy as np
import onnxruntime
import pytest
from PIL import Image

import nnapi
from nnapi.image import ImageModel
from support.photos import IMAGENET, photo, pillow_preprocess, plain, saved, write_colour_model


@pytest.fixture
def colour_model(tmp_path):
    def load(*arguments, context=None):
        path = write_colour_model(tmp_path / "model.onnx", *arguments)
        return nnapi.load_onnx(path, context or nnapi.create_context("onnxruntime"))

    return load


def test_resnet_agrees_with_pillow_and_onnx_runtime(backend_context, tmp_path):
    path = models.write_model("resnet18", tmp_path, size=64)
    session = onnxruntime.InferenceSession(path)
    photos = [tmp_path / "chelsea.jpg", tmp_path / "coffee.jpg"]
    for file in photos:
        file.write_bytes(saved(photo(file.stem), "JPEG"))
    model = ImageModel(nnapi.load_onnx(path, backend_context), resize=73, **IMAGENET)
    for file, outputs in zip(photos, model.run_batch(photos), strict=True):
        with Image.open(file) as image:
            batch = pillow_preprocess(np.asarray(image), (64, 64), 73, **IMAGENET)[None]
        [[expected]] = session.run(None, {session.get_inputs()[0].name: batch})
        [actual] = outputs.values()
        assert actual.argmax() == expected.argmax()
        np.testing.assert_allclose(actual, expected, atol=1e-3 * np.abs(expected).max())


@pytest.mark.parametrize(("batch", "options"), [("n", {}), ("n", {"batch_size": 3}), (2, {})])
def test_results_keep_their_order_around_bad_files(backend_context, colour_model, batch, options):
    model = ImageModel(colour_model((batch, 3, 32, 32), context=backend_context), **options)
    sources = [plain(0), b"", plain(1, width=90), plain(2), b"", b"", plain(1)]
    found = [
        None if isinstance(result, nnapi.OperationError) else result["scores"].argmax()
        for result in model.run_batch(sources, return_exceptions=True)
    ]
    assert found == [0, None, 1, 2, None, None, 1]


@pytest.mark.parametrize(
    ("shape", "data_type", "axes", "options", "expected"),
    [
        ((1, 3, 8, 6), "float32", (2, 3), {}, [1, 0.2, 0]),
        ((1, 3, 8, 6), "float32", (2, 3), {"output_type": "bgr"}, [0, 0.2, 1]),
        (("n", 8, 6, 3), "uint8", (1, 2), {}, [255, 51, 0]),
        ((1, 1, 28, 28), "float32", (2, 3), {"scale": 1}, [106]),
        (("n", "c", "h", "w"), "float32", (2, 3), {"size": 16}, [1, 0.2, 0]),
    ],
)
def test_the_input_decides_the_form(colour_model, shape, data_type, axes, options, expected):
    model = ImageModel(colour_model(shape, data_type, axes), **options)
    orange = np.full((30, 20, 3), (255, 51, 0), np.uint8)
    for source in (orange, Image.fromarray(orange), saved(orange, "PNG")):
        np.testing.assert_allclose(model.run(source)["scores"], expected, atol=1e-4)


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((1, 3, "h", "w"), {}, "choose a size"),
        ((1, 3, 8, 8), {"size": 9}, r"would have \[1, 3, 9, 9\]"),
        ((1, 3, 8, 8), {"batch_size": 2}, r"would have \[2, 3, 8, 8\]"),
        ((1, 3, 8, 8, 8), {}, "not a batch of images"),
    ],
)
def test_a_model_that_does_not_fit_is_refused(colour_model, shape, options, message):
    with pytest.raises(TypeError, match=message):
        ImageModel(colour_model(shape), **options)


def test_it_pickles_as_its_source_and_options(colour_model):
    model = ImageModel(colour_model(), resize=40, **IMAGENET)
    expected = model.run(photo())["scores"]
    pickled = pickle.dumps(model)
    assert len(pickled) < 2000
    np.testing.assert_array_equal(pickle.loads(pickled).run(photo())["scores"], expected)
