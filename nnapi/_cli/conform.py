"""`nnapi conform`: a matrix of operators by backends, with each failure explained."""

import argparse
import functools
import re
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import TypeVar

from nnapi import MLContext
from nnapi._api.backend_choice import open_backends
from nnapi._cli import fuzz, wpt
from nnapi._cli.options import add_backends_option, positive_integer, seed_number
from nnapi._cli.terminal import print_json, print_table, progress_bar, say, score
from nnapi._cli.worker import Worker, WorkerDiedError
from nnapi._conform.case import Case
from nnapi._conform.generated import own_cases
from nnapi._conform.matrix import Column, Matrix, Verdict, try_case
from nnapi._conform.page import render_page
from nnapi._conform.vectors import load_vectors
from nnapi._graph.support import REFUSAL
from nnapi._serve.wpt.files import WptFile, find_files
from nnapi._util.files import atomic_write

Named = TypeVar("Named", Case, WptFile)

_W3C_SKIPPED = (
    "The W3C cases were skipped. To run them, get https://github.com/web-platform-tests/wpt "
    "(its webnn, resources and interfaces folders are enough) and add --wpt DIR."
)


def configure(parser: argparse.ArgumentParser) -> None:
    add_backends_option(parser)
    parser.add_argument(
        "--vectors", type=Path, metavar="DIR", help="also run the W3C vectors in this folder"
    )
    parser.add_argument(
        "--wpt",
        type=Path,
        metavar="DIR",
        help="also run the WebNN tests of this web-platform-tests checkout, in a browser",
    )
    parser.add_argument(
        "--only",
        default="",
        metavar="PATTERN",
        help="run the cases whose operator or name matches this regular expression",
    )
    parser.add_argument("--html", type=Path, metavar="FILE", help="write the matrix as a page")
    parser.add_argument(
        "--fuzz", type=positive_integer, metavar="N", help="run N random graphs, not the cases"
    )
    parser.add_argument("--seed", type=seed_number, help="of the first random graph (default: 0)")


def run(arguments: argparse.Namespace) -> int:
    if arguments.fuzz is not None:
        if arguments.vectors or arguments.wpt or arguments.only or arguments.html:
            raise ValueError("--fuzz does not go with --vectors, --wpt, --only or --html")
        return fuzz.run(arguments)
    if arguments.seed is not None:
        raise ValueError("--seed needs --fuzz")
    with ExitStack() as stack:
        # Opened first, so that a bad path is reported before the long run and not after it.
        page = stack.enter_context(atomic_write(arguments.html)) if arguments.html else None
        matrix = _run_cases(arguments)
        if page:
            page.write(render_page(matrix))
    if arguments.json:
        print_json(matrix.to_json())
    else:
        _print_matrix(matrix)
    if not arguments.vectors and not arguments.wpt:
        say(_W3C_SKIPPED, "yellow", stderr=True)
    return 0 if matrix.ok else 1


def _matching(only: str, cases: Iterable[Named]) -> list[Named]:
    try:
        pattern = re.compile(only)
    except re.error as error:
        raise ValueError(f"--only is not a regular expression: {error}") from None
    return [case for case in cases if pattern.search(case.operator) or pattern.search(case.name)]


def _chosen_cases(vectors: Path | None, only: str) -> list[Case]:
    return _matching(only, [*own_cases(), *(load_vectors(vectors) if vectors else [])])


_cases_in_worker = functools.cache(_chosen_cases)  # cases do not pickle, so a worker makes its own


def _try_in_worker(context: MLContext, vectors: Path | None, only: str, index: int) -> Verdict:
    verdict = try_case(_cases_in_worker(vectors, only)[index], context)
    return Verdict(applies=False) if REFUSAL in (verdict.failure or "") else verdict


def _run_cases(arguments: argparse.Namespace) -> Matrix:
    choice = arguments.vectors, arguments.only
    cases = list(enumerate(_chosen_cases(*choice)))
    files = _matching(arguments.only, find_files(arguments.wpt)) if arguments.wpt else []
    if not cases and not files:
        raise ValueError(f"no case matches {arguments.only!r}")
    with ExitStack() as stack:
        workers, unavailable = open_backends(stack, arguments.backend, Worker)
        matrix = Matrix(unavailable=unavailable)
        progress = stack.enter_context(progress_bar())
        for name, worker in workers.items():
            column = matrix.columns[name] = Column(worker.description)
            if files:  # first, since a browser may be missing
                for file in progress.track(files, description=f"{name}, WPT"):
                    wpt.run_file(worker, arguments.wpt, file, column)
                worker.call(wpt.close_browser)
            for index, case in progress.track(cases, description=name):
                try:
                    column.add(case, worker.call(_try_in_worker, *choice, index))
                except WorkerDiedError as death:
                    column.add(case, Verdict(str(death)))
    return matrix


def _print_matrix(matrix: Matrix) -> None:
    def row(operator: str | None) -> list[object]:
        cells = (score(*column.score(operator)) for column in matrix.columns.values())
        return [operator or "all", *cells]

    headers = ["cases passed", *(f">{name}" for name in matrix.columns)]
    print_table(headers, map(row, [*matrix.operators, None]))
    for name, column in matrix.columns.items():
        for failure in column.failures:
            say(f"{name}: {failure.case}", "red")
            say(f"    {failure.reason}")
    for note in matrix.notes:
        say(note, "yellow")
