"""For each operator, how to draw a call that takes a given value as its main operand."""

from collections.abc import Callable

import numpy as np

from nnapi._fuzz import layers
from nnapi._fuzz.draft import GraphDraft
from nnapi._graph.data_types import DATA_TYPES, FLOAT_TYPES, integer_range
from nnapi._graph.graph import Value
from nnapi._graph.operators import OPERATORS, elementwise, reductions
from nnapi._graph.operators.movement import with_size

Recipe = Callable[[GraphDraft, str, Value], Value]

_QUANTIZED_TYPES = ("int8", "uint8", "int8", "uint8", "int32", "uint32", "int4", "uint4")


def _axis(draft: GraphDraft, x: Value) -> int:
    return x.rank - 1 if draft.chance() else draft.between(0, x.rank - 1)


def _elementwise(draft: GraphDraft, op: str, x: Value) -> Value:
    operator = OPERATORS[op]
    operands = [x]
    if len(operator.operands) == 2:
        operands.append(draft.operand(draft.broadcastable(x.shape), x.data_type))
        draft.random.shuffle(operands)
    options = {name: draft.factor() for name in operator.options}
    return draft.add(op, dict(zip(operator.operands, operands, strict=True)), **options)


def _positive_domain(draft: GraphDraft, op: str, x: Value) -> Value:
    if x.data_type in FLOAT_TYPES and draft.chance(0.8):
        x = draft.add(draft.pick("abs", "sigmoid", "softplus"), {"input": x})
    return (_reduction if op in reductions.OPERATORS else _elementwise)(draft, op, x)


def _pow(draft: GraphDraft, op: str, x: Value) -> Value:
    if draft.chance():
        return _positive_domain(draft, op, x)
    exponent = draft.pick(2, 2, 3, 1, 0, *((0.5, -1, -0.5) if x.data_type in FLOAT_TYPES else ()))
    return draft.add(op, {"a": x, "b": draft.parameter(np.array(exponent, x.data_type))})


def _clamp(draft: GraphDraft, op: str, x: Value) -> Value:
    low, high = draft.pick((0, 6), (-1, 1), (None, 0.5), (0.25, None), (None, None), (2, 50))
    return draft.add(op, {"input": x}, min_value=low, max_value=high)


def _cast(draft: GraphDraft, op: str, x: Value) -> Value:
    return draft.add(op, {"input": x}, data_type=draft.pick(*DATA_TYPES, *FLOAT_TYPES))


def _where(draft: GraphDraft, op: str, x: Value) -> Value:
    branches = [x, draft.operand(draft.broadcastable(x.shape), x.data_type)]
    draft.random.shuffle(branches)
    if draft.chance():
        condition = _elementwise(draft, "greater", x)
    else:
        condition = draft.parameter(draft.integers(draft.broadcastable(x.shape), "uint8", 0, 2))
    names = OPERATORS[op].operands
    return draft.add(op, dict(zip(names, (condition, *branches), strict=True)))


def _quantization(draft: GraphDraft, op: str, x: Value) -> Value:
    blocks = tuple([draft.pick(1, 1, 1, size, draft.regrouped(size, 2)[0]) for size in x.shape])
    quantizes = op == "quantize_linear"
    float_type = x.data_type if quantizes else draft.pick("float32", *FLOAT_TYPES)
    integer_type = draft.pick(*_QUANTIZED_TYPES) if quantizes else x.data_type
    scale = draft.parameter(draft.positive(blocks, float_type, 0.05))
    highest = min(integer_range(integer_type)[1], 100)
    zero_point = draft.parameter(draft.integers(blocks, integer_type, 0, highest), integer_type)
    return draft.add(op, {"input": x, "scale": scale, "zero_point": zero_point})


def _reduction(draft: GraphDraft, op: str, x: Value) -> Value:
    return draft.add(op, {"input": x}, axes=draft.axes(x.rank), keep_dimensions=draft.chance(0.7))


def _along_axis(draft: GraphDraft, op: str, x: Value) -> Value:
    flags = {name: draft.chance() for name in ("keep_dimensions", "exclusive", "reversed")}
    data_type = draft.pick("int32", "int64")
    return draft.add(op, {"input": x}, axis=_axis(draft, x), output_data_type=data_type, **flags)


def _normalization(draft: GraphDraft, op: str, x: Value) -> Value:
    layout = draft.pick("nchw", "nhwc")
    axes = {
        "batch_normalization": (draft.pick(1, x.rank - 1, 0) % max(x.rank, 1),),
        "instance_normalization": (layout.index("c"),),
        "layer_normalization": draft.pick(tuple(range(x.rank))[-1:], draft.axes(x.rank)),
    }[op]
    shape = tuple([x.shape[axis] for axis in axes])
    inputs = {"input": x}
    if op == "batch_normalization":
        inputs["mean"] = draft.operand(shape, x.data_type)
        inputs["variance"] = draft.parameter(draft.positive(shape, x.data_type))
    inputs |= draft.optional(x.data_type, scale=shape, bias=shape)
    options = {"axis": next(iter(axes), 0), "axes": axes, "layout": layout}
    return draft.add(op, inputs, epsilon=draft.pick(1e-5, 1e-3), **options)


def _concat(draft: GraphDraft, op: str, x: Value) -> Value:
    axis = _axis(draft, x)
    parts = [x]
    for _ in range(draft.pick(0, 1, 1, 1, 2, 3, 9)):
        shape = draft.pick(x.shape, with_size(x.shape, axis, draft.size(9)))
        parts.insert(draft.between(0, len(parts)), draft.operand(shape, x.data_type))
    return draft.add(op, {f"inputs{number}": it for number, it in enumerate(parts)}, axis=axis)


def _split(draft: GraphDraft, op: str, x: Value) -> Value:
    axis = _axis(draft, x)
    length = x.shape[axis]
    cuts = sorted(draft.shuffled(range(1, length))[: draft.between(1, 3)])
    return draft.add(op, {"input": x}, axis=axis, splits=np.diff([0, *cuts, length]))


def _slice(draft: GraphDraft, op: str, x: Value) -> Value:
    starts = [draft.pick(0, draft.between(0, size // 2)) for size in x.shape]
    room = [size - start for size, start in zip(x.shape, starts, strict=True)]
    sizes = [draft.pick(most, draft.between(1, most)) for most in room]
    strides = [draft.pick(1, 1, 1, 2, 3) for _ in x.shape]
    return draft.add(op, {"input": x}, starts=starts, sizes=sizes, strides=strides)


def _pad(draft: GraphDraft, op: str, x: Value) -> Value:
    mode = draft.pick("constant", "constant", "edge", "reflection")
    rooms = [size - 1 if mode == "reflection" else 3 for size in x.shape]
    before, after = ([min(draft.pick(0, 0, 1, 2, 3), room) for room in rooms] for _ in "ba")
    options = {"beginning_padding": before, "ending_padding": after, "mode": mode}
    return draft.add(op, {"input": x}, value=draft.pick(0, 0, 1.5, -7), **options)


def _expand(draft: GraphDraft, op: str, x: Value) -> Value:
    grown = (*(1,) * draft.between(0, 1), *x.shape)
    return draft.add(op, {"input": x}, new_shape=[draft.size(9) if n == 1 else n for n in grown])


def _options(draw: Callable[[GraphDraft, Value], dict[str, object]]) -> Recipe:
    return lambda draft, op, x: draft.add(op, {"input": x}, **draw(draft, x))


def _indexing(draft: GraphDraft, op: str, x: Value) -> Value:
    axis = _axis(draft, x)
    if op.endswith("nd"):
        depth = draft.between(1, x.rank)
        shape = (*(draft.size(7) for _ in range(draft.between(0, 2))), depth)
        length, gathered = max(x.shape[:depth]), (*shape[:-1], *x.shape[depth:])
    elif op.endswith("elements"):
        gathered = shape = with_size(x.shape, axis, draft.size(17))
        length = x.shape[axis]
    else:
        shape, length = tuple([draft.size(7) for _ in range(draft.between(0, 2))]), x.shape[axis]
    index_type = draft.pick("int32", "uint32", "int64")
    reach = length + draft.pick(-1, -1, 2)  # indices out of range are clamped
    indices = draft.integers(shape, index_type, 0 if index_type == "uint32" else -reach, reach)
    inputs = {"input": x, "indices": draft.parameter(indices)}
    if op.startswith("scatter"):
        inputs["updates"] = draft.operand(gathered, x.data_type)
    return draft.add(op, inputs, axis=axis)


def _named(prefix: str = "", suffix: str = "") -> list[str]:
    return [op for op in OPERATORS if op.startswith(prefix) and op.endswith(suffix)]


RECIPES: dict[str, Recipe] = {
    **dict.fromkeys(elementwise.OPERATORS, _elementwise),
    **dict.fromkeys(_named("reduce_"), _reduction),
    **dict.fromkeys(("log", "sqrt", "reduce_log_sum"), _positive_domain),
    **dict.fromkeys(_named(suffix="quantize_linear"), _quantization),
    **dict.fromkeys(("arg_max", "arg_min", "cumulative_sum", "softmax"), _along_axis),
    **dict.fromkeys(_named(suffix="_normalization"), _normalization),
    **dict.fromkeys(_named("gather") + _named("scatter"), _indexing),
    **dict.fromkeys(_named("gru") + _named("lstm"), layers.recurrent),
    **dict.fromkeys(_named("conv"), layers.convolution),
    **dict.fromkeys(_named(suffix="_pool2d"), layers.pool),
    "cast": _cast,
    "clamp": _clamp,
    "concat": _concat,
    "expand": _expand,
    "gemm": layers.gemm,
    "matmul": layers.matmul,
    "pad": _pad,
    "pow": _pow,
    "resample2d": layers.resample,
    "slice": _slice,
    "split": _split,
    "where": _where,
    "reshape": _options(
        lambda draft, x: {"new_shape": draft.regrouped(x.size, draft.between(0, 6))}
    ),
    "reverse": _options(lambda draft, x: {"axes": draft.axes(x.rank)}),
    "tile": _options(lambda draft, x: {"repetitions": [draft.pick(1, 1, 2, 3) for _ in x.shape]}),
    "transpose": _options(lambda draft, x: {"permutation": draft.shuffled(range(x.rank))}),
    "triangular": _options(
        lambda draft, x: {"upper": draft.chance(), "diagonal": draft.between(-3, 3)}
    ),
}
