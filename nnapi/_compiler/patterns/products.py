"""Products with narrow weights, and with quantized inputs too."""

import math
from dataclasses import replace

from nnapi._compiler.dataflow import Dataflow
from nnapi._compiler.expression import Expression, cast, load
from nnapi._compiler.patterns.matching import match
from nnapi._compiler.patterns.operands import whole
from nnapi._compiler.patterns.weights import dequantized, narrow_weights
from nnapi._compiler.program import Conv, FitRange, Map, MatMul, Product, Step
from nnapi._compiler.quantized import Quantization, Quantized
from nnapi._compiler.recipe import computed
from nnapi._compiler.view import View

_MOST_TERMS = (2**31 - 1) // 255**2  # whose sum fits int32


def narrow_product(flow: Dataflow, step: Product) -> bool:
    """`x @ w` or `conv(x, w)`, where `w` is a float16 constant or dequantizes constant codes.

    Quantized weights must be the same for every batch.
    """
    view = step.operands[1]
    assert isinstance(view, View)
    matrix = view.distinct_batches() if isinstance(step, MatMul) else view
    weights = narrow_weights(flow, matrix)
    if weights is None:
        return False
    if isinstance(weights, View):
        laid_out = whole(weights, [], "float16") if isinstance(step, Conv) else weights
        return flow.replace(step, step.with_weights(laid_out.broadcast(view.shape)))
    if isinstance(step, MatMul) and matrix.shape[:2] != (1, 1):
        return False
    quantized = step.with_weights(weights)
    if _integer_product(flow, step, quantized, weights):
        return True
    if isinstance(quantized, MatMul):
        quantized = replace(quantized, may_quantize=any(it.may_quantize for it in step.nodes))
    return _replace(flow, step, quantized, step.operands[0], [])


def _integer_product(flow: Dataflow, old: Product, step: Product, weights: Quantized) -> bool:
    """`dequantize(x) @ dequantize(w)`, with one scale for `x` and one for each column of `w`.

    Both have 8 bits, and few enough terms that no sum can pass int32.
    """
    is_one_block = weights.bits == 8 and weights.scales.shape[1] == 1
    if not is_one_block or math.prod(weights.shape[:-1]) > _MOST_TERMS:
        return False
    x = dequantized(flow, step.operands[0])
    if x is None or not all(_is_scalar(it) for it in (x.scale, x.zero)):
        return False
    helpers: list[Step] = []
    parameters = _known_parameters(flow, x.scale, x.zero)
    if parameters is None:
        parameters = View.new("float32", [2])
        for index, term in enumerate((x.scale, x.zero)):
            one = term.with_views(lambda view: view._replace(shape=(1,), strides=(0,)))
            helpers.append(
                Map(output=parameters.slice(0, index, 1), expression=cast(one, "float32"))
            )
    if weights.scales.data_type != "float32":
        step = step.with_weights(weights._replace(scales=computed(load(weights.scales))))
    step = replace(step, quantization=Quantization(x.codes.data_type, parameters))
    return _replace(flow, old, step, x.codes, helpers)


def _is_scalar(term: Expression) -> bool:
    return term.op == "literal" or len(term.value.span) == 1


def _known_parameters(flow: Dataflow, scale: Expression, zero: Expression) -> View | None:
    """A scale and zero point that lie side by side already: two numbers, or a `FitRange`'s."""
    if scale.op == zero.op == "literal":
        return View.of_numbers([scale.value, zero.value])
    fit = flow.producer(scale.value) if scale.op == "load" else None
    if not isinstance(fit, FitRange) or scale.value.offset:
        return None
    for found in match(flow, [("narrow", ("cast", "zero"))], zero):
        if found["zero"].op == "load" and found["zero"].value.buffer is fit.output.buffer:
            return fit.output if found["zero"].value.offset else None
    return None


def _replace(flow: Dataflow, old: Product, step: Product, x: View, helpers: list[Step]) -> bool:
    """With `x` as the input: dense for a convolution, and as one batch of rows for a matmul."""
    if isinstance(step, Conv):
        return flow.replace(old, replace(step, input=whole(x, helpers, x.data_type)), helpers)
    shape = (1, 1, x.size // x.shape[3], x.shape[3])
    rows = x.reshape(shape) or View.of(whole(x, helpers, x.data_type).buffer, shape)
    output = View.of(step.output.buffer, (*shape[:3], step.output.shape[3]))
    assert isinstance(step, MatMul)
    return flow.replace(old, replace(step, a=rows, output=output), helpers)


def quantize_as_read(flow: Dataflow) -> None:
    """An integer product of `quantize(y)` takes `y` itself, with the same scale and zero point.

    Only where that saves the map: nothing else reads the codes, and no map before could make them.
    """
    for step in flow.steps():
        if not isinstance(step, Product) or not step.quantization:
            continue
        codes = step.operands[0]
        coding = flow.expand(codes)
        if not coding or coding.op != "quantize" or coding.arguments[0].op != "load":
            continue
        y, scale, zero = coding.arguments[0].value, *coding.arguments[1:]
        if y.data_type != "float32" or not _are_same(
            _known_parameters(flow, scale, zero), step.quantization.parameters
        ):
            continue
        if isinstance(flow.producer(y), Map) and flow.is_private(y):
            continue
        if not all(isinstance(reader, Product) for reader in flow.readers(codes)):
            continue
        if isinstance(step, MatMul) and min(y.strides) >= 0:
            flow.replace(step, replace(step, a=y))
        elif isinstance(step, Conv) and y.is_whole:
            flow.replace(step, replace(step, input=View.of(y.buffer, y.shape)))


def _are_same(a: View | None, b: View) -> bool:
    if a and a.is_constant and b.is_constant:
        return a.constant_key == b.constant_key
    return a == b
