"""The builder that converters are given: it labels calls, and knows about ONNX's tensors."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from nnapi._api.builder.methods import OperatorMethods
from nnapi._api.operand import MLOperand
from nnapi._errors import NotSupportedError
from nnapi._graph.data_types import Array, cast_number
from nnapi._graph.graph import Value
from nnapi._graph.operators import NODE_OPERATORS
from nnapi._graph.recorder import Recorder
from nnapi._graph.support import SupportLimits
from nnapi._graph.validation import LimitError
from nnapi._onnx.body import OnnxNode
from nnapi._onnx.bounds import IndexBound, origins
from nnapi._onnx.constants import ConstantPool
from nnapi._onnx.operand import Operand, own
from nnapi._onnx.sizes import Size, capacities, polynomial_of, same_shape, varies
from nnapi._onnx.tensor import SMALL, Tensor, check_limits, stored_type
from nnapi._oracle import evaluate

T = TypeVar("T")


class NeedsValueError(Exception):
    """The form of a node depends on the value of a tensor that only a run can give."""

    def __init__(self, operand: Operand) -> None:
        self.operand = operand


class EmptyOperandError(Exception):
    """A converter asked for the operand of a tensor without elements."""


class Emitter(OperatorMethods):
    """With `is_whole`, the model must become one graph, even at a high price.

    The `extensions` are the operators beyond WebNN's that the graph may hold.
    """

    def __init__(self, pool: ConstantPool, extensions: Collection[str], *, is_whole: bool) -> None:
        self.extensions, self.is_whole = extensions, is_whole
        self.recorder = Recorder(SupportLimits(pool.limits.max_tensor_bytes))
        self.node = OnnxNode("", "", (), ())  # the one being converted
        self.index_uses: list[tuple[Operand, IndexBound]] = []  # whose tensors have no names yet
        self.tables: dict[str, tuple[Callable[..., Array], tuple[Any, ...]]] = {}  # by input name
        self.work = 0  # an estimate in elements, by which a padded graph's waste is judged
        self.narrows_float64 = self.is_costly = False
        self.pool = pool
        self.caches: dict[MLOperand, str] = {}  # the inputs that are expected to grow, and
        # What they have grown into, with their names and the indices and updates that did it.
        self.grown_from: dict[Value, tuple[str, MLOperand, MLOperand]] = {}
        self.zero_padded: dict[Value, tuple[int, int]] = {}  # along an axis, after a size
        # Codes whose padding is their zero point; with None, their values, whose padding is 0.
        self.padded_with: dict[MLOperand, MLOperand | None] = {}
        self._results: dict[Hashable, Any] = {}
        self._variable: set[Value] = set()  # what depends on an input

    def input(self, name: str, shape: Sequence[int], data_type: str) -> Operand:
        data_type = self.stored(data_type)
        check_limits(shape, data_type, self.pool.limits.max_tensor_bytes)
        value = self.recorder.add_input(name, capacities(shape), data_type)
        self._variable.add(value)
        return Operand(self, value, shape)

    def constant(
        self, value: Any, data_type: DTypeLike | None = None, *, shape: Iterable[int] | None = None
    ) -> MLOperand:
        if isinstance(value, Size) or (isinstance(value, list | tuple) and varies(*value)):
            return self.operand(Tensor.of_sizes(value, str(data_type)))
        if type(value) in (int, float):
            value = cast_number(value, stored_type(str(data_type)))
        return Operand(self, self.pool.value_for(np.asarray(value, data_type)))

    def table(
        self, shape: Sequence[int], data_type: str, function: Callable[..., Any], *arguments: Any
    ) -> MLOperand:
        """`function(*arguments)`: a constant, or an input if some arguments are symbolic sizes."""
        check_limits(shape, data_type)
        if not varies(*arguments):
            return self.constant(np.reshape(function(*arguments), shape), data_type)
        key = (function, data_type, *map(_hashable, (*shape, None, *arguments)))
        if key not in self._results:
            name = f"nnapi:table {len(self.tables)}"
            self.tables[name] = function, (tuple(shape), *arguments)
            self._results[key] = self.input(name, shape, data_type)
        return own(self._results[key])

    def operand(self, tensor: Tensor) -> MLOperand:
        if tensor.operand is not None:
            return tensor.operand
        if tensor.symbolic is not None:
            return self.table(tensor.shape, tensor.data_type, _listed, *tensor.symbolic.flat)
        if tensor.constant is None:
            if tensor.is_empty:
                raise EmptyOperandError
            tensor.constant = self.pool.value_for(self.array(tensor))
        self.narrows_float64 |= tensor.data_type == "float64"
        return Operand(self, tensor.constant)

    def array(self, tensor: Tensor) -> Array:
        """The tensor's value. A constant that was not folded is computed with NumPy."""
        if tensor.symbolic is not None:
            return tensor.symbolic.astype(tensor.data_type)
        if tensor.array is None:
            operand = own(self.operand(tensor))
            if not self.is_constant(tensor):
                raise NeedsValueError(operand)
            graph = self.recorder.graph({"value": operand.value})
            tensor.array = evaluate(graph, {})["value"].astype(tensor.data_type, copy=False)
        return tensor.array

    def integers(self, tensor: Tensor) -> list[int]:
        """The elements, some of which may be symbolic sizes."""
        if tensor.symbolic is not None:
            return list(tensor.symbolic.flat)
        return list(self.array(tensor).astype(np.int64, casting="same_kind").ravel().tolist())

    def is_constant(self, tensor: Tensor) -> bool:
        """Whether the tensor is the same at every run of this graph."""
        if tensor.operand is None:
            return tensor.symbolic is None
        return own(tensor.operand).value not in self._variable and not varies(*tensor.shape)

    def may_unroll(self, amount: int, usual: int, most: int) -> bool:
        """Whether to put it in the graph: up to the `usual` amount, or the `most` to be whole."""
        self.is_costly |= self.is_whole and amount > usual
        return amount <= (most if self.is_whole else usual)

    def stored(self, data_type: str) -> str:
        """The WebNN type in which to compute on one of ONNX's."""
        self.narrows_float64 |= data_type == "float64"
        return stored_type(data_type)

    def derived(self, tensor: Tensor, key: Hashable, make: Callable[[Array], Tensor]) -> Tensor:
        """A known tensor that is made from a weight once, for all the graphs of the model."""
        if key not in tensor.derived:
            tensor.derived[key] = make(self.array(tensor))
        return tensor.derived[key]

    def once(self, function: Callable[..., T], *arguments: Hashable) -> T:
        """`function(self, *arguments)`, which every node of this graph that asks for it shares."""
        key = (function, *map(_hashable, arguments))
        if key not in self._results:
            self._results[key] = function(self, *arguments)
        result: T = self._results[key]
        return result

    def matmul_quantizing(self, a: MLOperand, weights: MLOperand) -> MLOperand:
        """A product for which a backend may quantize `a`: see `may_quantize` in the graph."""
        product, nodes = self.matmul(a, weights), self.recorder.nodes
        last = next(at for at in reversed(range(len(nodes))) if nodes[at].op == "matmul")
        nodes[last] = replace(nodes[last], may_quantize=True)
        return product

    def scatter_reduce(
        self, x: MLOperand, rows: MLOperand, updates: MLOperand, reduction: str
    ) -> MLOperand:
        """One of the `extensions`: it combines each row of updates with a row of `x`."""
        operands = {"input": x, "indices": rows, "updates": updates}
        return self._record("scatter_reduce", "", operands, reduction=reduction)

    def index_bound(self, *sizes: int, from_end: bool = True) -> IndexBound:
        return IndexBound("", sizes, from_end, self.node.op, self.node.label)

    def check_indices(self, indices: MLOperand, *sizes: int, from_end: bool = True) -> None:
        """Make an index past its axis an error. Several sizes go with the indices' last axis."""
        bound = self.index_bound(*sizes, from_end=from_end)
        for origin in origins(own(indices), in_order=len(sizes) > 1):
            value, is_padded = origin.value, varies(*origin.shape)
            if value.constant and not is_padded:
                bound.check(value.constant.read())
            elif origin.made_by and not is_padded and value.size > SMALL:
                rows = self.reshape(origin, [value.size // len(sizes), len(sizes)])
                extremes = [find(rows, axes=[0]) for find in (self.reduce_min, self.reduce_max)]
                self.index_uses.append((own(self.concat(extremes, 0)), bound))
            else:
                self.index_uses.append((origin, bound))

    def wants(self, output: int) -> bool:
        """Whether anything uses that output of the node."""
        return any(self.node.outputs[output : output + 1])

    def as_type(self, operand: MLOperand, data_type: str) -> MLOperand:
        data_type = self.stored(data_type)
        return operand if operand.data_type == data_type else self.cast(operand, data_type)

    def as_shape(self, operand: MLOperand, shape: Sequence[int]) -> MLOperand:
        if same_shape(operand.shape, shape):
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
        if same_shape((start, count, step), (0, sizes[axis], 1)):
            return operand
        strides = [1] * len(sizes)
        starts[axis], sizes[axis], strides[axis] = start, (count - 1) * step + 1, step
        return self.slice(operand, starts, sizes, strides=strides)

    def positions(self, count: int, axis: int, rank: int, data_type: str) -> MLOperand:
        """0, 1, 2 and so on along one axis, to broadcast against a tensor of that rank."""
        check_limits([count], data_type)
        shape = along(axis, rank, count)
        padded = capacities(shape)
        numbers = np.arange(padded[axis], dtype=data_type).reshape(padded)
        return Operand(self, self.pool.value_for(numbers), shape)

    def _add_node(
        self, op: str, label: str, operands: Mapping[str, Any], options: Mapping[str, Any]
    ) -> list[MLOperand]:
        inputs = {name: own(it).value for name, it in operands.items()}
        try:
            node = self.recorder.add_node(op, inputs, options, self.node.label)
        except TypeError as error:
            if isinstance(error.__cause__, LimitError):
                raise NotSupportedError(str(error.__cause__)) from None
            for name, accepts in NODE_OPERATORS[op].operands.items():
                given = inputs.get(name)
                if given and not accepts.same_type_as and given.data_type not in accepts.data_types:
                    raise NotSupportedError(f"WebNN's {op} takes no {given.data_type}") from None
            raise
        if not self._variable.isdisjoint(inputs.values()):
            self._variable.update(node.outputs)
        return [Operand(self, it, made_by=(op, operands)) for it in node.outputs]


def along(axis: int, rank: int, size: int) -> list[int]:
    """The shape that has `size` on one axis and 1 on the others."""
    return [size if position == axis else 1 for position in range(rank)]


def _listed(*numbers: int) -> Array:
    return np.array(numbers)


def _hashable(argument: Any) -> Hashable:
    """Hashing a symbolic size itself would pin it."""
    if isinstance(argument, tuple):
        return tuple(map(_hashable, argument))
    return (Size, polynomial_of(argument)) if isinstance(argument, Size) else argument
