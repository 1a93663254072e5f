"""Convolutions along one axis with fewer multiplications, for winograd_1d.h."""

from nnapi._compiler.program import Conv
from nnapi._compiler.view import View
from nnapi._util.rounding import ceil_div
from nnapi.backends.wasm import _abi, _tuning
from nnapi.backends.wasm._jobs import Job, even_part
from nnapi.backends.wasm._kernels.products import Multiplication


def suits(step: Conv) -> bool:
    height, taps, *channels = step.filter.shape
    if (
        step.transposed
        or (height, step.strides, step.groups) != (1, (1, 1), 1)
        or step.input.shape[1] != step.output.shape[1]
        or _tap_groups(step) > _abi.MAX_TAP_GROUPS
        or min(channels) < _tuning.WINOGRAD_FEWEST_CHANNELS
        or channels[1] % _abi.CHANNEL_MULTIPLE
        or channels[0] % (_abi.CHANNEL_MULTIPLE * _channels_a_word(step))
    ):
        return False
    # A tile of the micro-kernel costs nearly the same however few of its rows are used.
    rows = ceil_div(_line_tiles(step), _abi.TILE_ROWS) * _abi.TILE_ROWS * _lines(step)
    transforms = _tuning.WINOGRAD_1D_TRANSFORMS / min(channels)
    work = rows * (_abi.LINE_POINTS * _tap_groups(step) + transforms)
    direct_work = step.output.size // channels[1] * taps
    return (
        _line_tiles(step) * _lines(step) >= _tuning.WINOGRAD_1D_FEWEST_TILES
        and work <= direct_work * _tuning.WINOGRAD_1D_MOST_WORK
    )


def _channels_a_word(step: Conv) -> int:
    return 2 if step.quantization else 1


def _tap_groups(step: Conv) -> int:
    return ceil_div(step.filter.shape[1], _abi.LINE_TILE)


def _lines(step: Conv) -> int:
    images, height, _, _ = step.output.shape
    return images * height * step.dilations[1]


def _line_tiles(step: Conv) -> int:
    return ceil_div(step.output.shape[2], step.dilations[1] * _abi.LINE_TILE)


def jobs(step: Conv, direct: Multiplication) -> list[Job]:
    """The filter is transformed in each run, so weights keep their size and the direct layout."""
    inputs, outputs = step.filter.shape[2] // _channels_a_word(step), step.filter.shape[3]
    panels, tiles = ceil_div(outputs, _abi.PANEL_WIDTH), _line_tiles(step)
    shape = (_abi.LINE_POINTS, panels, _tap_groups(step) * inputs, _abi.PANEL_WIDTH)
    transformed, product = View.new("float32", shape), direct.tiled().arguments
    assert isinstance(product, _abi.Product)
    run_tiles = even_part(tiles, _abi.MAX_RUN_TILES, _abi.TILE_ROWS)
    block_columns = even_part(outputs, _abi.LINE_CHUNK, _abi.PANEL_WIDTH)
    runs, chunk = ceil_div(tiles, run_tiles), _abi.LINE_CHUNK // _channels_a_word(step)
    arguments = _abi.LineConvolution(product, transformed, runs, run_tiles, block_columns, chunk)
    items = ceil_div(outputs, block_columns) * _lines(step) * runs
    multiplying = _lines(step) * tiles * transformed.size * _tuning.MULTIPLY_ADD
    kernel = "winograd_1d_integer" if step.quantization else "winograd_1d"
    return [
        Job(f"{kernel}_filter", arguments, panels, transformed.size * _tuning.SIMPLE_ELEMENT),
        Job(kernel, arguments, items, multiplying),
    ]
