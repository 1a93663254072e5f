"""The inputs and outputs of integer products, for quantize.c and rounded_product.c."""

from nnapi._compiler.program import FitRange, Product
from nnapi._compiler.quantized import Quantization
from nnapi._compiler.view import View
from nnapi._graph.data_types import ITEM_SIZES
from nnapi._util.rounding import ceil_div
from nnapi.backends.wasm import _abi, _tuning
from nnapi.backends.wasm._jobs import Encoded, Job
from nnapi.backends.wasm._kernels.maps import copy_job


def encode_fit_range(step: FitRange) -> Encoded:
    chunks = ceil_div(step.input.size, _abi.RANGE_CHUNK)
    ranges = View.new("float32", (chunks, 2))

    def job(kernel: str, source: View, output: View, items: int) -> Job:
        arguments = _abi.Extremes(input=source, output=output, size=source.size)
        return Job(kernel, arguments, items, source.size * _tuning.SIMPLE_ELEMENT)

    return "fit_range", [
        job("find_ranges", step.input, ranges, chunks),
        job("fit_range", ranges, step.output, 1),
    ]


def encode_rescaling(step: Product, quantization: Quantization) -> _abi.Rescaling:
    return _abi.Rescaling(
        input=_encode(quantization),
        item_size=ITEM_SIZES[step.output.data_type],
        is_signed=step.output.data_type == "int8",
        zero_point=step.epilogue.zero_point,
    )


def _encode(quantization: Quantization) -> _abi.Quantization:
    return _abi.Quantization(quantization.parameters, is_signed=quantization.data_type == "int8")


def as_codes(x: View, quantization: Quantization) -> tuple[View, list[Job]]:
    if x.data_type != "float32":
        return x, []
    codes = View.new(quantization.data_type, x.shape)
    return codes, _recode("quantize", x, codes, quantization)


def as_pairs(x: View, quantization: Quantization) -> tuple[View, list[Job]]:
    """The A of an integer product. Each element is two codes, as 16-bit integers."""
    pairs = View.new("int32", (*x.shape[:-1], 2 * ceil_div(x.shape[-1], 4)))
    return pairs, _recode("widen", x, pairs, quantization)


def as_signed_bytes(x: View, quantization: Quantization) -> tuple[View, list[Job]]:
    """The A of a byte product. It has room for pairs, which binaries without relaxed SIMD write."""
    pairs, (*jobs, widening) = as_pairs(x, quantization)
    return pairs, [*jobs, widening._replace(kernel="to_signed_bytes")]


def as_runs(x: View) -> tuple[View, list[Job]]:
    """The A of a rounded product. The last axis holds the words of one `Run`."""
    rows, jobs = _as_rows(x)
    row_runs = x.shape[-1] // _abi.RUN_LENGTH
    runs = View.new("int32", (*x.shape[:-1], row_runs, _abi.RUN_SIZE))
    arguments = _abi.Rounding(
        input=rows, output=runs, row_runs=row_runs, row_stride=rows.strides[0]
    )
    return runs, [*jobs, _by_rows("round_rows", arguments, rows)]


def _recode(kernel: str, x: View, output: View, quantization: Quantization) -> list[Job]:
    rows, jobs = _as_rows(x)
    arguments = _abi.Recoding(
        input=rows,
        output=output,
        quantization=_encode(quantization),
        is_float=x.data_type == "float32",
        columns=rows.shape[1],
        row_stride=rows.strides[0],
    )
    return [*jobs, _by_rows(kernel, arguments, rows)]


def _as_rows(x: View) -> tuple[View, list[Job]]:
    """With dense rows at one stride, which may take a copy."""
    shape = (x.size // x.shape[-1], x.shape[-1])
    rows = x.reshape(shape)
    if rows and (rows.strides[1] == 1 or shape[1] == 1):
        return rows, []
    dense = View.new(x.data_type, x.shape)
    return View.of(dense.buffer, shape), [copy_job(dense, x)]


def _by_rows(kernel: str, arguments: _abi.Struct, rows: View) -> Job:
    count, columns = rows.shape
    return Job(kernel, arguments, count, count * max(columns, 16) * 2 * _tuning.SIMPLE_ELEMENT)
