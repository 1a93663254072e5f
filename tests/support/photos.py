"""Real photos, the forms that they are saved in, and Pillow's preprocessing as the reference."""

import functools
import io

import numpy as np
import onnx
import skimage.data
from PIL import Image

IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}


@functools.cache
def photo(name="chelsea", size=None):
    """A read-only RGB array, at `size` (height, width) if one is given."""
    image = Image.fromarray(getattr(skimage.data, name)())
    return np.asarray(image.resize(size[::-1]) if size else image)


def saved(pixels, format, mode=None, **options):
    image = Image.fromarray(pixels)
    file = io.BytesIO()
    (image.convert(mode) if mode else image).save(file, format, **options)
    return file.getvalue()


def distance(actual, expected):
    """The absolute differences, between arrays of one shape."""
    assert actual.shape == expected.shape
    return np.abs(actual.astype(np.float64) - expected)


def pillow_preprocess(pixels, size, resize, interpolation="bilinear", mean=0, std=1, scale=1 / 255):
    """As torchvision does it: channels x height x width."""
    image = Image.fromarray(pixels)
    if isinstance(resize, int):
        shorter = min(image.size)
        resize = (resize * image.height // shorter, resize * image.width // shorter)
    resized = np.atleast_3d(image.resize(resize[::-1], Image.Resampling[interpolation.upper()]))
    top, left = (round((whole - kept) / 2) for whole, kept in zip(resize, size, strict=True))
    crop = resized[top : top + size[0], left : left + size[1]].astype(np.float64)
    return ((crop * scale - mean) / std).transpose(2, 0, 1).astype(np.float32)


def write_colour_model(path, shape=("batch", 3, 32, 32), data_type="float32", axes=(2, 3)):
    """A classifier whose scores are the means of its input's channels."""
    element = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(data_type))
    nodes = [
        onnx.helper.make_node("Cast", ["image"], ["floats"], to=onnx.TensorProto.FLOAT),
        onnx.helper.make_node("ReduceMean", ["floats"], ["scores"], axes=axes, keepdims=0),
    ]
    kept = [length for axis, length in enumerate(shape) if axis not in axes]
    image = onnx.helper.make_tensor_value_info("image", element, shape)
    scores = onnx.helper.make_tensor_value_info("scores", onnx.TensorProto.FLOAT, kept)
    graph = onnx.helper.make_graph(nodes, "colours", [image], [scores])
    onnx.save(onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)]), path)
    return path


def plain(channel, height=40, width=50):
    """A JPEG that is all red, all green or all blue."""
    return saved(np.full((height, width, 3), np.eye(3)[channel] * 255, np.uint8), "JPEG")
