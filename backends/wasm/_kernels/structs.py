"""The structs that several kernels share."""

from nnapi._compiler.program import Conv, Epilogue, Pool
from nnapi._graph.data_types import Shape
from nnapi.backends._packing import Packing
from nnapi.backends.wasm import _abi


def encode_window(step: Conv | Pool, taps: Shape, channels: int) -> _abi.Window:
    y, x = (
        _abi.Axis(
            input_size=step.input.shape[1 + axis],
            output_size=step.output.shape[1 + axis],
            taps=taps[axis],
            stride=step.strides[axis],
            dilation=step.dilations[axis],
            padding=step.padding[axis],
        )
        for axis in (0, 1)
    )
    return _abi.Window(y, x, channels)


def encode_epilogue(
    epilogue: Epilogue, channels: int | None = None, *, is_half: bool = False
) -> _abi.Epilogue:
    """Given `channels`, a missing bias becomes that many zeros. `is_half` is of the result."""
    activation = "half_gelu" if is_half and epilogue.activation == "gelu" else epilogue.activation
    low, high = epilogue.bounds if activation == "clamp" else Epilogue.bounds
    return _abi.Epilogue(
        bias=epilogue.bias or (Packing("float32", (channels,)) if channels else None),
        residual=epilogue.residual,
        gate=epilogue.gate,
        scale=float(epilogue.scale),
        low=float(low),
        high=float(high),
        activation=None if activation in ("none", "clamp") else f"{activation}_float32",
    )
