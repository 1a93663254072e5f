"""`nnapi conform --fuzz`: random graphs on each backend, with each failure shrunk."""

import argparse
from contextlib import ExitStack

from nnapi._api.backend_choice import open_backends
from nnapi._cli.terminal import print_json, print_table, progress_bar, say, score
from nnapi._cli.worker import Worker, WorkerDiedError
from nnapi._diff.listing import listing
from nnapi._fuzz import FuzzFinding, fuzz
from nnapi._fuzz.generator import random_trace


def run(arguments: argparse.Namespace) -> int:
    first = arguments.seed or 0
    seeds = range(first, first + arguments.fuzz)
    findings: list[tuple[str, FuzzFinding]] = []
    with ExitStack() as stack:
        workers, unavailable = open_backends(stack, arguments.backend, Worker)
        progress = stack.enter_context(progress_bar())
        for seed in progress.track(seeds, description="graphs"):
            findings += [(name, it) for name in workers if (it := _try(workers[name], seed))]
    agreeing = {name: len(seeds) - sum(it == name for it, _ in findings) for name in workers}
    if arguments.json:
        print_json(
            {
                "ok": not findings,
                "graphs": len(seeds),
                "seed": first,
                "agreeing": agreeing,
                "findings": [{"backend": name, **it._asdict()} for name, it in findings],
                "unavailable": unavailable,
            }
        )
    else:
        rows = [[name, score(count, len(seeds))] for name, count in agreeing.items()]
        print_table(["backend", ">graphs that agree"], rows)
        for name, finding in findings:
            say(f"{name}: --fuzz 1 --seed {finding.seed}: {finding.problem}", "red")
            for line in finding.graph:
                say(f"    {line}")
        for name, reason in unavailable.items():
            say(f"{name} was not tested: {reason}", "yellow")
    return 1 if findings else 0


def _try(worker: Worker, seed: int) -> FuzzFinding | None:
    try:
        return worker.call(fuzz, seed)
    except WorkerDiedError as death:
        return FuzzFinding(seed, str(death), listing(random_trace(seed).graph).lines)
