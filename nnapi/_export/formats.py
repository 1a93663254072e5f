"""What each format of export runs on, and how it plans a graph for each of those backends."""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from importlib import resources
from typing import NamedTuple

from nnapi._export.folder import FolderDraft
from nnapi._graph.graph import Graph, describe_nodes
from nnapi.backends.browser._webnn import describe_graph
from nnapi.backends.browser._wire import Identify, Json, describe_plan
from nnapi.backends.wasm import _planner as wasm
from nnapi.backends.wasm._detection import VARIANTS
from nnapi.backends.wasm._plan import PlannedStep
from nnapi.backends.webgpu import _planner as webgpu
from nnapi.backends.webgpu._limits import DEFAULT_LIMITS
from nnapi.backends.webgpu._plan import PlannedLaunch


class Format(NamedTuple):
    planners: Mapping[str, Callable[[Graph, Identify], Json]]  # by backend, best first
    # Given each backend's plans before they are stored, it gives more fields for the manifest.
    write_extras: Callable[[FolderDraft, Mapping[str, list[Json]]], Json]
    extensions: tuple[str, ...] = ()  # of WebNN, that its backends run


def _plan_webgpu(graph: Graph, identify: Identify) -> Json:
    """The runtime copies tensors in and out of this backend, so nothing is updated in place."""
    plan = webgpu.plan_graph(replace(graph, in_place={}), DEFAULT_LIMITS)
    return {"plan": describe_plan(graph, plan, identify), "steps": _step_names(plan.launches)}


def _plan_wasm(graph: Graph, identify: Identify) -> Json:
    plan = wasm.plan_graph(graph)
    planned = {"plan": describe_plan(graph, plan, identify), "steps": _step_names(plan.steps)}
    return planned | {"isInPlace": bool(graph.in_place)}


def _plan_webnn(graph: Graph, identify: Identify) -> Json:
    return {"plan": describe_graph(graph, identify), "steps": [("dispatch", "all", 0)]}


def _step_names(steps: Iterable[PlannedStep | PlannedLaunch]) -> list[tuple[str, str, int]]:
    return [(step.kernel, describe_nodes(step.nodes), step.flops) for step in steps]


def _write_binaries(draft: FolderDraft, plans: Mapping[str, list[Json]]) -> Json:
    folder = resources.files("nnapi.wasm")
    files = {variant: folder / f"{variant}.wasm" for variant in VARIANTS}
    return {"binaries": {name: draft.store(it.name, it.read_bytes()) for name, it in files.items()}}


def _write_graphs(draft: FolderDraft, plans: Mapping[str, list[Json]]) -> Json:
    """Moves each size's source to a module, named by content so that no cache mixes exports."""
    names = []
    for index, planned in enumerate(plans["webnn"]):
        source = planned["plan"].pop("source").encode()
        planned["plan"]["graph"] = index
        names.append(f"graph-{hashlib.sha256(source).hexdigest()[:12]}.js")
        draft.write(names[-1], source)
    return {"graphs": names}


FORMATS = {
    "web": Format(
        {"webgpu": _plan_webgpu, "wasm": _plan_wasm}, _write_binaries, ("scatter_reduce",)
    ),
    "webnn": Format({"webnn": _plan_webnn}, _write_graphs),
}
