"""quantize_linear and dequantize_linear as maps. A 4-bit value's view is of its packed bytes."""

import numpy as np

from nnapi._compiler.expression import Expression, apply, cast, clamp, literal, load, select
from nnapi._compiler.lowering.emitter import Emitter, Operands, Result, Rule, along, broadcast_shape
from nnapi._compiler.view import Buffer, View
from nnapi._graph.constant import Constant
from nnapi._graph.data_types import PACKED_TYPES, integer_range
from nnapi._graph.graph import Value

_NIBBLE_PLACES = Constant.of(np.array([1, 16], np.uint8))


def _unpacked(emitter: Emitter, view: View, value: Value) -> View:
    if value.data_type not in PACKED_TYPES:
        return view
    shifted = load(along(view, 0, 2)) / load(View.of(Buffer("uint8", 2, _NIBBLE_PLACES), (2,)))
    code = cast(shifted - shifted / 16 * 16, "int32")
    if value.data_type == "int4":
        code = select(apply("lt", code, 8), code, code - 16)
    codes = emitter.store(code, View.new("int8", (view.size, 2)))
    return View.of(codes.buffer, value.shape)


def _packed(emitter: Emitter, codes: Expression, value: Value) -> Expression:
    pairs = View.new("uint8", (value.nbytes, 2))
    nibbles = select(apply("lt", codes, 0), codes + 16, codes)
    emitter.store(nibbles, View.of(pairs.buffer, broadcast_shape(codes)))
    if value.size % 2:
        emitter.store(literal(0, "uint32"), View(pairs.buffer, (1,), (1,), value.size))
    return load(pairs.select(1, 0)) + load(pairs.select(1, 1)) * 16


def _in_blocks(emitter: Emitter, operands: Operands) -> list[Expression]:
    """Input, scale and zero point, with each axis split so that a block's scale broadcasts."""
    blocks = operands["scale"].shape
    loads = []
    for name, value in emitter.node.inputs.items():
        view = _unpacked(emitter, operands[name], value)
        split = [(count, size // count) for size, count in zip(view.shape, blocks, strict=True)]
        loads.append(load(emitter.reshape(view, [size for pair in split for size in pair])))
    return loads


def _exact_type(quantized_type: str) -> str:
    """A type that holds any sum or difference of two quantized values."""
    return "int64" if quantized_type in ("int32", "uint32") else "int32"


def _quantize(emitter: Emitter, operands: Operands) -> Result:
    x, scale, zero_point = _in_blocks(emitter, operands)
    (output,) = emitter.node.outputs
    exact, (low, high) = _exact_type(output.data_type), integer_range(output.data_type)
    reach = 2 * (high - low + 1)  # far enough to saturate, near enough that the sum cannot wrap
    steps = cast(clamp(apply("round_even", x / scale), -reach, reach), exact)
    codes = clamp(steps + cast(zero_point, exact), low, high)
    return _packed(emitter, codes, output) if output.data_type in PACKED_TYPES else codes


def _dequantize(emitter: Emitter, operands: Operands) -> Result:
    x, scale, zero_point = _in_blocks(emitter, operands)
    exact = _exact_type(emitter.node.inputs["input"].data_type)
    return cast(cast(x, exact) - cast(zero_point, exact), "float32") * scale


RULES: dict[str, Rule] = {"quantize_linear": _quantize, "dequantize_linear": _dequantize}
