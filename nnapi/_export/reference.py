"""Seeded inputs and the reference backend's outputs, against which index.html checks a device."""

import numpy as np

from nnapi._api.context import MLContext
from nnapi._api.graph import MLGraph
from nnapi._export.folder import FolderDraft
from nnapi._export.sizes import Size
from nnapi._graph.data_types import PACKED_TYPES, Array, Shape
from nnapi._graph.graph import Graph, Value
from nnapi._onnx.sample_inputs import seeded_inputs
from nnapi.backends.browser._wire import Json

_MOST_KEPT = 1 << 16  # elements of an output; a larger one is sampled evenly
_ALIGNMENT = 8


def write_reference(draft: FolderDraft, size: Size, context: MLContext) -> Json:
    static, graph = size.static, size.static.graph
    inputs = seeded_inputs(graph, {name: _in_javascript(*it) for name, it in static.inputs.items()})
    with MLGraph(context, graph) as compiled:
        fed = {name: inputs[name].astype(it.stored.data_type) for name, it in graph.inputs.items()}
        results = context.compute(compiled, fed)
    results = {name: graph.outputs[name].packed(array) for name, array in results.items()}
    data = bytearray()

    def add(array: Array) -> tuple[int, int]:
        data.extend(bytes(-len(data) % _ALIGNMENT))
        offset = len(data)
        data.extend(array.tobytes())
        return offset, array.size

    def add_output(name: str) -> tuple[int, int, int]:
        _, data_type = _in_javascript(*static.outputs[name])
        elements = results.get(name, np.empty(0)).reshape(-1).astype(data_type, copy=False)
        step = elements.size // _MOST_KEPT | 1  # odd, so that it does not keep to some columns
        return *add(elements[::step]), step

    return {
        "label": size.label,
        "tolerance": _tolerance(graph),
        "inputs": list(map(add, inputs.values())),
        "outputs": list(map(add_output, static.outputs)),
        "data": draft.store("reference.bin", data),
    }


def _in_javascript(shape: Shape, data_type: str) -> tuple[Shape, str]:
    """The array that holds such a tensor on a page."""
    if data_type in PACKED_TYPES:
        return Value(shape, data_type).stored.shape, "uint8"
    return shape, "float32" if data_type == "bfloat16" else data_type


def _tolerance(graph: Graph) -> float:
    """Where activations are rounded to a few bits, two right backends drift much further apart."""
    is_narrow = any(
        node.op == "quantize_linear" or node.may_quantize or node.outputs[0].data_type == "float16"
        for node in graph.nodes
    )
    return 5e-2 if is_narrow else 1e-3
