"""Constant folding whose results all the graphs of a context share.

ONNX Runtime folds within each session, so every input shape would hold its own widened or
dequantized copy of a model's weights.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from nnapi._graph.constant import Constant
from nnapi._graph.data_types import DATA_TYPES, Array
from nnapi._graph.graph import Value
from nnapi.backends.onnxruntime._export import Translated, needed_steps
from nnapi.backends.onnxruntime._export.draft import Step, Symbol

_SMALLEST_WEIGHT = 4096  # elements: below this, a session's own copy costs less than sharing one
_MOST_TERMS = 256  # keys nest, so this bounds their depth and the time to compare them


class _Formula(NamedTuple):
    """How a tensor follows from constants."""

    key: Hashable
    terms: int
    reads_weights: bool


def derived_weights(translated: Translated) -> dict[Symbol, Hashable]:
    """The tensors that can be folded, each with a cache key that is the same in every graph.

    These depend only on constants, at least one of them large, and feed a step that is not folded.
    """
    formulas: dict[Symbol, _Formula] = {}
    read: dict[Symbol, Hashable] = {}
    outputs = set(translated.outputs.values())
    for step in translated.steps:
        given = [it for it in step.inputs if it]
        formulas |= {it: _constant(it.constant) for it in given if it.constant}
        parts = [formulas[it] for it in given if it in formulas]
        terms = 1 + sum(part.terms for part in parts)
        if len(parts) == len(given) and terms <= _MOST_TERMS and outputs.isdisjoint(step.outputs):
            key = _signature(step), *(part.key for part in parts)
            reads_weights = any(part.reads_weights for part in parts)
            for index, tensor in enumerate(step.outputs):
                formulas[tensor] = _Formula((key, index), terms, reads_weights)
        else:
            read |= {
                it: formulas[it].key
                for it in given
                if it.maker and it.data_type in DATA_TYPES and it in formulas
                if formulas[it].reads_weights
            }
    return read


def _constant(value: Value) -> _Formula:
    assert value.constant is not None
    is_weight = value.size >= _SMALLEST_WEIGHT
    # Small constants, such as shapes and axes, are made anew for each graph.
    identity = value.constant.key if is_weight else value.constant.read().tobytes()
    return _Formula((identity, value.data_type, value.shape), 1, is_weight)


def _signature(step: Step) -> Hashable:
    return step.op, repr(step.attributes), len(step.outputs), tuple(map(bool, step.inputs))


def computing(translated: Translated, tensors: Sequence[Symbol]) -> Translated:
    """The part of the graph that gives those derived weights."""
    outputs = {f"weight{index}": tensor for index, tensor in enumerate(tensors)}
    return Translated({}, needed_steps(translated.steps, set(tensors)), outputs)


def folded(
    translated: Translated, keys: Mapping[Symbol, Hashable], arrays: Mapping[Hashable, Array]
) -> Translated:
    """The graph with those derived weights as constants."""

    def constant(tensor: Symbol, key: Hashable) -> Symbol:
        array = arrays[key]
        value = Value(array.shape, tensor.data_type, Constant(key, lambda: array))
        return Symbol(tensor.draft, tensor.data_type, value)

    constants = {tensor: constant(tensor, key) for tensor, key in keys.items()}
    steps = [
        step._replace(inputs=tuple([it and constants.get(it, it) for it in step.inputs]))
        for step in translated.steps
    ]
    return translated._replace(steps=needed_steps(steps, set(translated.outputs.values())))
