"""Graphs whose tensors are padded, so that one build serves many sizes.

Each WebNN operator has a rule that gives, on the valid part of its padded operands, exactly what it
would give unpadded. Where there is no rule, the sizes are pinned: the graph is for them alone.
"""

import math
from collections.abc import Collection, Mapping
from typing import Any

from nnapi._api.operand import MLOperand
from nnapi._onnx.constants import ConstantPool
from nnapi._onnx.emitter import Emitter
from nnapi._onnx.operand import Operand, own
from nnapi._onnx.padding import arithmetic, indexing, movement, windows
from nnapi._onnx.padding.call import PaddedCall, Rule
from nnapi._onnx.sizes import Unknowns, varies

_RULES: dict[str, Rule] = arithmetic.RULES | indexing.RULES | movement.RULES | windows.RULES
_VIEWS = ("expand", "reshape", "slice", "split", "transpose")
_PRODUCTS_PER_ELEMENT = 16  # multiply-adds that take as long as one element of a map
_RECURRENT_STEP = 65_536  # in elements: each step is several kernels, and is built separately


class PaddingEmitter(Emitter):
    """It also adds up the graph's `work`, as a function of the unknown sizes."""

    def __init__(self, pool: ConstantPool, extensions: Collection[str], *, is_whole: bool) -> None:
        super().__init__(pool, extensions, is_whole=is_whole)
        self.unknowns = Unknowns()
        self._is_in_rule = False

    def _add_node(
        self, op: str, label: str, operands: Mapping[str, Any], options: Mapping[str, Any]
    ) -> list[MLOperand]:
        if not self.unknowns.atoms:
            return super()._add_node(op, label, operands, options)
        was_in_rule = self._is_in_rule
        if any(varies(*it.shape) for it in operands.values()) or any(map(_vary, options.values())):
            self._is_in_rule = True
            try:
                call = PaddedCall(self, op, dict(operands), dict(options))
                results = [own(it) for it in _RULES.get(op, PaddedCall.pinned)(call)]
            finally:
                self._is_in_rule = was_in_rule
            outputs: list[MLOperand] = [
                Operand(self, it.value, it.shape, (op, operands)) for it in results
            ]
        else:
            outputs = super()._add_node(op, label, operands, options)
        if not was_in_rule and op not in _VIEWS:
            self.work += _work(op, operands, outputs[0])
        return outputs


def _vary(option: object) -> bool:
    return varies(*option) if isinstance(option, list | tuple) else varies(option)


def _work(op: str, operands: Mapping[str, MLOperand], output: MLOperand) -> int:
    first, count = next(iter(operands.values())), math.prod(output.shape)
    if op in ("matmul", "gemm"):
        return count * (first.shape[-1] // _PRODUCTS_PER_ELEMENT + 1)
    if op in ("conv2d", "conv_transpose2d"):
        count = count if op == "conv2d" else math.prod(first.shape)
        return count * (math.prod(operands["filter"].shape[1:]) // _PRODUCTS_PER_ELEMENT + 1)
    if op in ("gru", "lstm"):
        return first.shape[0] * _RECURRENT_STEP
    return math.prod(first.shape) if op.startswith(("reduce", "arg")) else count
