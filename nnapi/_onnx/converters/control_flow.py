"""Operators that hold a graph, where its course is known at import: `If` and `Scan`."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from nnapi._errors import NotSupportedError
from nnapi._graph.limits import MAX_RECURRENT_STEPS
from nnapi._onnx.body import Body
from nnapi._onnx.converters.movement import concat, sliced
from nnapi._onnx.converters.registry import Ints, axis_in
from nnapi._onnx.converters.shapes import squeeze, unsqueeze
from nnapi._onnx.emitter import Emitter
from nnapi._onnx.tensor import Tensor

Run: TypeAlias = Callable[[Body, Sequence[Tensor]], list[Tensor]]


def _if(
    b: Emitter, run: Run, condition: Tensor, *, then_branch: Body, else_branch: Body
) -> list[Tensor]:
    return run(then_branch if b.array(condition).item() else else_branch, [])


def _scan(
    b: Emitter,
    run: Run,
    *inputs: Tensor,
    body: Body,
    num_scan_inputs: int,
    scan_input_axes: Ints = (),
    scan_input_directions: Ints = (),
    scan_output_axes: Ints = (),
    scan_output_directions: Ints = (),
    directions: Ints = (),
) -> list[Tensor]:
    if b.node.opset < 9 or directions:
        raise NotSupportedError("the batched form of opset 8 is not supported")
    states, scanned = list(inputs[:-num_scan_inputs]), inputs[-num_scan_inputs:]
    given = zip(scanned, scan_input_axes or [0] * len(scanned), strict=True)
    axes = [axis_in(x.rank, axis) for x, axis in given]
    [steps] = {x.shape[axis] for x, axis in zip(scanned, axes, strict=True)}
    if not 0 < steps <= MAX_RECURRENT_STEPS:
        raise NotSupportedError(f"it has {steps:,} steps, not 1 to {MAX_RECURRENT_STEPS:,}")
    sources = list(zip(scanned, axes, scan_input_directions or [0] * len(axes), strict=True))
    history = []
    for step in range(steps):
        elements = []
        for x, axis, backward in sources:
            at = steps - 1 - step if backward else step
            elements.append(squeeze(b, sliced(b, x, {axis: range(at, at + 1)}), [axis]))
        outputs = run(body, [*states, *elements])
        states = outputs[: len(states)]
        history.append(outputs[len(states) :])
    stacks = []
    for index, series in enumerate(zip(*history, strict=True)):
        axis = scan_output_axes[index] if scan_output_axes else 0
        order = -1 if scan_output_directions and scan_output_directions[index] else 1
        stacks.append(concat(b, *(unsqueeze(b, x, [axis]) for x in series[::order]), axis=axis))
    return [*states, *stacks]


CONTROL_FLOW: dict[str, Callable[..., list[Tensor]]] = {"If": _if, "Scan": _scan}
