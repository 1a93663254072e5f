"""The sizes in a header, other than the image's own, by which a codec allocates memory.

Each check raises `ValueError` for a size that the image or the length of the file cannot justify.
"""

import io
import struct
from collections import Counter
from collections.abc import Callable
from typing import IO, Any

from PIL.ExifTags import Base as Tag

from nnapi._util.rounding import ceil_div

JPEG_2000_START = b"\xff\x4f\xff\x51"

_LARGEST_SPARE_TILE = 4096 * 4096  # pixels: writers keep their usual tile for a small image
_IMAGE_DEPTH, _TILE_DEPTH = 32997, 32998
_TIFF_SIZES = (
    *(Tag.ImageWidth, Tag.ImageLength, Tag.BitsPerSample, Tag.SamplesPerPixel, Tag.RowsPerStrip),
    *(Tag.TileWidth, Tag.TileLength, _IMAGE_DEPTH, _TILE_DEPTH),
)
_SHORTEST_JPEG_2000_TILE = 14  # bytes
_JPEG_2000_CODING_STYLE, _JPEG_2000_FIRST_TILE = 0xFF52, 0xFF90


def _check_tiff(image: Any, data: bytes) -> None:
    tags = image.tag_v2
    listed = Counter(_tiff_tags(data, tags.offset))
    for tag in _TIFF_SIZES:
        # Pillow and libtiff choose differently among repeats, and among entries that are damaged.
        if listed[tag] != (tag in tags):
            raise ValueError(f"its tag {tag} is repeated or unreadable")
    if tags.get(_IMAGE_DEPTH, 1) != 1 or tags.get(_TILE_DEPTH, 1) != 1:
        raise ValueError("it is a volume, not an image")
    height, width = tags[Tag.ImageLength], tags[Tag.ImageWidth]
    rows, columns = tags.get(Tag.TileLength, 1), tags.get(Tag.TileWidth, 1)
    if int(rows) * int(columns) > max(4 * height * width, _LARGEST_SPARE_TILE):
        raise ValueError(f"it states tiles of {rows} x {columns} for {height} x {width} pixels")


def _tiff_tags(data: bytes, directory: int) -> list[int]:
    order = "<" if data.startswith(b"II") else ">"
    count, entry = (
        (f"{order}Q", f"{order}H18x") if 43 in data[2:4] else (f"{order}H", f"{order}H10x")
    )
    start = directory + struct.calcsize(count)
    end = start + struct.unpack_from(count, data, directory)[0] * struct.calcsize(entry)
    return [tag for (tag,) in struct.iter_unpack(entry, data[start:end])]


def _check_jpeg_2000(image: Any, data: bytes) -> None:
    """Pillow reports the size that the container states, but OpenJPEG follows the codestream."""
    start = data.index(JPEG_2000_START) + 2
    right, bottom, left, top, tile_width, tile_height, _, _, channels = struct.unpack_from(
        ">6x8IH", data, start
    )
    if (right - left, bottom - top) != image.size or channels > 4:
        raise ValueError("its codestream does not match its header")
    tiles = ceil_div(image.width, tile_width or 1) * ceil_div(image.height, tile_height or 1)
    if tiles * _SHORTEST_JPEG_2000_TILE > len(data):
        raise ValueError(f"it is too short for the {tiles:,} tiles that it states")
    marker = 0
    while marker != _JPEG_2000_FIRST_TILE:
        marker, length = struct.unpack_from(">HH", data, start)
        if marker == _JPEG_2000_CODING_STYLE:
            style, packets, levels = struct.unpack_from(">4xBxHxB", data, start)
            if style & 1:  # it states the size of a precinct, which has a packet in each layer
                high, wide = divmod(data[start + 14 + levels], 16)
                packets *= ceil_div(image.height, 1 << high) * ceil_div(image.width, 1 << wide)
            if packets > len(data):
                raise ValueError(f"it is too short for the {packets:,} packets that it states")
        start += 2 + length


SIZE_CHECKS: dict[str, Callable[[Any, bytes], None]] = {
    "TIFF": _check_tiff,
    "JPEG2000": _check_jpeg_2000,
}


def _webp_canvas(file: IO[bytes]) -> tuple[int, int]:
    head = file.read(30)
    if head[12:16] == b"VP8L":
        bits = int.from_bytes(head[21:25], "little")
        return (bits >> 14 & 0x3FFF) + 1, (bits & 0x3FFF) + 1
    if head[12:16] == b"VP8X":
        return int.from_bytes(head[27:], "little") + 1, int.from_bytes(head[24:27], "little") + 1
    width, height = struct.unpack_from("<HH", head, 26)
    return height & 0x3FFF, width & 0x3FFF


def _gif_canvas(file: IO[bytes]) -> tuple[int, int]:
    """The screen, enlarged to hold the first frame."""
    width, height, flags = struct.unpack("<6xHHB2x", file.read(13))
    file.seek(6 << (flags & 7) if flags & 0x80 else 0, io.SEEK_CUR)  # the palette
    while (kind := file.read(1)) not in (b",", b""):
        if kind == b"!" and file.read(1):  # an extension: blocks, each after its length
            while length := int.from_bytes(file.read(1)):
                file.seek(length, io.SEEK_CUR)
    left, top, columns, rows = struct.unpack("<4H", file.read(8))
    return max(height, top + rows), max(width, left + columns)


# Height and width, for the formats whose canvas Pillow allocates as soon as it reads the header.
CANVAS_SIZES: dict[str, Callable[[IO[bytes]], tuple[int, int]]] = {
    "WEBP": _webp_canvas,
    "GIF": _gif_canvas,
}
