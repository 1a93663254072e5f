"""From WebNN nodes to ONNX nodes, one family of operators a module.

A translation takes the node and its operands by name. float16 operands reach it as float32, and
what it returns is cast to the types of the node's outputs. It uses only operators and types that
WebNN can express, so that a saved model loads again.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from nnapi._graph.data_types import PACKED_TYPES
from nnapi._graph.graph import Graph, Value
from nnapi.backends.onnxruntime._export import (
    conversions,
    elementwise,
    indexing,
    movement,
    normalizations,
    pools,
    products,
    recurrent,
    reductions,
)
from nnapi.backends.onnxruntime._export.draft import ModelDraft, Step, Symbol

TRANSLATIONS: dict[str, Callable[..., Symbol | Sequence[Symbol]]] = {
    **conversions.TRANSLATIONS,
    **elementwise.TRANSLATIONS,
    **indexing.TRANSLATIONS,
    **movement.TRANSLATIONS,
    **normalizations.TRANSLATIONS,
    **pools.TRANSLATIONS,
    **products.TRANSLATIONS,
    **recurrent.TRANSLATIONS,
    **reductions.TRANSLATIONS,
}
_KEEP_FLOAT16 = {
    *indexing.TRANSLATIONS,
    *("concat", "expand", "identity", "reshape", "reverse", "slice", "split", "transpose"),
}


class Translated(NamedTuple):
    inputs: dict[str, Symbol]
    steps: list[Step]
    outputs: dict[str, Symbol]  # each made by a step, and under one name only


def translate(graph: Graph) -> Translated:
    draft = ModelDraft()
    tensors = {value: Symbol(draft, value.data_type) for value in graph.inputs.values()}

    def operand(op: str, value: Value) -> Symbol:
        if value not in tensors:
            tensors[value] = Symbol(draft, value.data_type, constant=value)
        widens = value.data_type == "float16" and op not in _KEEP_FLOAT16
        return tensors[value].cast("float32") if widens else tensors[value]

    for draft.node_index, node in enumerate(graph.nodes):
        operands = {name: operand(node.op, value) for name, value in node.inputs.items()}
        result = TRANSLATIONS[node.op](node, **operands)
        results = [result] if isinstance(result, Symbol) else result
        for value, tensor in zip(node.outputs, results, strict=True):
            tensors[value] = tensor.cast(value.data_type)

    named: dict[Symbol, str] = {}
    for name, value in graph.outputs.items():
        tensor = tensors[value]
        named[tensor if tensor.maker and tensor not in named else _copy(tensor)] = name
    inputs = {name: tensors[value] for name, value in graph.inputs.items()}
    steps = needed_steps(draft.steps, set(named))
    return Translated(inputs, steps, {name: tensor for tensor, name in named.items()})


def _copy(tensor: Symbol) -> Symbol:
    if tensor.data_type in PACKED_TYPES:  # ONNX Runtime's Identity has no 4-bit kernel
        return tensor.cast("float32").cast(tensor.data_type)
    return tensor.apply("Identity")


def needed_steps(steps: Sequence[Step], needed: set[Symbol]) -> list[Step]:
    kept = []
    for step in reversed(steps):
        if not needed.isdisjoint(step.outputs):
            kept.append(step)
            needed.update(filter(None, step.inputs))
    return kept[::-1]
