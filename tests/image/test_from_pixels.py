import asyncio
import io
import threading

import numpy as np
import pytest
import wgpu
from PIL import Image

import nnapi
from support.photos import photo, saved

RGB = photo(size=(21, 33))
RGBA = np.dstack([RGB, RGB[::-1, :, 0]])
GRAY = RGB[..., 1]
OPAQUE = np.full_like(GRAY, 255)

# name: a source, and its red, green, blue and alpha
SOURCES = {
    "array": (RGBA, RGBA),
    "strided array": (RGB[::-2, 1::3, ::-1], np.dstack([RGB[..., ::-1], OPAQUE])[::-2, 1::3]),
    "planar array": (np.asfortranarray(RGBA), RGBA),
    "gray array": (GRAY, np.dstack([GRAY, GRAY, GRAY, OPAQUE])),
    "pillow": (Image.fromarray(RGB), np.dstack([RGB, OPAQUE])),
    "pillow palette": (palette := Image.fromarray(RGB).convert("P"), palette.convert("RGBA")),
    "pillow gray alpha": (gray := Image.fromarray(RGBA).convert("LA"), gray.convert("RGBA")),
    "pillow 16": (Image.fromarray(GRAY * np.uint16(257)), np.dstack([GRAY, GRAY, GRAY, OPAQUE])),
    "file": (saved(RGBA, "PNG"), RGBA),
}


@pytest.mark.parametrize("name", SOURCES)
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_sources_give_the_first_channels_of_rgba(backend_context, name, channels):
    source, rgba = SOURCES[name]
    pixels = backend_context.read_tensor(backend_context.from_pixels(source, channels))
    np.testing.assert_array_equal(pixels, np.asarray(rgba)[..., :channels], strict=True)


def test_frames_may_change_size_and_feed_a_graph(backend_context):
    frames = [RGB, RGB[:5], RGB.swapaxes(0, 1), RGB[:1, :1], RGB]
    tensors = [backend_context.from_pixels(frame) for frame in frames]
    for frame, tensor in zip(frames, tensors, strict=True):
        np.testing.assert_array_equal(backend_context.read_tensor(tensor), frame)
    builder = nnapi.MLGraphBuilder(backend_context)
    graph = builder.build({"y": builder.reverse(builder.input("x", RGB.shape, "uint8"), axes=[0])})
    backend_context.dispatch(graph, {"x": tensors[0]}, {"y": tensors[-1]})
    np.testing.assert_array_equal(backend_context.read_tensor(tensors[-1]), RGB[::-1])


def test_async_copies_an_array_at_the_call(backend_context):
    frame = RGB.copy()
    pending = backend_context.from_pixels_async(frame)
    frame[:] = 0
    np.testing.assert_array_equal(backend_context.read_tensor(asyncio.run(pending)), RGB)


def test_async_leaves_the_event_loop_free(backend_context):
    loop_ran = threading.Event()

    class Slow(io.BytesIO):
        def read(self, size=-1):
            assert loop_ran.wait(10)
            return super().read(size)

    async def main():
        asyncio.get_running_loop().call_soon(loop_ran.set)
        return await backend_context.from_pixels_async(Slow(saved(RGB, "PNG")))

    np.testing.assert_array_equal(backend_context.read_tensor(asyncio.run(main())), RGB)


@pytest.mark.parametrize(
    ("source", "channels", "message"),
    [
        (RGB, 0, "num_channels"),
        (RGB, 5, "num_channels"),
        (RGB / 255, 3, "uint8, not float64"),
        (RGB.transpose(2, 0, 1), 3, r"not \[3, 21, 33\]"),
        (RGB[:0], 3, r"not \[0, 33, 3\]"),
        (None, 3, "NoneType"),
    ],
)
def test_bad_arguments(backend_context, source, channels, message):
    with pytest.raises(TypeError, match=message):
        backend_context.from_pixels(source, channels)


@pytest.fixture(scope="module")
def gpu():
    """A context on a device of the caller's own, and that device."""
    device = wgpu.gpu.request_adapter_sync().request_device_sync()
    with nnapi.create_context("webgpu", device=device) as context:
        yield context, device


def texture_of(device, rgba, format="rgba8unorm", usage="TEXTURE_BINDING"):
    size = (rgba.shape[1], rgba.shape[0], 1)
    texture = device.create_texture(size=size, format=format, usage=f"{usage}|COPY_DST")
    layout = {"bytes_per_row": size[0] * 4}
    device.queue.write_texture({"texture": texture}, np.ascontiguousarray(rgba), layout, size)
    return texture


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_textures_of_changing_sizes(gpu, channels):
    context, device = gpu
    for frame in (RGBA, RGBA[:7, :5], RGBA.swapaxes(0, 1)):
        tensor = context.from_pixels(texture_of(device, frame), channels)
        np.testing.assert_array_equal(context.read_tensor(tensor), frame[..., :channels])
    swapped = texture_of(device, RGBA[..., [2, 1, 0, 3]], "bgra8unorm")
    tensor = asyncio.run(context.from_pixels_async(swapped, channels))
    np.testing.assert_array_equal(context.read_tensor(tensor), RGBA[..., :channels])


def test_a_texture_needs_its_own_backend(gpu):
    with nnapi.create_context("onnxruntime") as context, pytest.raises(TypeError, match="webgpu"):
        context.from_pixels(texture_of(gpu[1], RGBA))


@pytest.mark.parametrize("usage", [None, "TEXTURE_BINDING", "COPY_SRC"])
def test_a_thousand_frames_create_nothing_after_the_first(gpu, usage):
    context, device = gpu
    frames = [RGBA, 255 - RGBA]
    sources = [texture_of(device, frame, usage=usage) for frame in frames] if usage else frames

    def show(number):
        with context.from_pixels(sources[number % 2]) as tensor:
            if number % 111 == 0:
                expected = frames[number % 2][..., :3]
                np.testing.assert_array_equal(context.read_tensor(tensor), expected)

    def created():
        counters = context._timeline.backend.counters()
        return [counters[f"{things}_created"] for things in ("pipelines", "textures", "buffers")]

    show(0)
    first = created()
    for number in range(1, 1000):
        show(number)
    assert created() == first
