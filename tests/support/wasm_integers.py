"""Operands and endings for the WASM backend's products of 8-bit codes."""

import numpy as np
from hypothesis import strategies as st

from support.wasm import endings, finish

byte_types = st.sampled_from(["uint8", "int8"])
# Whether the input is quantized from float32, and the type of the output or what else ends it.
forms = st.tuples(byte_types, st.booleans(), byte_types, st.one_of(byte_types, endings))


def scalar(case, rank, value, data_type="float32"):
    return case.given(np.full([1] * rank, value, data_type), constant=True)


def operands(case, x_shape, w_shape, form, w_codes=None):
    """Scales are powers of two, so that the oracle's result is the only right one."""
    x_type, is_float, w_type, _ = form
    builder, rank = case.builder, len(x_shape)
    x_coding = scalar(case, rank, 0.25), case.codes([1] * rank, x_type, constant=True)
    if is_float:
        x = case.given(case.integers(-600, 600, x_shape).astype(np.float32) / 8)
        codes = builder.quantize_linear(x, *x_coding)
    else:
        codes = case.codes(x_shape, x_type)
    by_column = [*[1] * (len(w_shape) - 1), w_shape[-1]]
    w = builder.dequantize_linear(
        case.codes(w_shape, w_type, constant=True) if w_codes is None else w_codes,
        case.given(np.float32(2.0 ** case.integers(-9, -6, by_column)), constant=True),
        case.codes(by_column, w_type, constant=True),
    )
    return builder.dequantize_linear(codes, *x_coding), w


def check(case, y, form, kernel):
    ending, rank = form[3], len(y.shape)
    if ending in ("uint8", "int8"):
        y = case.builder.quantize_linear(y, scalar(case, rank, 2), scalar(case, rank, 33, ending))
        case.check(y, kernel)
    else:
        case.check(finish(case, y, ending), kernel, rtol=2e-6, atol=1e-3 if ending else 0)
