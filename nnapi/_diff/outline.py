"""What is kept of the graph for the page: how its nodes join, and the range of each result."""

from typing import NamedTuple

import numpy as np

from nnapi._diff.trace import Trace
from nnapi._graph.data_types import FLOAT_TYPES, Array, integer_range


class NodeOutline(NamedTuple):
    label: str
    op: str
    result: str  # the type and shape of its first output
    sources: tuple[int, ...]  # the positions of the nodes that it reads
    low: float | None  # of that output on the reference; None for weights, which are not kept
    high: float | None
    limits: tuple[float, float]  # of its type


def outline(trace: Trace) -> list[NodeOutline]:
    nodes = []
    for node in trace.graph.nodes:
        value = node.outputs[0]
        makers = filter(None, map(trace.producers.get, node.inputs.values()))
        sources = tuple(dict.fromkeys(map(trace.positions.__getitem__, makers)))
        low, high = _extremes(trace[value]) if value in trace.arrays else (None, None)
        limits = _limits(value.data_type)
        nodes.append(NodeOutline(node.label, node.op, str(value), sources, low, high, limits))
    return nodes


def _extremes(array: Array) -> tuple[float, float]:
    """NaN only if every element is."""
    return float(np.fmin.reduce(array, None)), float(np.fmax.reduce(array, None))


def _limits(data_type: str) -> tuple[float, float]:
    if data_type not in FLOAT_TYPES:
        return integer_range(data_type)
    return float(np.finfo(data_type).min), float(np.finfo(data_type).max)
