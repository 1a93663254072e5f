"""A backend that runs programs in NumPy and checks every promise that the compiler makes."""

import itertools
import math

import numpy as np

from nnapi import MLContext
from nnapi._compiler import program as steps
from nnapi._compiler.expression import COMPUTE_TYPES, compute_type
from nnapi._compiler.lowering import lower
from nnapi._compiler.memory_plan import plan_memory
from nnapi._compiler.passes import PASSES

STRIDED_FIELDS = {
    steps.Gather: {"indices"},
    steps.Scatter: {"indices"},
    steps.MatMul: {"a", "b", "output", "residual"},
}


def divide(a, b):
    if a.dtype.kind == "f":
        return a / b
    return np.where(b == 0, 0, (a - np.fmod(a, b)) // b)


def in_double(function):
    return lambda *arguments: function(*(argument.astype(np.float64) for argument in arguments))


erfc = np.vectorize(math.erfc, otypes=[float])
OPERATIONS = {
    **{name: getattr(np, name) for name in ("add", "abs", "sqrt", "floor", "ceil")},
    **{
        name: in_double(getattr(np, name))
        for name in ("exp", "expm1", "log", "log1p", "sin", "cos", "tan", "tanh")
    },
    **{"sub": np.subtract, "mul": np.multiply, "div": divide, "neg": np.negative, "pow": np.power},
    **{"min": np.minimum, "max": np.maximum, "select": np.where, "round_even": np.rint},
    **{"eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal},
    "cast": lambda x: x,
    "erf": np.vectorize(math.erf, otypes=[float]),
    "gelu": in_double(lambda x: x * erfc(-x / math.sqrt(2)) / 2),
    "sigmoid": in_double(lambda x: 1 / (1 + np.exp(-x))),
}
REDUCTIONS = {
    **{"sum": np.sum, "mean": np.mean, "product": np.prod, "max": np.max, "min": np.min},
    **{"arg_max": np.argmax, "arg_min": np.argmin},
}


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
        elif op == "narrow":
            result = operands[0].astype(value)
        else:
            result = read(step.inputs[value]) if op == "load" else np.array(value, data_type)
        results.append(np.asarray(result).astype(data_type))
    return results[-1]


def finish(product, epilogue, read):
    result = product * epilogue.scale
    for term in (epilogue.bias, epilogue.residual):
        result = result if term is None else result + read(term)
    if epilogue.activation == "gelu":
        return OPERATIONS["gelu"](result)
    return result.clip(*epilogue.bounds)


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
    image, kernel = read(step.input).astype(float), read(step.filter)
    total = np.zeros(step.output.shape)
    for tap, target, source in taps(step, kernel.shape):
        pixels = image[source].reshape(len(image), step.groups, -1)
        weights = kernel[tap].reshape(kernel.shape[2], step.groups, -1)
        total[target] += np.einsum("ngi,igo->ngo", pixels, weights).reshape(len(image), -1)
    return finish(total, step.epilogue, read)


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


def run_softmax(step, read):
    x = read(step.input).astype(float)
    powers = np.exp(x - x.max(1, keepdims=True))
    return powers / powers.sum(1, keepdims=True)


def run_normalize(step, read):
    x = read(step.input).astype(float)
    result = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + step.epsilon)
    return result * (read(step.scale) if step.scale else 1) + (read(step.bias) if step.bias else 0)


KERNELS = {
    steps.Map: run_map,
    steps.Gather: lambda step, read: np.take_along_axis(read(step.table), read(step.indices), 1),
    steps.Scatter: run_scatter,
    steps.Reduce: lambda step, read: REDUCTIONS[step.kind](read(step.input), axis=1),
    steps.Scan: run_scan,
    steps.MatMul: lambda step, read: finish(
        read(step.a).astype(float) @ read(step.b), step.epilogue, read
    ),
    steps.Conv: run_conv,
    steps.Pool: run_pool,
    steps.Softmax: run_softmax,
    steps.Normalize: run_normalize,
}


def check_layouts(step):
    fields = vars(step) | vars(getattr(step, "epilogue", step))
    for name, view in fields.items():
        if isinstance(view, steps.View) and not isinstance(step, steps.Map):
            assert name in STRIDED_FIELDS.get(type(step), ()) or view.is_whole, (step, name)
            moves_only = isinstance(step, steps.Gather | steps.Scatter)
            assert moves_only or view.data_type in COMPUTE_TYPES, (step, name)


def positions(view):
    assert 0 <= view.span.start < view.span.stop <= view.buffer.size
    return view.offset + np.tensordot(view.strides, np.indices(view.shape), 1).astype(int)


class Interpreted:
    def __init__(self, graph, passes):
        self.graph, self.program = graph, lower(graph)
        for optimise in passes:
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
            name: read(steps.View.of(buffer, self.graph.outputs[name].shape))
            for name, buffer in self.program.outputs.items()
        }

    def release(self):
        pass


class Interpreter:
    max_tensor_bytes = 2**31 - 1

    def __init__(self, passes):
        self.passes = passes

    def compile(self, graph):
        return Interpreted(graph, self.passes)

    def close(self):
        pass


def interpreter_context(passes=PASSES):
    return MLContext("interpreter", Interpreter(passes))
