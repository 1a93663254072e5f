"""Attention, for attention.c."""

from nnapi._compiler.program import Attention
from nnapi._compiler.view import View
from nnapi._util.rounding import ceil_div
from nnapi.backends.wasm import _abi, _tuning
from nnapi.backends.wasm._jobs import Encoded, Job
from nnapi.backends.wasm._kernels.packing import Panels, pack


def encode_attention(step: Attention) -> Encoded:
    batch, heads, query_count, width = step.queries.shape
    _, key_heads, key_count, value_width = step.values.shape
    head_rows = heads // key_heads * query_count
    is_packed = head_rows >= _tuning.FEWEST_ROWS_TO_PACK_KEYS
    keys, values, jobs = _in_place(step.keys), _in_place(step.values), []
    if is_packed:
        key_panels, value_panels = pack(step.keys.permute((0, 1, 3, 2))), pack(step.values)
        keys, values = _packed(key_panels), _packed(value_panels)
        jobs = [*key_panels.jobs, *value_panels.jobs]
    arguments = _abi.Attention(
        queries=_in_place(step.queries),
        keys=keys,
        values=values,
        mask=_in_place(step.mask) if step.mask else _abi.Heads(None, 0, 0, 0),
        output=_in_place(step.output),
        key_heads=key_heads,
        group_heads=heads // key_heads,
        query_count=query_count,
        key_count=key_count,
        width=width,
        value_width=value_width,
        scale=float(step.scale),
        is_causal=step.causal,
        zeroes_nan=step.zeroes_nan,
        is_packed=is_packed,
    )
    items = batch * key_heads * ceil_div(head_rows, _abi.TILE_ROWS if is_packed else 1)
    products = (width + value_width) * _tuning.MULTIPLY_ADD * (1 if is_packed else 2)
    nanoseconds = batch * heads * query_count * key_count * (products + _tuning.HARD_ELEMENT / 2)
    job = Job("attention", arguments, items, nanoseconds + items * _tuning.ITEM_OVERHEAD)
    return "attention", [*jobs, job]


def _in_place(view: View) -> _abi.Heads:
    batch_stride, head_stride, row_stride, _ = view.strides
    return _abi.Heads(view, batch_stride, head_stride, row_stride)


def _packed(panels: Panels) -> _abi.Heads:
    depth = panels.weights.column_words
    return _abi.Heads(
        data=panels.weights.words,
        batch_stride=panels.strides.outer * depth,
        head_stride=panels.strides.inner * depth,
        row_stride=_abi.PANEL_WIDTH * depth,
    )
