"""`nnapi info`: what each backend found on this machine."""

import argparse
import json
from contextlib import ExitStack
from typing import Any

from nnapi import NotSupportedError, __version__, create_context
from nnapi._api.backend_choice import open_backends
from nnapi._cli.terminal import print_json, say


def configure(parser: argparse.ArgumentParser) -> None:
    """It has no options of its own."""


def _describe_backends() -> dict[str, dict[str, Any]]:
    with ExitStack() as stack:
        contexts, unavailable = open_backends(stack, None, create_context)
        return {
            name: {"available": True, "accelerated": context.accelerated, **context.info}
            for name, context in contexts.items()
        } | {name: {"available": False, "reason": reason} for name, reason in unavailable.items()}


def _automatic_choice() -> str | None:
    try:
        with create_context() as context:
            return context.backend
    except NotSupportedError:
        return None


def _plain(detail: object) -> str:
    if isinstance(detail, dict):
        return ", ".join(f"{key}: {_plain(value)}" for key, value in detail.items()) or "none"
    if isinstance(detail, list | tuple):
        return ", ".join(map(_plain, detail)) or "none"
    return detail if isinstance(detail, str) else json.dumps(detail)


def run(arguments: argparse.Namespace) -> int:
    backends = _describe_backends()
    automatic = _automatic_choice()
    if arguments.json:
        print_json({"version": __version__, "auto": automatic, "backends": backends})
        return 0
    say(f'nnapi {__version__}; "auto" chooses {automatic or "nothing"}')
    for name, details in backends.items():
        say()
        if not details["available"]:
            say(f"{name}: unavailable: {details['reason']}", "red")
            continue
        say(f"{name}: {details['description']}", "bold")
        for key, detail in details.items():
            if key not in ("available", "backend", "description"):
                say(f"  {key.replace('_', ' ')}: {_plain(detail)}")
    return 0
