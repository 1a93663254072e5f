"""Which tensors of a float32 model would overflow or vanish if it were converted to float16."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from nnapi._diff.trace import Trace
from nnapi._graph.data_types import Array
from nnapi._graph.graph import Node

LARGEST = float(np.finfo(np.float16).max)
MASKED = -1e30  # below this, an element stands for minus infinity
_LEAST_NORMAL = float(np.finfo(np.float16).tiny)
_ROUNDS_TO_ZERO = 2.0**-25
_POLES = {"div": "b", "reciprocal": "input", "log": "input"}  # the operand that must not be 0

Kind = Literal["overflow", "vanish"]


@dataclass(frozen=True)
class Float16Risk:
    kind: Kind
    position: int
    label: str
    op: str
    tensor: str  # "result", or the operand of the node: a weight, an input or a divisor
    magnitude: float  # the largest, or of a divisor the least
    share: float  # of its elements that would be infinite, or 0


def forecast(trace: Trace) -> Iterator[Float16Risk]:
    for node in trace.steps:
        tensors = [(name, it) for name, it in node.inputs.items() if it not in trace.producers]
        for name, value in [*tensors, *(("result", it) for it in node.outputs)]:
            if value.data_type == "float32":
                found = _out_of_range(trace[value], is_constant=value.constant is not None)
                yield from _risks(trace, node, name, found)
        if (name := _POLES.get(node.op, "")) and node.inputs[name].data_type == "float32":
            yield from _risks(trace, node, name, _lost_divisors(trace[node.inputs[name]]))


def worst_risks(risks: Iterable[Float16Risk]) -> tuple[Float16Risk, ...]:
    """One of each kind for each node of the file, over all sets of inputs."""
    chosen: dict[object, Float16Risk] = {}
    for risk in risks:
        key = risk.label or risk.position, risk.kind
        chosen[key] = max(chosen.get(key, risk), risk, key=lambda it: (it.share, it.magnitude))
    return tuple(chosen.values())


def _risks(
    trace: Trace, node: Node, tensor: str, found: Iterable[tuple[Kind, float, float]]
) -> Iterator[Float16Risk]:
    for kind, magnitude, share in found:
        yield Float16Risk(
            kind, trace.positions[node], node.label, node.op, tensor, magnitude, share
        )


def _out_of_range(array: Array, *, is_constant: bool) -> Iterator[tuple[Kind, float, float]]:
    """A mask is reported at its constant, and not in each tensor that it is added to."""
    sizes = np.abs(array, out=np.zeros_like(array), where=np.isfinite(array))
    if not is_constant:
        sizes[array < MASKED] = 0
    if (largest := float(sizes.max())) > LARGEST:
        yield "overflow", largest, float(np.mean(sizes > LARGEST))
    elif 0 < largest < _LEAST_NORMAL / 16:  # it would keep under 7 bits
        yield "vanish", largest, float(np.mean((sizes > 0) & (sizes <= _ROUNDS_TO_ZERO)))


def _lost_divisors(array: Array) -> Iterator[tuple[Kind, float, float]]:
    if (lost := (array != 0) & (np.abs(array) <= _ROUNDS_TO_ZERO)).any():
        yield "vanish", float(np.abs(array[lost]).min()), float(lost.mean())
