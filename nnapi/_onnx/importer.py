"""Walks a body for one set of inputs, turning its nodes into builder calls."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np

from nnapi._api.operand import MLOperand
from nnapi._errors import NotSupportedError, OperationError
from nnapi._graph.data_types import Array
from nnapi._graph.limits import MAX_NODES
from nnapi._onnx import size_arithmetic
from nnapi._onnx.body import Body, OnnxNode
from nnapi._onnx.control_flow import CONTROL_FLOW
from nnapi._onnx.converters import CONVERTERS
from nnapi._onnx.converters.elementwise import narrowed
from nnapi._onnx.converters.movement import concat, sliced
from nnapi._onnx.converters.reductions import value_over_nothing
from nnapi._onnx.converters.registry import UseDefinitionError
from nnapi._onnx.converters.shapes import filled, squeeze, unsqueeze
from nnapi._onnx.definitions import function_body, has_definition, inferred_outputs, narrow_type
from nnapi._onnx.emitter import Emitter, EmptyOperandError
from nnapi._onnx.host import HOST_OPERATORS, RANDOM_OPERATORS, RunOnHostError, evaluate_on_host
from nnapi._onnx.support import Refusals, reason_to_refuse
from nnapi._onnx.tensor import Tensor, TensorSequence

# None stands for an optional value that is absent. A refused node's outputs are not there at all.
Item: TypeAlias = Tensor | TensorSequence | None
Scope: TypeAlias = dict[str, Item]

# The most nodes that a counted loop unrolls to: in a stage, and in a graph that must be whole.
_MOST_UNROLLED = 2048, 65_536


class MisfitError(Exception):
    """A node cannot take its inputs: the model is damaged, or was given the wrong sizes."""


class BetweenStagesError(Exception):
    """The node cannot be part of a graph. Its `inputs` are the reason, if any are."""

    def __init__(self, reason: str, *inputs: Item) -> None:
        super().__init__(reason)
        self.inputs = [it for it in inputs if isinstance(it, Tensor)]


@contextmanager
def blamed_on(node: OnnxNode) -> Iterator[None]:
    """Name the node in what goes wrong."""
    try:
        with np.errstate(all="ignore"):
            yield
    except MemoryError as error:
        raise OperationError(f"out of memory at the node {node.label!r}: {error}") from None
    except (TypeError, ValueError, LookupError, ArithmeticError) as error:
        problem = str(error).removeprefix(f"[{node.label}] ")
        raise MisfitError(f"the {node.op} node {node.label!r} fails: {problem}") from error


class Importer:
    """It recurses on the nesting of functions and branches only, which the parser bounds."""

    def __init__(self, emitter: Emitter) -> None:
        self.emitter = emitter
        self.refusals = Refusals()
        self.definitions: dict[OnnxNode, Body] = {}  # the function bodies of ONNX's that were used
        self._node_count = 0

    def add(self, node: OnnxNode, scope: Scope) -> None:
        """Put the node's outputs in the scope, unless it or a node before it is refused."""
        if self.refusals and not all(name in scope for name in node.reads()):
            self.refusals.survey([node], branches=False)
            return
        try:
            with blamed_on(node):
                inputs = [scope[name] if name else None for name in node.inputs]
                scope.update(self._convert(node, inputs, scope))
        except NotSupportedError as reason:
            self.refusals.add(node, str(reason))

    def walk(self, body: Body, scope: Scope) -> None:
        self._node_count += len(body.nodes) + 1
        if self._node_count > MAX_NODES:
            raise NotSupportedError(f"the model unrolls to more than {MAX_NODES:,} nodes")
        caller = self.emitter.node
        scope.update(body.constants)
        for node in body.nodes:
            self.add(node, scope)
        self.emitter.node = caller

    def _convert(self, node: OnnxNode, inputs: Sequence[Any], scope: Scope) -> Scope:
        b = self.emitter
        b.node = node
        if node.function:
            return self._call(node.function, inputs, node.outputs)
        if reason := reason_to_refuse(node):  # in a branch, or in one of ONNX's function bodies
            raise NotSupportedError(reason)
        if node.op in CONTROL_FLOW:
            results = CONTROL_FLOW[node.op](_Unrolling(self, scope), *inputs, **node.attributes)
            return self._named(results, [])
        if TensorSequence in map(type, inputs):
            raise ValueError("it takes no sequence")
        converter = CONVERTERS.get(node.op)
        try:
            if sizes := size_arithmetic.folded(b, inputs):
                return self._named(sizes, inputs)
            if converter is None and node.op in HOST_OPERATORS:
                raise RunOnHostError
            if converter is None or not converter.attributes.issuperset(node.attributes):
                raise UseDefinitionError
            return self._named(converter(b, inputs, node.attributes), inputs)
        except RunOnHostError:
            return self._folded_on_host(node, inputs)
        except EmptyOperandError:
            return self._without_elements(node, inputs)
        except UseDefinitionError:
            if not has_definition(node):
                raise NotSupportedError("no WebNN equivalent for these inputs") from None
        body = self.definitions[node] = function_body(node, inputs)
        return self._call(body, inputs, filter(None, node.outputs))

    def _call(self, body: Body, inputs: Sequence[Item], names: Iterable[str]) -> Scope:
        scope: Scope = dict.fromkeys(body.inputs) | dict(zip(body.inputs, inputs, strict=False))
        self.walk(body, scope)
        pairs = zip(body.outputs, names, strict=False)
        return {outer: scope[inner] for inner, outer in pairs if outer and inner in scope}

    def _folded_on_host(self, node: OnnxNode, inputs: Sequence[Tensor | None]) -> Scope:
        b = self.emitter
        if node.op in RANDOM_OPERATORS:
            raise BetweenStagesError("draws new numbers at each run")
        if not all(b.is_constant(it) for it in inputs if it):
            raise BetweenStagesError("runs on the host", *inputs)
        return self._named(
            evaluate_on_host(node, [b.array(it) if it else None for it in inputs]), inputs
        )

    def _without_elements(self, node: OnnxNode, inputs: Sequence[Tensor | None]) -> Scope:
        """With an empty input, each output is empty too, or the result of combining nothing."""
        outputs: Scope = {}
        names = filter(None, node.outputs)
        for name, (shape, data_type) in zip(names, inferred_outputs(node, inputs), strict=True):
            value = 0 if 0 in shape else value_over_nothing(node.op, data_type)
            outputs[name] = filled(self.emitter, shape, np.array(value).astype(data_type))
        return outputs

    def _named(self, results: Any, inputs: Sequence[Tensor | None]) -> Scope:
        node = self.emitter.node
        listed = results if isinstance(results, Sequence) else [results]
        if any(node.outputs[len(listed) :]):
            raise NotSupportedError(f"only its first {len(listed)} outputs are supported")
        outputs: Scope = {}
        for index, (name, result) in enumerate(zip(node.outputs, listed, strict=False)):
            if isinstance(result, MLOperand):
                result = narrowed(self.emitter, result, narrow_type(node, index, inputs))
            if name:
                outputs[name] = result if isinstance(result, Item) else Tensor.known(result)
        return outputs


class _Unrolling:
    """The `Flow` of an import. Branches and loop bodies can read the enclosing scope."""

    def __init__(self, importer: Importer, scope: Scope) -> None:
        self._importer, self._b, self._scope = importer, importer.emitter, scope

    def call(self, body: Body, inputs: Sequence[Item]) -> list[Item]:
        scope: Scope = {name: self._scope[name] for name in body.captures}
        scope.update(zip(body.inputs, inputs, strict=True))
        self._importer.walk(body, scope)
        if not all(name in scope for name in body.outputs):
            raise NotSupportedError("it holds nodes that are refused")
        return [scope[name] for name in body.outputs]

    def iterate(self, body: Body, iteration: int, inputs: Sequence[Item]) -> list[Item]:
        if not self._b.may_unroll(iteration * (len(body.nodes) + 1), *_MOST_UNROLLED):
            raise BetweenStagesError("runs too many times to unroll")
        return self.call(body, [Tensor.known(np.int64(iteration)), *inputs])

    def number(self, scalar: Tensor) -> int:
        if not self._b.is_constant(scalar):
            raise BetweenStagesError("takes its course from a computed value", scalar)
        return int(self._b.array(scalar).item())

    def known(self, array: Array) -> Tensor:
        return Tensor.known(array)

    def items(self, sequence: Item) -> tuple[Any, ...]:
        if not isinstance(sequence, TensorSequence):
            raise ValueError("it takes a sequence")
        if sequence.items is None:
            raise BetweenStagesError("reads a sequence that a run has made")
        return sequence.items

    def element(self, tensor: Tensor, axis: int, index: int) -> Tensor:
        return squeeze(self._b, sliced(self._b, tensor, {axis: (index, 1, 1)}), [axis])

    def join(self, tensors: Sequence[Tensor], axis: int, *, on_new_axis: bool) -> Tensor:
        parts = [unsqueeze(self._b, it, [axis]) for it in tensors] if on_new_axis else tensors
        return concat(self._b, *parts, axis=axis)
