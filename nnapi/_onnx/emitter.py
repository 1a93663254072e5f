"""The builder that converters are given: it labels calls, and knows about ONNX's tensors."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from nnapi._api.builder.methods import OperatorMethods
from nnapi._api.operand import MLOperand
from nnapi._errors import NotSupportedError
from nnapi._graph.constant import Constant
from nnapi._graph.data_types import FLOAT_TYPES, PACKED_TYPES, Array, cast_number, numpy_type
from nnapi._graph.graph import Graph, Value
from nnapi._graph.graph import Node as GraphNode
from nnapi._graph.limits import MAX_TENSOR_BYTES
from nnapi._graph.operators import OPERATORS
from nnapi._graph.recorder import Recorder
from nnapi._graph.support import SupportLimits
from nnapi._graph.validation import LimitError, checked_value
from nnapi._onnx.body import Node
from nnapi._onnx.bounds import IndexBound, origins
from nnapi._onnx.tensor import SMALL, Tensor, check_limits, stored_type
from nnapi._oracle import evaluate

T = TypeVar("T")


class NeedsValuesError(Exception):
    """The graph's form depends on the values of these inputs, not only on their shapes."""

    def __init__(self, names: Iterable[str], label: str) -> None:
        self.names = list(names)
        listed = ", ".join(map(repr, self.names))
        super().__init__(f"the form of the node {label!r} depends on the values of {listed}")


class EmptyOperandError(Exception):
    """A converter asked for the operand of a tensor without elements."""


class ConstantPool:
    """A model's constants. Backends share what they derive from the same ones."""

    def __init__(self, limits: SupportLimits) -> None:
        self.limits = limits

        @lru_cache(maxsize=2048)
        def by_contents(data: bytes, data_type: np.dtype[Any], shape: tuple[int, ...]) -> Value:
            return _adopted(np.frombuffer(data, data_type).reshape(shape))

        self._by_contents = by_contents

    def value_for(self, array: Array) -> Value:
        """Small arrays are computed anew for each graph, so they are known by their contents."""
        check_limits(array.shape, array.dtype, self.limits.max_tensor_bytes)
        if array.size <= SMALL:
            return self._by_contents(array.tobytes(), array.dtype, array.shape)
        return _adopted(np.ascontiguousarray(array))


def _adopted(array: Array) -> Value:
    """An array of a type that WebNN lacks is converted at each read, and so is not held twice."""
    value = checked_value(array.shape, stored_type(array.dtype.name), MAX_TENSOR_BYTES)
    constant = Constant.of(
        value.packed(array.astype(numpy_type(value.data_type)))
        if value.data_type in PACKED_TYPES
        else array
    )
    if value.data_type != array.dtype.name:
        constant = Constant(constant.key, lambda: array.astype(value.data_type))
    return replace(value, constant=constant)


class Operand(MLOperand):
    """An operand whose value the importer may read."""

    __slots__ = ("value",)

    def __init__(self, emitter: "Emitter", value: Value) -> None:
        super().__init__(emitter, value)
        self.value = value


def value_of(operand: MLOperand) -> Value:
    assert isinstance(operand, Operand)
    return operand.value


class Emitter(OperatorMethods):
    def __init__(self, pool: ConstantPool) -> None:
        self.recorder = Recorder(pool.limits)
        self.node = Node("", "", (), ())  # the one being converted
        self.index_uses: list[tuple[Value, IndexBound]] = []  # whose tensors have no names yet
        self._pool = pool
        self._results: dict[Hashable, Any] = {}
        self._producers: dict[Value, GraphNode] = {}

    def input(self, name: str, shape: Sequence[int], data_type: str) -> MLOperand:
        return Operand(self, self.recorder.add_input(name, shape, data_type))

    def constant(
        self, value: Any, data_type: DTypeLike | None = None, *, shape: Iterable[int] | None = None
    ) -> MLOperand:
        if type(value) in (int, float):
            value = cast_number(value, stored_type(str(data_type)))
        return Operand(self, self._pool.value_for(np.asarray(value, data_type)))

    def operand(self, tensor: Tensor) -> MLOperand:
        if tensor.operand is not None:
            return tensor.operand
        if tensor.constant is None:
            if tensor.is_empty:
                raise EmptyOperandError
            tensor.constant = self._pool.value_for(self.array(tensor))
        return Operand(self, tensor.constant)

    def array(self, tensor: Tensor) -> Array:
        """The tensor's value. What was not folded is computed with NumPy, if it can be yet."""
        if tensor.array is None:
            graph = self.graph({"value": self.operand(tensor)})
            if any(it.size > SMALL and it.data_type in FLOAT_TYPES for it in graph.inputs.values()):
                raise NotSupportedError("its form depends on the data that the model is given")
            if graph.inputs:
                raise NeedsValuesError(graph.inputs, self.node.label)
            tensor.array = evaluate(graph, {})["value"].astype(tensor.data_type, copy=False)
        return tensor.array

    def derived(self, tensor: Tensor, key: Hashable, make: Callable[[Array], Tensor]) -> Tensor:
        """A known tensor that is made from a weight once, for all the graphs of the model."""
        if key not in tensor.derived:
            tensor.derived[key] = make(self.array(tensor))
        return tensor.derived[key]

    def once(self, function: Callable[..., T], *arguments: Hashable) -> T:
        """`function(self, *arguments)`, which every node of this graph that asks for it shares."""
        key = (function, *arguments)
        if key not in self._results:
            self._results[key] = function(self, *arguments)
        result: T = self._results[key]
        return result

    def integers(self, tensor: Tensor) -> list[int]:
        """The elements, some of which may be symbolic sizes."""
        return list(self.array(tensor).astype(np.int64, casting="same_kind").ravel().tolist())

    def matmul_quantizing(self, a: MLOperand, weights: MLOperand) -> MLOperand:
        """A product for which a backend may quantize `a`: see `may_quantize` in the graph."""
        product, nodes = self.matmul(a, weights), self.recorder.nodes
        nodes[-1] = replace(nodes[-1], may_quantize=True)
        return product

    def is_constant(self, tensor: Tensor) -> bool:
        """Whether the tensor is the same at every run."""
        return tensor.array is not None or not self.graph({"value": self.operand(tensor)}).inputs

    def graph(self, outputs: Mapping[str, MLOperand]) -> Graph:
        return self.recorder.graph({name: value_of(it) for name, it in outputs.items()})

    def index_bound(self, *sizes: int, from_end: bool = True) -> IndexBound:
        return IndexBound("", sizes, from_end, self.node.op, self.node.label)

    def check_indices(self, indices: MLOperand, *sizes: int, from_end: bool = True) -> None:
        """Make an index past its axis an error. Several sizes go with the indices' last axis."""
        bound = self.index_bound(*sizes, from_end=from_end)
        for value in origins(value_of(indices), self._producers, in_order=len(sizes) > 1):
            if value.constant:
                bound.check(value.constant.read())
            elif value in self._producers and value.size > SMALL:
                rows = self.reshape(Operand(self, value), [value.size // len(sizes), len(sizes)])
                extremes = [find(rows, axes=[0]) for find in (self.reduce_min, self.reduce_max)]
                self.index_uses.append((value_of(self.concat(extremes, 0)), bound))
            else:
                self.index_uses.append((value, bound))

    def wants(self, output: int) -> bool:
        """Whether anything uses that output of the node."""
        return any(self.node.outputs[output : output + 1])

    def as_type(self, operand: MLOperand, data_type: str) -> MLOperand:
        data_type = stored_type(data_type)
        return operand if operand.data_type == data_type else self.cast(operand, data_type)

    def as_shape(self, operand: MLOperand, shape: Sequence[int]) -> MLOperand:
        if operand.shape == tuple(shape):
            return operand
        check_limits(shape, operand.data_type)
        return self.reshape(operand, shape)

    def permuted(self, operand: MLOperand, order: Sequence[int]) -> MLOperand:
        unchanged = list(order) == list(range(len(operand.shape)))
        return operand if unchanged else self.transpose(operand, permutation=order)

    def part(
        self, operand: MLOperand, axis: int, start: int, count: int, step: int = 1
    ) -> MLOperand:
        """`count` positions along one axis."""
        starts, sizes = [0] * len(operand.shape), list(operand.shape)
        if (start, count, step) == (0, sizes[axis], 1):
            return operand
        strides = [1] * len(sizes)
        starts[axis], sizes[axis], strides[axis] = start, (count - 1) * step + 1, step
        return self.slice(operand, starts, sizes, strides=strides)

    def positions(self, count: int, axis: int, rank: int, data_type: str) -> MLOperand:
        """0, 1, 2 and so on along one axis, to broadcast against a tensor of that rank."""
        check_limits([count], data_type)
        return self.constant(np.arange(count, dtype=data_type).reshape(along(axis, rank, count)))

    def _add_node(
        self, op: str, label: str, operands: Mapping[str, Any], options: Mapping[str, Any]
    ) -> list[MLOperand]:
        inputs = {name: value_of(it) for name, it in operands.items()}
        try:
            node = self.recorder.add_node(op, inputs, options, self.node.label)
        except TypeError as error:
            if isinstance(error.__cause__, LimitError):
                raise NotSupportedError(str(error.__cause__)) from None
            for name, accepts in OPERATORS[op].operands.items():
                given = inputs.get(name)
                if given and not accepts.same_type_as and given.data_type not in accepts.data_types:
                    raise NotSupportedError(f"WebNN's {op} takes no {given.data_type}") from None
            raise
        self._producers.update(dict.fromkeys(node.outputs, node))
        return [Operand(self, it) for it in node.outputs]


def along(axis: int, rank: int, size: int) -> list[int]:
    """The shape that has `size` on one axis and 1 on the others."""
    return [size if position == axis else 1 for position in range(rank)]
