"""The operators of ONNX Runtime's domain, `com.microsoft`, as its CPU provider computes them."""

from nnapi._onnx.converters.microsoft import (  # noqa: F401
    attention,
    blocks,
    dynamic,
    fused,
    group_query,
    normalization,
    qlinear,
)
