"""Tells damage in a JPEG from the harmless quirks that cameras write.

libjpeg only warns of either, and reports only its first warning. So a quirk can hide damage after
it, and libjpeg is asked about a copy of the file that has no quirks.
"""

import re
from collections.abc import Callable, Iterator

import numpy as np
import simplejpeg  # type: ignore[import-untyped]

END_OF_IMAGE = b"\xff\xd9"

_START_OF_IMAGE = b"\xff\xd8"
_MARKER = re.compile(rb"\xff[\xc0-\xfe]")
_SEQUENTIAL_FRAMES = (0xC0, 0xC1)
_RESTARTS = range(0xD0, 0xD8)
_START_OF_SCAN = 0xDA
_FIRST_METADATA = 0xE0
_ALL_COEFFICIENTS = b"\x00\x3f\x00"  # as a sequential scan must say, though some cameras do not

_DAMAGE = re.compile("corrupt|premature end|inconsistent progression", re.IGNORECASE)


def check_scans(data: bytes, colour_space: str) -> None:
    """Raise `ValueError` unless the compressed data holds the whole picture and nothing else."""
    plain = _rewritten(data, _without_padding)
    try:
        simplejpeg.decode_jpeg(plain, colour_space, strict=True)
    except ValueError as complaint:
        if not _DAMAGE.search(str(complaint)):
            return  # a form that only Pillow reads
        lacks_zeros = "end of data" in str(complaint) and plain != _rewritten(data, bytes)
        if not lacks_zeros or _reads_past_end(data, colour_space):
            raise


def _without_padding(compressed: bytes) -> bytes:
    kept = compressed.rstrip(b"\xff").rstrip(b"\0")
    return kept + b"\0" if kept.endswith(b"\xff") else kept  # which is how 0xff is escaped


def _reads_past_end(data: bytes, colour_space: str) -> bool:
    """Whole data can end in a zero or two, like padding. Then what follows them has no effect."""

    def followed_by(filler: bytes) -> bytes:
        return _rewritten(data, lambda it: it[: len(_without_padding(it)) + 2] + filler)

    as_it_is, extended = (
        simplejpeg.decode_jpeg(followed_by(filler), colour_space, strict=False)
        for filler in (b"", b"\x5a" * 64)
    )
    return not np.array_equal(as_it_is, extended)


def _rewritten(data: bytes, change: Callable[[bytes], bytes]) -> bytes:
    """The file with no metadata or stray bytes, and with each run of compressed data changed."""
    parts, is_sequential = [_START_OF_IMAGE], False
    for segment, following in _segments(data):
        kind = segment[1]
        is_sequential |= kind in _SEQUENTIAL_FRAMES
        if kind == _START_OF_SCAN and is_sequential:
            segment = segment[: -len(_ALL_COEFFICIENTS)] + _ALL_COEFFICIENTS
        if kind == _START_OF_SCAN or kind in _RESTARTS:
            parts += [segment, change(following)]
        elif kind < _FIRST_METADATA:
            parts.append(segment)
    return b"".join([*parts, END_OF_IMAGE])


def _segments(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each marker with its parameters, and the bytes from there to the next marker."""
    marker = _MARKER.search(data, len(_START_OF_IMAGE))
    while marker and marker[0] != END_OF_IMAGE:
        start, end = marker.span()
        if marker[0][1] not in _RESTARTS:
            end += int.from_bytes(data[end : end + 2])
        marker = _MARKER.search(data, end)
        yield data[start:end], data[end : marker.start() if marker else None]
    if not marker:
        raise ValueError("it ends early")
