"""The jobs that do each kind of step."""

from collections.abc import Callable
from typing import Any

from nnapi._compiler import program
from nnapi._compiler.view import View
from nnapi.backends.wasm._jobs import Encoded
from nnapi.backends.wasm._kernels import attention, axes, convolutions, maps, products, quantizing

_ENCODERS: dict[type[program.Step], Callable[[Any], Encoded]] = {
    program.Map: maps.encode_map,
    program.Conv: convolutions.encode_conv,
    program.Pool: axes.encode_pool,
    program.Reduce: axes.encode_reduce,
    program.Scan: axes.encode_scan,
    program.Gather: axes.encode_gather,
    program.Scatter: axes.encode_scatter,
    program.Overwrite: axes.encode_overwrite,
    program.ScatterReduce: axes.encode_scatter_reduce,
    program.Lookup: products.encode_lookup,
    program.FitRange: quantizing.encode_fit_range,
    program.Attention: attention.encode_attention,
    program.Softmax: axes.encode_softmax,
    program.Normalize: axes.encode_normalize,
}


def takes(step: program.Step) -> bool:
    if isinstance(step, program.Conv):
        return convolutions.takes_conv(step)
    if isinstance(step, program.Lookup):  # a gather reads float32 rows faster, as they lie
        return not (isinstance(step.table, View) and step.table.data_type == "float32")
    return True


def encode_step(step: program.Step, groups_bytes: bool) -> Encoded:
    if isinstance(step, program.MatMul):
        return products.encode_matmul(step, groups_bytes)
    return _ENCODERS[type(step)](step)
