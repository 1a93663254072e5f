"""A builder call on padded operands, and the steps that rules are made of."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from nnapi._api.operand import MLOperand
from nnapi._graph.data_types import Array, Shape
from nnapi._onnx.emitter import Emitter, along
from nnapi._onnx.operand import Operand, own
from nnapi._onnx.sizes import Size, capacities, varies


@dataclass
class PaddedCall:
    b: Emitter
    op: str
    operands: dict[str, MLOperand]
    options: dict[str, Any]

    @property
    def first(self) -> MLOperand:
        return next(iter(self.operands.values()))

    def record(self, shape: Sequence[int], **changes: Any) -> list[MLOperand]:
        """As `record_whole`, for one output whose valid part has that shape."""
        return [valid_part(self.b, self.record_whole(**changes)[0], shape)]

    def pinned(self) -> list[MLOperand]:
        """Make the call for the present sizes only."""
        exact = {name: self.fitted(name, _plain(it.shape)) for name, it in self.operands.items()}
        return self.record_whole(**exact)

    def fitted(self, name: str, shape: Sequence[int]) -> MLOperand:
        """The operand, padded as for a shape that equals its own in every run."""
        return valid_part(self.b, whole(self.b, self.operands[name]), shape)

    def others_vary(self) -> bool:
        return any(varies(*it.shape) for it in list(self.operands.values())[1:])

    def record_whole(self, **changes: Any) -> list[MLOperand]:
        """Make the call on the operands with their padding, and some arguments changed."""
        operands = {
            name: whole(self.b, changes.get(name, it)) for name, it in self.operands.items()
        }
        options = {name: _plain(changes.get(name, it)) for name, it in self.options.items()}
        return self.b._add_node(self.op, "", operands, options)


Rule: TypeAlias = Callable[[PaddedCall], list[MLOperand]]


def _plain(option: Any) -> Any:
    if isinstance(option, list | tuple):
        return tuple(map(_plain, option))
    return int(option) if isinstance(option, Size) else option


def whole(b: Emitter, x: MLOperand) -> MLOperand:
    """The operand with its padding, as one of a fixed shape."""
    return Operand(b, own(x).value)


def valid_part(b: Emitter, x: MLOperand, shape: Sequence[int]) -> MLOperand:
    """The start of each axis of a whole operand, which is cut or padded to their capacities."""
    wanted, origin = capacities(shape), [0] * len(shape)
    kept = tuple(map(min, x.shape, wanted))
    if kept != x.shape:
        x = b.slice(x, origin, kept)
    if kept != wanted:
        x = b.pad(x, origin, np.subtract(wanted, kept).tolist())
    return Operand(b, own(x).value, shape)


def varying_axes(x: MLOperand, axes: Iterable[int]) -> tuple[int, ...]:
    return tuple(axis for axis in axes if varies(x.shape[axis]))


def masked(b: Emitter, x: MLOperand, axes: Iterable[int], fill: Any) -> MLOperand:
    """The operand with `fill`, a number or a tuple along the last axis, as those axes' padding."""
    return b.once(_masked, x, varying_axes(x, axes), fill)


def _masked(b: Emitter, x: MLOperand, axes: Shape, fill: Any) -> MLOperand:
    result = whole(b, x)
    for axis in axes:
        capacity = result.shape[axis]
        shape = along(axis, len(x.shape), capacity)
        is_valid = b.table(shape, "uint8", _is_below, capacity, x.shape[axis])
        result = b.where(is_valid, result, b.constant(fill, x.data_type))
    return valid_part(b, result, x.shape)


def _is_below(capacity: int, size: int) -> Array:
    return np.arange(capacity) < size


def require(condition: bool, problem: str) -> None:
    """The comparison that gave the condition has left a guard, so it holds in every run."""
    if not condition:
        raise ValueError(problem)


def agreed(*shapes: Sequence[int]) -> list[int]:
    """The one shape that these must all be, with fixed sizes where any has them."""
    sizes = []
    for first, *others in zip(*shapes, strict=True):
        require(all(it == first for it in others), f"the shapes {shapes} differ")
        sizes.append(next((it for it in others if not varies(it)), first))
    return sizes
