"""From protobuf messages to checked, sorted and fused bodies."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto
from onnx.defs import OpSchema

from nnapi._errors import NotSupportedError, OperationError
from nnapi._graph.limits import MAX_NODES
from nnapi._onnx.body import Body, OnnxNode, in_running_order, live_body
from nnapi._onnx.fusion import fuse
from nnapi._onnx.tensor import Tensor
from nnapi._onnx.weights import WeightReader, type_name

MAX_NESTING = 32  # of branches and function calls

_CONSTANT_TYPES = {
    **dict.fromkeys(("value_float", "value_floats"), "float32"),
    **dict.fromkeys(("value_int", "value_ints"), "int64"),
}


@dataclass(frozen=True)
class _Scope:
    opsets: Mapping[str, int]
    arguments: Mapping[str, AttributeProto] = field(default_factory=dict)  # of a function's call
    label: str = ""  # for every node, inside one of ONNX's own functions
    callers: tuple[str, ...] = ()


def _qualified(domain: str, op: str) -> str:
    return op if domain in ("", "ai.onnx") else f"{domain}.{op}"


def _opsets(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {"" if entry.domain == "ai.onnx" else entry.domain: entry.version for entry in imports}


@lru_cache(maxsize=1024)
def _schema(op: str, opset: int) -> OpSchema | None:
    try:
        return onnx.defs.get_schema(op, opset)
    except onnx.defs.SchemaError:
        return None


def parse_model(model: onnx.ModelProto, weights: WeightReader, overridden: Collection[str]) -> Body:
    opsets = _opsets(model.opset_import)
    if not opsets:
        raise OperationError("it names no opset, and may be truncated")
    if opsets.get("", 0) > (newest := onnx.defs.onnx_opset_version()):
        raise NotSupportedError(f"opset {opsets['']} is newer than the onnx package's, {newest}")
    body = _Parser(weights, model.functions).graph(model.graph, _Scope(opsets), overridden)
    return _self_contained(body, "the graph")


def parse_definition(
    function: FunctionProto, arguments: Iterable[AttributeProto], caller: OnnxNode
) -> Body:
    """The body that ONNX itself gives for an operator."""
    scope = _Scope({"": caller.opset}, label=caller.label)
    return _Parser(WeightReader(), ()).function(function, arguments, scope)


def _self_contained(body: Body, what: str) -> Body:
    if body.captures:
        raise OperationError(f"{what} uses the tensor {body.captures[0]!r}, which nothing defines")
    return body


class _Parser:
    def __init__(self, weights: WeightReader, functions: Iterable[FunctionProto]) -> None:
        self._weights = weights
        self._functions = {(_qualified(f.domain, f.name), f.overload): f for f in functions}
        self._calls: dict[Hashable, tuple[Body, int]] = {}  # with their sizes when expanded
        self._node_count = 0

    def graph(self, graph: GraphProto, scope: _Scope, overridden: Collection[str] = ()) -> Body:
        dense = (it for it in graph.initializer if it.name not in overridden)
        constants = {it.name: self._weights.initializer(it) for it in dense}
        for it in graph.sparse_initializer:
            constants[it.values.name] = Tensor.known(self._weights.sparse(it))
        inputs = [value.name for value in graph.input if value.name not in constants]
        body = self._body(inputs, constants, graph.node, [it.name for it in graph.output], scope)
        types = {it.name: it.type.tensor_type for it in graph.output}
        declared = {
            name: ([max(axis.dim_value, 0) for axis in it.shape.dim], type_name(it.elem_type))
            for name, it in types.items()
            if it.elem_type
        }
        return replace(body, declared=declared)

    def function(
        self, function: FunctionProto, arguments: Iterable[AttributeProto], scope: _Scope
    ) -> Body:
        scope = replace(
            scope,
            opsets={**scope.opsets, **_opsets(function.opset_import)},
            arguments={it.name: it for it in (*function.attribute_proto, *arguments)},
        )
        body = self._body(function.input, {}, function.node, function.output, scope)
        return _self_contained(body, f"the function {function.name!r}")

    def _local_function(
        self, op: str, function: FunctionProto, arguments: Sequence[AttributeProto], scope: _Scope
    ) -> Body:
        if op in scope.callers:
            raise OperationError(f"the function {op!r} calls itself")
        key = (
            op,
            function.overload,
            len(scope.callers),
            *(it.SerializeToString() for it in arguments),
        )
        if key in self._calls:
            self._count(self._calls[key][1])
        else:
            before = self._node_count
            body = self.function(function, arguments, replace(scope, callers=(*scope.callers, op)))
            self._calls[key] = body, self._node_count - before
        return self._calls[key][0]

    def _count(self, nodes: int) -> None:
        self._node_count += nodes
        if self._node_count > MAX_NODES:
            raise NotSupportedError(f"the model has more than {MAX_NODES:,} nodes")

    def _body(
        self,
        inputs: Sequence[str],
        constants: dict[str, Tensor],
        protos: Sequence[NodeProto],
        outputs: Sequence[str],
        scope: _Scope,
    ) -> Body:
        self._count(len(protos))
        if len(scope.callers) > MAX_NESTING:
            raise NotSupportedError(f"functions and branches nest more than {MAX_NESTING} deep")
        given = {*inputs, *constants}
        nodes = []
        for node in in_running_order([self._node(proto, scope) for proto in protos]):
            if clashes := given.intersection(node.outputs):
                raise OperationError(f"the node {node.label!r} overwrites {clashes.pop()!r}")
            if node.op == "Constant" and node.schema:
                [(kind, value)] = node.attributes.items()
                array = np.asarray(value, _CONSTANT_TYPES.get(kind))
                constants[node.outputs[0]] = Tensor.known(array)
            else:
                nodes.append(node)
        return live_body(inputs, constants, fuse(nodes, constants), outputs)

    def _node(self, proto: NodeProto, scope: _Scope) -> OnnxNode:
        op = _qualified(proto.domain, proto.op_type)
        inputs, outputs = tuple(proto.input), tuple(proto.output)
        label = scope.label or str(proto.name) or f"{proto.op_type} {''.join(outputs[:1])}"
        arguments = _resolved(proto.attribute, scope)
        opset = scope.opsets.get("", 0)
        schema = _schema(op, opset)
        if schema is None:
            if function := self._functions.get((op, proto.overload)):
                body = self._local_function(op, function, arguments, scope)
                return OnnxNode(op, label, inputs, outputs, function=body)
            attributes = {it.name: self._attribute(it, scope) for it in arguments}
            return OnnxNode(op, label, inputs, outputs, attributes, opset)
        _check_against(schema, label, inputs, outputs, arguments)
        attributes = {it.name: self._attribute(it, scope) for it in arguments}
        serialized = b""
        if op not in ("Constant", "If", "Loop", "Scan", "SequenceMap"):  # which may hold weights
            plain = NodeProto(op_type=op, input=inputs, output=outputs, attribute=arguments)
            serialized = plain.SerializeToString()
        return OnnxNode(op, label, inputs, outputs, attributes, opset, schema, serialized)

    def _attribute(self, attribute: AttributeProto, scope: _Scope) -> Any:
        match attribute.type:
            case AttributeProto.TENSOR:
                return self._weights.dense(attribute.t)
            case AttributeProto.SPARSE_TENSOR:
                return self._weights.sparse(attribute.sparse_tensor)
            case AttributeProto.GRAPH:
                return self.graph(attribute.g, replace(scope, callers=(*scope.callers, "")))
            case AttributeProto.STRING:
                return attribute.s.decode(errors="replace")
            case AttributeProto.STRINGS:
                return [text.decode(errors="replace") for text in attribute.strings]
        return onnx.helper.get_attribute_value(attribute)


def _resolved(attributes: Iterable[AttributeProto], scope: _Scope) -> list[AttributeProto]:
    """The attributes, with those that refer to a function's arguments filled in or dropped."""
    resolved = []
    for attribute in attributes:
        if not attribute.ref_attr_name:
            resolved.append(attribute)
        elif attribute.ref_attr_name in scope.arguments:
            renamed = AttributeProto()
            renamed.CopyFrom(scope.arguments[attribute.ref_attr_name])
            renamed.name = attribute.name
            resolved.append(renamed)
    return resolved


def _check_against(
    schema: OpSchema,
    label: str,
    inputs: Sequence[str],
    outputs: Sequence[str],
    attributes: Sequence[AttributeProto],
) -> None:
    def require(condition: bool, problem: str) -> None:
        if not condition:
            raise OperationError(f"the {schema.name} node {label!r} {problem}")

    require(schema.min_input <= len(inputs) <= schema.max_input, f"has {len(inputs)} inputs")
    require(schema.min_output <= len(outputs) <= schema.max_output, f"has {len(outputs)} outputs")
    if "" in inputs:
        for name, formal in zip(inputs, schema.inputs, strict=False):
            optional = formal.option == OpSchema.FormalParameterOption.Optional
            require(bool(name) or optional, f"lacks its input {formal.name}")
    types = {attribute.name: attribute.type for attribute in attributes}
    for name, declared in schema.attributes.items():
        if name in types:
            expected: Any = declared.type  # onnx's type stubs leave out that it is a number
            require(types[name] == int(expected), f"has its {name} in the wrong type")
        else:
            require(not declared.required, f"lacks its attribute {name}")
    require(schema.name != "Constant" or len(types) == 1, "needs exactly one value")
