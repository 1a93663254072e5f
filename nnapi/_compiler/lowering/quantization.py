"""quantize_linear and dequantize_linear as maps. A 4-bit value's view is of its packed bytes."""

import numpy as np

from nnapi._compiler.expression import (
    Expression,
    apply,
    cast,
    codes_of,
    exact_type,
    literal,
    load,
    select,
)
from nnapi._compiler.lowering.emitter import (
    Operands,
    Result,
    Rule,
    StepEmitter,
    along,
    broadcast_shape,
)
from nnapi._compiler.view import Buffer, View
from nnapi._graph.constant import Constant
from nnapi._graph.data_types import PACKED_TYPES
from nnapi._graph.graph import Value

_NIBBLE_PLACES = Constant.of(np.array([1, 16], np.uint8))


def _unpacked(emitter: StepEmitter, view: View, value: Value) -> View:
    if value.data_type not in PACKED_TYPES:
        return view
    shifted = load(along(view, 0, 2)) / load(View.of(Buffer("uint8", 2, _NIBBLE_PLACES), (2,)))
    code = shifted - shifted / 16 * 16
    if value.data_type == "int4":
        code = cast(code, "int32")
        code = select(apply("lt", code, 8), code, code - 16)
    codes = emitter.store(code, View.new(PACKED_TYPES[value.data_type], (view.size, 2)))
    return View.of(codes.buffer, value.shape)


def _packed(emitter: StepEmitter, codes: Expression, value: Value) -> Expression:
    pairs = View.new("uint8", (value.nbytes, 2))
    nibbles = select(apply("lt", codes, 0), codes + 16, codes)
    emitter.store(nibbles, View.of(pairs.buffer, broadcast_shape(codes)))
    if value.size % 2:
        emitter.store(literal(0, "uint32"), View(pairs.buffer, (1,), (1,), value.size))
    return load(pairs.select(1, 0)) + load(pairs.select(1, 1)) * 16


def _in_blocks(emitter: StepEmitter, operands: Operands) -> list[Expression]:
    """Input, scale and zero point, with each axis split so that a block's scale broadcasts."""
    blocks = operands["scale"].shape
    loads = []
    for name, value in emitter.node.inputs.items():
        view = _unpacked(emitter, operands[name], value)
        split = [(count, size // count) for size, count in zip(view.shape, blocks, strict=True)]
        loads.append(load(emitter.reshape(view, [size for pair in split for size in pair])))
    return loads


def _quantize(emitter: StepEmitter, operands: Operands) -> Result:
    x, scale, zero_point = _in_blocks(emitter, operands)
    (output,) = emitter.node.outputs
    if output.data_type in ("int8", "uint8"):
        arguments = (x, scale, zero_point)
        return Expression("quantize", zero_point.data_type, arguments, output.data_type)
    codes = codes_of(x, scale, zero_point, output.data_type)
    return _packed(emitter, codes, output) if output.data_type in PACKED_TYPES else codes


def _dequantize(emitter: StepEmitter, operands: Operands) -> Result:
    x, scale, zero_point = _in_blocks(emitter, operands)
    exact = exact_type(emitter.node.inputs["input"].data_type)
    return cast(cast(x, exact) - cast(zero_point, exact), "float32") * scale


RULES: dict[str, Rule] = {"quantize_linear": _quantize, "dequantize_linear": _dequantize}
