"""Stores float16 tensors as float16, where the compiler holds them in float32.

Tensor cores outrun the memory that float32 would need. A buffer is narrowed if every shader that
binds it can take it either way, and a dispatch that then has nothing to convert is dropped.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from nnapi._compiler.view import Buffer, View
from nnapi.backends.webgpu._kernels.dispatch import Dispatch
from nnapi.backends.webgpu._shaders import shader


def store_as_halves(dispatches: Sequence[Dispatch], external: Collection[Buffer]) -> list[Dispatch]:
    reads = Counter(view.buffer for dispatch in dispatches for view in dispatch.inputs)
    only_converted = {
        source for it in dispatches if it.converts and reads[source := it.inputs[0].buffer] == 1
    }
    allowed = {
        buffer
        for buffer in {dispatch.output.buffer for dispatch in dispatches} - {*external}
        if buffer.data_type == "float32" and (buffer.is_half or buffer in only_converted)
    }
    for dispatch in dispatches:
        views = _bound(dispatch)
        allowed -= {views[name].buffer for name in views.keys() - dispatch.shader.may_be_halves}

    narrowed: dict[Buffer, Buffer] = {}
    kept = []
    for dispatch in dispatches:
        if dispatch.converts:
            ends = dispatch.output.buffer, dispatch.inputs[0].buffer
            wide, half = ends if ends[1].data_type == "float16" else ends[::-1]
            if wide in allowed and wide not in narrowed:
                narrowed[wide] = half
                continue
        kept.append(dispatch)
    narrowed = {wide: Buffer("float16", wide.size) for wide in allowed} | narrowed
    return [_with_buffers(dispatch, narrowed) for dispatch in kept]


def read_as_halves(dispatches: Sequence[Dispatch], outputs: Collection[Buffer]) -> list[Dispatch]:
    """Attention for few queries reads a float16 cache where it lies, and not a widened copy."""
    sources = {
        it.output.buffer: it.inputs[0].buffer
        for it in dispatches
        if it.converts and it.output.data_type == "float32" and it.output.buffer not in outputs
    }
    for dispatch in dispatches if sources else ():
        own = dispatch.shader
        takes = own.may_be_halves & {"keys", "values"} if own.name == "attention_few" else ()
        for name, view in dispatch.reads.items():
            if view and name not in takes:
                sources.pop(view.buffer, None)
    return [_with_buffers(it, sources) for it in dispatches if it.output.buffer not in sources]


def _bound(dispatch: Dispatch) -> dict[str, View]:
    return {"output": dispatch.output} | {name: it for name, it in dispatch.reads.items() if it}


def _with_buffers(dispatch: Dispatch, narrowed: dict[Buffer, Buffer]) -> Dispatch:
    moved = {
        name: view._replace(buffer=narrowed[view.buffer])
        for name, view in _bound(dispatch).items()
        if view.buffer in narrowed
    }
    if not moved:
        return dispatch
    variant: dict[str, Any] = {"halves": (), **dispatch.shader.variant}
    variant["halves"] += tuple(moved)
    return replace(
        dispatch,
        shader=shader(dispatch.shader.name, **variant),
        output=moved.pop("output", dispatch.output),
        reads={**dispatch.reads, **moved},
    )
