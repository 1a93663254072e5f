"""The operands of a quantized product, in the one layout that kernels meet."""

import math
from typing import NamedTuple

from nnapi._compiler.view import View
from nnapi._graph.data_types import Shape

BLOCK_MULTIPLE = 16


class Quantized(NamedTuple):
    """Constant weights that stay in their own width.

        w[k, n] = (code[n, k] - zero_points[n, k // block]) * scales[n, k // block]

    Codes of 8 bits are int8. Those of 4 and 2 bits are unsigned and packed along `k` in uint8,
    lowest bits first. A block is a multiple of 16 codes, or the whole of an int8 row.
    """

    shape: Shape  # that a view in its place would have: `n` last, and `k` in the axes before it
    bits: int
    codes: View  # [n, k * bits / 8], strided
    scales: View  # [n, k / block], strided and maybe broadcast; float32 or float16
    zero_points: View | int  # like the scales, one a byte in the codes' type; or one for all

    @property
    def block(self) -> int:
        return math.prod(self.shape[:-1]) // self.scales.shape[1]

    @property
    def views(self) -> tuple[View, ...]:
        return tuple([part for part in self if isinstance(part, View)])


class Quantization(NamedTuple):
    """How a product's input is coded: `x = (code - zero_point) * scale`.

    An input of `data_type` holds the codes. A float32 one is quantized as it is read, to exactly
    `saturate(round_even(input / scale) + zero_point)`; NaN gives the zero point.
    """

    data_type: str  # int8 or uint8
    parameters: View  # float32 [2], the scale and the zero point; constant, or from `FitRange`
