"""`nnapi conform --fuzz`: random graphs on each backend, with each failure shrunk."""

import argparse
from contextlib import ExitStack

from nnapi._cli.terminal import print_json, print_table, progress_bar, say, styled
from nnapi._diff.contexts import open_contexts
from nnapi._fuzz import Finding, fuzz


def run(arguments: argparse.Namespace) -> int:
    if arguments.vectors or arguments.only or arguments.html:
        raise ValueError("--fuzz does not go with --vectors, --only or --html")
    if arguments.fuzz < 1 or arguments.seed < 0:
        raise ValueError("--fuzz must be positive, and --seed must not be negative")
    seeds = range(arguments.seed, arguments.seed + arguments.fuzz)
    with ExitStack() as stack:
        contexts, unavailable = open_contexts(stack, arguments.backend)
        track = stack.enter_context(progress_bar()).track
        findings = [
            it for seed in track(seeds, description="graphs") for it in fuzz(seed, contexts)
        ]
    agreeing = {name: len(seeds) - sum(it.backend == name for it in findings) for name in contexts}
    if arguments.json:
        print_json(
            {
                "ok": not findings,
                "graphs": len(seeds),
                "seed": seeds.start,
                "agreeing": agreeing,
                "findings": [_document(finding) for finding in findings],
                "unavailable": unavailable,
            }
        )
    else:
        rows = [
            [name, styled(f"{count}/{len(seeds)}", "green" if count == len(seeds) else "bold red")]
            for name, count in agreeing.items()
        ]
        print_table(["backend", ">graphs that agree"], rows)
        for finding in findings:
            say(f"{finding.backend}: --fuzz 1 --seed {finding.seed}: {finding.problem}", "red")
            for line in finding.listing():
                say(f"    {line}")
        for name, reason in unavailable.items():
            say(f"{name} was not tested: {reason}", "yellow")
    return 1 if findings else 0


def _document(finding: Finding) -> dict[str, object]:
    return {
        "backend": finding.backend,
        "seed": finding.seed,
        "problem": finding.problem,
        "graph": finding.listing(),
    }
