"""Walks a body for one set of inputs, turning its nodes into builder calls."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial

import numpy as np

from nnapi._api.operand import MLOperand
from nnapi._errors import NotSupportedError, OperationError
from nnapi._graph.limits import MAX_NODES
from nnapi._onnx.body import Body, Node
from nnapi._onnx.converters import CONVERTERS
from nnapi._onnx.converters.control_flow import CONTROL_FLOW
from nnapi._onnx.converters.reductions import value_over_nothing
from nnapi._onnx.converters.registry import Result, UseDefinitionError
from nnapi._onnx.converters.shapes import filled
from nnapi._onnx.definitions import function_body, gives_bool, has_definition, inferred_outputs
from nnapi._onnx.emitter import Emitter, EmptyOperandError
from nnapi._onnx.support import Refusals, reason_to_refuse
from nnapi._onnx.tensor import Tensor

# None stands for an optional input that is left out. A refused node's outputs are not there at all.
Scope = dict[str, Tensor | None]


class MisfitError(Exception):
    """A node cannot take its inputs: the model is damaged, or was given the wrong sizes."""


def import_body(emitter: Emitter, body: Body, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Every tensor of the body, by name."""
    importer = _Importer(emitter)
    scope: Scope = dict(inputs)
    with np.errstate(all="ignore"):
        importer.walk(body, scope)
    if importer.refusals:
        raise importer.refusals.error()
    tensors = {name: tensor for name, tensor in scope.items() if tensor is not None}
    if absent := [name for name in body.outputs if name not in tensors]:
        raise MisfitError(f"nothing computes the output {absent[0]!r}")
    return tensors


class _Importer:
    """It recurses on the nesting of functions and branches only, which the parser bounds."""

    def __init__(self, emitter: Emitter) -> None:
        self._emitter = emitter
        self._node_count = 0
        self.refusals = Refusals()

    def walk(self, body: Body, scope: Scope) -> None:
        self._node_count += len(body.nodes) + 1
        if self._node_count > MAX_NODES:
            raise NotSupportedError(f"the model unrolls to more than {MAX_NODES:,} nodes")
        scope.update(body.constants)
        scope[""] = None
        for node in body.nodes:
            if self.refusals and not all(name in scope for name in node.reads()):
                self.refusals.survey([node], branches=False)
                continue
            try:
                outputs = self._convert(node, [scope[name] for name in node.inputs], scope)
            except NotSupportedError as reason:
                self.refusals.add(node, str(reason))
            except MemoryError as error:
                raise OperationError(f"out of memory at the node {node.label!r}: {error}") from None
            except (TypeError, ValueError, LookupError, ArithmeticError) as error:
                problem = str(error).removeprefix(f"[{node.label}] ")
                raise MisfitError(f"the {node.op} node {node.label!r} fails: {problem}") from error
            else:
                scope.update(outputs)

    def _convert(self, node: Node, inputs: Sequence[Tensor | None], scope: Scope) -> Scope:
        self._emitter.node = node
        if node.function:
            return self._call(node.function, inputs, node.outputs)
        if reason := reason_to_refuse(node):  # in a branch, or in one of ONNX's function bodies
            raise NotSupportedError(reason)
        if node.op in CONTROL_FLOW:
            run, given = partial(self._run, scope), filter(None, inputs)
            results = CONTROL_FLOW[node.op](self._emitter, run, *given, **node.attributes)
            return _named(node, results, inputs)
        converter = CONVERTERS.get(node.op)
        try:
            if converter is None or not converter.attributes.issuperset(node.attributes):
                raise UseDefinitionError
            return _named(node, converter(self._emitter, inputs, node.attributes), inputs)
        except UseDefinitionError:
            if not has_definition(node):
                raise NotSupportedError("no WebNN equivalent for these inputs") from None
        except EmptyOperandError:
            return self._without_elements(node, inputs)
        return self._call(function_body(node, inputs), inputs, filter(None, node.outputs))

    def _call(self, body: Body, inputs: Sequence[Tensor | None], names: Iterable[str]) -> Scope:
        scope: Scope = dict.fromkeys(body.inputs) | dict(zip(body.inputs, inputs, strict=False))
        self.walk(body, scope)
        return _renamed(scope, body.outputs, names)

    def _run(self, outer: Scope, body: Body, inputs: Sequence[Tensor]) -> list[Tensor]:
        """The outputs of a branch or a loop's body, which can read the enclosing scope."""
        caller = self._emitter.node
        scope: Scope = {name: outer[name] for name in body.captures}
        scope.update(zip(body.inputs, inputs, strict=True))
        self.walk(body, scope)
        self._emitter.node = caller
        outputs = [tensor for name in body.outputs if (tensor := scope.get(name))]
        if len(outputs) < len(body.outputs):
            raise NotSupportedError("it holds nodes that are refused")
        return outputs

    def _without_elements(self, node: Node, inputs: Sequence[Tensor | None]) -> Scope:
        """With an empty input, each output is empty too, or the result of combining nothing."""
        outputs: Scope = {}
        names = filter(None, node.outputs)
        for name, (shape, data_type) in zip(names, inferred_outputs(node, inputs), strict=True):
            value = 0 if 0 in shape else value_over_nothing(node.op, data_type)
            outputs[name] = filled(self._emitter, shape, np.array(value).astype(data_type))
        return outputs


def _renamed(scope: Scope, inner: Iterable[str], outer: Iterable[str]) -> Scope:
    return {new: scope[old] for old, new in zip(inner, outer, strict=False) if new and old in scope}


def _named(
    node: Node, results: Result | Sequence[Result], inputs: Sequence[Tensor | None]
) -> Scope:
    listed = results if isinstance(results, Sequence) else [results]
    if any(node.outputs[len(listed) :]):
        raise NotSupportedError(f"only its first {len(listed)} outputs are supported")
    outputs: Scope = {}
    for index, (name, result) in enumerate(zip(node.outputs, listed, strict=False)):
        if isinstance(result, MLOperand):
            is_bool = result.data_type == "uint8" and gives_bool(node, index, inputs)
            result = Tensor.computed(result, "bool" if is_bool else None)
        if name:
            outputs[name] = result if isinstance(result, Tensor) else Tensor.known(result)
    return outputs
