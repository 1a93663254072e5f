"""Matrix products, which read transposed and broadcast operands in place."""

import math

from nnapi._compiler.expression import load
from nnapi._compiler.lowering.emitter import Operands, Result, Rule, StepEmitter
from nnapi._compiler.program import Epilogue, MatMul
from nnapi._compiler.view import View
from nnapi._graph.operators.definition import broadcast_shapes


def _forward_floats(emitter: StepEmitter, view: View) -> View:
    view = emitter.widen(view)
    return emitter.dense(view) if min(view.strides) < 0 else view


def matmul(emitter: StepEmitter, a: View, b: View, bias: View | None = None) -> View:
    a, b = _forward_floats(emitter, a), _forward_floats(emitter, b)
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    (m, k), n = a.shape[-2:], b.shape[-1]
    rows = a.reshape((1, 1, a.size // k, k)) if b.size == k * n else None
    if rows is not None:
        a, b = rows, emitter.reshape(b, (1, 1, k, n))
    else:
        sizes = [size for size in batch if size > 1] or [1]
        pair = (math.prod(sizes[:-1]), sizes[-1])
        a, b = (
            emitter.reshape(x.broadcast(batch + x.shape[-2:]), pair + x.shape[-2:]) for x in (a, b)
        )
    output = View.new("float32", (*a.shape[:3], n))
    emitter.emit(MatMul, output, a=a, b=b, epilogue=Epilogue(bias=bias))
    return View.of(output.buffer, (*batch, m, n))


def _gemm(emitter: StepEmitter, operands: Operands) -> Result:
    options = emitter.options
    a, b = (operands[x].permute((1, 0) if options[f"{x}_transpose"] else (0, 1)) for x in "ab")
    product = matmul(emitter, a, b)
    if options["alpha"] != 1:
        product = emitter.map(load(product) * options["alpha"])
    if "c" not in operands:
        return product
    c = operands["c"]
    c = emitter.widen(c) if options["beta"] == 1 else emitter.map(load(c) * options["beta"])
    return emitter.map(load(product) + load(c))


RULES: dict[str, Rule] = {
    "matmul": lambda emitter, operands: matmul(emitter, operands["a"], operands["b"]),
    "gemm": _gemm,
}
