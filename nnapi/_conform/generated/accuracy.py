"""How far from the oracle a result may be, by the operators that it went through."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from nnapi._conform.judge import Expected
from nnapi._graph.data_types import FLOAT_TYPES, Array, numpy_type
from nnapi._graph.graph import Graph, Value
from nnapi._oracle import evaluate, movement

_ULP = float(np.finfo(np.float32).eps)
_SMALLEST_NORMAL = float(np.finfo(np.float32).smallest_normal)  # a GPU may flush what is smaller


class _Error(NamedTuple):
    """What float32 arithmetic may add."""

    relative: float = 0
    absolute: float = 0
    of_typical_size: float = 0  # a share of the output's root mean square, or of 1 if that is more


_EXACT = _Error()
_SUM = _Error(relative=5e-5, of_typical_size=5e-5)
_FLOAT16_CHAIN = _Error(relative=4e-3, of_typical_size=4e-3)  # a rounding may go either way

_ERRORS = {
    **dict.fromkeys(movement.FORMULAS, _EXACT),
    **dict.fromkeys(("abs", "add", "cast", "ceil", "clamp", "floor", "identity"), _EXACT),
    **dict.fromkeys(("max", "max_pool2d", "min", "neg", "reduce_max", "reduce_min"), _EXACT),
    **dict.fromkeys(("relu", "round_even", "sign", "sub", "where"), _EXACT),
    **dict.fromkeys(("dequantize_linear", "leaky_relu", "mul", "prelu"), _Error(_ULP)),
    **dict.fromkeys(("div", "reciprocal", "softsign", "sqrt"), _Error(4 * _ULP)),
    **dict.fromkeys(("exp", "log", "pow", "sigmoid", "softplus", "tanh"), _Error(32 * _ULP)),
    # These cross zero, or their usual formulas cancel.
    **dict.fromkeys(("cos", "elu", "erf", "gelu", "sin", "tan"), _Error(32 * _ULP, 1e-6)),
    **dict.fromkeys(("hard_sigmoid", "hard_swish", "linear"), _Error(4 * _ULP, 1e-6)),
    **dict.fromkeys(("reduce_product", "softmax"), _Error(1e-4)),
}


def expectations(graph: Graph, inputs: Mapping[str, Array]) -> dict[str, Expected]:
    results, errors = evaluate(graph, inputs, round_outputs=False), _errors(graph)
    return {
        name: _expected(results[name], numpy_type(value.data_type), errors[value])
        for name, value in graph.outputs.items()
    }


def _errors(graph: Graph) -> dict[Value, _Error]:
    errors: dict[Value, _Error] = {}
    for node in graph.nodes:
        for output in node.outputs:
            error = _ERRORS.get(node.op, _SUM) if output.data_type in FLOAT_TYPES else _EXACT
            inherited = {errors.get(value, _EXACT) for value in node.inputs.values()} - {_EXACT}
            if inherited:
                is_half = output.data_type == "float16" or _FLOAT16_CHAIN in inherited
                error = _FLOAT16_CHAIN if is_half else _SUM
            errors[output] = error
    return errors


def _expected(values: Array, data_type: str, error: _Error) -> Expected:
    if data_type not in FLOAT_TYPES or error == _EXACT:
        return Expected(data_type, values, "ULP", 0)
    sizes = np.where(np.isfinite(values), np.abs(values), 0)
    allowed = error.relative * sizes + error.absolute + _SMALLEST_NORMAL
    if error.of_typical_size:
        allowed = allowed + error.of_typical_size * max(1, np.sqrt(np.mean(sizes * sizes)))
    if data_type == "float16":  # rounded once, to the nearest
        allowed = allowed + np.spacing(sizes.clip(max=2**15).astype(np.float16)).astype(float) / 2
    return Expected(data_type, values, "ATOL", allowed)
