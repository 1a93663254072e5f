"""How a graph is planned for each runner, given what that runner found in the browser."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from nnapi._graph.graph import Graph
from nnapi._graph.limits import MAX_TENSOR_BYTES
from nnapi.backends._protocol import StepTime
from nnapi.backends.browser._webnn import describe_graph
from nnapi.backends.browser._wire import Identify, Json, describe_plan
from nnapi.backends.wasm import _planner as wasm_planner
from nnapi.backends.webgpu import _planner as webgpu_planner
from nnapi.backends.webgpu._limits import DEFAULT_LIMITS


class Planned(NamedTuple):
    plan: Json
    steps: Sequence[StepTime]  # what a profile times, with no times yet


class Variant(NamedTuple):
    plan: Callable[[Graph, Identify], Planned]
    accelerated: bool = False
    max_tensor_bytes: int = MAX_TENSOR_BYTES


def _webgpu(found: Mapping[str, Any]) -> Variant:
    limits = DEFAULT_LIMITS._replace(is_software=found["isSoftware"])

    def plan(graph: Graph, identify: Identify) -> Planned:
        made = webgpu_planner.plan_graph(graph, limits)
        steps = [StepTime(it.kernel, it.nodes, 0, it.flops) for it in made.launches]
        return Planned(describe_plan(graph, made, identify), steps)

    return Variant(plan, not limits.is_software, limits.buffer_bytes)


def _wasm(found: Mapping[str, Any]) -> Variant:
    def plan(graph: Graph, identify: Identify) -> Planned:
        made = wasm_planner.plan_graph(graph)
        steps = [StepTime(it.kernel, it.nodes, 0, it.flops) for it in made.steps]
        return Planned(describe_plan(graph, made, identify), steps)

    return Variant(plan)


def _webnn(found: Mapping[str, Any]) -> Variant:
    def plan(graph: Graph, identify: Identify) -> Planned:
        whole = StepTime("dispatch", graph.nodes, 0)  # WebNN shows nothing finer
        return Planned(describe_graph(graph, identify), [whole])

    return Variant(plan, found["accelerated"])


VARIANTS = {"webgpu": _webgpu, "wasm": _wasm, "webnn": _webnn}
