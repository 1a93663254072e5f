"""Seeded inputs and the reference backend's outputs, against which index.html checks a device."""

import numpy as np

from nnapi._api.context import MLContext
from nnapi._api.graph import MLGraph
from nnapi._export.folder import Draft
from nnapi._export.sizes import Size
from nnapi._graph.data_types import Array
from nnapi._graph.graph import Graph
from nnapi._onnx.sample_inputs import seeded_inputs
from nnapi.backends.browser._wire import Json

_MOST_KEPT = 1 << 16  # elements of an output; a larger one is sampled evenly
_ALIGNMENT = 8


def write_reference(draft: Draft, size: Size, context: MLContext) -> Json:
    static, graph = size.static, size.static.graph
    inputs = seeded_inputs(graph, static.inputs)
    with MLGraph(context, graph) as compiled:
        fed = {name: inputs[name].astype(it.data_type) for name, it in graph.inputs.items()}
        results = context.compute(compiled, fed)
    data = bytearray()

    def add(array: Array, data_type: str) -> tuple[int, int]:
        data.extend(bytes(-len(data) % _ALIGNMENT))
        offset = len(data)
        data.extend(array.astype("float32" if data_type == "bfloat16" else data_type).tobytes())
        return offset, array.size

    def add_output(name: str, data_type: str) -> tuple[int, int, int]:
        elements = results.get(name, np.empty(0)).reshape(-1)
        step = elements.size // _MOST_KEPT | 1  # odd, so that it does not keep to some columns
        return *add(elements[::step], data_type), step

    return {
        "label": size.label,
        "tolerance": _tolerance(graph),
        "inputs": [add(inputs[name], kind) for name, (_, kind) in static.inputs.items()],
        "outputs": [add_output(name, kind) for name, (_, kind) in static.outputs.items()],
        "data": draft.store("reference.bin", data),
    }


def _tolerance(graph: Graph) -> float:
    """Where activations are rounded to a few bits, two right backends drift much further apart."""
    is_narrow = any(
        node.op == "quantize_linear" or node.outputs[0].data_type == "float16"
        for node in graph.nodes
    )
    return 5e-2 if is_narrow else 1e-3
