import contextlib
import io
import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, ImageOps

from nnapi import OperationError
from nnapi.image import decode, peek_shape
from support.photos import distance, photo, saved

pytestmark = pytest.mark.filterwarnings("error")

RGB = photo(size=(90, 135))
GRAY = np.asarray(Image.fromarray(RGB).convert("L"))[..., None]
ALPHA = (np.arange(90 * 135) % 256).astype(np.uint8).reshape(90, 135, 1)
RGBA, GRAY_ALPHA = np.dstack([RGB, ALPHA]), np.dstack([GRAY, ALPHA])
PALETTE = np.asarray(Image.fromarray(RGB).convert("P").convert("RGB"))
BILEVEL = np.where(GRAY > 110, 255, 0).astype(np.uint8)


def deep(pixels):
    """16-bit samples that round to the same picture, and whose low bytes matter."""
    noise = np.random.default_rng(0).integers(-100, 100, pixels.shape)
    return (pixels.astype(int) * 257 + noise).clip(0, 65535).astype(np.uint16)


def tiff(pixels, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, pixels, **options)
    return file.getvalue()


def pnm(magic, pixels, white):
    header = f"{magic}\n# made for a test\n135 90\n{white}\n".encode()
    if magic in ("P2", "P3"):
        return header + " ".join(map(str, pixels.flat)).encode() + b"\n"
    return header + pixels.astype(">u2" if white > 255 else "u1").tobytes()


def png_chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def exif(orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    return tags.tobytes()


def with_png_exif(data, orientation, position):
    return data[:position] + png_chunk(b"eXIf", exif(orientation)[6:]) + data[position:]


# name: the file, and exactly what it holds
LOSSLESS = {
    "png": (saved(RGB, "PNG"), RGB),
    "png alpha": (saved(RGBA, "PNG"), RGBA),
    "png gray": (saved(RGB, "PNG", "L"), GRAY),
    "png gray alpha": (saved(GRAY_ALPHA, "PNG"), GRAY_ALPHA),
    "png palette": (saved(RGB, "PNG", "P"), PALETTE),
    "png bilevel": (saved(BILEVEL[..., 0], "PNG", "1"), BILEVEL),
    "png 16": (imagecodecs.png_encode(deep(RGB)), deep(RGB)),
    "png 16 alpha": (imagecodecs.png_encode(deep(RGBA)), deep(RGBA)),
    "png 16 gray": (imagecodecs.png_encode(deep(GRAY)), deep(GRAY)),
    "png 16 gray alpha": (imagecodecs.png_encode(deep(GRAY_ALPHA)), deep(GRAY_ALPHA)),
    "webp": (saved(RGB, "WEBP", lossless=True), RGB),
    "webp alpha": (saved(RGBA, "WEBP", lossless=True, exact=True), RGBA),
    "tiff": (saved(RGB, "TIFF"), RGB),
    "tiff lzw alpha": (saved(RGBA, "TIFF", compression="tiff_lzw"), RGBA),
    "tiff gray alpha": (saved(GRAY_ALPHA, "TIFF"), GRAY_ALPHA),
    "tiff palette": (saved(RGB, "TIFF", "P"), PALETTE),
    "tiff cmyk": (saved(RGB, "TIFF", "CMYK"), RGB),
    "tiff fax": (saved(BILEVEL[..., 0], "TIFF", "1", compression="group4"), BILEVEL),
    "tiff bilevel negative": (tiff(BILEVEL[..., 0] == 0, photometric="miniswhite"), BILEVEL),
    "tiff 16": (tiff(deep(RGB)), deep(RGB)),
    "tiff 16 big-endian tiles": (tiff(deep(RGB), byteorder=">", tile=(32, 32)), deep(RGB)),
    "tiff 16 planes": (
        tiff(deep(RGB).transpose(2, 0, 1), photometric="rgb", planarconfig="separate"),
        deep(RGB),
    ),
    "tiff 16 negative": (tiff(~deep(GRAY)[..., 0], photometric="miniswhite"), deep(GRAY)),
    "tiff float": (tiff(GRAY[..., 0] / np.float32(255)), GRAY / np.float32(255)),
    "tiff pages": (saved(RGB, "TIFF", save_all=True, append_images=[Image.new("L", (4, 4))]), RGB),
    "bigtiff": (tiff(RGB, bigtiff=True, compression="zlib"), RGB),
    "bmp": (saved(RGB, "BMP"), RGB),
    "bmp palette": (saved(RGB, "BMP", "P"), PALETTE),
    "gif": (saved(RGB, "GIF", "P"), PALETTE),
    "gif gray": (saved(RGB, "GIF", "L", optimize=False), GRAY),
    "gif frames": (
        saved(RGB, "GIF", "P", save_all=True, append_images=[Image.new("P", (4, 4))]),
        PALETTE,
    ),
    "pbm": (saved(BILEVEL[..., 0], "PPM", "1"), BILEVEL),
    "pgm": (pnm("P5", GRAY, 255), GRAY),
    "pgm 16": (pnm("P5", deep(GRAY), 65535), deep(GRAY)),
    "pgm plain": (pnm("P2", GRAY, 255), GRAY),
    "ppm": (pnm("P6", RGB, 255), RGB),
    "ppm 16": (pnm("P6", deep(RGB), 65535), deep(RGB)),
    "ppm 16 plain": (pnm("P3", deep(RGB), 65535), deep(RGB)),
    "ppm up to 765": (pnm("P6", RGB.astype(int) * 3, 765), RGB.astype(np.uint16) * 257),
    "jpeg 2000": (saved(RGB, "JPEG2000"), RGB),
    "jpeg 2000 codestream": (saved(RGBA, "JPEG2000", no_jp2=True), RGBA),
    "jpeg 2000 16": (imagecodecs.jpeg2k_encode(deep(RGB), reversible=True), deep(RGB)),
}
TWELVE_BITS = (deep(RGB) * (4095 / 65535)).round().astype(np.uint16)
LOSSY = {
    "jpeg": (saved(RGB, "JPEG", quality=98), RGB),
    "jpeg progressive": (saved(RGB, "JPEG", quality=98, progressive=True), RGB),
    "jpeg gray": (saved(RGB, "JPEG", "L", quality=98), GRAY),
    "jpeg cmyk": (saved(RGB, "JPEG", "CMYK", quality=98), RGB),
    "jpeg with a second picture": (
        saved(RGB, "MPO", quality=98, save_all=True, append_images=[Image.new("RGB", (8, 8))]),
        RGB,
    ),
    "webp lossy": (saved(RGB, "WEBP", quality=98), RGB),
    "avif": (saved(RGB, "AVIF", quality=98, speed=10), RGB),
    "avif alpha": (saved(RGBA, "AVIF", quality=98, speed=10), RGBA),
    "avif 12": (imagecodecs.avif_encode(TWELVE_BITS, bitspersample=12, speed=10), RGB),
    "tiff jpeg": (saved(RGB, "TIFF", "YCbCr", compression="jpeg", quality=98), RGB),
    "jpeg 2000 12": (imagecodecs.jpeg2k_encode(TWELVE_BITS, bitspersample=12), RGB),
}
FORMS = LOSSLESS | LOSSY


@pytest.mark.parametrize("form", LOSSLESS)
def test_every_sample_is_kept(form):
    data, held = LOSSLESS[form]
    np.testing.assert_array_equal(decode(data, output_type="any", dtype=held.dtype), held)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_picture(form, tmp_path):
    data, held = FORMS[form]
    path = tmp_path / "misnamed.gif"
    path.write_bytes(data)
    white = 1 if held.dtype.kind == "f" else np.iinfo(held.dtype).max
    colours = held[..., [0, 1, 2] if held.shape[2] > 2 else [0, 0, 0]]
    pixels = decode(path)
    assert peek_shape(path) == held.shape
    assert pixels.dtype == np.uint8 and pixels.flags.c_contiguous and pixels.flags.writeable
    error = distance(pixels, (colours * (255 / white)).round())
    assert error.mean() < 2 if form in LOSSY else error.max() == 0


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("share", [0.01, 0.5, 0.9])
def test_a_truncated_file_is_refused_by_name(form, share, tmp_path, capfd):
    data = FORMS[form][0]
    path = tmp_path / "short.img"
    path.write_bytes(data[: int(len(data) * share)])
    with pytest.raises(OperationError, match=r"short\.img"):
        decode(path)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("form", ["jpeg", "jpeg cmyk", "png", "png 16", "tiff lzw alpha"])
def test_damage_inside_a_file_is_refused(form, capfd):
    data = FORMS[form][0]
    middle = len(data) // 2
    with pytest.raises(OperationError, match="cannot decode"):
        decode(data[:middle] + b"\xff\xd9" * 100 + data[middle + 200 :])
    assert capfd.readouterr() == ("", "")


def test_a_damaged_fax_prints_nothing(capfd):
    data = FORMS["tiff fax"][0]
    for position in range(20, 200, 20):
        with contextlib.suppress(OperationError):
            decode(data[:position] + b"\x01" + data[position + 1 :])
    assert capfd.readouterr() == ("", "")


def test_a_deep_avif_keeps_its_low_bits():
    pixels = decode(FORMS["avif 12"][0], dtype="uint16")
    np.testing.assert_array_equal((pixels * (4095 / 65535)).round(), TWELVE_BITS)


@pytest.mark.parametrize(
    ("data", "message"),
    [(b"", "empty"), (b"<html>404</html>", "not a JPEG"), (saved(RGB, "PCX"), "not a JPEG")],
)
def test_other_content_is_refused(data, message):
    with pytest.raises(OperationError, match=message):
        decode(data)


def test_the_pixel_limit_is_applied_to_the_header():
    header = png_chunk(b"IHDR", struct.pack(">IIBBBBB", 60_000, 50_000, 8, 2, 0, 0, 0))
    data = FORMS["png"][0][:8] + header + png_chunk(b"IDAT", b"")
    assert peek_shape(data) == (50_000, 60_000, 3)
    with pytest.raises(OperationError, match="50000 x 60000 pixels is over the limit"):
        decode(data)
    assert decode(FORMS["jpeg"][0], max_pixels=90 * 135).shape == RGB.shape
    with pytest.raises(OperationError, match="limit of 12,149"):
        decode(FORMS["jpeg"][0], max_pixels=90 * 135 - 1)


ORIENTED = {
    "jpeg": lambda n: saved(RGB, "JPEG", exif=exif(n)),
    "png": lambda n: saved(RGB, "PNG", exif=exif(n)),
    "png 16": lambda n: with_png_exif(FORMS["png 16"][0], n, 33),
    "png, after the pixels": lambda n: with_png_exif(FORMS["png"][0], n, -12),
    "webp": lambda n: saved(RGB, "WEBP", lossless=True, exif=exif(n)),
    "avif": lambda n: saved(RGB, "AVIF", exif=exif(n), speed=10),
    "tiff": lambda n: saved(RGB, "TIFF", tiffinfo={0x0112: n}),
    "tiff cmyk": lambda n: saved(RGB, "TIFF", "CMYK", tiffinfo={0x0112: n}),
    "tiff palette": lambda n: saved(RGB, "TIFF", "P", tiffinfo={0x0112: n}, compression="tiff_lzw"),
    "tiff 16": lambda n: tiff(deep(RGB), extratags=[(0x0112, "H", 1, n)]),
}


@pytest.mark.parametrize("form", ORIENTED)
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientations(form, orientation):
    data, stored = ORIENTED[form](orientation), decode(ORIENTED[form](1))
    reference = Image.fromarray(stored)
    reference.info["exif"] = exif(orientation)
    expected = np.asarray(ImageOps.exif_transpose(reference))
    np.testing.assert_array_equal(decode(data), expected)
    np.testing.assert_array_equal(decode(data, adjust_orientation=False), stored)
    assert peek_shape(data) == expected.shape
    assert peek_shape(data, adjust_orientation=False) == stored.shape


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("tags", [b"Exif\0\0nonsense", exif(6)[:18], exif(0), exif(9)])
def test_unreadable_exif_is_ignored(format, tags):
    np.testing.assert_array_equal(decode(saved(RGB, format, exif=tags)), decode(saved(RGB, format)))


def test_a_transparent_palette_entry_gives_alpha():
    indices = np.asarray(Image.fromarray(RGB).convert("P"))
    data = saved(RGB, "PNG", "P", transparency=int(indices[0, 0]))
    alpha = np.where(indices == indices[0, 0], 0, 255)
    np.testing.assert_array_equal(decode(data, output_type="any"), np.dstack([PALETTE, alpha]))


def press_profile():
    """An ICC profile of a press whose paper is white, and whose every ink prints a neutral."""
    ramp = bytes(range(256))
    lightness = [255 - 50 * corner.bit_count() for corner in range(16)]
    identity = struct.pack(">9i", *(np.eye(3, dtype=int).ravel() << 16))
    grid = b"".join(bytes([level, 128, 128]) for level in lightness)
    table = b"mft1" + bytes(4) + bytes([4, 3, 2, 0]) + identity + ramp * 4 + grid + ramp * 3
    header = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()[:128]
    header = struct.pack(">I", 144 + len(table)) + header[4:12] + b"prtrCMYKLab " + header[24:]
    return header + struct.pack(">I4sII", 1, b"A2B0", 144, len(table)) + table


@pytest.mark.parametrize("format", ["JPEG", "TIFF"])
def test_cmyk_goes_through_its_profile(format):
    cyan = np.full((8, 8, 3), (0, 255, 255), np.uint8)
    printed = decode(saved(cyan, format, "CMYK", icc_profile=press_profile()))
    assert distance(printed, np.full_like(cyan, 200)).max() <= 3  # lightness 80, in sRGB
    np.testing.assert_array_equal(decode(saved(cyan, format, "CMYK", icc_profile=b"broken")), cyan)


def test_an_unsound_profile_in_a_png_is_passed_over_in_silence(capfd):
    np.testing.assert_array_equal(decode(saved(RGB, "PNG", icc_profile=b"broken")), RGB)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    "chunk",
    [
        png_chunk(b"zTXt", b"Raw profile type xmp\0\0" + zlib.compress(bytes(3_000_000))),
        png_chunk(b"iCCP", b"large\0\0" + zlib.compress(bytes(3_000_000))),
        png_chunk(b"tEXt", b"Comment\0text")[:-4] + bytes(4),
        png_chunk(b"eXIf", exif(6)[6:])[:-4] + bytes(4),
    ],
    ids=["large text", "large profile", "damaged text", "damaged exif"],
)
def test_metadata_does_not_keep_a_png_from_decoding(chunk, capfd):
    data = FORMS["png"][0]
    np.testing.assert_array_equal(decode(data[:33] + chunk + data[33:]), RGB)
    assert capfd.readouterr() == ("", "")


def test_a_file_object_that_was_just_written_is_not_called_empty():
    Image.fromarray(RGB).save(file := io.BytesIO(), "PNG")
    with pytest.raises(OperationError, match="at its end; seek"):
        decode(file)
