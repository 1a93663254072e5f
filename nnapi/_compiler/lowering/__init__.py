"""Rewrites each node as steps. A value is a strided view, so most data movement emits nothing."""

from collections.abc import Hashable, Sequence

from nnapi._compiler.expression import Expression, load, narrow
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
from nnapi._compiler.lowering.emitter import Result, Rule, StepEmitter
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
    emitter = StepEmitter()
    views = {value: _view_of(value) for value in graph.inputs.values()}
    inputs = {name: views[value].buffer for name, value in graph.inputs.items()}
    producers: dict[Value, Node] = {}
    shown = set(graph.outputs.values())
    # Equal constants share a buffer, and equal calls a result: exporters repeat a mask each layer.
    constants: dict[Hashable, Buffer] = {}
    calls: dict[Hashable, Sequence[Result]] = {}
    for node in graph.nodes:
        for value in node.inputs.values():
            if value not in views:
                view = _view_of(value)
                views[value] = view._replace(buffer=constants.setdefault(_key(view), view.buffer))
        emitter.nodes = (node,)
        operands = {name: views[value] for name, value in node.inputs.items()}
        kinds = [(value.shape, value.data_type) for value in (*node.inputs.values(), *node.outputs)]
        call = (node.op, repr(node.options), node.may_quantize, *operands.items(), *kinds)
        if call not in calls:
            result = RULES[node.op](emitter, operands)
            calls[call] = result if isinstance(result, list) else [result]
        for value, each in zip(node.outputs, calls[call], strict=True):
            views[value] = _as_value(emitter, each, value.stored, is_shown=value in shown)
            producers[value] = node
        calls[call] = [views[value] for value in node.outputs]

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


def _key(view: View) -> Hashable:
    contents = view.array().tobytes() if view.size == 1 else view.constant_key[0]
    return contents, view.data_type, view.size


def _as_value(emitter: StepEmitter, result: Result, value: Value, *, is_shown: bool) -> View:
    """A rule's result in the value's shape and type. What kernels make of float16 stays wide."""
    sources = result.loads() if isinstance(result, Expression) else [result]
    is_wide = any(view.data_type == "float32" and not view.is_constant for view in sources)
    if value.data_type == "float16" and is_wide and not is_shown:
        if isinstance(result, Expression):
            result = emitter.map(narrow(result, "float16"))
        result = emitter.hold_as_float16(result)
    elif isinstance(result, Expression):
        result = emitter.map(result, value.data_type)
    elif result.data_type != value.data_type:
        result = emitter.map(load(result), value.data_type)
    return emitter.reshape(result, value.shape)
