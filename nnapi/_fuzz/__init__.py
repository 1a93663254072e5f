"""Random graphs, run on each backend and held to the float64 oracle within error bounds."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from nnapi._api.context import MLContext
from nnapi._diff.measure import measure, worst
from nnapi._diff.shrink import shrink
from nnapi._diff.summary import describe_difference
from nnapi._diff.tolerance import Judge
from nnapi._diff.trace import Piece
from nnapi._fuzz.generator import random_trace
from nnapi._graph.graph import Graph, Value

_ELEMENTS_SHOWN = 6


@dataclass(frozen=True)
class Finding:
    seed: int
    backend: str
    problem: str
    graph: Graph  # the smallest part of the random graph that still fails

    def listing(self) -> list[str]:
        """The graph, a line for each input and node."""
        graph = self.graph
        names = {value: name for name, value in (*graph.inputs.items(), *graph.outputs.items())}
        lines = [f"{name}: {value}" for name, value in graph.inputs.items()]
        for node in graph.nodes:
            arguments = [f"{key}={names.get(v) or _constant(v)}" for key, v in node.inputs.items()]
            arguments += [f"{key}={it!r}" for key, it in node.options.items() if it is not None]
            results = [f"{names.setdefault(v, f't{len(names)}')}: {v}" for v in node.outputs]
            lines.append(f"{', '.join(results)} = {node.op}({', '.join(arguments)})")
        return lines


def _constant(value: Value) -> str:
    if value.constant is None or value.size > _ELEMENTS_SHOWN:
        return str(value)
    return f"{value}{{{', '.join(map(str, value.constant.read().flat))}}}"


def fuzz(seed: int, contexts: Mapping[str, MLContext]) -> list[Finding]:
    """What goes wrong with the graph of that seed."""
    judge = Judge(random_trace(seed))
    with np.errstate(all="ignore"):
        return [
            Finding(seed, name, problem, judge.trace.excerpt([piece]).graph)
            for name, context in contexts.items()
            for piece, problem in _smallest_failure(judge, context)
        ]


def _smallest_failure(judge: Judge, context: MLContext) -> Iterator[tuple[Piece, str]]:
    trace, problems = judge.trace, {}

    def fails(piece: Piece) -> bool:
        try:
            results = trace.run(context, piece)
        except Exception as error:  # a crash on a valid graph is as much a finding as a wrong value
            problems[piece] = f"{type(error).__name__}: {error}"
            return True
        if wrong := judge.wrong(piece, results):
            difference = worst(measure(trace[v], results[v], wrong[v]) for v in wrong)
            problems[piece] = describe_difference(difference)[0]
        return bool(wrong)

    if fails(whole := trace.piece(trace.graph.nodes)):
        smallest = shrink(trace, whole, fails)
        yield smallest, problems[smallest]
