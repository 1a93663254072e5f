"""`nnapi bench`: build time, run time and memory of a model on each backend."""

import argparse
import multiprocessing
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from typing import Any

from nnapi import NotSupportedError, OperationError
from nnapi._cli.inputs import add_input_options
from nnapi._cli.measure import measure
from nnapi._cli.options import add_backends_option, positive_integer
from nnapi._cli.terminal import print_json, print_table, say
from nnapi.backends import backend_names

_COLUMNS = {
    "build_ms": ">load + build ms",
    "first_run_ms": ">first run ms",
    "median_ms": ">median ms",
    "p10_ms": ">10% ms",
    "p90_ms": ">90% ms",
    "peak_memory_mib": ">peak host MiB",
}


def configure(parser: argparse.ArgumentParser) -> None:
    add_input_options(parser)
    add_backends_option(parser)
    parser.add_argument("--threads", type=positive_integer, help="for backends on the CPU")
    parser.add_argument(
        "--runs", type=positive_integer, help="timed runs; by default about two seconds' worth"
    )
    parser.add_argument("--profile", action="store_true", help="time each step too")


def _in_own_process(backend: str, arguments: argparse.Namespace) -> dict[str, Any]:
    """So that one backend's memory and threads do not count against the next."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        try:
            return pool.submit(measure, backend, arguments).result()
        except BrokenExecutor:
            raise OperationError(f"the process that was measuring {backend} died") from None


def _print_profile(backend: str, steps: list[dict[str, Any]]) -> None:
    total = sum(step["ms"] for step in steps)
    say()
    say(f"{backend}: {len(steps)} steps, {total:.3f} ms", "bold")
    print_table(
        [">ms", ">share", ">GFLOP/s", "kernel", "nodes"],
        [
            [
                f"{step['ms']:.3f}",
                f"{step['ms'] / (total or 1):.1%}",
                f"{step['gflops']:.1f}" if step["gflops"] else "",
                step["kernel"],
                step["label"],
            ]
            for step in steps
        ],
    )


def run(arguments: argparse.Namespace) -> int:
    results, unavailable = {}, {}
    for backend in arguments.backend or backend_names():
        result = _in_own_process(backend, arguments)
        if "unavailable" not in result:
            results[backend] = result
        elif arguments.backend:
            raise NotSupportedError(result["unavailable"])
        else:
            unavailable[backend] = result["unavailable"]
    if arguments.json:
        print_json({"backends": results, "unavailable": unavailable})
        return 0
    print_table(
        ["backend", *_COLUMNS.values(), ">runs", "on"],
        [
            [backend, *(f"{it[key]:.2f}" for key in _COLUMNS), it["runs"], it["description"]]
            for backend, it in results.items()
        ],
    )
    for backend, reason in unavailable.items():
        say(f"{backend} is unavailable: {reason}")
    if arguments.profile:
        for backend, result in results.items():
            _print_profile(backend, result["profile"])
    return 0
