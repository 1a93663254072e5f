"""`nnapi conform`: a matrix of operators by backends, with each failure explained."""

import argparse
import re
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from nnapi import MLContext
from nnapi._api.backend_choice import available_contexts, context_for
from nnapi._cli import fuzz
from nnapi._cli.options import add_backends_option
from nnapi._cli.terminal import print_json, print_table, progress_bar, say, styled
from nnapi._conform.case import Case
from nnapi._conform.generated import own_cases
from nnapi._conform.matrix import Column, Matrix
from nnapi._conform.page import render_page
from nnapi._conform.vectors import load_vectors
from nnapi._files import atomic_write


def configure(parser: argparse.ArgumentParser) -> None:
    add_backends_option(parser)
    parser.add_argument(
        "--vectors", type=Path, metavar="DIR", help="also run the W3C vectors in this folder"
    )
    parser.add_argument(
        "--only",
        default="",
        metavar="PATTERN",
        help="run the cases whose operator or name matches this regular expression",
    )
    parser.add_argument("--html", type=Path, metavar="FILE", help="write the matrix as a page")
    parser.add_argument("--fuzz", type=int, metavar="N", help="run N random graphs, not the cases")
    parser.add_argument("--seed", type=int, default=0, help="the seed of the first random graph")


def run(arguments: argparse.Namespace) -> int:
    if arguments.fuzz is not None:
        return fuzz.run(arguments)
    cases = _chosen_cases(arguments.vectors, arguments.only)
    with ExitStack() as stack:
        # Opened first, so that a bad path is reported before the long run and not after it.
        page = stack.enter_context(atomic_write(arguments.html)) if arguments.html else None
        matrix = _run_cases(cases, arguments.backend)
        if page:
            page.write(render_page(matrix).encode(errors="backslashreplace"))
    if arguments.json:
        print_json(matrix.to_json())
    else:
        _print_matrix(matrix)
    return 0 if matrix.ok else 1


def _chosen_cases(vectors: Path | None, only: str) -> list[Case]:
    try:
        pattern = re.compile(only)
    except re.error as error:
        raise ValueError(f"--only is not a regular expression: {error}") from None
    cases = [*own_cases(), *(load_vectors(vectors) if vectors else [])]
    chosen = [case for case in cases if pattern.search(case.operator) or pattern.search(case.name)]
    if not chosen:
        raise ValueError(f"no case matches {only!r}")
    return chosen


def _run_cases(cases: Sequence[Case], backends: Sequence[str] | None) -> Matrix:
    matrix = Matrix()
    contexts = {name: context_for(name) for name in backends} if backends else available_contexts()
    with progress_bar() as progress:
        for name, context in contexts.items():
            if not isinstance(context, MLContext):
                matrix.unavailable[name] = str(context)
                continue
            column = matrix.columns[name] = Column(context.info["description"])
            with context:
                for case in progress.track(cases, description=name):
                    column.run(case, context)
    return matrix


def _print_matrix(matrix: Matrix) -> None:
    def row(operator: str | None) -> list[object]:
        scores = [column.score(operator) for column in matrix.columns.values()]
        cells = [styled(f"{a}/{b}", "green" if a == b else "bold red") for a, b in scores]
        return [operator or "all", *cells]

    headers = ["cases passed", *(f">{name}" for name in matrix.columns)]
    print_table(headers, map(row, [*matrix.operators, None]))
    for name, column in matrix.columns.items():
        for failure in column.failures:
            say(f"{name}: {failure.case}", "red")
            say(f"    {failure.reason}")
    for name, reason in matrix.unavailable.items():
        say(f"{name} was not tested: {reason}", "yellow")
