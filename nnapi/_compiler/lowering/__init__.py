"""Rewrites each node as steps. A value is a strided view, so most data movement emits nothing."""

from nnapi._compiler.expression import Expression, load
from nnapi._compiler.lowering import (
    elementwise,
    indexing,
    matrices,
    movement,
    quantization,
    recurrent,
    reductions,
    windows,
)
from nnapi._compiler.lowering.emitter import Emitter, Result, Rule
from nnapi._compiler.program import Program
from nnapi._compiler.view import Buffer, View
from nnapi._graph.graph import Graph, Node, Value

_FAMILIES = (
    elementwise,
    indexing,
    matrices,
    movement,
    quantization,
    recurrent,
    reductions,
    windows,
)
RULES: dict[str, Rule] = {op: rule for family in _FAMILIES for op, rule in family.RULES.items()}


def lower(graph: Graph) -> Program:
    emitter = Emitter()
    views = {value: _view_of(value) for value in graph.inputs.values()}
    inputs = {name: views[value].buffer for name, value in graph.inputs.items()}
    producers: dict[Value, Node] = {}
    for node in graph.nodes:
        for value in node.inputs.values():
            if value not in views:
                views[value] = _view_of(value)
        emitter.nodes = (node,)
        result = RULES[node.op](emitter, {name: views[v] for name, v in node.inputs.items()})
        results = result if isinstance(result, list) else [result]
        for value, each in zip(node.outputs, results, strict=True):
            views[value] = _as_value(emitter, each, value.stored)
            producers[value] = node

    outputs = {}
    taken = set(inputs.values())
    for name, value in graph.outputs.items():
        view = views[value]
        if not view.is_whole or view.is_constant or view.buffer in taken:
            emitter.nodes = (producers[value],)
            view = emitter.store(load(view), _view_of(value))
        outputs[name] = view.buffer
        taken.add(view.buffer)
    return Program(inputs, tuple(emitter.steps), outputs)


def _view_of(value: Value) -> View:
    stored = value.stored
    return View.of(Buffer(stored.data_type, stored.size, stored.constant), stored.shape)


def _as_value(emitter: Emitter, result: Result, value: Value) -> View:
    if isinstance(result, Expression):
        result = emitter.map(result, value.data_type)
    elif result.data_type != value.data_type:
        result = emitter.map(load(result), value.data_type)
    return emitter.reshape(result, value.shape)
