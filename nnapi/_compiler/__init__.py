"""From a WebNN graph to a program of a few primitives, for the backends with their own kernels."""

from nnapi._compiler.lowering import lower
from nnapi._compiler.passes import passes
from nnapi._compiler.passes.update_in_place import update_in_place
from nnapi._compiler.program import Program, Takes, is_basic
from nnapi._graph.graph import Graph


def compile_graph(graph: Graph, takes: Takes = is_basic) -> Program:
    program = lower(graph)
    for optimise in passes(takes):
        program = optimise(program)
    return update_in_place(program, graph.in_place)
