"""The measurements of `nnapi bench`, for one backend in a fresh process."""

import argparse
import re
import statistics
import sys
import time
from collections.abc import Callable, Hashable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from nnapi import MLContext
from nnapi._cli.inputs import read_inputs
from nnapi._graph.data_types import Array
from nnapi._graph.graph import describe_nodes
from nnapi._onnx import OnnxModel, load_onnx
from nnapi._onnx.generation import PROMPT, TOKENS, is_text_decoder, timed_steps, token_steps
from nnapi._onnx.stages.trace import HostStep, Step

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


def _step_times(context: MLContext, step: Step) -> Iterator[tuple[str, str, float, int]]:
    if isinstance(step, HostStep):
        yield step.node.label, f"{step.node.op} on the host", step.seconds, 0
        return
    for it in context._profile(step.compiled, step.inputs):
        yield describe_nodes(it.nodes), it.kernel, it.seconds, it.flops


def _profile(model: OnnxModel, inputs: Mapping[str, Array], runs: int) -> list[dict[str, Any]]:
    """A line for each kernel and host operator. One that a loop repeats has its total."""
    lines: dict[Hashable, dict[str, Any]] = {}
    for run in range(runs):
        stages: dict[object, int] = {}
        for step in model._trace(inputs, pads=True)[1]:
            stage = (
                None
                if isinstance(step, HostStep)
                else stages.setdefault(step.compiled, len(stages) + 1)
            )
            for at, (label, kernel, seconds, flops) in enumerate(_step_times(model.context, step)):
                new = {
                    "label": label,
                    "kernel": kernel,
                    "stage": stage,
                    "seconds": [0.0] * runs,
                    "flops": 0,
                }
                line = lines.setdefault((stage, at, label, kernel), new)
                line["seconds"][run] += seconds
                line["flops"] += flops / runs
    for line in lines.values():
        seconds, flops = statistics.median(line.pop("seconds")), line.pop("flops")
        line |= {
            "ms": seconds * 1e3,
            "gflops": flops / seconds / 1e9 if flops and seconds else None,
        }
    return list(lines.values())


def _tokens_per_second(model: OnnxModel) -> dict[str, float]:
    """Of a stream, once it has its graphs."""
    with model.stream() as stream:
        for count in (2, 1 + TOKENS):
            stream.reset()
            prompt, *tokens = timed_steps(stream.run, token_steps(stream.inputs, PROMPT), count)
    return {
        "prompt_tokens_per_second": PROMPT / prompt,
        "decoding_tokens_per_second": len(tokens) / sum(tokens),
    }


def measure(context: MLContext, arguments: argparse.Namespace) -> dict[str, Any]:
    """Later stages are built as the first run reaches them, and that time counts as building."""
    model, load_ms = _timed(lambda: load_onnx(arguments.model, context))
    is_generating = is_text_decoder(model) and not (arguments.input or arguments.dim)
    if is_generating:  # then a run is one token
        arguments = argparse.Namespace(**vars(arguments) | {"step": arguments.step or 1})
    given = read_inputs(model, arguments)

    def run_once() -> float:
        return _timed(lambda: model.run(given))[1]

    first_run_ms = run_once()
    build_ms = model._runner_for(given).build_seconds * 1e3
    times = [run_once() for _ in range(arguments.runs or _MIN_RUNS)]
    while not arguments.runs and sum(times) < _BUDGET_MS and len(times) < _MAX_RUNS:
        times.append(run_once())
    low, median, high = np.percentile(times, [10, 50, 90]).tolist()
    result = {
        "description": context.info["description"],
        "build_ms": load_ms + build_ms,
        "first_run_ms": first_run_ms - build_ms,
        "median_ms": median,
        "p10_ms": low,
        "p90_ms": high,
        "runs": len(times),
        "peak_memory_mib": _peak_memory_bytes() / 2**20,
        "info": context.info,
    }
    if is_generating:
        result |= _tokens_per_second(model)
    if arguments.profile:
        runs = min(len(times), _MAX_PROFILE_RUNS)
        result["profile"] = _profile(model, given, runs)
    return result
