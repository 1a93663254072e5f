"""A backend that runs programs in NumPy and checks every promise that the compiler makes."""

import itertools
import math

import numpy as np

from nnapi import MLContext
from nnapi._compiler import program as steps
from nnapi._compiler.expression import COMPUTE_TYPES, compute_type
from nnapi._compiler.lowering import lower
from nnapi._compiler.memory_plan import plan_memory
from nnapi._compiler.passes import passes
from nnapi._compiler.quantized import BLOCK_MULTIPLE, Quantized
from nnapi._graph.data_types import integer_range, unpack

STRIDED_FIELDS = {
    steps.Gather: {"indices"},
    steps.Scatter: {"indices"},
    steps.MatMul: {"a", "b", "output", "residual", "gate"},
    steps.Lookup: {"table"},
    steps.Attention: {"queries", "keys", "values", "mask", "output"},
}
NARROW_FIELDS = {"table", "b", "filter"}
CODED_FIELDS = {"a", "input", "output"}  # of an integer product


def divide(a, b):
    if a.dtype.kind == "f":
        return a / b
    return np.where(b == 0, 0, (a - np.fmod(a, b)) // b)


def power(a, b):
    if a.dtype.kind == "f":
        return np.power(a, b + np.zeros_like(a))
    return np.where((b < 0) & (np.abs(a) != 1), 0, np.power(a, np.where(b < 0, b & 1, b)))


def in_double(function):
    return lambda *arguments: function(*(argument.astype(np.float64) for argument in arguments))


erfc = np.vectorize(math.erfc, otypes=[float])
OPERATIONS = {
    **{name: getattr(np, name) for name in ("add", "abs", "sqrt", "floor", "ceil")},
    **{
        name: in_double(getattr(np, name))
        for name in ("exp", "expm1", "log", "log1p", "sin", "cos", "tan", "tanh")
    },
    **{"sub": np.subtract, "mul": np.multiply, "div": divide, "neg": np.negative, "pow": power},
    **{"min": np.minimum, "max": np.maximum, "select": np.where, "round_even": np.rint},
    **{"eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal},
    "erf": np.vectorize(math.erf, otypes=[float]),
    "gelu": in_double(lambda x: x * erfc(-x / math.sqrt(2)) / 2),
    "sigmoid": in_double(lambda x: 1 / (1 + np.exp(-x))),
}
ACTIVATIONS = {
    "gelu": OPERATIONS["gelu"],
    "silu": lambda x: x / (1 + np.exp(-x)),
    "hard_swish": lambda x: x * (x + 3).clip(0, 6) / 6,
}
REDUCTIONS = {
    **{"sum": np.sum, "mean": np.mean, "product": np.prod, "max": np.max, "min": np.min},
    **{"arg_max": np.argmax, "arg_min": np.argmin},
}


def quantize(x, scale, zero_point, data_type):
    return (np.nan_to_num(np.rint(x / scale)) + zero_point).clip(*integer_range(data_type))


def convert(x, data_type):
    if x.dtype.kind != "f" or data_type == "float32":
        return x
    low, high = integer_range(data_type)
    inside = np.where((x > low) & (x < high + 1), x, 0).astype(data_type)
    return np.where(x <= low, low, np.where(x >= high + 1, high, inside))


def run_map(step, read):
    assert len(step.inputs) <= steps.MAX_MAP_INPUTS
    assert len(step.instructions) <= steps.MAX_MAP_INSTRUCTIONS
    assert all(view.shape == step.output.shape for view in step.inputs)
    assert step.instructions[-1].data_type == compute_type(step.output.data_type)
    results = []
    for op, data_type, arguments, value in step.instructions:
        assert data_type in COMPUTE_TYPES
        operands = [results[argument] for argument in arguments]
        if op in OPERATIONS:
            assert len({each.dtype for each in operands[op == "select" :]}) == 1
            result = OPERATIONS[op](*operands)
        elif op == "quantize":
            result = quantize(*operands, value)
        elif op == "cast":
            result = convert(operands[0], data_type)
        elif op == "narrow":
            result = operands[0].astype(value)
        else:
            result = read(step.inputs[value]) if op == "load" else np.array(value, data_type)
        results.append(np.asarray(result).astype(data_type))
    return results[-1]


def decoded(weights, read):
    if not isinstance(weights, Quantized):
        assert weights.data_type == "float32" or weights.is_constant
        return read(weights).astype(float)
    assert all(view.is_constant for view in weights.views)
    codes, scales, zero_points = read(weights.codes), read(weights.scales), weights.zero_points
    assert codes.dtype == ("int8" if weights.bits == 8 else "uint8")
    assert weights.block % BLOCK_MULTIPLE == 0 or (weights.bits, scales.shape[1]) == (8, 1)
    if isinstance(zero_points, steps.View):
        assert (zero_points.data_type, zero_points.shape) == (codes.dtype, scales.shape)
        zero_points = read(zero_points)[..., None]
    if weights.bits < 8:
        codes = unpack(codes, weights.bits)
    blocks = codes.reshape(*scales.shape, weights.block).astype(float)
    return (
        ((blocks - zero_points) * scales[..., None])
        .reshape(len(scales), -1)
        .T.reshape(weights.shape)
    )


def operands(step, read):
    """A product's input and weights, as the real numbers that they stand for."""
    x, weights = read(step.operands[0]), step.operands[1]
    if step.quantization:
        assert (weights.bits, weights.scales.shape[1], weights.scales.data_type) == (
            8,
            1,
            "float32",
        )
        scale, zero_point = read(step.quantization.parameters)
        if x.dtype != step.quantization.data_type:
            assert x.dtype == "float32"
            x = quantize(x, scale, zero_point, step.quantization.data_type)
        x = (x.astype(float) - zero_point) * scale
    return x.astype(float), decoded(weights, read)


def finish(product, step, read):
    epilogue = step.epilogue
    assert not (epilogue.residual and epilogue.gate)
    result = product * epilogue.scale * (read(epilogue.factors) if epilogue.factors else 1)
    for term in (epilogue.bias, epilogue.residual):
        result = result if term is None else result + read(term)
    result = ACTIVATIONS.get(epilogue.activation, lambda x: x.clip(*epilogue.bounds))(result)
    if step.output.data_type != "float32":
        assert epilogue.activation in ("none", "clamp")
        return quantize(result, 1, epilogue.zero_point, step.output.data_type)
    return result * read(epilogue.gate) if epilogue.gate else result


def run_matmul(step, read):
    assert not isinstance(step.b, Quantized) or step.a.shape[:2] == (1, 1)
    return finish(np.matmul(*operands(step, read)), step, read)


def taps(step, window):
    """Each tap of each output pixel that falls inside the input, with the pixel that it reads."""
    axes = []
    for axis in (0, 1):
        stride, dilation, pad = step.strides[axis], step.dilations[axis], step.padding[axis]
        pairs = itertools.product(range(window[axis]), range(step.output.shape[axis + 1]))
        if getattr(step, "transposed", False):
            sources = [(t, y, (y + pad - t * dilation) / stride) for t, y in pairs]
        else:
            sources = [(t, y, y * stride + t * dilation - pad) for t, y in pairs]
        inside = range(step.input.shape[axis + 1])
        axes.append([(t, y, int(source)) for t, y, source in sources if source in inside])
    for rows, columns in itertools.product(*axes):
        tap, target, source = zip(rows, columns, strict=True)
        yield tap, (slice(None), *target), (slice(None), *source)


def run_conv(step, read):
    image, kernel = operands(step, read)
    total = np.zeros(step.output.shape)
    for tap, target, source in taps(step, kernel.shape):
        pixels = image[source].reshape(len(image), step.groups, -1)
        weights = kernel[tap].reshape(kernel.shape[2], step.groups, -1)
        total[target] += np.einsum("ngi,igo->ngo", pixels, weights).reshape(len(image), -1)
    return finish(total, step, read)


def run_pool(step, read):
    image, windows = read(step.input), {}
    for _, target, source in taps(step, step.window):
        windows.setdefault(target[1:], []).append(image[source])
    result = np.zeros(step.output.shape, image.dtype)
    for (y, x), pixels in windows.items():
        result[:, y, x] = REDUCTIONS[step.kind](pixels, axis=0)
    return result


def run_scatter(step, read):
    result = read(step.base).copy()
    np.put_along_axis(result, read(step.indices), read(step.updates), 1)
    return result


def run_scan(step, read):
    direction = slice(None, None, -1 if step.reversed else 1)
    sums = read(step.input)[:, direction].cumsum(1)
    if step.exclusive:
        sums = np.concatenate([np.zeros_like(sums[:, :1]), sums[:, :-1]], 1)
    return sums[:, direction]


def run_scatter_reduce(step, read):
    result = read(step.base).copy()
    OPERATIONS[step.op].at(result, read(step.indices), read(step.updates))
    return result


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def run_normalize(step, read):
    x = read(step.input).astype(float)
    x = x - x.mean(1, keepdims=True) if step.centred else x
    result = x / np.sqrt((x * x).mean(1, keepdims=True) + step.epsilon)
    return result * (read(step.scale) if step.scale else 1) + (read(step.bias) if step.bias else 0)


def run_attention(step, read):
    assert all(view.strides[3] == 1 and min(view.strides) >= 0 for view in step.inputs)
    group = step.queries.shape[1] // step.keys.shape[1]
    keys, values = (read(it).astype(float).repeat(group, 1) for it in (step.keys, step.values))
    scores = read(step.queries) @ keys.swapaxes(2, 3) * step.scale
    if step.mask:
        mask = read(step.mask)
        scores = np.where(mask <= np.finfo(np.float32).min, mask, scores + mask)
    if step.causal:
        rows, columns = scores.shape[2:]
        scores = np.where(np.tri(rows, columns, columns - rows), scores, -np.inf)
    weights = softmax(scores)
    return (np.nan_to_num(weights) if step.zeroes_nan else weights) @ values


def run_fit_range(step, read):
    low, high = read(step.input).min(initial=0), read(step.input).max(initial=0)
    scale = (high - low) / 255 or 1
    return [scale, np.rint(np.clip(-low / scale, 0, 255))]


KERNELS = {
    steps.Map: run_map,
    steps.Gather: lambda step, read: np.take_along_axis(read(step.table), read(step.indices), 1),
    steps.Lookup: lambda step, read: decoded(step.table, read)[0, 0].T[read(step.indices)],
    steps.Scatter: run_scatter,
    steps.ScatterReduce: run_scatter_reduce,
    steps.Reduce: lambda step, read: REDUCTIONS[step.kind](read(step.input), axis=1),
    steps.Scan: run_scan,
    steps.FitRange: run_fit_range,
    steps.MatMul: run_matmul,
    steps.Conv: run_conv,
    steps.Pool: run_pool,
    steps.Softmax: lambda step, read: softmax(read(step.input).astype(float)),
    steps.Normalize: run_normalize,
    steps.Attention: run_attention,
}


def check_layouts(step):
    fields = vars(step) | vars(getattr(step, "epilogue", step))
    narrow = NARROW_FIELDS | (CODED_FIELDS if getattr(step, "quantization", None) else set())
    for name, view in fields.items():
        if isinstance(view, steps.View) and not isinstance(step, steps.Map):
            assert name in STRIDED_FIELDS.get(type(step), ()) or view.is_whole, (step, name)
            moves_only = isinstance(step, steps.Gather | steps.Scatter)
            assert moves_only or name in narrow or view.data_type in COMPUTE_TYPES, (step, name)


def positions(view):
    assert 0 <= view.span.start < view.span.stop <= view.buffer.size
    return view.offset + np.tensordot(view.strides, np.indices(view.shape), 1).astype(int)


class Interpreted:
    def __init__(self, graph, rewrites):
        self.graph, self.program = graph, lower(graph)
        for optimise in rewrites:
            self.program = optimise(self.program)

    def compute(self, inputs):
        plan, tenants = plan_memory(self.program), {}
        memory = {buffer: inputs[name].ravel() for name, buffer in self.program.inputs.items()}
        writes = {buffer: np.ones(buffer.size) for buffer in memory}

        def read(view):
            if view.is_constant:
                assert view.buffer.constant.read().flags.c_contiguous
                return view.array()
            assert (writes[view.buffer] == 1).all()
            assert tenants.get(plan.slot_of.get(view.buffer), view.buffer) is view.buffer
            return memory[view.buffer][positions(view)]

        for step in self.program.steps:
            check_layouts(step)
            written = step.output.buffer
            if written in plan.slot_of:
                assert plan.slot_bytes[plan.slot_of[written]] >= written.nbytes
                tenants[plan.slot_of[written]] = written
            where = positions(step.output)
            with np.errstate(all="ignore"):
                result = np.asarray(KERNELS[type(step)](step, read)).astype(written.data_type)
            memory.setdefault(written, np.empty(written.size, written.data_type))[where] = result
            np.add.at(writes.setdefault(written, np.zeros(written.size)), where, 1)
        return {
            name: read(steps.View.of(buffer, self.graph.outputs[name].stored.shape))
            for name, buffer in self.program.outputs.items()
        }

    def release(self):
        pass


class Interpreter:
    max_tensor_bytes = 2**31 - 1

    def __init__(self, rewrites):
        self.rewrites = rewrites

    def compile(self, graph):
        return Interpreted(graph, self.rewrites)

    def close(self):
        pass


def takes_all(step):
    return True


def interpreter_context(takes=takes_all, pass_count=None):
    return MLContext("interpreter", Interpreter(passes(takes)[:pass_count]))
