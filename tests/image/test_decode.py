import io
import os
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from nnapi import OperationError, image
from support.photos import distance, photo, saved

RGB = photo(size=(40, 60))
PNG = saved(RGB, "PNG")
TAGS = Image.Exif()
TAGS[0x0112] = 6
TURNED = saved(RGB, "JPEG", exif=TAGS)  # 60 x 40 when upright
OPTIONS = st.fixed_dictionaries(
    {
        "output_type": st.sampled_from(["rgb", "bgr", "gray", "ycbcr", "any"]),
        "dtype": st.sampled_from(["uint8", np.uint16, "float32"]),
    }
)


def test_sources(tmp_path):
    path = tmp_path / "it's a 写真"
    path.write_bytes(PNG)
    inside = io.BytesIO(b"prefix" + PNG)
    inside.seek(6)
    with path.open("rb") as file:
        for source in (path, str(path), PNG, bytearray(PNG), memoryview(PNG), file, inside):
            assert image.peek_shape(source) == RGB.shape
            np.testing.assert_array_equal(image.decode(source), RGB)


def test_a_pipe_is_a_source():
    reader, writer = os.pipe()
    os.write(writer, PNG)
    os.close(writer)
    with os.fdopen(reader, "rb") as file:
        np.testing.assert_array_equal(image.decode(file), RGB)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "BMP", "PPM", "JPEG2000"])
def test_peeking_leaves_the_pixels_unread(format):
    class Counting(io.BytesIO):
        count = 0

        def read(self, size=-1):
            self.count += len(data := super().read(size))
            return data

    file = Counting(saved(photo(), format))
    assert image.peek_shape(file) == photo().shape
    assert file.count < 2000


@pytest.mark.parametrize(("output_type", "mode"), [("gray", "L"), ("ycbcr", "YCbCr")])
@pytest.mark.parametrize(("dtype", "white"), [("uint8", 255), ("uint16", 65535), ("float32", 1)])
def test_colour_spaces_match_pillow(output_type, mode, dtype, white):
    pixels = image.decode(PNG, output_type=output_type, dtype=dtype)
    assert pixels.dtype == dtype
    expected = np.atleast_3d(Image.fromarray(RGB).convert(mode))
    assert distance(pixels * (255 / white), expected).max() < 1.05  # Pillow's YCbCr rounds down


def test_saturated_colours_stay_in_range():
    data = saved(np.array([[(255, 0, 0), (0, 0, 255), (255, 255, 255)]], np.uint8), "PNG")
    expected = [[[76, 85, 255], [29, 255, 107], [255, 128, 128]]]
    assert image.decode(data, output_type="ycbcr").tolist() == expected
    assert image.decode(data, output_type="ycbcr", dtype="float32").max() == 1


def test_ranges_and_channel_order():
    ramp = np.arange(768).astype(np.uint8).reshape(16, 16, 3)
    data = saved(ramp, "PNG")
    np.testing.assert_array_equal(image.decode(data, output_type="bgr"), ramp[..., ::-1])
    np.testing.assert_array_equal(image.decode(data, dtype="uint16"), ramp.astype(int) * 257)
    np.testing.assert_array_equal(image.decode(data, dtype="float32"), ramp / np.float32(255))


@given(st.integers(0, 30), st.integers(0, 20), st.integers(1, 30), st.integers(1, 20), OPTIONS)
def test_a_slice_is_the_upright_whole_cut(top, left, height, width, options):
    expected = image.decode(TURNED, **options)[top : top + height, left : left + width]
    absolute = image.decode_slice(TURNED, (top, left), (height, width), **options)
    relative = image.decode_slice(
        TURNED, (top / 60, left / 40), (height / 60, width / 40), relative=True, **options
    )
    np.testing.assert_array_equal(absolute, expected, strict=True)
    np.testing.assert_array_equal(relative, expected, strict=True)


@pytest.mark.parametrize(
    ("position", "top", "left"), [((0, 0), 0, 0), ((1, 1), 40, 30), ((0.25, 1), 10, 30)]
)
def test_a_crop_is_the_upright_whole_cut(position, top, left):
    whole = image.decode(TURNED)
    crop = image.decode_crop(TURNED, (20, 10), position)
    np.testing.assert_array_equal(crop, whole[top : top + 20, left : left + 10])
    np.testing.assert_array_equal(image.decode_crop(TURNED, 40), whole[10:50])


COORDINATES = np.dstack([*np.indices((200, 250)), np.zeros((200, 250))]).astype(np.uint8)
GRID = saved(COORDINATES, "BMP")


@given(st.integers(0, 2**32))
def test_a_random_crop_keeps_to_its_ranges(seed):
    options = {"area": (0.2, 0.5), "aspect_ratio": (1, 2), "seed": seed}
    crop = image.decode_random_crop(GRID, **options)
    (top, left, _), (height, width, _) = crop[0, 0].tolist(), crop.shape
    np.testing.assert_array_equal(crop, COORDINATES[top : top + height, left : left + width])
    np.testing.assert_array_equal(crop, image.decode_random_crop(GRID, **options))
    assert 0.195 < height * width / 50_000 < 0.505 and 0.99 < width / height < 2.02


def test_random_crops_differ_and_always_fit():
    random = np.random.default_rng(0)
    assert len({image.decode_random_crop(GRID, seed=random).shape for _ in range(5)}) == 5
    assert image.decode_random_crop(GRID, area=(0.9, 1), aspect_ratio=5).shape == (50, 250, 3)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: image.decode(PNG, output_type="hsv"), TypeError, "output_type: expected one of"),
        (lambda: image.decode(PNG, dtype="int8"), TypeError, "dtype: expected one of"),
        (lambda: image.decode(RGB), TypeError, "not ndarray"),
        (lambda: image.decode(io.StringIO()), TypeError, "binary file"),
        (lambda: image.decode("absent.jpg"), FileNotFoundError, "absent.jpg"),
        (lambda: image.decode_crop(PNG, (41, 5)), ValueError, "image of 40 x 60"),
        (lambda: image.decode_crop(PNG, 5, (0, 2)), TypeError, "between 0 and 1"),
        (lambda: image.decode_slice(PNG, (0, 56), (5, 5)), ValueError, "does not lie in"),
        (lambda: image.decode_slice(PNG, (0, 0), (0.5, 0.5)), TypeError, "expected an integer"),
        (lambda: image.decode_slice(PNG, (0, 0), (0, 1), relative=True), ValueError, "0 x 60"),
        (lambda: image.decode_random_crop(PNG, area=(0.5, 0.1)), TypeError, "lower end first"),
        (lambda: image.decode_batch("folder"), TypeError, "several images"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_batch_keeps_its_order_around_bad_files(tmp_path):
    heights = [300, 1, 200, 2, 100, 3]
    sources = [saved(photo()[:height], "PNG") for height in heights]
    sources[2:2] = [PNG[:100], tmp_path / "absent.png"]
    results = list(image.decode_batch(sources, return_exceptions=True, output_type="gray"))
    assert [type(results.pop(2)), type(results.pop(2))] == [OperationError, FileNotFoundError]
    assert [pixels.shape for pixels in results] == [(height, 451, 1) for height in heights]
    with pytest.raises(OperationError, match="PNG"):
        list(image.decode_batch(sources))


def test_a_batch_reads_only_so_far_ahead():
    sources = iter([PNG] * 100)
    batch = image.decode_batch(sources, prefetch=3)
    next(batch)
    assert len(list(sources)) == 96


def test_a_batch_decodes_while_its_consumer_works_and_keeps_its_threads():
    threads = []

    class Watched(io.BytesIO):
        def __init__(self):
            super().__init__(PNG)
            self.was_read = threading.Event()

        def read(self, size=-1):
            threads.append(threading.current_thread())
            self.was_read.set()
            return super().read(size)

    files = [Watched(), Watched()]
    batch = image.decode_batch(files)
    next(batch)
    assert files[1].was_read.wait(30)
    list(batch)
    assert all(it.is_alive() and it is not threading.current_thread() for it in threads)
