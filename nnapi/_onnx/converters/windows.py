"""Where the windows of a convolution or pool lie along each spatial axis."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from nnapi._onnx.converters.registry import Ints, choice
from nnapi._util.rounding import ceil_div

# By `auto_pad`: the start's share of an odd padding, or None where the pads are as stated.
AUTO_PADS = {"NOTSET": None, "": None, "VALID": None, "SAME_UPPER": 0, "SAME_LOWER": 1}


class Window(NamedTuple):
    """One axis. `after` is the padding that the file states; `overhang` what the windows reach."""

    size: int
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0
    length: int = 1  # of the output

    @property
    def reach(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def overhang(self) -> int:
        return max((self.length - 1) * self.stride + self.reach - self.before - self.size, 0)


def stated_windows(
    sizes: Ints, kernel: Ints, strides: Ints, dilations: Ints, pads: Ints
) -> list[Window]:
    rank = len(sizes)
    strides, dilations, pads = (
        strides or [1] * rank,
        dilations or [1] * rank,
        pads or [0] * 2 * rank,
    )
    columns = (sizes, kernel, strides, dilations, pads[:rank], pads[rank:])
    if not rank or any(len(column) != rank for column in columns):
        raise ValueError(f"the attributes do not fit an input with {rank} spatial axes")
    if min(*kernel, *strides, *dilations) < 1 or min(pads) < 0:
        raise ValueError(
            "kernel sizes, strides and dilations must be positive, and pads not negative"
        )
    return [Window(*row) for row in zip(*columns, strict=True)]


def placed(window: Window, auto_pad: str, ceil_mode: int = 0) -> Window:
    """The window with its padding and the length of its output worked out."""
    size, stride = window.size, window.stride
    if (extra := choice("auto_pad", auto_pad, AUTO_PADS)) is not None:
        length = ceil_div(size, stride)
        total = max((length - 1) * stride + window.reach - size, 0)
        before = (total + extra) // 2
        return window._replace(before=before, after=total - before, length=length)
    room = size + window.before + window.after - window.reach
    length = (room + (stride - 1 if ceil_mode else 0)) // stride + 1
    if ceil_mode and (length - 1) * stride >= size + window.before:
        length -= 1  # a window may not start in the padding at the end
    if length < 1:
        raise ValueError(f"a window of {window.reach} does not fit an axis of size {size}")
    return window._replace(length=length)


def placement(windows: Sequence[Window]) -> dict[str, Any]:
    """The builder's options for two axes."""
    return {
        "padding": [side for it in windows for side in (it.before, it.overhang)],
        "strides": [it.stride for it in windows],
        "dilations": [it.dilation for it in windows],
    }
