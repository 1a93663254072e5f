"""Images as uint8 tensors of height x width x channels."""

import numbers
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from nnapi._api.tensor import MLTensor
from nnapi.backends import ImportsTextures, provides

if TYPE_CHECKING:
    from nnapi._api.context import MLContext


def pixel_upload(
    context: "MLContext", source: Any, num_channels: int, *, copy: bool = False
) -> Callable[[], MLTensor]:
    """Check the arguments, and give the slow part of `from_pixels` for any thread to run.

    With `copy`, the caller may change its array or Pillow image before then.
    """
    context._timeline.check_alive()
    if not isinstance(num_channels, numbers.Integral) or not 1 <= num_channels <= 4:
        raise TypeError(f"num_channels must be 1, 2, 3 or 4, got {num_channels!r}")
    if (wgpu := sys.modules.get("wgpu")) and isinstance(source, wgpu.GPUTexture):
        return _texture_upload(context, source, num_channels)

    # Here, so that `import nnapi` does not load Pillow.
    from nnapi._decoding.frames import frame_samples, is_decoded
    from nnapi._decoding.samples import packed, rgba_channels

    if copy and is_decoded(source):
        source = frame_samples(source).copy(order="K")

    def upload() -> MLTensor:
        pixels = packed(rgba_channels(frame_samples(source), num_channels))
        tensor = context.create_tensor(pixels.shape, "uint8", readable=True, writable=True)
        context.write_tensor(tensor, pixels)
        return tensor

    return upload


def _texture_upload(context: "MLContext", texture: Any, channels: int) -> Callable[[], MLTensor]:
    timeline = context._timeline
    backend = timeline.backend
    if not provides(backend, ImportsTextures):
        raise TypeError(f"a GPUTexture needs the webgpu backend, not {context.backend}")

    def upload() -> MLTensor:
        shape = (texture.height, texture.width, channels)
        tensor = context.create_tensor(shape, "uint8", readable=True, writable=True)
        timeline.call(lambda: backend.import_texture(texture, tensor._handle()))
        return tensor

    return upload
