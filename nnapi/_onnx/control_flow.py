"""Operators that hold a graph or a sequence.

Each is written once, over a `Flow`. The importer's flow unrolls it into the graph, and gives up
where that takes a value that is not known yet. The operator is then carried out between stages.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from nnapi._errors import NotSupportedError
from nnapi._graph.data_types import Array
from nnapi._graph.limits import MAX_RECURRENT_STEPS
from nnapi._onnx.body import Body
from nnapi._onnx.converters.registry import Ints, axis_in
from nnapi._onnx.tensor import TensorSequence


class Flow(Protocol):
    """Its values are tensors of its own kind, sequences of those, or None for an absent one."""

    def call(self, body: Body, inputs: Sequence[Any]) -> list[Any]: ...

    def iterate(self, body: Body, iteration: int, inputs: Sequence[Any]) -> list[Any]:
        """Call the body of a `Loop`."""

    def number(self, scalar: Any) -> int: ...

    def known(self, array: Array) -> Any: ...

    def items(self, sequence: Any) -> tuple[Any, ...]: ...

    def element(self, tensor: Any, axis: int, index: int) -> Any: ...

    def join(self, tensors: Sequence[Any], axis: int, *, on_new_axis: bool) -> Any: ...


def _if(flow: Flow, condition: Any, *, then_branch: Body, else_branch: Body) -> list[Any]:
    return flow.call(then_branch if flow.number(condition) else else_branch, [])


def _loop(
    flow: Flow, count: Any = None, condition: Any = None, *initial: Any, body: Body
) -> list[Any]:
    """As in ONNX Runtime, the body can end the loop even if the node has no condition."""
    carried, history = list(initial), []
    for iteration in itertools.count() if count is None else range(flow.number(count)):
        if condition is not None and not flow.number(condition):
            break
        condition, *outputs = flow.iterate(body, iteration, [flow.known(np.array(True)), *carried])
        carried = outputs[: len(carried)]
        if scanned := outputs[len(carried) :]:
            history.append(scanned)
    stacks = [flow.join(it, 0, on_new_axis=True) for it in zip(*history, strict=True)]
    return [
        *carried,
        *(stacks or (_nothing(flow, body, it) for it in body.outputs[1 + len(carried) :])),
    ]


def _nothing(flow: Flow, body: Body, output: str) -> Any:
    """The stack of no values. Only the file can say what they would have been."""
    if output not in body.declared:
        raise NotSupportedError(f"it runs no times, and the file gives no type for {output!r}")
    shape, data_type = body.declared[output]
    return flow.known(np.zeros([0, *shape], data_type))


def _scan(
    flow: Flow,
    *inputs: Any,
    body: Body,
    num_scan_inputs: int,
    scan_input_axes: Ints = (),
    scan_input_directions: Ints = (),
    scan_output_axes: Ints = (),
    scan_output_directions: Ints = (),
) -> list[Any]:
    states, scanned = list(inputs[:-num_scan_inputs]), inputs[-num_scan_inputs:]
    given = zip(scanned, scan_input_axes or [0] * len(scanned), strict=True)
    axes = [axis_in(len(x.shape), axis) for x, axis in given]
    [steps] = {int(x.shape[axis]) for x, axis in zip(scanned, axes, strict=True)}
    if not 0 < steps <= MAX_RECURRENT_STEPS:
        raise NotSupportedError(f"it has {steps:,} steps, not 1 to {MAX_RECURRENT_STEPS:,}")
    sources = list(zip(scanned, axes, scan_input_directions or [0] * len(axes), strict=True))
    history = []
    for step in range(steps):
        elements = [
            flow.element(x, axis, steps - 1 - step if backward else step)
            for x, axis, backward in sources
        ]
        outputs = flow.call(body, [*states, *elements])
        states = outputs[: len(states)]
        history.append(outputs[len(states) :])
    stacks = []
    for index, series in enumerate(zip(*history, strict=True)):
        axis = scan_output_axes[index] if scan_output_axes else 0
        order = -1 if scan_output_directions and scan_output_directions[index] else 1
        stacks.append(flow.join(series[::order], axis, on_new_axis=True))
    return [*states, *stacks]


def _sequence_map(flow: Flow, first: Any, *others: Any, body: Body) -> list[Any]:
    count = len(flow.items(first))
    columns = [
        flow.items(it) if isinstance(it, TensorSequence) else [it] * count
        for it in (first, *others)
    ]
    rows = [flow.call(body, inputs) for inputs in zip(*columns, strict=True)]
    return [TensorSequence(tuple(row[at] for row in rows)) for at in range(len(body.outputs))]


def _position(flow: Flow, position: Any, count: int, *, may_be_end: bool = False) -> int:
    index = flow.number(position)
    if not -count <= index < count + may_be_end:
        raise ValueError(f"the position {index} is out of range for a sequence of {count}")
    return index + count if index < 0 else index


def _sequence_at(flow: Flow, sequence: Any, position: Any) -> list[Any]:
    items = flow.items(sequence)
    return [items[_position(flow, position, len(items))]]


def _sequence_insert(flow: Flow, sequence: Any, tensor: Any, position: Any = None) -> list[Any]:
    items = flow.items(sequence)
    at = len(items) if position is None else _position(flow, position, len(items), may_be_end=True)
    return [TensorSequence((*items[:at], tensor, *items[at:]))]


def _sequence_erase(flow: Flow, sequence: Any, position: Any = None) -> list[Any]:
    items = flow.items(sequence)
    at = _position(flow, flow.known(np.array(-1)) if position is None else position, len(items))
    return [TensorSequence((*items[:at], *items[at + 1 :]))]


def _concat_from_sequence(flow: Flow, sequence: Any, *, axis: int, new_axis: int = 0) -> list[Any]:
    if not (items := flow.items(sequence)):
        raise ValueError("the sequence is empty")
    return [flow.join(items, axis, on_new_axis=bool(new_axis))]


def _optional_element(flow: Flow, optional: Any = None) -> list[Any]:
    if optional is None:
        raise ValueError("the optional value is absent")
    return [optional]


CONTROL_FLOW: dict[str, Callable[..., list[Any]]] = {
    "ConcatFromSequence": _concat_from_sequence,
    "Identity": lambda flow, x: [x],
    "If": _if,
    "Loop": _loop,
    "Optional": lambda flow, x=None, type=None: [x],
    "OptionalGetElement": _optional_element,
    "OptionalHasElement": lambda flow, x=None: [flow.known(np.array(x is not None))],
    "Scan": _scan,
    "SequenceAt": _sequence_at,
    "SequenceConstruct": lambda flow, *tensors: [TensorSequence(tensors)],
    "SequenceEmpty": lambda flow, dtype=None: [TensorSequence(())],
    "SequenceErase": _sequence_erase,
    "SequenceInsert": _sequence_insert,
    "SequenceLength": lambda flow, it: [flow.known(np.array(len(flow.items(it)), np.int64))],
    "SequenceMap": _sequence_map,
}
