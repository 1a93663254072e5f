"""WebNN in plain NumPy: float64 for floats, and exact for integers.

It judges the backends, so it shares no code with them or with the compiler. Its 4-bit tensors are
unpacked.
"""

from collections.abc import Callable, Mapping

import numpy as np

from nnapi._graph.data_types import FLOAT_TYPES, Array, numpy_type
from nnapi._graph.graph import Graph, Node, Value
from nnapi._oracle import elementwise, movement, recurrent, reductions, windows

# Each takes the node and its operands by name, and gives an array or a list of them.
FORMULAS: dict[str, Callable[..., Array | list[Array]]] = {
    **elementwise.FORMULAS,
    **movement.FORMULAS,
    **recurrent.FORMULAS,
    **reductions.FORMULAS,
    **windows.FORMULAS,
}


def evaluate_node(node: Node, operands: Mapping[str, Array]) -> list[Array]:
    """The node's outputs. Floats may come in any width, and leave unrounded, in float64."""
    with np.errstate(all="ignore"):
        widened = {name: _widened(operands[name], value) for name, value in node.inputs.items()}
        result = FORMULAS[node.op](node, **widened)
        results = result if isinstance(result, list) else [result]
        return [_widened(*pair) for pair in zip(results, node.outputs, strict=True)]


def evaluate(
    graph: Graph, inputs: Mapping[str, Array], *, round_outputs: bool = True
) -> dict[str, Array]:
    """The graph's outputs. What passes from one node to another is rounded to its type."""
    arrays = {value: inputs[name] for name, value in graph.inputs.items()}

    def rounded(value: Value) -> Array:
        with np.errstate(over="ignore"):
            array = value.unpacked(value.constant.read()) if value.constant else arrays[value]
            return np.asarray(array, numpy_type(value.data_type))

    for node in graph.nodes:
        operands = {name: rounded(value) for name, value in node.inputs.items()}
        arrays.update(zip(node.outputs, evaluate_node(node, operands), strict=True))
    read = rounded if round_outputs else arrays.__getitem__
    return {name: read(value) for name, value in graph.outputs.items()}


def _widened(array: Array, value: Value) -> Array:
    data_type = "float64" if value.data_type in FLOAT_TYPES else numpy_type(value.data_type)
    return np.asarray(array).astype(data_type, copy=False)
