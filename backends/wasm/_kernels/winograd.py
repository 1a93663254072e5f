"""3x3 convolutions with fewer multiplications, for winograd.c."""

import math

import numpy as np

from nnapi._compiler.program import Conv, Weights
from nnapi._compiler.view import Buffer, View
from nnapi._graph.data_types import Array
from nnapi._util.rounding import ceil_div
from nnapi.backends._packing import Packing
from nnapi.backends.wasm import _abi, _tuning
from nnapi.backends.wasm._jobs import Job, even_part
from nnapi.backends.wasm._kernels.packing import Panels, pack, panel_layout
from nnapi.backends.wasm._kernels.products import Multiplication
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
        or min(channels) < _tuning.WINOGRAD_FEWEST_CHANNELS
        or any(count % _abi.CHANNEL_MULTIPLE for count in channels)
        or (channels[1] % _abi.PANEL_WIDTH and not _is_transformed_once(step.filter))
    ):
        return None
    for tile, fewest in _tuning.WINOGRAD_FEWEST_TILES.items():
        if _tile_count(step, tile) >= fewest and min(step.output.shape[1:3]) >= tile:
            return tile
    return None


def _is_transformed_once(weights: Weights) -> bool:
    """Other filters are transformed in every run, which keeps narrow ones small."""
    return isinstance(weights, View) and weights.is_constant and weights.data_type == "float32"


def _tile_count(step: Conv, tile: int) -> int:
    images, height, width, _ = step.output.shape
    return images * ceil_div(height, tile) * ceil_div(width, tile)


def jobs(step: Conv, tile: int) -> list[Job]:
    """Transform, multiply and transform back, a slab of tiles at a time. Then redo outliers."""
    assert isinstance(step.filter, View)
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

    made = [*panels.jobs]
    for first in range(0, tiles, slab):
        a, sums = (view.slice(2, 0, min(slab, tiles - first)) for view in (before, after))
        back = _abi.OutputTransform(transform(step.output, sums, first), epilogue)
        made.append(job("input", transform(step.input, a, first), a))
        made.append(Multiplication(a, panels, sums, inputs).tiled())
        made.append(job("output", back, sums))
    return [*made, *_repair_jobs(step, tile, panels)]


def _repair_jobs(step: Conv, tile: int, panels: Panels) -> list[Job]:
    inputs, outputs = step.filter.shape[2:]
    peaks, tiles = View.new("float32", step.input.shape[:3]), _tile_count(step, tile)
    search = _abi.Peaks(input=step.input, peaks=peaks, channels=inputs)
    repair = _abi.Repair(
        input=step.input,
        peaks=peaks,
        filter=panels.weights.words,
        output=step.output,
        tile=tile,
        output_channels=outputs,
        window=encode_window(step, (3, 3), inputs),
        epilogue=encode_epilogue(step.epilogue, outputs),
    )
    return [
        Job("find_peaks", search, peaks.size, step.input.size * _tuning.SIMPLE_ELEMENT),
        Job("winograd_repair", repair, tiles, tiles * _tuning.WINOGRAD_TILE_CHECK),
    ]


def _planes(planes: int, tiles: int, channels: int) -> View:
    stride = tiles * channels + _PLANE_SKEW
    buffer = Buffer("float32", planes * stride)
    return View(buffer, (1, planes, tiles, channels), (0, stride, channels, 1))


def _transformed_filter(weights: View, tile: int) -> Panels:
    along_one_axis = _filter_transform(_FINITE_POINTS[tile])
    mix = np.kron(along_one_axis, along_one_axis)
    taps = panel_layout(weights, 1)
    shape = (1, len(mix), *taps.shape[2:])
    if _is_transformed_once(weights):
        return Panels.of(Packing("float32", shape, taps.copies, tuple(map(tuple, mix.tolist()))))
    # `mix @ taps`, where the columns of the nine taps are in the order of the result.
    inputs, outputs = weights.shape[2:]
    by_panel = (9, inputs, outputs // _abi.PANEL_WIDTH, _abi.PANEL_WIDTH)
    b = pack(View.of(weights.buffer, by_panel).permute((2, 1, 0, 3)))
    a, transformed = View.holding(mix.astype(np.float32)[None, None]), View.new("float32", shape)
    output = View.of(transformed.buffer, (1, 1, len(mix), inputs * outputs))
    return Panels.of(transformed, [*b.jobs, Multiplication(a, b, output, 9).tiled()])


def _filter_transform(points: tuple[float, ...]) -> Array:
    """Evaluates three taps at each point and at infinity, with Lagrange's divisors."""
    rows = [np.array([1, p, p * p]) / math.prod(p - q for q in points if q != p) for p in points]
    return np.array([*rows, [0, 0, 1]])
