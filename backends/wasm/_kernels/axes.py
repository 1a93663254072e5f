"""Steps that work along an axis or over a window, and need one kernel each."""

import math

from nnapi._compiler.program import (
    Gather,
    Normalize,
    Overwrite,
    Pool,
    Reduce,
    Scan,
    Scatter,
    ScatterReduce,
    Softmax,
)
from nnapi._compiler.view import View
from nnapi._graph.data_types import ITEM_SIZES
from nnapi._util.rounding import ceil_div
from nnapi.backends.wasm import _abi, _tuning
from nnapi.backends.wasm._jobs import Encoded, Job
from nnapi.backends.wasm._kernels.maps import copy_job
from nnapi.backends.wasm._kernels.structs import encode_window

_COMBINERS = {"sum": "add", "mean": "add", "product": "mul", "max": "max", "min": "min"}


def _job(kernel: str, arguments: _abi.Struct, items: int, elements: int, each: float) -> Job:
    return Job(kernel, arguments, items, items * _tuning.ITEM_OVERHEAD + elements * each)


def _blocks(view: View, width: int) -> int:
    """How many items `[outer, size, inner]` makes, with `width` of `inner` in each."""
    return view.shape[0] * ceil_div(view.shape[2], width)


def _combiner(step: Reduce | Pool) -> _abi.Combiner:
    data_type = step.input.data_type
    return _abi.Combiner(
        combine=f"{_COMBINERS[step.kind]}_{data_type}",
        item_size=ITEM_SIZES[data_type],
        is_mean=step.kind == "mean",
    )


def encode_pool(step: Pool) -> Encoded:
    channels = step.input.shape[3]
    window = encode_window(step, step.window, channels)
    arguments = _abi.Pool(how=_combiner(step), input=step.input, output=step.output, window=window)
    items = step.output.size // channels * ceil_div(channels, _abi.FOLD_WIDTH)
    taps = math.prod(map(min, step.window, step.input.shape[1:3]))
    elements = taps * (step.output.size + items * 16)  # a run of channels costs a call
    return f"pool_{step.kind}", [_job("pool", arguments, items, elements, _tuning.SIMPLE_ELEMENT)]


def encode_reduce(step: Reduce) -> Encoded:
    _, size, inner = step.input.shape
    if step.kind not in _COMBINERS:
        search = _abi.Search(input=step.input, output=step.output, size=size, inner=inner)
        return step.kind, [_walk_job(step.kind, step.input, search)]
    arguments = _abi.Reduce(
        how=_combiner(step), input=step.input, output=step.output, size=size, inner=inner
    )
    items = _blocks(step.input, _abi.FOLD_WIDTH)
    job = _job("reduce", arguments, items, step.input.size, _tuning.SIMPLE_ELEMENT)
    return f"reduce_{step.kind}", [job]


def encode_scan(step: Scan) -> Encoded:
    arguments = _abi.Scan(
        input=step.input,
        output=step.output,
        size=step.input.shape[1],
        inner=step.input.shape[2],
        is_exclusive=step.exclusive,
        is_reversed=step.reversed,
    )
    return "scan", [_walk_job("scan", step.input, arguments)]


def _walk_job(kernel: str, walked: View, arguments: _abi.Struct) -> Job:
    items = _blocks(walked, _abi.SCAN_WIDTH)
    return _job(f"{kernel}_{walked.data_type}", arguments, items, walked.size, _tuning.HARD_ELEMENT)


def _indexing_job(kernel: str, table: View, picks: View, indices: View, items: int) -> Job:
    arguments = _abi.Indexing(
        table=table,
        picks=picks,
        item_size=ITEM_SIZES[table.data_type],
        size=table.shape[1],
        pick_count=indices.shape[1],
        inner=indices.shape[2],
        indices=indices,
        index_strides=indices.strides,
    )
    return _job(kernel, arguments, items, picks.size, _tuning.SIMPLE_ELEMENT)


def encode_gather(step: Gather) -> Encoded:
    items = _blocks(step.indices, _abi.INDEXING_WIDTH) * step.indices.shape[1]
    return "gather", [_indexing_job("gather", step.table, step.output, step.indices, items)]


def encode_scatter(step: Scatter) -> Encoded:
    table = View.of(step.output.buffer, step.base.shape)
    items = _blocks(step.indices, _abi.INDEXING_WIDTH)
    scatter = _indexing_job("scatter", table, step.updates, step.indices, items)
    return "scatter", [copy_job(table, step.base), scatter]


def encode_overwrite(step: Overwrite) -> Encoded:
    items = _blocks(step.indices, _abi.INDEXING_WIDTH)
    return "overwrite", [_indexing_job("scatter", step.output, step.updates, step.indices, items)]


def encode_scatter_reduce(step: ScatterReduce) -> Encoded:
    table, (count, inner) = View.of(step.output.buffer, step.base.shape), step.updates.shape
    arguments = _abi.Accumulation(
        combine=f"{step.op}_{table.data_type}",
        table=table,
        updates=step.updates,
        indices=step.indices,
        pick_count=count,
        inner=inner,
    )
    items = ceil_div(inner, _abi.INDEXING_WIDTH)
    job = _job("scatter_reduce", arguments, items, count * max(inner, 32), _tuning.SIMPLE_ELEMENT)
    return "scatter_reduce", [copy_job(table, step.base), job]


def _by_rows(kernel: str, rows: View, arguments: _abi.Struct) -> Encoded:
    return kernel, [_job(kernel, arguments, rows.shape[0], rows.size, _tuning.HARD_ELEMENT / 2)]


def encode_softmax(step: Softmax) -> Encoded:
    arguments = _abi.Softmax(input=step.input, output=step.output, size=step.input.shape[1])
    return _by_rows("softmax", step.input, arguments)


def encode_normalize(step: Normalize) -> Encoded:
    arguments = _abi.Normalize(
        input=step.input,
        output=step.output,
        size=step.input.shape[1],
        epsilon=float(step.epsilon),
        is_centred=step.centred,
        scale=step.scale,
        bias=step.bias,
    )
    return _by_rows("normalize", step.input, arguments)
