"""A before and after for each pass of the compiler, by running it on a small graph."""

import inspect
import textwrap
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import accumulate

import numpy as np
from program_listing import listing

import nnapi
from nnapi._compiler import compile_graph
from nnapi._compiler.dataflow import Dataflow
from nnapi._compiler.lowering import lower
from nnapi._compiler.passes.coalesce_maps import coalesce_maps
from nnapi._compiler.passes.drop_dead_steps import drop_dead_steps
from nnapi._compiler.passes.expand_composites import expand_composites
from nnapi._compiler.passes.fold_constants import fold_constants
from nnapi._compiler.passes.fuse_epilogues import fuse_epilogues
from nnapi._compiler.passes.fuse_maps import fuse_maps
from nnapi._compiler.passes.update_in_place import update_in_place
from nnapi._compiler.patterns import quantize_as_read, recognise
from nnapi._compiler.program import Program
from nnapi.backends.wasm._kernels import takes

INTRODUCTION = """\
# The compiler's passes

<!-- Written by scripts/docs/generate.py. Edit passes_page.py there, not this page. -->

[Lowering](architecture.md#lowering) gives a program with a step or more for each node. The passes
below then rewrite it, in this order. Each listing is what the pass really does to the small graph
above it, when compiling for WASM; "before" has been through the earlier passes.

A line is one step, and so one kernel launch: its output, that output's shape, and the primitive.
`t1`, `t2`... are intermediate buffers, and `c1`, `c2`... are constants. Each listing numbers
them afresh. Operands are views, so slices, transposes and broadcasts take no step and do not show.
"""


def _drop_dead_steps(b):
    """Removes the steps that no output depends on. The builder has already dropped unused nodes,
    so these are the work for the unused results of a node that has several. Here an LSTM cell is
    asked for its cell state alone, and its output gate goes."""
    w, r = b.input("w", [8, 3]), b.input("r", [8, 2])
    h, c = b.input("h", [1, 2]), b.input("c", [1, 2])
    return b.lstm_cell(b.input("x", [1, 3]), w, r, h, c, 2)[1]


def _fold_constants(b):
    """Constant folding: a map over constants becomes a constant, and a constant of one element
    becomes a literal. It folds only what NumPy rounds exactly as a backend would, and never widens
    large float16 or quantized weights."""
    variance = b.constant(np.float32([1, 4, 9, 16]))
    return b.input("x", [4]) / b.sqrt(variance + 1)


def _recognise(b):
    """Replaces the steps that spell out [a pattern](architecture.md#patterns) with its primitive.
    This one is attention, whose matrix of scores then never reaches memory."""
    q, k, v = (b.input(name, [1, 2, 8, 16]) for name in "qkv")
    scores = q @ b.transpose(k, permutation=[0, 1, 3, 2]) * 0.25
    return b.softmax(scores, 3) @ v


def _fuse_epilogues(b):
    """Moves the element-wise work that follows a matrix product or a convolution into that kernel,
    which applies it as it stores each result. An epilogue can hold a scale, a bias, batch
    normalization, a residual, an activation and a following transpose."""
    weights, bias = b.constant(np.ones((8, 8), np.float32)), b.constant(np.ones(8, np.float32))
    x = b.input("x", [4, 8])
    return b.relu(x @ weights + bias + x)


def _quantize_as_read(b):
    """An integer product takes over the quantizing of its input, so that the codes are never
    stored. `recognise` has already made the product an integer one."""
    scale, zero = b.constant([[0.5]], "float32"), b.constant([[0]], "int8")
    codes = b.quantize_linear(b.input("x", [4, 16]), scale, zero)
    weights = b.dequantize_linear(b.constant(np.ones((16, 8), np.int8)), scale, zero)
    return b.dequantize_linear(codes, scale, zero) @ weights


def _expand_composites(b):
    """Hard-swish, SiLU and quantizing are kept as single operations so that an epilogue can take
    them. This pass writes out in plain arithmetic those that none took, unless the backend has a
    kernel for them."""
    return b.hard_swish(b.input("x", [4]))


def _fuse_maps(b):
    """Element-wise fusion: a map is merged into the map that reads it, so that the tensor between
    them is never stored. Branches that join again are merged too. Each node still rounds to its own
    type, and a term that is printed twice is computed once."""
    e = b.exp(b.input("x", [4]))
    return e / (e + 1)


def _coalesce_maps(b):
    """Merges the axes that are contiguous in all of a map's operands, so that the kernel's inner
    loop is long."""
    return b.input("x", [2, 3, 4, 5]) + b.input("bias", [4, 5])


def _update_in_place(b):
    """A [stream](streams.md) binds one tensor as both its cache's input and its output, here
    `cache` and `y`. The scatter that appends to it then writes only the new row, and does not copy
    the rest. The map before it clamps the index."""
    position, row = b.input("position", [1, 1], "int32"), b.input("row", [1, 16])
    return b.scatter_nd(b.input("cache", [256, 16]), position, row)


def _over_dataflow(rewrite: Callable[[Dataflow], None], program: Program) -> Program:
    rewrite(flow := Dataflow(program, takes))
    return flow.result()


IN_PLACE = {"y": "cache"}

# Each example and its pass. The compiler runs some of these together; here they are apart.
PASSES = {
    _drop_dead_steps: drop_dead_steps,
    _fold_constants: fold_constants,
    _recognise: partial(_over_dataflow, recognise),
    _fuse_epilogues: partial(_over_dataflow, fuse_epilogues),
    _quantize_as_read: partial(_over_dataflow, quantize_as_read),
    _expand_composites: partial(expand_composites, takes=takes),
    _fuse_maps: partial(_over_dataflow, fuse_maps),
    _coalesce_maps: coalesce_maps,
    _update_in_place: lambda it: update_in_place(it, IN_PLACE if "cache" in it.inputs else {}),
}


def passes_page() -> str:
    with nnapi.create_context("wasm", threads=1) as context:
        return "\n".join([INTRODUCTION, *(_section(example, context) for example in PASSES)])


def _section(example: Callable, context: nnapi.MLContext) -> str:
    builder = nnapi.MLGraphBuilder(context)
    graph = builder.build({"y": example(builder)})._graph
    if "cache" in graph.inputs:
        graph = replace(graph, in_place=IN_PLACE)
    programs = list(accumulate(PASSES.values(), lambda it, run: run(it), initial=lower(graph)))
    position, name = list(PASSES).index(example), example.__name__.removeprefix("_")
    before, after = map(listing, programs[position : position + 2])
    assert before != after, f"{name} does nothing to its example"
    assert listing(programs[-1]) == listing(compile_graph(graph, takes)), "PASSES is out of date"

    source = textwrap.dedent(inspect.getsource(example).rpartition('"""\n')[2])
    prose = textwrap.fill(inspect.getdoc(example), 100, break_on_hyphens=False)
    return (
        f"## {name}\n\n{prose}\n\n```py\n{source.replace('return', 'y =')}```\n\n"
        f"```text\nbefore\n{before}\nafter\n{after}\n```\n"
    )
