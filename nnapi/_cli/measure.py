"""The measurements of `nnapi bench`, for one backend in a fresh process."""

import argparse
import re
import statistics
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from nnapi import MLContext, MLGraph
from nnapi._cli.inputs import read_inputs
from nnapi._graph.data_types import Array
from nnapi._graph.graph import describe_nodes
from nnapi._onnx import load_onnx

T = TypeVar("T")

_BUDGET_MS = 2000
_MIN_RUNS, _MAX_RUNS = 3, 1000
_MAX_PROFILE_RUNS = 9


def _timed(work: Callable[[], T]) -> tuple[T, float]:
    start = time.perf_counter()
    result = work()
    return result, (time.perf_counter() - start) * 1e3


def _peak_memory_bytes() -> float:
    if sys.platform == "win32":  # it has no `resource`
        return float("nan")
    if sys.platform == "linux":  # where `getrusage` starts from the peak of the parent
        [kibibytes] = re.findall(rb"VmHWM:\s*(\d+)", Path("/proc/self/status").read_bytes())
        return int(kibibytes) * 1024
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024


def _profile(
    context: MLContext, graph: MLGraph, inputs: Mapping[str, Array], runs: int
) -> list[dict[str, Any]]:
    steps = []
    for times in zip(*(context._profile(graph, inputs) for _ in range(runs)), strict=True):
        step, seconds = times[0], statistics.median(each.seconds for each in times)
        steps.append(
            {
                "label": describe_nodes(step.nodes),
                "kernel": step.kernel,
                "ms": seconds * 1e3,
                "gflops": step.flops / seconds / 1e9 if step.flops and seconds else None,
            }
        )
    return steps


def measure(context: MLContext, arguments: argparse.Namespace) -> dict[str, Any]:
    model, load_ms = _timed(lambda: load_onnx(arguments.model, context))
    given = read_inputs(model, arguments)
    specialised, import_ms = _timed(lambda: model._specialise(given))
    graph, compile_ms = _timed(lambda: MLGraph(context, specialised.graph))

    def run_once() -> float:
        return _timed(lambda: context.compute(graph, specialised.inputs))[1]

    first_run_ms = run_once()
    times = [run_once() for _ in range(arguments.runs or _MIN_RUNS)]
    while not arguments.runs and sum(times) < _BUDGET_MS and len(times) < _MAX_RUNS:
        times.append(run_once())
    low, median, high = np.percentile(times, [10, 50, 90]).tolist()
    result = {
        "description": context.info["description"],
        "build_ms": load_ms + import_ms + compile_ms,
        "first_run_ms": first_run_ms,
        "median_ms": median,
        "p10_ms": low,
        "p90_ms": high,
        "runs": len(times),
        "peak_memory_mib": _peak_memory_bytes() / 2**20,
        "info": context.info,
    }
    if arguments.profile:
        runs = min(len(times), _MAX_PROFILE_RUNS)
        result["profile"] = _profile(context, graph, specialised.inputs, runs)
    return result
