"""The structs that several kernels share."""

from nnapi._compiler.program import Conv, Epilogue, Pool
from nnapi._graph.data_types import Shape
from nnapi.backends.wasm._calls import Weights, Word


def window_words(step: Conv | Pool, taps: Shape, channels: int) -> list[Word]:
    """A `Window`, whose `Axis` fields are in the order zipped here."""
    sizes = step.input.shape[1:3], step.output.shape[1:3]
    y, x = zip(*sizes, taps, step.strides, step.dilations, step.padding, strict=True)
    return [*y, *x, channels]


def epilogue_words(epilogue: Epilogue, channels: int) -> list[Word]:
    no_bias = Weights(("zeros", channels), (channels,), "float32", lambda to: to.fill(0))
    low, high = epilogue.bounds if epilogue.activation == "clamp" else Epilogue.bounds
    return [
        epilogue.bias or no_bias,
        epilogue.residual,
        *map(float, (epilogue.scale, low, high)),
        epilogue.activation == "gelu",
    ]
