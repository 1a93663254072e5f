"""For checked mode: guard bytes on both sides of each tensor that a kernel writes."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from nnapi._compiler.expression import load
from nnapi._compiler.program import Map
from nnapi._compiler.view import Buffer, View
from nnapi._graph.data_types import ITEM_SIZES
from nnapi.backends.webgpu._kernels import Dispatch, dispatches_of
from nnapi.backends.webgpu._limits import Limits, padded
from nnapi.backends.webgpu._shaders import shader

GUARD_BYTES = 256


def with_guards(
    dispatches: Sequence[Dispatch], outputs: Iterable[Buffer], limits: Limits
) -> tuple[tuple[Dispatch, ...], Buffer]:
    """Guards are set before a tensor is first written, and checked after each dispatch into it.

    The buffer has a word for each check: 0, or the position of the dispatch that wrote outside its
    tensor, which is never 0. A tensor too large to bind together with its guards has none.
    """
    guarded = {
        buffer: Buffer(buffer.data_type, buffer.size + 2 * _guard_size(buffer))
        for buffer in (dispatch.output.buffer for dispatch in dispatches)
        if padded(buffer.nbytes) + 2 * GUARD_BYTES <= min(limits.binding_bytes, limits.buffer_bytes)
    }

    def moved(view: View) -> View:
        if view.buffer not in guarded:
            return view
        offset = view.offset + _guard_size(view.buffer)
        return view._replace(buffer=guarded[view.buffer], offset=offset)

    checks = sum(dispatch.output.buffer in guarded for dispatch in dispatches)
    report = View.new("uint32", [max(checks, 1)])
    words = (report.slice(0, number, 1) for number in range(checks))
    unset = set(guarded)
    result: list[Dispatch] = []
    for dispatch in dispatches:
        tensor = dispatch.output.buffer
        if tensor in unset:
            unset.remove(tensor)
            result.append(_guard(tensor, _whole(guarded[tensor])))
        reads = {name: view and moved(view) for name, view in dispatch.reads.items()}
        result.append(replace(dispatch, output=moved(dispatch.output), reads=reads))
        if tensor in guarded:
            result.append(_guard(tensor, next(words), _whole(guarded[tensor]), len(result) - 1))
    for output in (_whole(buffer) for buffer in outputs if buffer in guarded):
        result += dispatches_of(Map(output=output, expression=load(moved(output))), limits)
    return tuple(result), report.buffer


def _guard(tensor: Buffer, output: View, checked: View | None = None, culprit: int = 0) -> Dispatch:
    return Dispatch(
        shader=shader("guard", checks=checked is not None, guard_bytes=GUARD_BYTES),
        output=output,
        reads={"guarded": checked},
        parameters={"tensor_bytes": tensor.nbytes, "culprit": culprit},
        workgroups=1,
    )


def _guard_size(buffer: Buffer) -> int:
    return GUARD_BYTES // ITEM_SIZES[buffer.data_type]


def _whole(buffer: Buffer) -> View:
    return View.of(buffer, [buffer.size])
