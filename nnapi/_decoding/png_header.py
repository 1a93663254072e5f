"""The part of a PNG file that gives its shape and orientation."""

import io
import struct
import zlib
from typing import IO

_SIGNATURE_BYTES = 8
_SHAPE_CHUNKS = (b"IHDR", b"PLTE", b"tRNS")
_TEXT_CHUNKS = (b"tEXt", b"zTXt", b"iTXt")
_ORIENTATION_KEYWORDS = (b"exif\0", b"Raw profile type exif\0", b"XML:com.adobe.xmp\0")
_NO_PIXELS = b"\0\0\0\0IDAT"


def png_header(file: IO[bytes]) -> IO[bytes]:
    """A PNG of those chunks alone, for Pillow to read.

    Pillow refuses a whole file for a comment that is damaged or large, and does not look past the
    pixels, where some programs write the EXIF.
    """
    kept = [file.read(_SIGNATURE_BYTES)]
    while len(start := file.read(8)) == 8:
        length, kind = struct.unpack(">I4s", start)
        if kind == b"IEND" or not kind.isalpha():
            break
        if kind not in (*_SHAPE_CHUNKS, *_TEXT_CHUNKS, b"eXIf"):
            file.seek(length + 4, io.SEEK_CUR)
            continue
        body, checksum = file.read(length), file.read(4)
        is_sound = checksum == zlib.crc32(kind + body).to_bytes(4)
        may_orient = kind == b"eXIf" or body.startswith(_ORIENTATION_KEYWORDS)
        if kind in _SHAPE_CHUNKS or (is_sound and may_orient):
            kept += [start, body, checksum]
    return io.BytesIO(b"".join([*kept, _NO_PIXELS]))
