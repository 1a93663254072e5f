import numpy as np
import pytest
import wgpu

from support.webgpu import backend_of, plain_device

USAGE = wgpu.TextureUsage
# Every byte in every channel, in rows that are no multiple of anything.
PIXELS = ((np.arange(7 * 37).reshape(7, 37, 1) + np.arange(0, 200, 50)) % 256).astype(np.uint8)


def texture_of(device, texel_format="rgba8unorm", usage=USAGE.TEXTURE_BINDING, layers=1):
    return device.create_texture(size=(37, 7, layers), format=texel_format, usage=usage)


@pytest.mark.parametrize("usage", ["TEXTURE_BINDING", "COPY_SRC"])
@pytest.mark.parametrize(
    "texel_format", ["rgba8unorm", "rgba8unorm-srgb", "bgra8unorm", "bgra8unorm-srgb", "r8unorm"]
)
def test_stored_bytes_arrive_unchanged(gpu, texel_format, usage):
    device = backend_of(gpu).device
    texture = texture_of(device, texel_format, getattr(USAGE, usage) | USAGE.COPY_DST)
    order = {"rg": [0, 1, 2, 3], "bg": [2, 1, 0, 3], "r8": [0]}[texel_format[:2]]
    stored = np.ascontiguousarray(PIXELS[..., order])
    layout = {"bytes_per_row": stored[0].nbytes}
    device.queue.write_texture({"texture": texture}, stored, layout, texture.size)
    expected = PIXELS
    if texel_format == "r8unorm":
        expected = np.dstack([stored, stored, stored, np.full_like(stored, 255)])
    for channels in (1, 2, 3, 4):
        tensor = gpu.from_pixels(texture, num_channels=channels)
        np.testing.assert_array_equal(gpu.read_tensor(tensor), expected[..., :channels])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"texel_format": "rgba16float"}, "is rgba16float; use one of"),
        ({"usage": USAGE.COPY_DST}, "TEXTURE_BINDING or COPY_SRC"),
        ({"layers": 2}, "one layer"),
    ],
)
def test_unsuitable_textures(gpu, options, message):
    with pytest.raises(TypeError, match=message):
        gpu.from_pixels(texture_of(backend_of(gpu).device, **options))


def test_a_texture_of_another_device(gpu):
    with pytest.raises(TypeError, match="another device"):
        gpu.from_pixels(texture_of(plain_device()))


@pytest.mark.parametrize("usage", ["TEXTURE_BINDING", "COPY_SRC"])
def test_a_destroyed_texture(gpu, usage):
    texture = texture_of(backend_of(gpu).device, usage=getattr(USAGE, usage))
    texture.destroy()
    with pytest.raises(TypeError, match="destroyed"):
        gpu.from_pixels(texture)
