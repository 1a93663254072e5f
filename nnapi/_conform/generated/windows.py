"""Cases for convolutions, pools and resampling."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from nnapi import MLOperand
from nnapi._conform.generated.family import FLOAT32, Family, Outputs
from nnapi._conform.generated.samples import Sampler

family = Family()

_LAYOUTS = ("nchw", "nhwc")
_SAME = {"padding": (1, 1, 1, 1)}
_UNEVEN = {"padding": (2, 0, 1, 3), "strides": (2, 3), "dilations": (2, 1)}
_POOLS = ("average_pool2d", "l2_pool2d", "max_pool2d")


class _Convolution(NamedTuple):
    image: tuple[int, int, int, int]  # batch, channels, height and width
    filters: int
    taps: tuple[int, int]
    options: Mapping[str, Any]


_CONVOLUTIONS = {
    "stem": _Convolution((1, 3, 37, 45), 24, (7, 7), {"padding": (3,) * 4, "strides": (2, 2)}),
    "pointwise": _Convolution((2, 40, 13, 11), 52, (1, 1), {}),
    "strided pointwise": _Convolution((1, 32, 15, 14), 64, (1, 1), {"strides": (2, 2)}),
    "3x3": _Convolution((2, 19, 9, 14), 21, (3, 3), _SAME),
    "3x3 for Winograd": _Convolution((1, 64, 29, 34), 68, (3, 3), _SAME),
    "3x3 unpadded": _Convolution((2, 64, 18, 21), 64, (3, 3), {}),
    "3x3 deep and small": _Convolution((1, 256, 7, 7), 72, (3, 3), _SAME),
    "along one axis": _Convolution(
        (1, 40, 1, 235), 36, (1, 7), {"padding": (0, 0, 9, 9), "dilations": (1, 3)}
    ),
    "depthwise": _Convolution((2, 36, 19, 23), 36, (3, 3), {**_SAME, "groups": 36}),
    "depthwise strided": _Convolution(
        (1, 32, 20, 17), 32, (3, 3), {**_SAME, "groups": 32, "strides": (2, 2)}
    ),
    "depthwise uneven": _Convolution((1, 7, 17, 19), 7, (5, 4), {**_UNEVEN, "groups": 7}),
    "depthwise doubling": _Convolution((1, 5, 8, 9), 10, (3, 3), {"groups": 5}),
    "grouped": _Convolution((2, 24, 11, 9), 42, (3, 2), {**_SAME, "groups": 3}),
    "patches": _Convolution((1, 3, 28, 42), 20, (14, 14), {"strides": (14, 14)}),
    "padding wider than the filter": _Convolution((1, 2, 3, 1), 1, (1, 2), {"padding": (3,) * 4}),
}
_TRANSPOSED = {
    "doubling": _Convolution((1, 32, 13, 17), 20, (4, 4), {**_SAME, "strides": (2, 2)}),
    "gaps": _Convolution((2, 5, 4, 3), 3, (2, 1), {"strides": (3, 4), "output_padding": (2, 1)}),
    "grouped": _Convolution((1, 6, 5, 7), 9, (3, 3), {**_UNEVEN, "groups": 3}),
    "depthwise": _Convolution((1, 8, 5, 6), 8, (3, 3), {"groups": 8, "strides": (2, 2)}),
    "sized": _Convolution((1, 3, 4, 5), 2, (3, 3), {"strides": (3, 2), "output_sizes": (14, 11)}),
}
_POOL_WINDOWS: dict[str, dict[str, Any]] = {
    "global": {},
    "halving": {"window_dimensions": (2, 2), "strides": (2, 2)},
    "overlapping": {"window_dimensions": (3, 3), "strides": (2, 2), **_SAME},
    "uneven": {"window_dimensions": (3, 4), **_UNEVEN, "output_shape_rounding": "ceil"},
    "partly empty": {"window_dimensions": (2, 1), "padding": (3, 2, 0, 4), "dilations": (2, 1)},
    "past the end": {"window_dimensions": (1, 2), "strides": (5, 4), "output_sizes": (5, 7)},
}


def _shape(layout: str, **sizes: int) -> list[int]:
    return [sizes[axis] for axis in layout]


def _convolve(s: Sampler, sizes: _Convolution, layout: str, filter_layout: str) -> MLOperand:
    (n, c, h, w), filters, (rows, columns), options = sizes
    groups = options.get("groups", 1)
    i, o = (c // groups, filters) if s.operator == "conv2d" else (c, filters // groups)
    kernel = _shape(filter_layout, i=i, o=o, h=rows, w=columns)
    return s.call(
        s.input(*_shape(layout, n=n, c=c, h=h, w=w)),
        s.weight(*kernel, terms=c // groups * rows * columns),
        bias=s.weight(filters),
        input_layout=layout,
        filter_layout=filter_layout,
        **options,
    )


@family.add("conv2d", types=("float16",), kind=("pointwise", "3x3 for Winograd", "depthwise"))
@family.add("conv2d", types=FLOAT32, also_variable=True, kind=_CONVOLUTIONS)
def across_tiles(s: Sampler, kind: str) -> Outputs:
    return _convolve(s, _CONVOLUTIONS[kind], "nchw", "oihw")


@family.add("conv_transpose2d", also_variable=True, kind=_TRANSPOSED)
def upsampling(s: Sampler, kind: str) -> Outputs:
    return _convolve(s, _TRANSPOSED[kind], "nchw", "iohw")


@family.add("conv2d", types=FLOAT32, layout=_LAYOUTS, filter=("oihw", "hwio", "ohwi", "ihwo"))
@family.add("conv_transpose2d", types=FLOAT32, layout=_LAYOUTS, filter=("iohw", "hwoi", "ohwi"))
def in_each_layout(s: Sampler, layout: str, filter: str) -> Outputs:
    sizes = _Convolution((2, 6, 11, 13), 10, (3, 2), {**_UNEVEN, "groups": 2})
    return _convolve(s, sizes, layout, filter)


@family.add("max_pool2d", windows=("overlapping", "partly empty"), layout=("nchw",))
@family.add(*_POOLS[:2], types=("float16",), windows=("global", "uneven"), layout=("nchw",))
@family.add(*_POOLS, types=FLOAT32, windows=_POOL_WINDOWS, layout=("nhwc",))
def ignoring_padding(s: Sampler, windows: str, layout: str) -> Outputs:
    x = s.input(*_shape(layout, n=2, c=19, h=18, w=23))
    return s.call(x, layout=layout, **_POOL_WINDOWS[windows])


@family.add("max_pool2d", types=FLOAT32, windows=("global", "halving", "overlapping", "uneven"))
def nan_and_infinities(s: Sampler, windows: str) -> Outputs:
    image = s.array((1, 16, 12, 19))
    image[0, 0, 0, 0] = image[0, 1, 5, 7] = image[0, 2, 10, 17] = np.nan
    image[0, 3], image[0, 4, :6], image[0, 5, 3, 3] = -np.inf, -np.inf, np.inf
    image[0, 6] = np.finfo(np.float32).min
    x = s.given(image)
    return [s.call(it, **_POOL_WINDOWS[windows]) for it in (x, s.builder.relu(x))]


@family.add("resample2d", mode=("nearest-neighbor", "linear"))
def by_powers_of_two(s: Sampler, mode: str) -> Outputs:
    """The weights are exact, so the ties of rounding, and between neighbours, are real."""
    x = s.input(2, 3, 6, 8)
    return [s.call(x, mode=mode, scales=scales) for scales in ((2, 4), (0.5, 2))]


@family.add(
    "resample2d", types=FLOAT32, mode=("nearest-neighbor", "linear"), axes=[(0, 1), (1, 2), (3, 0)]
)
def to_any_size(s: Sampler, mode: str, axes: tuple[int, int]) -> Outputs:
    x = s.input(6, 14, 10, 22)
    return [
        s.call(x, mode=mode, axes=axes, **it) for it in ({"sizes": (21, 5)}, {"scales": (1.3, 0.2)})
    ]


@family.add("conv2d", types=FLOAT32, outlier=("large", "lowest"))
def beside_an_outlier(s: Sampler, outlier: str) -> Outputs:
    """Such as a raster's no-data value. Winograd's method would spread its error over a tile."""
    image = s.array((1, 32, 24, 24))
    image[0, 7, 4, 4] = 1e9 if outlier == "large" else np.finfo(np.float32).min
    y = s.call(s.given(image), s.weight(32, 32, 3, 3, terms=288), **_SAME)
    around = [(0, 0, 3, 24), (6, 0, 18, 24), (3, 0, 3, 3), (3, 6, 3, 18)]
    return [s.builder.slice(y, [0, 0, top, left], [1, 32, *size]) for top, left, *size in around]
