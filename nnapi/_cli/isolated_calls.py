"""The worker's side of an isolated context. It keeps what it has made by number."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from nnapi import MLContext
from nnapi._graph.data_types import Array
from nnapi._graph.graph import Graph, Value
from nnapi.backends import StepTime

T = TypeVar("T")

_objects: dict[int, Any] = {}
_graphs: dict[int, Graph] = {}


def same(array: Array) -> Array:
    return array


def abilities(context: MLContext) -> tuple[bool, dict[str, Any], dict[str, Any]]:
    return context.accelerated, context.info, context.op_support_limits()


def on_timeline(context: MLContext, work: Callable[..., T], *arguments: Any) -> T:
    return context._timeline.call(lambda: work(context._timeline.backend, *arguments))


def allocate(backend: Any, number: int, tensor: Value) -> None:
    _objects[number] = backend.allocate(tensor)


def write(backend: Any, number: int, data: Array) -> None:
    backend.write(_objects[number], data)


def read(backend: Any, number: int) -> Array:
    array: Array = backend.read(_objects[number])
    return array


def compile_graph(backend: Any, number: int, graph: Graph) -> None:
    _objects[number], _graphs[number] = backend.compile(graph), graph


def compute(backend: Any, number: int, inputs: Any) -> tuple[dict[str, Array], float]:
    start = time.perf_counter()
    return _objects[number].compute(inputs), time.perf_counter() - start


def run(backend: Any, number: int, *sides: Mapping[str, int]) -> None:
    _objects[number].run(*({name: _objects[it] for name, it in side.items()} for side in sides))


def profile(backend: Any, number: int, inputs: Any) -> list[tuple[StepTime, list[int]]]:
    """Each step, with the places of its nodes in the graph."""
    places = {node: place for place, node in enumerate(_graphs[number].nodes)}
    return [
        (replace(step, nodes=()), [places[it] for it in step.nodes if it in places])
        for step in _objects[number].profile(inputs)
    ]


def release(backend: Any, number: int) -> None:
    if _graphs.pop(number, None):
        _objects.pop(number).release()
    else:
        backend.release(_objects.pop(number))
