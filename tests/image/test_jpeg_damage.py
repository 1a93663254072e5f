import io
import re

import numpy as np
import pytest
import simplejpeg
from PIL import Image

from nnapi import OperationError
from nnapi.image import decode
from support.photos import photo, saved

RGB = photo(size=(90, 135))
END = b"\xff\xd9"
FILES = {
    "baseline": saved(RGB, "JPEG", quality=90),
    "progressive": saved(RGB, "JPEG", quality=90, progressive=True),
    "restarts": saved(RGB, "JPEG", quality=90, restart_marker_rows=1),
    "gray": saved(RGB, "JPEG", "L", quality=90),
    "cmyk": saved(RGB, "JPEG", "CMYK", quality=90),
}


def before(marker, extra):
    return lambda data: data.replace(marker, extra + marker, 1)


HEADER_QUIRKS = {
    "none": lambda data: data,
    "stray zeros": before(b"\xff\xdb", bytes(2)),
    "stray bytes": before(b"\xff\xc4", b"\x12\x34"),
    "an unknown JFIF version": lambda data: data.replace(b"JFIF\0\x01", b"JFIF\0\x07", 1),
}
END_QUIRKS = {
    "none": lambda data: data,
    "padding": lambda data: data[:-2] + bytes(40) + END + b"more",
    "two zeros for the marker": lambda data: data[:-2] + bytes(2),
    "many zeros for the marker": lambda data: data[:-2] + bytes(5000),
    "padded restarts": lambda data: re.sub(rb"\xff[\xd0-\xd7]", lambda m: bytes(3) + m[0], data),
}
DAMAGE = {
    "ended": lambda data: data + END,
    "zeros": lambda data: data + bytes(200_000),
    "zeros, ended": lambda data: data + bytes(200_000) + END,
}


@pytest.mark.parametrize("form", FILES)
@pytest.mark.parametrize("header", HEADER_QUIRKS)
@pytest.mark.parametrize("end", END_QUIRKS)
def test_quirks_are_harmless(form, header, end):
    odd = END_QUIRKS[end](HEADER_QUIRKS[header](FILES[form]))
    np.testing.assert_array_equal(decode(odd), decode(FILES[form]))


@pytest.mark.parametrize("form", FILES)
@pytest.mark.parametrize("header", HEADER_QUIRKS)
@pytest.mark.parametrize("damage", DAMAGE)
def test_no_quirk_hides_a_cut(form, header, damage):
    data = HEADER_QUIRKS[header](FILES[form])
    with pytest.raises(OperationError, match="cannot decode"):
        decode(DAMAGE[damage](data[: len(data) * 2 // 5]))


def test_padded_restarts_do_not_hide_a_cut():
    data = END_QUIRKS["padded restarts"](FILES["restarts"])
    with pytest.raises(OperationError, match="premature end"):
        decode(data[: len(data) * 4 // 5] + END)


def test_wrong_parameters_of_a_sequential_scan_are_harmless():
    data = FILES["baseline"]
    odd = data.replace(b"\x03\x11\x00\x3f\x00", b"\x03\x11\x00\x00\x00", 1)
    assert odd != data
    np.testing.assert_array_equal(decode(odd), decode(data))


@pytest.mark.parametrize("header", HEADER_QUIRKS)
def test_every_flipped_bit_that_libjpeg_can_notice_is_refused(header):
    data, noticed = FILES["baseline"], set()
    for position in range(data.index(b"\xff\xda") + 20, len(data) - 2, 7):
        flipped = data[:position] + bytes([data[position] ^ 16]) + data[position + 1 :]
        try:
            simplejpeg.decode_jpeg(flipped, strict=True)
        except ValueError as warning:
            noticed.add("extraneous" in str(warning))
            with pytest.raises(OperationError, match="cannot decode"):
                decode(HEADER_QUIRKS[header](flipped))
    assert noticed == {True, False}


def test_a_quirk_gives_pillows_pixels():
    odd = HEADER_QUIRKS["stray bytes"](FILES["baseline"])
    np.testing.assert_array_equal(decode(odd), Image.open(io.BytesIO(odd)))


@pytest.mark.parametrize("end", END_QUIRKS)
def test_compressed_data_may_itself_end_in_a_zero(end):
    files = (saved(RGB[:, :width, [0, 0, 0]], "JPEG") for width in range(8, 135))
    data = next(data for data in files if data[-3] == 0 and data[-4] != 0xFF)
    odd = END_QUIRKS[end](HEADER_QUIRKS["stray bytes"](data))
    np.testing.assert_array_equal(decode(odd), decode(data))
