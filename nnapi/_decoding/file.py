"""An open image file: what its header says, and its samples."""

import io
import math
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, TypeAlias, cast

import numpy as np
from PIL import (
    AvifImagePlugin,
    BmpImagePlugin,
    GifImagePlugin,
    Image,
    ImageFile,
    Jpeg2KImagePlugin,
    JpegImagePlugin,
    PngImagePlugin,
    PpmImagePlugin,
    TiffImagePlugin,
    WebPImagePlugin,
)
from PIL.ExifTags import Base as Tag

from nnapi._decoding.codecs import CODECS, channel_count
from nnapi._decoding.header_sizes import CANVAS_SIZES, SIZE_CHECKS
from nnapi._decoding.png_header import png_header
from nnapi._decoding.samples import swaps_axes, upright
from nnapi._errors import OperationError
from nnapi._graph.data_types import Array

Source: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes]

SIGNATURE_BYTES = 16

# Used directly, since `Image.open` has a pixel limit of its own, for the whole process.
_HEADER_READERS: dict[str, type[ImageFile.ImageFile]] = {
    "JPEG": JpegImagePlugin.JpegImageFile,
    "PNG": PngImagePlugin.PngImageFile,
    "WEBP": WebPImagePlugin.WebPImageFile,
    "TIFF": TiffImagePlugin.TiffImageFile,
    "BMP": BmpImagePlugin.BmpImageFile,
    "PPM": PpmImagePlugin.PpmImageFile,
    "JPEG2000": Jpeg2KImagePlugin.Jpeg2KImageFile,
    "GIF": GifImagePlugin.GifImageFile,
    "AVIF": AvifImagePlugin.AvifImageFile,
}
_WARNING_FILTERS = threading.Lock()  # they too belong to the whole process


def format_of(signature: bytes) -> str | None:
    """The format of a file that starts with these bytes, if it is one of ours."""
    for name in _HEADER_READERS:
        accepts = Image.OPEN[name][1]
        if accepts and accepts(signature):
            return name
    return None


@contextmanager
def _without_pillows_warnings() -> Iterator[None]:
    """Pillow warns of metadata that it cannot read, which does not affect the pixels."""
    with _WARNING_FILTERS, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="PIL")
        yield


class _ShortReads:
    """Caps each read. Python allocates all that `read` asks for, even for a damaged length."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        file.seek(0, io.SEEK_END)
        self._length = file.tell()

    def read(self, size: int = -1) -> bytes:
        return self._file.read(min(size, self._length))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)


class EncodedImage:
    def __init__(
        self, file: IO[bytes], name: str, adjust_orientation: bool, max_pixels: float
    ) -> None:
        self.name = name
        self._file = file
        self._adjust_orientation = adjust_orientation
        signature = file.read(SIGNATURE_BYTES)
        if (known := format_of(signature)) is None:
            expected = "not a JPEG, PNG, WebP, AVIF, GIF, TIFF, BMP, PNM or JPEG 2000 image"
            raise OperationError(f"{name}: {expected if signature else 'the file is empty'}")
        self._format = known
        file = cast(IO[bytes], _ShortReads(file))
        if known in CANVAS_SIZES:
            file.seek(0)
            with self._reporting_damage():
                canvas = CANVAS_SIZES[known](file)
            self._check_pixels(*canvas, max_pixels)
        file.seek(0)
        with self._reporting_damage(), _without_pillows_warnings():
            self._image = _HEADER_READERS[known](png_header(file) if known == "PNG" else file)
            self._orientation = _orientation(self._image)
            self._stored_shape = _stored_shape(self._image)
        self._check_pixels(*self.shape[:2], max_pixels)

    @property
    def shape(self) -> tuple[int, int, int]:
        height, width, channels = self._stored_shape
        if self._adjust_orientation and swaps_axes(self._orientation):
            return width, height, channels
        return height, width, channels

    def samples(self) -> Array:
        """An array of `shape`, in uint8, uint16 or float32. It may be a view."""
        self._file.seek(0)
        data = self._file.read()
        with self._reporting_damage():
            if self._format in SIZE_CHECKS:
                with _without_pillows_warnings():
                    SIZE_CHECKS[self._format](self._image, data)
            decoded = CODECS[self._format](self._image, data, self._orientation)
            samples = np.atleast_3d(decoded)[..., : self._stored_shape[2]]
            if samples.shape != self._stored_shape:
                raise ValueError("its pixels do not match its header")
        return upright(samples, self._orientation) if self._adjust_orientation else samples

    def _check_pixels(self, height: int, width: int, max_pixels: float) -> None:
        if height * width > max_pixels:
            raise OperationError(
                f"{self.name}: {height} x {width} pixels is over the limit of {max_pixels:,}"
            )

    @contextmanager
    def _reporting_damage(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # the libraries raise a dozen kinds on damaged files
            cause = str(error) or type(error).__name__
            message = f"{self.name}: cannot decode this {self._format} file: {cause}"
            raise OperationError(message) from None


@contextmanager
def open_image(
    source: Source, adjust_orientation: bool, max_pixels: float = math.inf
) -> Iterator[EncodedImage]:
    """Read the header. A file object is read from where it stands, and left open."""
    with ExitStack() as stack:
        file: IO[bytes]
        if isinstance(source, bytes | bytearray | memoryview):
            file = io.BytesIO(source)
            name = f"<{memoryview(source).nbytes} bytes>"
        elif isinstance(source, str | os.PathLike):
            file = stack.enter_context(Path(source).open("rb"))
            name = os.fspath(source)
        elif hasattr(source, "read") and not isinstance(source, io.TextIOBase):
            file = source
            name = str(getattr(source, "name", f"<{type(source).__name__}>"))
        else:
            raise TypeError(
                f"an image must be a path, bytes or a binary file, not {type(source).__name__}"
            )
        start = file.tell() if hasattr(file, "seekable") and file.seekable() else None
        if start is not None:
            stack.callback(file.seek, start)
            if start and not file.read(1):
                raise OperationError(f"{name}: the file object is at its end; seek to the start")
            file.seek(start)
        yield EncodedImage(
            file if start == 0 else io.BytesIO(file.read()), name, adjust_orientation, max_pixels
        )


def _stored_shape(image: ImageFile.ImageFile) -> tuple[int, int, int]:
    is_deep_gray_alpha = image.format == "PNG" and image.tile[0].args == "LA;16B"  # called RGBA
    channels = 2 if is_deep_gray_alpha else channel_count(image)
    if isinstance(image, TiffImagePlugin.TiffImageFile):  # whose `size` is already turned
        return image.tag_v2[Tag.ImageLength], image.tag_v2[Tag.ImageWidth], channels
    return image.height, image.width, channels


def _orientation(image: Image.Image) -> int:
    """From 1 to 8. Metadata that cannot be read counts as none."""
    with suppress(Exception):
        # Not the PNG class's own method, which decodes the pixels first.
        orientation = Image.Image.getexif(image).get(Tag.Orientation, 1)
        if orientation in range(1, 9):
            return int(orientation)
    return 1
