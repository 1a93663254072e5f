"""Zeros in the padding that a product sums over, with no mask where they are there already.

A mask between a softmax and its product would keep the compiler from seeing attention.
"""

import math

from nnapi._api.operand import MLOperand
from nnapi._onnx.emitter import Emitter
from nnapi._onnx.operand import Operand, own
from nnapi._onnx.padding.call import masked
from nnapi._onnx.sizes import same, varies


def zeroed(b: Emitter, operand: MLOperand, axis: int) -> MLOperand:
    """The operand with zeros as the padding of an axis, or NaN in a row whose sum is NaN anyway.

    A mask goes before any views, so that heads are still seen to be repeated.
    """
    x = own(operand)
    if not varies(x.shape[axis]) or _is_zero_padded(b, x, axis):
        return x
    op, sources = x.made_by or ("", {})
    if op in ("cast", "expand", "identity", "reshape"):
        source = sources["input"]
        if (at := _axis_before(x, source, axis, op)) is not None:
            if (clean := zeroed(b, source, at)) is source:
                return x
            if op == "expand":
                return b.expand(clean, x.shape)
            return b.as_type(b.as_shape(clean, x.shape), x.data_type)
    return masked(b, x, [axis], 0)


def is_dequantized_with_zeros(b: Emitter, x: Operand, axis: int) -> bool:
    """Whether that axis's padding is codes for 0. A mask would hide the integer product."""
    op, sources = x.made_by or ("", {})
    if op == "reshape" and (at := _axis_before(x, sources["input"], axis, op)) is not None:
        return is_dequantized_with_zeros(b, sources["input"], at)
    return b.padded_with.get(x, x) is None


def _is_zero_padded(b: Emitter, x: Operand, axis: int) -> bool:
    if guarded := _without_nan(x):
        x = guarded
    at, size = b.zero_padded.get(x.value, (None, 0))
    return at == axis and same(size, x.shape[axis]) and size > 0  # a softmax of nothing is NaN


def _without_nan(x: Operand) -> Operand | None:
    """`p`, if the operand is `where(is_nan(p), 0, p)`."""
    op, sources = x.made_by or ("", {})
    if op != "where" or len(x.shape) != len((p := sources["false_value"]).shape):
        return None
    test, tested = sources["condition"].made_by or ("", {})
    fill = sources["true_value"].value.constant
    is_guard = test == "is_nan" and all(it is p for it in tested.values())
    return p if is_guard and fill and not fill.read().any() else None


def _axis_before(x: Operand, source: Operand, axis: int, op: str) -> int | None:
    """The axis of the source that became this one, whole and alone."""
    for at, size in enumerate(source.shape):
        if op == "expand":
            is_in_place = len(source.shape) - at == len(x.shape) - axis
        else:
            is_in_place = same(math.prod(source.shape[:at]), math.prod(x.shape[:axis]))
        if is_in_place and same(size, x.shape[axis]):
            return at
    return None
