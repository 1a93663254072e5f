"""Collects steps, and places their results in memory so that few copies are needed."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from nnapi._compiler.expression import Expression, cast, compute_type, load, narrow
from nnapi._compiler.program import Map, Step
from nnapi._compiler.view import Buffer, View, inverse_permutation
from nnapi._graph.data_types import Shape
from nnapi._graph.graph import Node
from nnapi._graph.operators.definition import broadcast_shapes

Operands = Mapping[str, View]
Result: TypeAlias = View | Expression  # converted to the output's type and shape afterwards
Rule: TypeAlias = Callable[["StepEmitter", Operands], Result | list[View]]


def broadcast_shape(expression: Expression) -> Shape:
    return broadcast_shapes(*(view.shape for view in expression.loads()))


def natural_order(views: Sequence[View], shape: Shape) -> list[int]:
    """The memory order of the first view that fills the shape, so channels-last carries on."""
    filling = [view for view in views if view.shape == shape and not view.is_broadcast]
    if not filling:
        return list(range(len(shape)))
    return min(filling, key=lambda view: view.is_constant).memory_order()


class Grouped(NamedTuple):
    """A tensor as `[outer, size, inner]`, where `size` covers some of its axes."""

    view: View
    shape: Shape
    order: Sequence[int]
    axes: Sequence[int]

    def restore(self, result: View, size: int | None = None) -> View:
        """A dense result under the tensor's own axes; the grouped ones get `size`, if given."""
        shape = [self.shape[a] if size is None or a not in self.axes else size for a in self.order]
        return View.of(result.buffer, shape).permute(inverse_permutation(self.order))


class StepEmitter:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.nodes: tuple[Node, ...] = ()  # the one being lowered, as its steps list it
        self.positions: dict[tuple[View, int], View] = {}  # indices brought into a size's range
        self._copies: dict[View, View] = {}
        self._unrounded: set[Buffer] = set()

    @property
    def node(self) -> Node:
        return self.nodes[-1]

    @property
    def options(self) -> Mapping[str, Any]:
        return self.node.options

    @property
    def output_shape(self) -> Shape:
        return self.node.outputs[0].shape

    def emit(self, step: Callable[..., Step], output: View, /, **fields: Any) -> View:
        self.steps.append(step(output=output, nodes=self.nodes, **fields))
        return output

    def store(self, expression: Expression, output: View) -> View:
        if expression.op != "load":
            fitted = expression.replace_loads(lambda it: self.exactly(it.broadcast(output.shape)))
        else:  # a copy leaves the rounding to whoever reads it
            fitted = load(expression.value.broadcast(output.shape))
            if fitted.value.buffer in self._unrounded and output.data_type == "float32":
                self.hold_as_float16(output)
        return self.emit(Map, output, expression=cast(fitted, compute_type(output.data_type)))

    def map(self, expression: Expression, data_type: str | None = None) -> View:
        """Compute an expression into a new buffer, by default of its own compute type."""
        shape = broadcast_shape(expression)
        order = natural_order(expression.loads(), shape)
        return self.store(
            expression, View.in_order(data_type or expression.data_type, shape, order)
        )

    def hold_as_float16(self, view: View) -> View:
        """Let float32 numbers stand for a float16 tensor, so that kernels need no map between them.

        A kernel may read what another has left unrounded. Maps round it as they load.
        """
        view.buffer.is_half = True
        self._unrounded.add(view.buffer)
        return view

    def exactly(self, view: View) -> Expression:
        """A load that gives only numbers of the tensor's own type."""
        return narrow(load(view), "float16") if view.buffer in self._unrounded else load(view)

    def widen(self, view: View) -> View:
        """The view in its compute type."""
        if view.data_type == compute_type(view.data_type):
            return view
        wide = self.map(load(view))
        wide.buffer.is_half = view.data_type == "float16"
        return wide

    def dense(self, view: View, shape: Sequence[int] | None = None) -> View:
        """A whole row-major buffer with the view's elements, copied only if it is not one."""
        if not view.is_whole:
            if view not in self._copies:
                self._copies[view] = self.store(load(view), View.new(view.data_type, view.shape))
            view = self._copies[view]
        return View.of(view.buffer, view.shape if shape is None else shape)

    def reshape(self, view: View, shape: Sequence[int]) -> View:
        return view.reshape(tuple(shape)) or self.dense(view, shape)

    def group(self, view: View, axes: Sequence[int], *, innermost: bool = False) -> Grouped:
        """Bring the axes together in the order given, leaving the others as they lie in memory."""
        order = view.memory_order()
        others = [axis for axis in order if axis not in axes]
        positions = [order.index(axis) for axis in axes if view.shape[axis] > 1]
        last = len(order) if innermost or not positions else max(positions)
        outer = [axis for axis in others if order.index(axis) < last]
        inner = others[len(outer) :]
        sizes = [math.prod(view.shape[axis] for axis in part) for part in (outer, axes, inner)]
        order = [*outer, *axes, *inner]
        return Grouped(self.dense(view.permute(order), sizes), view.shape, order, axes)


def along(vector: View, axis: int, rank: int) -> View:
    """A vector that broadcasts along one axis of a tensor."""
    trailing = rank - axis - 1
    return vector._replace(
        shape=vector.shape + (1,) * trailing, strides=vector.strides + (0,) * trailing
    )
