"""`nnapi bench`: build time, run time and memory of a model on each backend."""

import argparse
from contextlib import ExitStack
from functools import partial
from typing import Any

from nnapi._api.backend_choice import open_backends
from nnapi._cli.inputs import add_input_options
from nnapi._cli.measure import measure
from nnapi._cli.options import add_backends_option, add_threads_option, positive_integer
from nnapi._cli.terminal import announce, print_json, print_table, say
from nnapi._cli.worker import Worker
from nnapi._onnx.source import ModelSource

_COLUMNS = {
    "build_ms": ">build ms",
    "first_run_ms": ">first ms",
    "median_ms": ">median ms",
    "p10_ms": ">10% ms",
    "p90_ms": ">90% ms",
    "peak_memory_mib": ">peak MiB",
    "prompt_tokens_per_second": ">prompt tokens/s",  # of a decoder
    "decoding_tokens_per_second": ">decoding tokens/s",
}


def configure(parser: argparse.ArgumentParser) -> None:
    add_input_options(parser)
    add_backends_option(parser)
    add_threads_option(parser)
    parser.add_argument(
        "--runs", type=positive_integer, help="timed runs; by default about two seconds' worth"
    )
    parser.add_argument("--profile", action="store_true", help="time each step too")


def _print_profile(backend: str, steps: list[dict[str, Any]]) -> None:
    total = sum(step["ms"] for step in steps)
    say()
    say(f"{backend}: {len(steps)} steps, {total:.3f} ms", "bold")
    is_staged = any(step["stage"] != 1 for step in steps)
    print_table(
        [*[">stage"] * is_staged, ">ms", ">share", ">GFLOP/s", "kernel", "nodes"],
        [
            [
                *[step["stage"] or "host"] * is_staged,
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
    ModelSource.find(arguments.model).files()  # so that no download is timed
    with ExitStack() as stack:
        opener = partial(Worker, threads=arguments.threads)
        workers, unavailable = open_backends(stack, arguments.backend, opener)
        results = {}
        for backend, worker in workers.items():
            announce(f"timing {backend}")  # a spinner would disturb the timing
            with worker:  # so that its memory is free for the next
                results[backend] = worker.call(measure, arguments)
    if arguments.json:
        print_json({"backends": results, "unavailable": unavailable})
        return 0
    columns = {key: it for key, it in _COLUMNS.items() if all(key in r for r in results.values())}
    print_table(
        ["backend", *columns.values(), ">runs"],
        [
            [backend, *(f"{it[key]:.2f}" for key in columns), it["runs"]]
            for backend, it in results.items()
        ],
    )
    say()
    for backend, result in results.items():
        say(f"{backend}: {result['description']}")
    for backend, reason in unavailable.items():
        say(f"{backend} is unavailable: {reason}")
    if arguments.profile:
        for backend, result in results.items():
            _print_profile(backend, result["profile"])
    return 0
