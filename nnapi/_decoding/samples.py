"""Conversions between arrays of samples: height x width x gray, gray and alpha, RGB or RGBA."""

import numpy as np

from nnapi._graph.data_types import Array

WHITE = {"uint8": 255, "uint16": 65535, "float32": 1}
OUTPUT_TYPES = ("rgb", "bgr", "gray", "ycbcr", "any")

_LUMA = (0.299, 0.587, 0.114)
_BLUE_DIFFERENCE = (-0.168736, -0.331264, 0.5)
_RED_DIFFERENCE = (0.5, -0.418688, -0.081312)

# EXIF orientation: whether to swap the axes, then the steps down the rows and along the columns.
_ORIENTATIONS = {
    1: (False, 1, 1),
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


def swaps_axes(orientation: int) -> bool:
    return _ORIENTATIONS[orientation][0]


def upright(samples: Array, orientation: int) -> Array:
    """A view of stored samples as they are meant to be seen."""
    swap, down, along = _ORIENTATIONS[orientation]
    return (samples.swapaxes(0, 1) if swap else samples)[::down, ::along]


def as_stored(samples: Array, orientation: int) -> Array:
    """The inverse of `upright`."""
    swap, down, along = _ORIENTATIONS[orientation]
    flipped = samples[::down, ::along]
    return flipped.swapaxes(0, 1) if swap else flipped


def rescaled(samples: Array, white: int, dtype: str) -> Array:
    """Samples that run from 0 to `white`, over the whole range of another type."""
    if white == WHITE[dtype] and samples.dtype.name == dtype:
        return samples.astype(dtype, copy=False)  # in this machine's byte order
    scaled: Array = np.divide(samples, white / WHITE[dtype], dtype=np.float32)
    if dtype == "float32":
        return scaled
    np.nan_to_num(scaled, copy=False)
    return scaled.clip(0, WHITE[dtype], out=scaled).round(out=scaled).astype(dtype)


def rgba_channels(samples: Array, count: int) -> Array:
    """The first `count` of red, green, blue and alpha."""
    present = samples.shape[2]
    if count <= (present if present >= 3 else 1):
        return samples[..., :count]
    result = np.empty((*samples.shape[:2], count), samples.dtype)
    result[..., :3] = samples[..., : 3 if present >= 3 else 1]
    if count == 4:
        result[..., 3] = samples[..., 1] if present == 2 else WHITE[samples.dtype.name]
    return result


def converted(samples: Array, output_type: str, dtype: str) -> Array:
    """The samples in another colour space and type. It may be a view."""
    white = WHITE[samples.dtype.name]
    if output_type == "rgb":
        samples = rgba_channels(samples, 3)
    elif output_type == "bgr":
        samples = rgba_channels(samples, 3)[..., ::-1]
    elif output_type == "gray" and samples.shape[2] < 3:
        samples = samples[..., :1]
    elif output_type != "any":
        colours = rgba_channels(samples, 3)
        planes = [_mixed(colours, _LUMA)]
        if output_type == "ycbcr":
            neutral = white * 128 / 255
            planes += [
                _mixed(colours, mix) + neutral for mix in (_BLUE_DIFFERENCE, _RED_DIFFERENCE)
            ]
        samples = np.stack(planes, axis=2).clip(0, white)
    return rescaled(samples, white, dtype)


def _mixed(colours: Array, weights: tuple[float, float, float]) -> Array:
    # Not a matrix product, whose rounding would depend on the size of the region.
    red, green, blue = (colours[..., i] * np.float32(weight) for i, weight in enumerate(weights))
    total: Array = red + green + blue
    return total


def packed(samples: Array) -> Array:
    """C-contiguous, writable samples that keep no larger image alive."""
    is_whole = not isinstance(samples.base, np.ndarray) or samples.base.nbytes == samples.nbytes
    if is_whole and samples.flags.c_contiguous and samples.flags.writeable:
        return samples
    result = np.empty(samples.shape, samples.dtype)
    copy_samples(samples, result)
    return result


def copy_samples(source: Array, target: Array) -> None:
    """NumPy walks the last axis innermost, which is slow when it is three samples long."""
    if source.strides[1:] == target.strides[1:]:
        target[...] = source
    else:
        for channel in range(source.shape[2]):
            target[..., channel] = source[..., channel]
