"""What a model holds, whether it can run, and whether it is one graph. Nothing is run."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import onnx

from nnapi._errors import NotSupportedError, OperationError
from nnapi._graph.data_types import Shape
from nnapi._graph.support import SupportLimits
from nnapi._onnx.sample_inputs import SEQUENCE_LENGTHS, check_dims, usual_shapes
from nnapi._onnx.signature import stated_shape
from nnapi._onnx.source import ModelSource, messages_in
from nnapi._onnx.stages.outline import Outline
from nnapi._onnx.stages.stage import Stage
from nnapi._onnx.support import beyond_limits
from nnapi._onnx.translator import Translator
from nnapi._onnx.weights import type_name
from nnapi._util.rounding import ceil_div

_BITS = {"int2": 2, "uint2": 2, "int4": 4, "uint4": 4, "float4_e2m1fn": 4}


def report(source: ModelSource, dims: Mapping[str, int], limits: SupportLimits) -> dict[str, Any]:
    """Fit for JSON. A file that is damaged raises `OperationError`."""
    found: dict[str, Any] = {"shapes": None, "stages": [], "deciding_inputs": [], "refused": []}
    found |= {"unexamined": None, "static": False, "not_static_because": None}
    try:
        translator = Translator(source)
    except NotSupportedError as refusal:
        found["refused"] = _lines(refusal)
    else:
        translator.pool.limits = SupportLimits(limits.max_tensor_bytes)
        found |= _examined(translator, dims, limits)
    contents = _contents(source.read().proto)
    return {"model": source.name, **contents, **found, "runs": not found["refused"]}


def _contents(model: onnx.ModelProto) -> dict[str, Any]:
    nodes = messages_in(model, onnx.NodeProto)
    operators = Counter(".".join(filter(None, (it.domain, it.op_type))) for it in nodes)
    weights = Counter[str]()
    for tensor in messages_in(model, onnx.TensorProto):
        data_type = type_name(tensor.data_type)
        bits = _BITS.get(data_type) or 8 * np.dtype(data_type).itemsize
        weights[data_type] += ceil_div(math.prod(tensor.dims) * bits, 8)
    stored = {it.name for it in model.graph.initializer}
    return {
        "inputs": _described(it for it in model.graph.input if it.name not in stored),
        "outputs": _described(model.graph.output),
        "operators": dict(operators.most_common()),
        "weight_bytes": dict(weights.most_common()),
    }


def _described(values: Iterable[onnx.ValueInfoProto]) -> dict[str, Any]:
    return {
        it.name: {
            "data_type": type_name(code)
            if (code := it.type.tensor_type.elem_type)
            else it.type.WhichOneof("value"),
            "shape": stated_shape(it),
        }
        for it in values
    }


def _examined(
    translator: Translator, dims: Mapping[str, int], limits: SupportLimits
) -> dict[str, Any]:
    check_dims(translator.inputs, dims)
    for length in SEQUENCE_LENGTHS:
        shapes = usual_shapes(translator.inputs, dims, length)
        outline = Outline(translator, () if limits.narrowed else ("scatter_reduce",))
        outline.explore(shapes)
        if outline.stages or outline.deciding or not outline.misfit:
            break
    else:
        assert outline.misfit
        raise translator.blame(outline.misfit, translator.described(shapes))
    refused = [line for it in outline.refusals for line in _lines(it)]
    refused += [line for it in outline.stages for line in beyond_limits(it.graph, limits)]
    return {
        "shapes": shapes,
        "stages": [_stage(it) for it in outline.stages if it.cuts or it.graph.nodes],
        "deciding_inputs": sorted(outline.deciding),
        "refused": refused,
        "unexamined": outline.misfit and f"with made-up values, {outline.misfit}",
        **({} if refused else _as_one_graph(translator, shapes)),
    }


def _stage(stage: Stage) -> dict[str, Any]:
    cuts = [{"op": it.cause.op, "label": it.cause.label, "reason": it.reason} for it in stage.cuts]
    return {"nodes": len(stage.graph.nodes), "cuts": cuts}


def _as_one_graph(translator: Translator, shapes: Mapping[str, Shape]) -> dict[str, Any]:
    try:
        translator.static_graph(shapes)
    except (NotSupportedError, OperationError, TypeError) as obstacle:
        return {"not_static_because": " ".join(str(obstacle).split())}
    return {"static": True}


def _lines(refusal: NotSupportedError) -> list[str]:
    """Without the heading, if it is a list."""
    first, *listed = str(refusal).split("\n  ")
    return listed or [first]
