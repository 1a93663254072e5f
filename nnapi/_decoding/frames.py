"""Images in any form that a caller may hold them in, as uint8 samples."""

from typing import Any

import numpy as np
from PIL import Image

from nnapi._decoding.codecs import pillow_samples
from nnapi._decoding.decode import decode
from nnapi._decoding.samples import converted
from nnapi._graph.data_types import Array


def is_decoded(source: object) -> bool:
    """Whether it is a Pillow image or an array, as opposed to a file."""
    return isinstance(source, Image.Image) or hasattr(source, "__array__")


def frame_samples(source: Any, output_type: str = "any") -> Array:
    """A file, a Pillow image or an array as height x width x channels. It may be a view."""
    if not is_decoded(source):
        return decode(source, output_type=output_type)
    if isinstance(source, Image.Image):
        array = pillow_samples(source)
    elif (array := np.asarray(source)).dtype != np.uint8:
        raise TypeError(f"an array of pixels must be uint8, not {array.dtype}")
    samples = np.atleast_3d(array)
    if array.ndim not in (2, 3) or samples.shape[2] > 4 or not array.size:
        raise TypeError(
            "pixels must have the shape [height, width] or [height, width, 1 to 4], "
            f"not {list(array.shape)}"
        )
    return converted(samples, output_type, "uint8")
