"""`nnapi info`: what each backend found on this machine."""

import argparse
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from nnapi import NotSupportedError, __version__, create_context
from nnapi._api.backend_choice import open_backends
from nnapi._cli.terminal import print_json, say
from nnapi.backends.webgpu import describe_adapters

Details = Mapping[str, Any]

_ADAPTER_TYPES = {
    "DiscreteGPU": "discrete GPU",
    "IntegratedGPU": "integrated GPU",
    "VirtualGPU": "virtual GPU",
    "CPU": "software, on the CPU",
}


def configure(parser: argparse.ArgumentParser) -> None:
    """It has no options of its own."""


def run(arguments: argparse.Namespace) -> int:
    backends = _describe_backends()
    adapters = describe_adapters() if backends["webgpu"]["available"] else []
    automatic, dawn = _automatic_choice(), _describe_dawn()
    if arguments.json:
        found = {"backends": backends, "adapters": adapters, "dawn": dawn}
        print_json({"version": __version__, "auto": automatic, **found})
        return 0
    say(f'nnapi {__version__}; "auto" chooses {automatic or "nothing"}')
    for name, details in backends.items():
        say()
        if not details["available"]:
            say(f"{name}: unavailable: {details['reason']}", "red")
            continue
        say(f"{name}: {details['description']}", "bold")
        for line in _EXPLAINERS.get(name, _explain_other)(details):
            say(f"  {line}")
    say()
    say(f"webgpu:dawn, used only when named: {dawn.get('description', 'unavailable')}", "bold")
    say(f"  {_explain_dawn(dawn)}")
    if adapters:
        say()
        say("WebGPU adapters; choose one with --adapter or NNAPI_ADAPTER", "bold")
    for index, adapter in enumerate(adapters):
        kind = _ADAPTER_TYPES.get(adapter["adapter_type"], "of unknown kind")
        mark = " (in use)" if index == backends["webgpu"]["adapter_index"] else ""
        say(f"  {index}: {adapter['adapter']}, {adapter['api']}, {kind}{mark}")
    return 0


def _describe_backends() -> dict[str, dict[str, Any]]:
    with ExitStack() as stack:
        contexts, unavailable = open_backends(stack, None, create_context)
        return {
            name: {"available": True, "accelerated": context.accelerated, **context.info}
            for name, context in contexts.items()
        } | {name: {"available": False, "reason": reason} for name, reason in unavailable.items()}


def _describe_dawn() -> dict[str, Any]:
    try:
        with _without_stderr(), create_context("webgpu", variant="dawn") as context:
            return {"available": True, **context.info}
    except (NotSupportedError, TypeError) as reason:  # NNAPI_ADAPTER may name one that Dawn lacks
        return {"available": False, "reason": str(reason)}


@contextmanager
def _without_stderr() -> Iterator[None]:
    """Dawn writes a warning about each adapter straight to the terminal."""
    with Path(os.devnull).open("wb") as nowhere, os.fdopen(os.dup(2), "wb") as original:
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(original.fileno(), 2)


def _explain_dawn(details: Details) -> str:
    if not details["available"]:
        return f"{details['reason']}. It uses tensor cores where a GPU has them."
    if shapes := details["subgroup_matrices"]:
        return f"It adds subgroup matrices (tensor cores): {_plain(shapes)}"
    return "It has no subgroup matrices here, so it adds only a second shader compiler."


def _automatic_choice() -> str | None:
    try:
        with create_context() as context:
            return context.backend
    except NotSupportedError:
        return None


def _explain_onnxruntime(details: Details) -> Iterator[str]:
    yield "The reference that the other backends are compared with."


def _explain_wasm(details: Details) -> Iterator[str]:
    features = [name for name, is_there in details["features"].items() if is_there]
    yield f"WebAssembly features: {_plain(features)}"
    for name, reason in details["reasons"].items():
        yield f"Without {name}: {reason}"


def _explain_webgpu(details: Details) -> Iterator[str]:
    if not details["accelerated"]:
        yield "This adapter runs on the CPU: right for tests, but far slower than wasm."
    if details["driver"]:
        yield f"Driver: {details['driver']}"
    yield f"Implementation: {details['implementation']}"
    buffer, binding = (round(details[f"max_{it}_bytes"] / 2**20) for it in ("buffer", "binding"))
    yield f"Largest buffer: {buffer:,} MiB, of which a shader binds {binding:,} MiB at a time"
    yield f"Optional features in use: {_plain(details['features'])}"


def _explain_other(details: Details) -> Iterator[str]:
    for key, detail in details.items():
        if key not in ("available", "backend", "description") and detail is not None:
            yield f"{key.replace('_', ' ').capitalize()}: {_plain(detail)}"


_EXPLAINERS: dict[str, Callable[[Details], Iterator[str]]] = {
    "onnxruntime": _explain_onnxruntime,
    "wasm": _explain_wasm,
    "webgpu": _explain_webgpu,
}


def _plain(detail: object) -> str:
    if isinstance(detail, dict):
        return ", ".join(f"{key}: {_plain(value)}" for key, value in detail.items()) or "none"
    if isinstance(detail, list | tuple):
        return ", ".join(map(_plain, detail)) or "none"
    if isinstance(detail, bool):
        return "yes" if detail else "no"
    return str(detail)
