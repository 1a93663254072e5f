"""`nnapi serve`: the WebNN polyfill, until Ctrl-C."""

import argparse
import re
import shlex
import threading
from pathlib import Path

from nnapi import MLContext, create_context
from nnapi._cli.options import add_threads_option
from nnapi._cli.terminal import say
from nnapi._graph.support import SupportLimits
from nnapi._serve.recording import Recording
from nnapi._util.text import strict_json


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--backend", default="auto", metavar="B", help="runs the graphs (default: auto)"
    )
    add_threads_option(parser)
    parser.add_argument(
        "--record", type=Path, metavar="DIR", help="save each graph and its first inputs here"
    )
    parser.add_argument(
        "--limits",
        type=Path,
        metavar="FILE",
        help="refuse what a device would, given its opSupportLimits() as JSON",
    )
    parser.add_argument("--port", type=_port, default=0, help="on loopback (default: any)")
    parser.add_argument(
        "--allow-origin",
        action="append",
        type=_origin,
        default=[],
        metavar="ORIGIN",
        help="let in pages that are not from this machine, such as https://example.com",
    )
    parser.add_argument(
        "--replace-native", action="store_true", help="take over where a browser has WebNN"
    )


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"expected a port from 0 to 65535, got {text!r}")
    return int(text)


def _origin(text: str) -> str:
    """As a browser sends it, which for a file is `null`."""
    if not re.fullmatch(r"null|[a-z][a-z+.-]*://[^/*\s]+/?", text.lower()):
        raise argparse.ArgumentTypeError(f"expected a scheme and a host, got {text!r}")
    return text.lower().removesuffix("/")


def run(arguments: argparse.Namespace) -> int:
    from nnapi._serve.server import PolyfillServer  # whose extra may be missing

    backend, _, variant = arguments.backend.partition(":")
    limits = SupportLimits().within(arguments.limits).as_dict() if arguments.limits else None

    def open_context(power_preference: str = "default", accelerated: bool = True) -> MLContext:
        return create_context(
            backend,
            variant=variant or None,
            threads=arguments.threads,
            power_preference=power_preference,
            accelerated=accelerated,
            limits=limits,
        )

    with open_context() as context:  # so that it fails here, and not in a page
        name, description = context.backend, context.info["description"]
    with PolyfillServer(
        open_context,
        port=arguments.port,
        origins=arguments.allow_origin,
        recording=arguments.record and Recording(arguments.record, lambda it: say(it, stderr=True)),
        replaces_native=arguments.replace_native,
    ) as server:
        if arguments.json:
            found = {"script": server.script, "node_import": server.node_import, "backend": name}
            print(strict_json(found), flush=True)
        else:
            say(f"WebNN on {name} ({description}). Stop it with Ctrl-C.", "bold")
            say(f'In a page:   <script src="{server.script}"></script>')
            say(f'In a worker: importScripts("{server.script}"), or import it')
            say(f"In Node.js:  node --import {shlex.quote(server.node_import)} app.js")
        threading.Event().wait()
    return 0
