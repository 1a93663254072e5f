"""Steps that work along an axis or over a window, and need one kernel each."""

import math

from nnapi._compiler.program import Gather, Normalize, Pool, Reduce, Scan, Scatter, Softmax
from nnapi._compiler.view import View
from nnapi._graph.data_types import ITEM_SIZES
from nnapi._rounding import ceil_div
from nnapi.backends.wasm import _tuning
from nnapi.backends.wasm._calls import Call, Encoded, Target, Word
from nnapi.backends.wasm._kernels.maps import copy_call
from nnapi.backends.wasm._kernels.structs import window_words

_COMBINERS = {"sum": "add", "mean": "add", "product": "mul", "max": "max", "min": "min"}


def _call(kernel: str, arguments: list[Word], items: int, elements: int, each: float) -> Call:
    return Call(kernel, arguments, items, items * _tuning.ITEM_OVERHEAD + elements * each)


def _blocks(view: View, width: int) -> int:
    """How many items `[outer, size, inner]` makes, with `width` of `inner` in each."""
    return view.shape[0] * ceil_div(view.shape[2], width)


def _fold_words(step: Reduce | Pool, target: Target) -> list[Word]:
    data_type = step.input.data_type
    combine = target.symbols[f"{_COMBINERS[step.kind]}_{data_type}"]
    return [combine, ITEM_SIZES[data_type], step.kind == "mean", step.input, step.output]


def encode_pool(step: Pool, target: Target) -> Encoded:
    channels = step.input.shape[3]
    arguments = _fold_words(step, target) + window_words(step, step.window, channels)
    items = step.output.size // channels * ceil_div(channels, target.symbols["fold_width"])
    taps = math.prod(map(min, step.window, step.input.shape[1:3]))
    elements = taps * (step.output.size + items * 16)  # a run of channels costs a call
    return f"pool_{step.kind}", [_call("pool", arguments, items, elements, _tuning.SIMPLE_ELEMENT)]


def encode_reduce(step: Reduce, target: Target) -> Encoded:
    if step.kind not in _COMBINERS:
        return step.kind, [_walk_call(step.kind, step, [], target)]
    arguments = [*_fold_words(step, target), *step.input.shape[1:]]
    items = _blocks(step.input, target.symbols["fold_width"])
    call = _call("reduce", arguments, items, step.input.size, _tuning.SIMPLE_ELEMENT)
    return f"reduce_{step.kind}", [call]


def encode_scan(step: Scan, target: Target) -> Encoded:
    return "scan", [_walk_call("scan", step, [step.exclusive, step.reversed], target)]


def _walk_call(kernel: str, step: Reduce | Scan, options: list[Word], target: Target) -> Call:
    return _call(
        f"{kernel}_{step.input.data_type}",
        [step.input, step.output, *step.input.shape[1:], *options],
        _blocks(step.input, target.symbols["scan_width"]),
        step.input.size,
        _tuning.HARD_ELEMENT,
    )


def _indexing_call(kernel: str, table: View, picks: View, indices: View, items: int) -> Call:
    _, count, inner = indices.shape
    sizes = ITEM_SIZES[table.data_type], table.shape[1], count, inner
    arguments: list[Word] = [table, picks, *sizes, indices, *indices.strides]
    return _call(kernel, arguments, items, picks.size, _tuning.SIMPLE_ELEMENT)


def encode_gather(step: Gather, target: Target) -> Encoded:
    items = _blocks(step.indices, target.symbols["indexing_width"]) * step.indices.shape[1]
    return "gather", [_indexing_call("gather", step.table, step.output, step.indices, items)]


def encode_scatter(step: Scatter, target: Target) -> Encoded:
    table = View.of(step.output.buffer, step.base.shape)
    items = _blocks(step.indices, target.symbols["indexing_width"])
    scatter = _indexing_call("scatter", table, step.updates, step.indices, items)
    return "scatter", [copy_call(table, step.base), scatter]


def _rows_call(kernel: str, step: Softmax | Normalize, options: list[Word]) -> Encoded:
    rows, size = step.input.shape
    arguments = [step.input, step.output, size, *options]
    return kernel, [_call(kernel, arguments, rows, step.input.size, _tuning.HARD_ELEMENT / 2)]


def encode_softmax(step: Softmax, target: Target) -> Encoded:
    return _rows_call("softmax", step, [])


def encode_normalize(step: Normalize, target: Target) -> Encoded:
    return _rows_call("normalize", step, [float(step.epsilon), step.scale, step.bias])
