"""A size in a header is refused for what it is, before any codec has tried to allocate it."""

import io
import struct
import tracemalloc

import pytest
import tifffile

from nnapi import OperationError
from nnapi.image import decode
from support.photos import photo, saved

RGB = photo(size=(32, 32))


def tiled_tiff():
    tifffile.imwrite(file := io.BytesIO(), RGB, tile=(16, 16), compression="zlib")
    return file.getvalue()


def tiff_entry(tag, value):
    return struct.pack("<HHII", tag, 4, 1, value)


def replaced(data, old, new):
    assert old in data
    return data.replace(old, new, 1)


def patched(data, after, offset, layout, *values):
    changed = bytearray(data)
    struct.pack_into(layout, changed, data.index(after) + offset, *values)
    return bytes(changed)


TIFF, JP2 = tiled_tiff(), saved(RGB, "JPEG2000")
J2K = saved(RGB, "JPEG2000", no_jp2=True)
SIZE, CODING_STYLE = b"\xff\x51", b"\xff\x52"
DAMAGED = {
    "tiles of 16 x 268435456": replaced(TIFF, tiff_entry(322, 16), tiff_entry(322, 2**28)),
    "tiles of 4194304 x 16": replaced(TIFF, tiff_entry(323, 16), tiff_entry(323, 2**22)),
    "tag 322 is repeated": patched(TIFF, b"\x28\x01\x03\0", 0, "<HHII", 322, 4, 1, 2**28),
    "it is a volume": patched(TIFF, b"\x28\x01\x03\0", 0, "<HHII", 32997, 4, 1, 2**20),
    "does not match its header": patched(JP2, SIZE, 6, ">II", 20_000, 20_000),
    "1,024 tiles": patched(J2K, SIZE, 22, ">II", 1, 1),
    "65,535 packets": patched(J2K, CODING_STYLE, 6, ">H", 65_535),
    "12000 x 12000 pixels is over": patched(saved(RGB, "WEBP"), b"VP8 ", 14, "<HH", 12_000, 12_000),
    "16384 x 16384 pixels is over": patched(
        saved(RGB, "WEBP", lossless=True), b"VP8L", 9, "<I", 2**28 - 1
    ),
    "60000 x 60000 pixels is over": patched(
        saved(RGB, "GIF", disposal=2), b",\0\0\0\0 \0", 5, "<HH", 60_000, 60_000
    ),
}


@pytest.mark.parametrize("message", DAMAGED)
def test_a_size_that_nothing_justifies_is_refused(message):
    with pytest.raises(OperationError, match=message):
        decode(DAMAGED[message])


def test_a_tile_may_be_larger_than_a_small_image():
    tifffile.imwrite(file := io.BytesIO(), RGB, tile=(1024, 1024), compression="zlib")
    assert (decode(file.getvalue()) == RGB).all()


@pytest.mark.parametrize(("format", "box"), [("PNG", b"IHDR"), ("JPEG2000", b"jp2h")])
def test_a_length_past_the_end_of_the_file_allocates_nothing(format, box, tmp_path):
    path = tmp_path / "image"
    path.write_bytes(patched(saved(RGB, format), box, -4, ">I", 2**30))
    tracemalloc.start()
    try:
        with pytest.raises(OperationError, match="cannot decode"):
            decode(path)
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()
