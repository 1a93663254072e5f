"""Each format's library. A codec gives the stored samples of a file whose header Pillow has read.

Pillow alone would drop the low byte of 16-bit colour, and pass over damage inside a JPEG or a PNG.
"""

import io
import logging
import re
from collections.abc import Callable
from typing import Any

import imagecodecs
import numpy as np
import simplejpeg  # type: ignore[import-untyped]
from PIL import Image, ImageCms, JpegImagePlugin
from PIL.ExifTags import Base as Tag

from nnapi._decoding.header_sizes import JPEG_2000_START
from nnapi._decoding.jpeg_damage import END_OF_IMAGE, check_scans
from nnapi._decoding.samples import WHITE, as_stored, rescaled, rgba_channels
from nnapi._graph.data_types import Array

# These libraries log warnings about a file, and Python prints those on standard error if the logger
# has no handler.
logging.getLogger("imagecodecs").addHandler(logging.NullHandler())
logging.getLogger("PIL.TiffImagePlugin").addHandler(logging.NullHandler())

_AV1_OVER_8_BITS, _AV1_12_BITS = 0x40, 0x20
_GRAY_MODES = ("1", "L", "I", "F")
_JPEG_SPACES = {"L": "GRAY", "RGB": "RGB", "CMYK": "CMYK"}
_JPEG_2000_DEPTH_OFFSET = 42
_TIFF_WHITE_IS_ZERO, _TIFF_BLACK_IS_ZERO, _TIFF_RGB = range(3)
_TIFF_PREMULTIPLIED = 1
_TIFF_PLANAR = 2
_TIFF_UNSIGNED = 1


def channel_count(image: Image.Image) -> int:
    """How many channels the image has once a palette is looked up and CMYK is made RGB."""
    is_gray = image.mode.partition(";")[0] in (*_GRAY_MODES, "LA", "La")
    return (1 if is_gray else 3) + image.has_transparency_data


def pillow_samples(image: Image.Image) -> Array:
    """The samples of a Pillow image of any mode."""
    if image.mode == "F":
        return np.asarray(image)
    if image.mode.startswith("I"):
        samples = np.asarray(image)
        if samples.min() < 0 or samples.max() > WHITE["uint16"]:
            raise ValueError("its samples are negative or wider than 16 bits")
        return samples.astype(np.uint16)
    if image.mode == "CMYK":
        image = _through_profile(image)
    mode = ("L", "LA", "RGB", "RGBA")[channel_count(image) - 1]
    return np.asarray(image if image.mode == mode else image.convert(mode))


def _through_profile(image: Image.Image) -> Image.Image:
    """CMYK converted to sRGB through the file's ICC profile, on which its colours depend."""
    try:
        profile = ImageCms.ImageCmsProfile(io.BytesIO(image.info["icc_profile"]))
        srgb = ImageCms.createProfile("sRGB")
        return ImageCms.profileToProfile(image, profile, srgb, outputMode="RGB") or image
    except (KeyError, TypeError, OSError, ImageCms.PyCMSError):
        return image


def _pillow(image: Any, data: bytes, orientation: int) -> Array:
    return pillow_samples(image)


def _jpeg(image: Any, data: bytes, orientation: int) -> Array:
    try:
        samples: Array = simplejpeg.decode_jpeg(data, _JPEG_SPACES[image.mode], strict=True)
    except ValueError:
        if data.endswith(b"\0"):  # some cameras leave zeros in place of the marker
            data += END_OF_IMAGE
            image = JpegImagePlugin.JpegImageFile(io.BytesIO(data))
        check_scans(data, _JPEG_SPACES[image.mode])
        return pillow_samples(image)
    return pillow_samples(image) if image.mode == "CMYK" else samples


def _png(image: Any, data: bytes, orientation: int) -> Array:
    samples = imagecodecs.png_decode(data)
    if image.mode == "P":  # libpng leaves out a list of alphas that is longer than the palette
        return rgba_channels(samples, channel_count(image))
    return samples


def _tiff(image: Any, data: bytes, orientation: int) -> Array:
    tags = image.tag_v2
    bits = tags.get(Tag.BitsPerSample, (1,))[0]
    photometric = tags.get(Tag.PhotometricInterpretation, _TIFF_WHITE_IS_ZERO)
    samples = imagecodecs.tiff_decode(data)  # even for Pillow's sake, which would print its errors
    if (
        bits not in (1, 8, 16)
        or photometric not in (_TIFF_WHITE_IS_ZERO, _TIFF_BLACK_IS_ZERO, _TIFF_RGB)
        or tags.get(Tag.SampleFormat, (_TIFF_UNSIGNED,))[0] != _TIFF_UNSIGNED
        or _TIFF_PREMULTIPLIED in tags.get(Tag.ExtraSamples, ())
        or image.info["compression"] in ("jpeg", "tiff_jpeg")
    ):
        samples = as_stored(pillow_samples(image), orientation)  # Pillow turns a TIFF as it loads
        return rescaled(samples, 2**bits - 1, "uint16") if 8 < bits < 16 else samples
    if tags.get(Tag.PlanarConfiguration) == _TIFF_PLANAR and samples.ndim == 3:
        samples = np.moveaxis(samples, 0, 2)
    if bits == 1:
        samples = rescaled(samples, 1, "uint8")
    return ~samples if photometric == _TIFF_WHITE_IS_ZERO else samples


def _pnm(image: Any, data: bytes, orientation: int) -> Array:
    layout, _, start, arguments = image.tile[0]
    if layout == "raw" or image.mode == "1":
        return pillow_samples(image)
    white = arguments[-1]
    dtype = np.dtype(np.uint8 if white < 256 else np.uint16)
    count = image.height * image.width * channel_count(image)
    if layout == "ppm_plain":
        samples = np.array(re.sub(rb"#[^\r\n]*", b"", data[start:]).split()[:count], dtype)
    else:
        samples = np.frombuffer(data, dtype.newbyteorder(">"), count, start)
    if samples.size < count:
        raise ValueError("it ends early")
    return rescaled(samples.reshape(image.height, image.width, -1), white, dtype.name)


def _jpeg_2000(image: Any, data: bytes, orientation: int) -> Array:
    bits = data[data.index(JPEG_2000_START) + _JPEG_2000_DEPTH_OFFSET] + 1
    if not 8 < bits <= 16 or image.mode == "CMYK":
        return pillow_samples(image)
    return rescaled(imagecodecs.jpeg2k_decode(data), 2**bits - 1, "uint16")


def _avif(image: Any, data: bytes, orientation: int) -> Array:
    flags = data[data.index(b"av1C") + 6]
    if not flags & _AV1_OVER_8_BITS or image.is_animated:
        return pillow_samples(image)
    bits = 12 if flags & _AV1_12_BITS else 10
    samples = rgba_channels(np.atleast_3d(imagecodecs.avif_decode(data)), channel_count(image))
    return rescaled(samples, 2**bits - 1, "uint16")


# By Pillow's name for the format.
CODECS: dict[str, Callable[[Any, bytes, int], Array]] = {
    "JPEG": _jpeg,
    "PNG": _png,
    "WEBP": _pillow,
    "TIFF": _tiff,
    "BMP": _pillow,
    "PPM": _pnm,
    "JPEG2000": _jpeg_2000,
    "GIF": _pillow,
    "AVIF": _avif,
}
