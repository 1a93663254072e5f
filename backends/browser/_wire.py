"""Plans as JSON, for the runners in runtime/, whose type comments describe each field."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from nnapi._compiler.view import Buffer, View, coalesce
from nnapi._graph.data_types import ITEM_SIZES
from nnapi._graph.graph import Graph
from nnapi.backends._packing import Copy, Packing
from nnapi.backends.wasm._plan import Plan as WasmPlan
from nnapi.backends.webgpu._plan import Allocation
from nnapi.backends.webgpu._plan import Plan as WebGPUPlan

RUNTIME = Path(__file__).parent / "runtime"

Json: TypeAlias = dict[str, Any]
Identify: TypeAlias = Callable[[Buffer], int | str]  # equal ids must mean equal constants

_BINDING_TYPES = {"uniform": "uniform", "read": "read-only-storage", "read_write": "storage"}
_WIDEST_UNIT = 4  # JavaScript moves wider integers only as BigInt


def describe_plan(graph: Graph, plan: WasmPlan | WebGPUPlan, identify: Identify) -> Json:
    """The graph's plan, with constants as ids by which the runner will ask for their bytes."""
    assert [*plan.inputs, *plan.outputs] == [*graph.inputs, *graph.outputs]
    return _wasm(plan, identify) if isinstance(plan, WasmPlan) else _webgpu(graph, plan, identify)


def _wasm(plan: WasmPlan, identify: Identify) -> Json:
    return {
        "inputs": [value.nbytes for value in plan.inputs.values()],
        "outputs": [value.nbytes for value in plan.outputs.values()],
        "constants": [describe_packing(packing, identify) for packing in plan.constants],
        "symbols": plan.symbols,
        "arenaBytes": plan.arena_bytes,
        "words": plan.words.tolist(),
        "regions": plan.regions.tolist(),
        "batches": plan.batches,
        "steps": [step.batches for step in plan.steps],
    }


def _webgpu(graph: Graph, plan: WebGPUPlan, identify: Identify) -> Json:
    return {
        "shaders": [
            {
                "name": shader.name,
                "source": shader.source,
                "bindings": [(it.number, _BINDING_TYPES[it.access]) for it in shader.bindings],
                "fallbacks": dict(shader.fallbacks),
            }
            for shader in plan.shaders
        ],
        "buffers": [_allocation(allocation, identify) for allocation in plan.buffers],
        "launches": [(launch.shader, launch.ranges, launch.grid) for launch in plan.launches],
        "inputs": [(plan.inputs[name], it.nbytes) for name, it in graph.inputs.items()],
        "outputs": [(plan.outputs[name], it.nbytes) for name, it in graph.outputs.items()],
    }


def _allocation(allocation: Allocation, identify: Identify) -> Json:
    nbytes, contents = allocation
    if isinstance(contents, Packing):
        return {"bytes": nbytes, "packing": describe_packing(contents, identify)}
    if contents is not None:
        return {"bytes": nbytes, "uniform": np.frombuffer(contents, np.uint32).tolist()}
    return {"bytes": nbytes}


def describe_packing(packing: Packing, identify: Identify) -> Json:
    mix = np.array(packing.mix, np.float32)
    filled = packing.size // len(mix) * mix.shape[1] if packing.mix else packing.size
    described = {
        "bytes": packing.nbytes,
        "copies": [_copy(copy, identify) for copy in packing.copies],
        "hasGaps": sum(copy.source.size for copy in packing.copies) < filled,
    }
    return described | {"mix": mix.tolist()} if packing.mix else described


def _copy(copy: Copy, identify: Identify) -> Json:
    """With its axes in the target's order, and in the widest units that it can move."""
    target = copy.source._replace(strides=copy.strides, offset=copy.offset)
    order = target.memory_order()
    source, target = coalesce([_in_bytes(view.permute(order)) for view in (copy.source, target)])
    if source.strides[-1] != 1 or target.strides[-1] != 1:  # single bytes, far apart
        source, target = (_with_last_axis(view, 1) for view in (source, target))
    steps = [step for view in (source, target) for step in (*view.strides[:-1], view.offset)]
    unit = math.gcd(_WIDEST_UNIT, source.shape[-1], copy.source.buffer.nbytes, *steps)
    source, target = coalesce([_in_units(view, unit) for view in (source, target)])
    padding = max(2 - source.rank, 0)
    described = {
        "constant": identify(copy.source.buffer),
        "unit": unit,
        "shape": [*[1] * padding, *source.shape],
        "from": [*[0] * padding, *source.strides, source.offset],
        "to": [*[0] * padding, *target.strides, target.offset],
    }
    return described if copy.scale == 1 else described | {"scale": float(np.float32(copy.scale))}


def _with_last_axis(view: View, size: int) -> View:
    return view._replace(shape=(*view.shape, size), strides=(*view.strides, 1))


def _in_bytes(view: View) -> View:
    size = ITEM_SIZES[view.data_type]
    strides = tuple([stride * size for stride in view.strides])
    return _with_last_axis(view._replace(strides=strides, offset=view.offset * size), size)


def _in_units(view: View, unit: int) -> View:
    shape = (*view.shape[:-1], view.shape[-1] // unit)
    strides = (*(stride // unit for stride in view.strides[:-1]), 1)
    return View(view.buffer, shape, strides, view.offset // unit)
