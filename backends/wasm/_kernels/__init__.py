"""The jobs that do each kind of step."""

from collections.abc import Callable
from typing import Any

from nnapi._compiler import program
from nnapi.backends.wasm._jobs import Encoded
from nnapi.backends.wasm._kernels import axes, convolutions, maps, products

_ENCODERS: dict[type[program.Step], Callable[[Any], Encoded]] = {
    program.Map: maps.encode_map,
    program.MatMul: products.encode_matmul,
    program.Conv: convolutions.encode_conv,
    program.Pool: axes.encode_pool,
    program.Reduce: axes.encode_reduce,
    program.Scan: axes.encode_scan,
    program.Gather: axes.encode_gather,
    program.Scatter: axes.encode_scatter,
    program.Softmax: axes.encode_softmax,
    program.Normalize: axes.encode_normalize,
}


def encode_step(step: program.Step) -> Encoded:
    return _ENCODERS[type(step)](step)
