"""Activation functions that an operator names in an attribute."""

from collections.abc import Callable, Sequence
from functools import partial

from nnapi._api.operand import MLOperand
from nnapi._onnx.converters.registry import choice
from nnapi._onnx.emitter import Emitter

Activation = Callable[[MLOperand], MLOperand]


def _thresholded_relu(b: Emitter, x: MLOperand, alpha: float) -> MLOperand:
    return b.where(b.greater(x, b.constant(alpha, x.data_type)), x, b.constant(0, x.data_type))


# By name in lower case: the function, and the defaults of the parameters that it takes.
_ACTIVATIONS: dict[str, tuple[Callable[..., MLOperand], dict[str, float]]] = {
    "affine": (Emitter.linear, {"alpha": 1, "beta": 0}),
    "elu": (Emitter.elu, {"alpha": 1}),
    "hardsigmoid": (Emitter.hard_sigmoid, {"alpha": 0.2, "beta": 0.5}),
    "leakyrelu": (Emitter.leaky_relu, {"alpha": 0.01}),
    "relu": (Emitter.relu, {}),
    "scaledtanh": (lambda b, x, alpha, beta: b.tanh(x * beta) * alpha, {"alpha": 1, "beta": 1}),
    "sigmoid": (Emitter.sigmoid, {}),
    "softplus": (Emitter.softplus, {}),
    "softsign": (Emitter.softsign, {}),
    "tanh": (Emitter.tanh, {}),
    "thresholdedrelu": (_thresholded_relu, {"alpha": 1}),
}


def activation_functions(
    b: Emitter, names: Sequence[str], alphas: Sequence[float], betas: Sequence[float]
) -> list[Activation]:
    """Each function takes the next of the parameters, if it has any."""
    given = {"alpha": iter(alphas), "beta": iter(betas)}
    functions: list[Activation] = []
    for name in names:
        function, defaults = choice("activation", name.lower(), _ACTIVATIONS)
        parameters = {key: next(given[key], default) for key, default in defaults.items()}
        functions.append(partial(function, b, **parameters))
    return functions
