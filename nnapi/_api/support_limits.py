"""The operator table in the shape of the specification's `MLOpSupportLimits`."""

from typing import Any

from nnapi._graph.operators import OPERATORS
from nnapi._graph.operators.definition import ANY, Accepts


def _tensor_limits(accepts: Accepts) -> dict[str, Any]:
    return {
        "data_types": list(accepts.data_types),
        "rank_range": {"min": accepts.min_rank, "max": accepts.max_rank},
    }


def support_limits(max_tensor_bytes: int) -> dict[str, Any]:
    limits: dict[str, Any] = {
        "preferred_input_layout": "nhwc",
        "max_tensor_byte_length": max_tensor_bytes,
    }
    limits |= {role: _tensor_limits(ANY) for role in ("input", "constant", "output")}
    for name, operator in OPERATORS.items():
        tensors = {**operator.operands, **operator.outputs}
        limits[name] = {role: _tensor_limits(accepts) for role, accepts in tensors.items()}
    return limits
