"""What each format of export runs on, and how it plans a graph for each of those backends."""

from collections.abc import Callable, Iterable, Mapping
from importlib import resources
from typing import NamedTuple

from nnapi._export.folder import Draft
from nnapi._graph.graph import Graph, describe_nodes
from nnapi.backends.browser._wire import Identify, Json, describe_plan
from nnapi.backends.wasm import _planner as wasm
from nnapi.backends.wasm._detection import VARIANTS
from nnapi.backends.wasm._plan import PlannedStep
from nnapi.backends.webgpu import _planner as webgpu
from nnapi.backends.webgpu._limits import DEFAULT_LIMITS
from nnapi.backends.webgpu._plan import PlannedLaunch


class Format(NamedTuple):
    planners: Mapping[str, Callable[[Graph, Identify], Json]]  # by backend, best first
    write_extras: Callable[[Draft], Json]  # gives more fields for the manifest


def _plan_webgpu(graph: Graph, identify: Identify) -> Json:
    plan = webgpu.plan_graph(graph, DEFAULT_LIMITS)
    return {"plan": describe_plan(graph, plan, identify), "steps": _step_names(plan.launches)}


def _plan_wasm(graph: Graph, identify: Identify) -> Json:
    plan = wasm.plan_graph(graph)
    return {"plan": describe_plan(graph, plan, identify), "steps": _step_names(plan.steps)}


def _step_names(steps: Iterable[PlannedStep | PlannedLaunch]) -> list[tuple[str, str, int]]:
    return [(step.kernel, describe_nodes(step.nodes), step.flops) for step in steps]


def _write_binaries(draft: Draft) -> Json:
    folder = resources.files("nnapi.wasm")
    files = {variant: folder / f"{variant}.wasm" for variant in VARIANTS}
    return {"binaries": {name: draft.store(it.name, it.read_bytes()) for name, it in files.items()}}


FORMATS = {"web": Format({"webgpu": _plan_webgpu, "wasm": _plan_wasm}, _write_binaries)}
