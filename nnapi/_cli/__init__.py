"""The `nnapi` command.

Each subcommand is a module with `configure(parser)` and `run(arguments)`, which gives the exit
status: 0 if all is well, 1 if results differ or cases fail. Bad usage or input gives 2.
"""

import argparse
import importlib
import io
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from nnapi import MLError, __version__

_COMMANDS = {
    "info": "show each backend, what it detected, and why any is unavailable",
    "check": "say whether a model will run, and as one graph for the web",
    "run": "run an ONNX model on arrays or on a folder of images",
    "diff": "compare backends on a model, and name the nodes where they disagree",
    "bench": "time a model on each backend",
    "export": "write a model as static files that a web page runs",
    "serve": "run WebNN JavaScript on nnapi, through a polyfill",
    "conform": "test backends against the conformance cases",
}


def _parser(words: Sequence[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="nnapi", description="W3C WebNN on WebGPU, WASM and ONNX Runtime."
    )
    parser.add_argument("--version", action="version", version=f"nnapi {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if name in words[:1]:  # importing the others would only slow the start
            module = importlib.import_module(f"nnapi._cli.{name}")
            module.configure(command)
            command.add_argument("--json", action="store_true", help="print JSON, not a table")
            command.add_argument(
                "--adapter", help="for WebGPU: an index or part of a name, as `nnapi info` lists"
            )
            command.set_defaults(handler=module.run)
    return parser


@contextmanager
def _ended_by_ctrl_c() -> Iterator[None]:
    """Let Ctrl-C kill the process outright while the command's modules are imported.

    There is nothing to clean up yet, and extension modules turn a `KeyboardInterrupt` during their
    import into unrelated errors.
    """
    if signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def main(argv: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    with _ended_by_ctrl_c():
        arguments = _parser(words).parse_args(words)
    if arguments.adapter is not None:  # so every context follows it, in worker processes too
        os.environ["NNAPI_ADAPTER"] = arguments.adapter
    if isinstance(sys.stdout, io.TextIOWrapper):  # names may lie outside its encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status: int = arguments.handler(arguments)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the exit flush fails
        return 141
    except (MLError, TypeError, ValueError, OSError) as error:
        from nnapi._cli.terminal import say  # here, so that a worker process need not import rich

        if isinstance(error, OSError) and error.filename and error.strerror:
            lines = [f"{error.filename}: {error.strerror}"]
        else:
            lines = str(error).split("\n")
        for line in (f"nnapi: {lines[0]}", *lines[1:]):
            say(line, stderr=True)
        return 2
    return status
