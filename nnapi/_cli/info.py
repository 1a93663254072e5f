"""`nnapi info`: what each backend found on this machine."""

import argparse
import json
from typing import Any

from nnapi import MLContext, NotSupportedError, __version__, create_context
from nnapi._api.backend_choice import available_contexts
from nnapi._cli.terminal import print_json, say


def configure(parser: argparse.ArgumentParser) -> None:
    """It has no options of its own."""


def _describe(opened: MLContext | NotSupportedError) -> dict[str, Any]:
    if isinstance(opened, NotSupportedError):
        return {"available": False, "reason": str(opened)}
    with opened:
        return {"available": True, "accelerated": opened.accelerated, **opened.info}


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
    backends = {name: _describe(opened) for name, opened in available_contexts().items()}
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
