"""Turns a texture into a tensor of bytes, on the GPU."""

from contextlib import ExitStack

import numpy as np
import wgpu

from nnapi._util.rounding import ceil_div
from nnapi.backends.webgpu._device import Device, Region, ShaderCall
from nnapi.backends.webgpu._driver import Launch
from nnapi.backends.webgpu._limits import BINDING_ALIGNMENT, WORKGROUP_SIZE, grid_for
from nnapi.backends.webgpu._resources import UNIFORM
from nnapi.backends.webgpu._shaders import shader
from nnapi.backends.webgpu._tensors import DeviceTensor

_FORMATS = ("rgba8unorm", "rgba8unorm-srgb", "bgra8unorm", "bgra8unorm-srgb", "r8unorm")


def import_texture(device: Device, texture: wgpu.GPUTexture, tensor: DeviceTensor) -> None:
    _check(device, texture, tensor)
    with ExitStack() as borrowed:
        # A copy keeps sRGB bytes exactly, where the shader has to encode them again.
        plain_format = texture.format.removesuffix("-srgb")
        is_readable = texture.usage & wgpu.TextureUsage.TEXTURE_BINDING
        can_copy = texture.usage & wgpu.TextureUsage.COPY_SRC
        commands = []
        if can_copy and not (is_readable and texture.format == plain_format):
            copy = device.resources.texture(texture.width, texture.height, plain_format)
            borrowed.callback(device.resources.release, copy)
            encoder = device.gpu.create_command_encoder()
            encoder.copy_texture_to_texture({"texture": texture}, {"texture": copy}, copy.size)
            commands.append([device.driver.adopt(encoder)])
            texture = copy
        launches = _launches(device, texture, tensor, borrowed)
        device.submit(*commands, device.encode(launches=launches))


def _launches(
    device: Device, texture: wgpu.GPUTexture, tensor: DeviceTensor, borrowed: ExitStack
) -> list[Launch]:
    """One for each part of the tensor that fits a binding."""
    pixels = shader("pixels")
    image = texture.create_view(mip_level_count=1)
    most = device.limits.binding_bytes // BINDING_ALIGNMENT * BINDING_ALIGNMENT
    launches = []
    for start in range(0, tensor.buffer.size, most):
        size = min(most, tensor.buffer.size - start)
        parameters = {
            "first_word": start // 4,
            "words": size // 4,
            "channels": tensor.value.shape[2],
            "is_grey": texture.format == "r8unorm",
            "is_srgb": texture.format.endswith("-srgb"),
        }
        uniform = device.resources.buffer(pixels.parameter_bytes, UNIFORM)
        borrowed.callback(device.resources.release, uniform)
        device.write(uniform, np.frombuffer(pixels.pack(parameters), np.uint8))
        regions = {
            "p": Region(uniform, 0, uniform.size),
            "output": Region(tensor.buffer, start, size),
        }
        grid = grid_for(ceil_div(size // 4, WORKGROUP_SIZE))
        launches.append(device.bind(ShaderCall(pixels, regions, grid, {"image": image})))
    return launches


def _check(device: Device, texture: wgpu.GPUTexture, tensor: DeviceTensor) -> None:
    if not device.driver.owns(texture):
        raise TypeError("the texture belongs to another device than the context's")
    if texture.format not in _FORMATS:
        raise TypeError(f"the texture is {texture.format}; use one of {', '.join(_FORMATS)}")
    if (texture.dimension, texture.depth_or_array_layers, texture.sample_count) != ("2d", 1, 1):
        raise TypeError("the texture must be two-dimensional, with one layer and one sample")
    if not texture.usage & (wgpu.TextureUsage.TEXTURE_BINDING | wgpu.TextureUsage.COPY_SRC):
        raise TypeError("the texture's usage must include TEXTURE_BINDING or COPY_SRC")
    try:
        texture.create_view()  # a copy would find this out only in the submit, which aborts
    except wgpu.GPUValidationError as error:
        if "destroyed" not in str(error):
            raise
        raise TypeError("the texture was destroyed") from None
    shapes = [(texture.height, texture.width, channels) for channels in (1, 2, 3, 4)]
    if tensor.value.data_type != "uint8" or tensor.value.shape not in shapes:
        raise TypeError(f"a {texture.width} x {texture.height} texture cannot fill {tensor.value}")
