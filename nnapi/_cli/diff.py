"""`nnapi diff`: the nodes of a model where backends disagree."""

import argparse
import shlex
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

from rich.markup import escape

from nnapi._cli.inputs import add_input_options, files_read, read_inputs
from nnapi._cli.isolated import isolated_context
from nnapi._cli.options import add_backends_option
from nnapi._cli.terminal import print_json, progress_bar, say
from nnapi._diff.comparison import Comparison
from nnapi._diff.page import render_page
from nnapi._diff.report import DiffReport
from nnapi._diff.summary import summarise
from nnapi._diff.tolerance import Tolerance
from nnapi._files import atomic_write, refuse_overwriting
from nnapi._onnx import load_onnx
from nnapi._text import printable


def configure(parser: argparse.ArgumentParser) -> None:
    add_input_options(parser)
    add_backends_option(parser)
    parser.add_argument(
        "--reference",
        metavar="B",
        help="the backend taken to be right (default: ONNX Runtime with its optimisations off)",
    )
    for name, kind in (("--rtol", "a relative"), ("--atol", "an absolute")):
        parser.add_argument(name, type=float, help=f"{kind} tolerance, in place of each node's own")
    for name, metavar, text in (
        ("--html", "FILE", "write the report as a page"),
        ("--repro", "DIR", "write each fault as a small model, with its inputs and a script"),
        ("--save", "FILE.npz", "save the inputs and the backends' results"),
        ("--against", "FILE.npz", "compare saved results too, on the saved inputs"),
    ):
        parser.add_argument(name, type=Path, metavar=metavar, help=text)


def run(arguments: argparse.Namespace) -> int:
    tolerance = Tolerance.given(arguments.rtol, arguments.atol)
    with ExitStack() as stack:
        # Opened first, so that a bad path is reported before the long run and not after it.
        page = stack.enter_context(atomic_write(arguments.html)) if arguments.html else None
        if arguments.repro:
            arguments.repro.mkdir(parents=True, exist_ok=True)
        bar = stack.enter_context(progress_bar())
        task = bar.add_task("loading", total=None)

        def progress(stage: str, done: int, total: int) -> None:
            bar.update(task, description=escape(printable(stage)), completed=done, total=total)

        comparison = Comparison(
            stack, arguments.backend, arguments.reference, tolerance, progress, isolated_context
        )
        model = load_onnx(arguments.model, comparison.plain)
        read = chain([arguments.against], files_read(model, arguments))
        refuse_overwriting([arguments.html, arguments.save], read)
        uses_saved_inputs = arguments.against and not (arguments.input or arguments.dim)
        inputs = {} if uses_saved_inputs else read_inputs(model, arguments)
        report = comparison.run(model, inputs, arguments.save, arguments.against)
        if page:
            page.write(render_page(report))
    try:
        _print_report(report, arguments.json)
    finally:  # even if the reader of a pipe has gone
        scripts = report.save_repro(arguments.repro) if arguments.repro else []
    if scripts:
        others = f", and so on to {scripts[-1].name}" if scripts[1:] else ""
        say(f"reproduce with: sh {shlex.quote(str(scripts[0]))}{others}", stderr=arguments.json)
    return 0 if report.ok else 1


def _print_report(report: DiffReport, as_json: bool) -> None:
    if as_json:
        print_json(report.to_dict())
    else:
        for line, style in summarise(report):
            say(line, style)
