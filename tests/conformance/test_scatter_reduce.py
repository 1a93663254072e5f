"""The one node that is not WebNN's, which the ONNX importer records."""

import numpy as np
import pytest

from nnapi._api.graph import MLGraph
from nnapi._graph.graph import Graph, Value
from nnapi._graph.validation import make_node
from support.interpreter import interpreter_context
from support.oracle_backend import oracle_context

INPUTS = {
    "input": [[1, 2], [3, 4], [5, 6]],
    "indices": [2, 0, -1, 7],
    "updates": [[2, -1], [4, 0], [3, 9], [-1, 2]],
}
RESULTS = {
    "add": [[5, 2], [3, 4], [9, 16]],
    "mul": [[4, 0], [3, 4], [-30, -108]],
    "max": [[4, 2], [3, 4], [5, 9]],
    "min": [[1, 0], [3, 4], [-1, -1]],
}


def results(context, data_type):
    values = {
        name: Value(np.shape(data), "int64" if name == "indices" else data_type)
        for name, data in INPUTS.items()
    }
    nodes = {name: make_node("scatter_reduce", values, {"reduction": name}) for name in RESULTS}
    outputs = {name: node.outputs[0] for name, node in nodes.items()}
    graph = MLGraph(context, Graph(values, tuple(nodes.values()), outputs))
    return {name: array.tolist() for name, array in context.compute(graph, INPUTS).items()}


def test_each_backend_combines_repeated_and_clamped_indices(backend_context):
    assert results(backend_context, "float32") == RESULTS


@pytest.mark.parametrize("open_context", [oracle_context, interpreter_context])
def test_the_oracle_and_the_interpreter_do_too(open_context):
    assert results(open_context(), "int32") == RESULTS
