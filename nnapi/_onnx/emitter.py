"""The builder that converters are given: it labels calls, and knows about ONNX's tensors."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from nnapi._api.builder import MLGraphBuilder
from nnapi._api.context import MLContext
from nnapi._api.graph import MLGraph
from nnapi._api.operand import MLOperand
from nnapi._api.tensor import MLTensor
from nnapi._errors import NotSupportedError
from nnapi._graph.data_types import FLOAT_TYPES, Array, cast_number
from nnapi._graph.graph import Graph
from nnapi._graph.operators import OPERATORS
from nnapi._graph.validation import LimitError, computable_graph
from nnapi._onnx.body import Node
from nnapi._onnx.tensor import SMALL, Tensor, check_limits, stored_type


class NeedsValuesError(Exception):
    """The graph's form depends on the values of these inputs, not only on their shapes."""

    def __init__(self, names: Iterable[str], label: str) -> None:
        self.names = list(names)
        listed = ", ".join(map(repr, self.names))
        super().__init__(f"the form of the node {label!r} depends on the values of {listed}")


class EmptyOperandError(Exception):
    """A converter asked for the operand of a tensor without elements."""


class ConstantPool:
    """A model's constant tensors. Backends share what they derive from the same ones."""

    def __init__(self, context: MLContext) -> None:
        self.context = context

        @lru_cache(maxsize=2048)
        def by_contents(data: bytes, data_type: str, shape: tuple[int, ...]) -> MLTensor:
            return context._adopt_constant(np.frombuffer(data, data_type).reshape(shape))

        self._by_contents = by_contents

    def tensor_for(self, array: Array) -> MLTensor:
        """Small arrays are computed anew for each graph, so they are known by their contents."""
        check_limits(array.shape, array.dtype, self.context._max_tensor_bytes)
        if array.size <= SMALL:
            return self._by_contents(array.tobytes(), array.dtype.str, array.shape)
        return self.context._adopt_constant(np.ascontiguousarray(array))


class Emitter(MLGraphBuilder):
    def __init__(self, pool: ConstantPool) -> None:
        super().__init__(pool.context)
        self._pool = pool
        self.node = Node("", "", (), ())  # the one being converted

    def constant(
        self, value: Any, data_type: DTypeLike | None = None, *, shape: Iterable[int] | None = None
    ) -> MLOperand:
        if type(value) in (int, float):
            value = cast_number(value, str(data_type))
        return super().constant(self._pool.tensor_for(np.asarray(value, data_type)))

    def operand(self, tensor: Tensor) -> MLOperand:
        if tensor.operand is not None:
            return tensor.operand
        if tensor.constant is None:
            if not tensor.size:
                raise EmptyOperandError
            data_type = stored_type(tensor.data_type)
            tensor.constant = self._pool.tensor_for(self.array(tensor).view(data_type))
        return super().constant(tensor.constant)

    def array(self, tensor: Tensor) -> Array:
        """The tensor's value. What was not folded is computed by the backend, if it can be yet."""
        if tensor.array is None:
            graph = self.graph({"value": self.identity(self.operand(tensor))})
            if any(it.size > SMALL and it.data_type in FLOAT_TYPES for it in graph.inputs.values()):
                raise NotSupportedError("its form depends on the data that the model is given")
            if graph.inputs:
                raise NeedsValuesError(graph.inputs, self.node.label)
            with MLGraph(self._context, graph) as compiled:
                tensor.array = self._context.compute(compiled, {})["value"].view(tensor.data_type)
        return tensor.array

    def is_constant(self, tensor: Tensor) -> bool:
        """Whether the tensor is the same at every run."""
        return tensor.array is not None or not self.graph({"value": self.operand(tensor)}).inputs

    def graph(self, outputs: Mapping[str, MLOperand]) -> Graph:
        values = {name: operand._value for name, operand in outputs.items()}
        return computable_graph(self._inputs, self._nodes, values)

    def wants(self, output: int) -> bool:
        """Whether anything uses that output of the node."""
        return any(self.node.outputs[output : output + 1])

    def as_type(self, operand: MLOperand, data_type: str) -> MLOperand:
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

    def _record_all(
        self, op: str, label: str, required: Mapping[str, object], /, **others: object
    ) -> list[MLOperand]:
        try:
            return super()._record_all(op, self.node.label, required, **others)
        except TypeError as error:
            if isinstance(error.__cause__, LimitError):
                raise NotSupportedError(str(error.__cause__)) from None
            for name, accepts in OPERATORS[op].operands.items():
                given = required.get(name)
                if isinstance(given, MLOperand) and given.data_type not in accepts.data_types:
                    raise NotSupportedError(f"WebNN's {op} takes no {given.data_type}") from None
            raise


def along(axis: int, rank: int, size: int) -> list[int]:
    """The shape that has `size` on one axis and 1 on the others."""
    return [size if position == axis else 1 for position in range(rank)]
