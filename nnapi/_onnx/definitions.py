"""What ONNX's own definition of an operator says: its function body and its output types."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import onnx
from onnx.defs import OpSchema

from nnapi._errors import NotSupportedError
from nnapi._onnx.body import Body, OnnxNode
from nnapi._onnx.parsing import parse_definition
from nnapi._onnx.sizes import varies
from nnapi._onnx.tensor import Tensor
from nnapi._onnx.weights import type_name

_EXPANSIONS_KEPT = 16
_REJECTIONS = (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, RuntimeError)


def _type_of(tensor: Tensor | None) -> onnx.TypeProto:
    if tensor is None:
        return onnx.TypeProto()
    code = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(_computed_in(tensor.data_type)))
    return onnx.helper.make_tensor_type_proto(code, _fixed_sizes(tensor))


def _computed_in(data_type: str) -> str:
    """A known float64 tensor may meet a computed one, which is float32."""
    return "float32" if data_type in ("bfloat16", "float64") else data_type


def _fixed_sizes(tensor: Tensor) -> tuple[int | None, ...]:
    return tuple([None if varies(size) else size for size in tensor.shape])


def has_definition(node: OnnxNode) -> bool:
    """Whether ONNX gives the operator as a function of other operators."""
    schema: Any = node.schema  # onnx's type stubs leave out the functions
    if schema is None:
        return False
    return bool(schema.has_function or schema.has_context_dependent_function)


def function_body(node: OnnxNode, inputs: Sequence[Tensor | None]) -> Body:
    key = tuple([tensor and (tensor.data_type, _fixed_sizes(tensor)) for tensor in inputs])
    if key not in node.expansions:
        if len(node.expansions) >= _EXPANSIONS_KEPT:
            node.expansions.clear()
        node.expansions[key] = _expand(node, inputs)
    return node.expansions[key]


def _expand(node: OnnxNode, inputs: Sequence[Tensor | None]) -> Body:
    schema: Any = node.schema
    fixed = schema.function_opset_versions
    versions = fixed or schema.context_dependent_function_opset_versions
    version = max((it for it in versions if it <= node.opset), default=min(versions))
    if fixed:
        serialized = schema.get_function_with_opset_version(version)
    else:
        types = [_type_of(tensor).SerializeToString() for tensor in inputs]
        try:
            serialized = schema.get_context_dependent_function_with_opset_version(
                version, node.serialized, types
            )
        except _REJECTIONS as error:
            raise ValueError(error) from None
    function = onnx.FunctionProto.FromString(serialized)
    if not function.node:
        raise NotSupportedError("ONNX defines no function for these inputs and attributes")
    defaults = [it.default_value for it in schema.attributes.values() if it.default_value.type]
    given = onnx.NodeProto.FromString(node.serialized).attribute
    wanted = [name for name, used in zip(function.output, node.outputs, strict=False) if used]
    function.output[:] = wanted
    return parse_definition(function, [*defaults, *given], node)


def inferred_outputs(
    node: OnnxNode, inputs: Sequence[Tensor | None]
) -> list[tuple[list[int], str]]:
    """The shape and type of each output that is used, by ONNX's shape inference."""
    if node.is_fused:  # which keeps its input's shape
        return [(list(tensor.shape), tensor.data_type) for tensor in inputs[:1] if tensor]
    if node.schema is None:
        raise NotSupportedError("WebNN has no empty tensors")
    given = {name: tensor for name, tensor in zip(node.inputs, inputs, strict=True) if tensor}
    values = {
        name: onnx.numpy_helper.from_array(array)
        for name, tensor in given.items()
        if (array := tensor.foldable) is not None
    }
    try:
        types = onnx.shape_inference.infer_node_outputs(
            node.schema,
            onnx.NodeProto.FromString(node.serialized),
            {name: _type_of(tensor) for name, tensor in given.items()},
            values,
            opset_imports=[onnx.helper.make_opsetid("", node.opset)],
        )
    except _REJECTIONS as error:
        raise ValueError(error) from None
    outputs = []
    for name in filter(None, node.outputs):
        inferred = types.get(name, onnx.TypeProto()).tensor_type
        sizes = [axis.dim_value for axis in inferred.shape.dim if axis.HasField("dim_value")]
        if not inferred.HasField("shape") or len(sizes) < len(inferred.shape.dim):
            raise NotSupportedError("WebNN has no empty tensors")
        outputs.append((sizes, type_name(inferred.elem_type)))
    return outputs


def narrow_type(node: OnnxNode, output: int, inputs: Sequence[Tensor | None]) -> str | None:
    """ONNX's type for an output, where that may be narrower than its operand's."""
    if node.schema is None:
        return None
    is_bool, like = _type_rule(node.schema, output)
    model = inputs[like] if like is not None and like < len(inputs) else None
    return "bool" if is_bool else model.data_type if model else None


@lru_cache(maxsize=1024)
def _type_rule(schema: OpSchema, output: int) -> tuple[bool, int | None]:
    """Whether the output is always bool, and which input it shares its type with."""
    formal = schema.outputs[min(output, len(schema.outputs) - 1)]
    alike = [index for index, it in enumerate(schema.inputs) if it.type_str == formal.type_str]
    return formal.types == {"tensor(bool)"}, alike[0] if alike else None
