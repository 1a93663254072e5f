"""Dispatches that prepare the input of a product on subgroup matrices.

Tensor cores are so quick that such a product waits on any work that each tile repeats on its input.
"""

from typing import NamedTuple

from nnapi._compiler.program import Conv
from nnapi._compiler.view import View
from nnapi._util.rounding import ceil_div
from nnapi.backends.webgpu._kernels.constants import side_by_side
from nnapi.backends.webgpu._kernels.dispatch import Dispatch, workgroups_for
from nnapi.backends.webgpu._kernels.weights import Matrix, format_of
from nnapi.backends.webgpu._limits import Limits, padded
from nnapi.backends.webgpu._shaders import shader


class Coding(NamedTuple):
    """See quantization.wgsl."""

    data_type: str
    is_stored: bool  # whether the input holds the codes already
    is_range: bool


def quantized(a: View, coding: Coding, quantization: View | None) -> Dispatch:
    """Writes the codes of the view's whole buffer."""
    size = a.buffer.size
    quads = ceil_div(size, 4)
    return Dispatch(
        shader=shader("quantize", coding=coding),
        output=View.new(coding.data_type, [4 * quads]),
        reads={"input": View.of(a.buffer, [size]), "quantization": quantization},
        parameters={"quads": quads},
        workgroups=workgroups_for(quads),
    )


def with_whole_quads(step: Conv, limits: Limits) -> tuple[Dispatch, Matrix] | None:
    """Pads the input and the float16 filter with channels of zeros, as an RGB image needs."""
    *pixels, channels = step.input.shape
    has_half_filter = isinstance(step.filter, View) and step.filter.data_type == "float16"
    if channels % 4 == 0 or step.groups > 1 or not has_half_filter:
        return None
    assert isinstance(step.filter, View)
    rows, wider = step.filter.by_group(1), padded(channels, 4)
    taps, (down, across) = rows.shape[2] // channels, rows.strides[2:]
    by_tap = rows._replace(
        shape=(1, taps, channels, rows.shape[3]), strides=(0, channels * down, down, across)
    )
    words = side_by_side([by_tap], together=2, height=wider)
    image = View.new("float32", (*pixels, wider))
    image.buffer.is_half = True
    if not (limits.can_bind(image) and limits.can_bind(words)):
        return None
    padding = Dispatch(
        shader=shader("pad_channels"),
        output=image,
        reads={"input": step.input},
        parameters={"quads": image.size // 4, "channels": channels},
        workgroups=workgroups_for(image.size // 4),
    )
    strides = {"b_strides": (0, 0, words.shape[3], 1)}
    return padding, Matrix(format_of(rows), taps * wider, {"b": words}, strides)
