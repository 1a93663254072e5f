"""3x3 convolutions with fewer multiplications, for winograd.c."""

import math

import numpy as np

from nnapi._compiler.program import Conv, Epilogue
from nnapi._compiler.view import Buffer, View
from nnapi._graph.data_types import Array
from nnapi._rounding import ceil_div
from nnapi.backends._packing import Packing
from nnapi.backends.wasm import _abi, _tuning
from nnapi.backends.wasm._jobs import Job, even_part
from nnapi.backends.wasm._kernels.packing import Panels, panel_copies, panels_shape
from nnapi.backends.wasm._kernels.products import product
from nnapi.backends.wasm._kernels.structs import encode_epilogue, encode_window

_FINITE_POINTS = {2: (0, 1, -1), 4: (0, 0.75, -0.75, 1.5, -1.5)}  # by tile size
_PLANE_SKEW = 16  # elements between planes, which would otherwise share cache sets


def tile_size(step: Conv) -> int | None:
    """The side of the output tiles, if the method suits the step."""
    channels = step.filter.shape[2:]
    if (
        step.filter.shape[:2] != (3, 3)
        or (step.strides, step.dilations, step.groups) != ((1, 1), (1, 1), 1)
        or step.transposed
        or step.filter.buffer.constant is None
        or min(channels) < _tuning.WINOGRAD_FEWEST_CHANNELS
        or any(count % _abi.CHANNEL_MULTIPLE for count in channels)
    ):
        return None
    for tile, fewest in _tuning.WINOGRAD_FEWEST_TILES.items():
        if _tile_count(step, tile) >= fewest and min(step.output.shape[1:3]) >= tile:
            return tile
    return None


def _tile_count(step: Conv, tile: int) -> int:
    images, height, width, _ = step.output.shape
    return images * ceil_div(height, tile) * ceil_div(width, tile)


def jobs(step: Conv, tile: int) -> list[Job]:
    """Transform, multiply and transform back, a slab of tiles at a time."""
    inputs, outputs = step.filter.shape[2:]
    planes, tiles = (tile + 2) ** 2, _tile_count(step, tile)
    fitting = _tuning.WINOGRAD_SLAB_BYTES // (4 * planes * (inputs + outputs))
    slab = even_part(tiles, max(fitting, _tuning.WINOGRAD_FEWEST_SLAB_TILES))
    before, after = _planes(planes, slab, inputs), _planes(planes, slab, outputs)
    panels = _transformed_filter(step.filter, tile)
    epilogue = encode_epilogue(step.epilogue, outputs)

    def transform(pixels: View, part: View, first: int) -> _abi.Transform:
        return _abi.Transform(
            pixels=pixels,
            planes=part,
            plane_stride=part.strides[1],
            first_tile=first,
            window=encode_window(step, (3, 3), part.shape[3]),
        )

    def job(name: str, arguments: _abi.Struct, part: View) -> Job:
        nanoseconds = 2 * part.size * _tuning.SIMPLE_ELEMENT
        return Job(f"winograd_{name}_{tile}", arguments, part.shape[2], nanoseconds)

    made = []
    for first in range(0, tiles, slab):
        a, sums = (view.slice(2, 0, min(slab, tiles - first)) for view in (before, after))
        back = _abi.OutputTransform(transform(step.output, sums, first), epilogue)
        made.append(job("input", transform(step.input, a, first), a))
        made.append(product(a, panels, sums, Epilogue()))
        made.append(job("output", back, sums))
    return made


def _planes(planes: int, tiles: int, channels: int) -> View:
    stride = tiles * channels + _PLANE_SKEW
    buffer = Buffer("float32", planes * stride)
    return View(buffer, (1, planes, tiles, channels), (0, stride, channels, 1))


def _transformed_filter(weights: View, tile: int) -> Panels:
    along_one_axis = _filter_transform(_FINITE_POINTS[tile])
    mix = tuple(map(tuple, np.kron(along_one_axis, along_one_axis).tolist()))
    shape = panels_shape((1, len(mix), *weights.shape[2:]))
    return Panels(Packing("float32", shape, panel_copies(weights), mix), [])


def _filter_transform(points: tuple[float, ...]) -> Array:
    """Evaluates three taps at each point and at infinity, with Lagrange's divisors."""
    rows = [np.array([1, p, p * p]) / math.prod(p - q for q in points if q != p) for p in points]
    return np.array([*rows, [0, 0, 1]])
