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
from nnapi._diff.comparison import MAX_OUTPUT_ERROR, Comparison, Settings
from nnapi._diff.contexts import open_plain
from nnapi._diff.page import render_page
from nnapi._diff.report import DiffReport
from nnapi._diff.summary import summarise
from nnapi._diff.tolerance import Tolerance
from nnapi._graph.data_types import Array
from nnapi._onnx import OnnxModel, load_onnx
from nnapi._util.files import atomic_write, refuse_overwriting
from nnapi._util.text import printable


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
    parser.add_argument(
        "--max-output-error",
        type=float,
        default=MAX_OUTPUT_ERROR,
        metavar="SHARE",
        help="outputs differ past this share of their largest magnitude (default: %(default)s)",
    )
    parser.add_argument(
        "--baseline",
        metavar="MODEL",
        help="the model that this one was quantized or converted from: rank the layers by what "
        "they cost, and compare only the backends that are named",
    )
    parser.add_argument(
        "--float16", action="store_true", help="list what would overflow or vanish in float16"
    )
    for name, metavar, text in (
        ("--html", "FILE", "write the report as a page"),
        ("--repro", "DIR", "write each fault as a small model, with its inputs and a script"),
        ("--save", "FILE.npz", "save the inputs and the backends' results"),
        ("--against", "FILE.npz", "compare saved results too, on the saved inputs"),
    ):
        parser.add_argument(name, type=Path, metavar=metavar, help=text)


def run(arguments: argparse.Namespace) -> int:
    settings = Settings(
        Tolerance.given(arguments.rtol, arguments.atol),
        arguments.max_output_error,
        arguments.save,
        arguments.against,
        arguments.float16,
    )
    backends = arguments.backend or ([] if arguments.baseline else None)
    with ExitStack() as stack:
        # Opened first, so that a bad path is reported before the long run and not after it.
        page = stack.enter_context(atomic_write(arguments.html)) if arguments.html else None
        if arguments.repro:
            arguments.repro.mkdir(parents=True, exist_ok=True)
        plain = open_plain(stack)
        model = load_onnx(arguments.model, plain)
        baseline = load_onnx(arguments.baseline, plain) if arguments.baseline else None
        variants = _variants(arguments)
        read = (
            files_read(it, each)
            for it in filter(None, (model, baseline))
            for each in variants.values()
        )
        refuse_overwriting(
            [arguments.html, arguments.save], chain([arguments.against], chain.from_iterable(read))
        )
        samples = {name: _inputs(baseline or model, it) for name, it in variants.items()}
        bar = stack.enter_context(progress_bar())  # only now, since a download draws its own
        task = bar.add_task("starting the backends", total=None)

        def progress(stage: str, done: int, total: int) -> None:
            bar.update(task, description=escape(printable(stage)), completed=done, total=total)

        # Last, since it starts a process for each backend, which a mistyped name need not wait for.
        comparison = Comparison(
            stack, plain, backends, arguments.reference, settings, progress, isolated_context
        )
        bar.update(task, description="building")
        report = comparison.run(model, samples, baseline)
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


def _variants(arguments: argparse.Namespace) -> dict[str, argparse.Namespace]:
    """The arguments for each set of inputs: one for each .npz file, if `--input` names a folder."""
    folders = [it for it in arguments.input if Path(it).expanduser().is_dir()]
    if not folders:
        return {"": arguments}
    shared = [it for it in arguments.input if it not in folders]
    variants = {}
    for folder in folders:
        if not (files := sorted(Path(folder).expanduser().glob("[!.]*.[nN][pP][zZ]"))):
            raise ValueError(f"{folder} has no .npz files")
        for file in map(str, files):
            variants[file] = argparse.Namespace(**vars(arguments) | {"input": [*shared, file]})
    return variants


def _inputs(model: OnnxModel, arguments: argparse.Namespace) -> dict[str, Array]:
    if arguments.against and not (arguments.input or arguments.dim):
        return {}  # for the saved ones
    try:
        return read_inputs(model, arguments)
    except TypeError as error:
        raise TypeError(
            f"{error} (with {', '.join(arguments.input)})" if arguments.input else error
        ) from None


def _print_report(report: DiffReport, as_json: bool) -> None:
    if as_json:
        print_json(report.to_dict())
    else:
        for line, style in summarise(report):
            say(line, style)
