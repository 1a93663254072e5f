"""From the arguments of `create_context` to an open backend."""

import os
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, ExitStack
from typing import Any, TypeVar

from nnapi._api.context import MLContext
from nnapi._errors import NotSupportedError
from nnapi._graph.operators.arguments import boolean, convert, integer, one_of, optional
from nnapi.backends import BackendOptions, backend_names, open_backend

T = TypeVar("T")

_POWER_PREFERENCES = one_of("default", "high-performance", "low-power")
_THREADS = optional(integer(1, 256))


def create_context(
    backend: str = "auto",
    *,
    power_preference: str = "default",
    accelerated: bool = True,
    device: Any = None,
    threads: int | None = None,
    variant: str | None = None,
    checked: bool = False,
) -> MLContext:
    """Open "webgpu", "wasm", "onnxruntime" or a registered backend.

    "auto" takes a hardware GPU if there is one and `accelerated` allows it, else WASM. A wgpu
    `device` implies "webgpu", and the `variant` of a WASM binary implies "wasm". `threads` limits
    the backends that run on the CPU. `checked`, or NNAPI_CHECKED=1, gives up speed to catch a
    kernel that reaches outside its tensors.
    """
    options = BackendOptions(
        power_preference=convert("power_preference", _POWER_PREFERENCES, power_preference),
        accelerated=convert("accelerated", boolean, accelerated),
        device=device,
        threads=convert("threads", _THREADS, threads),
        variant=variant,
        checked=convert("checked", boolean, checked) or os.environ.get("NNAPI_CHECKED") == "1",
    )
    name = _automatic_choice(options) if backend == "auto" else backend
    if device is not None and name in ("wasm", "onnxruntime"):
        raise TypeError(f"device= is for the webgpu backend, not {name}")
    if variant is not None and name in ("webgpu", "onnxruntime"):
        raise TypeError(f"variant= is for the wasm backend, not {name}")
    return MLContext(name, open_backend(name, options), options, backend)


def _automatic_choice(options: BackendOptions) -> str:
    if options.device is not None:
        return "webgpu"
    if options.variant is not None or not options.accelerated:
        return "wasm"
    from nnapi.backends.webgpu import has_hardware_adapter

    return "webgpu" if has_hardware_adapter(options) else "wasm"


def context_for(configuration: str, threads: int | None = None) -> MLContext:
    """Open a backend by the name that the tools use: `webgpu`, or `wasm:scalar` for one binary."""
    backend, _, variant = configuration.partition(":")
    return create_context(backend, variant=variant or None, threads=threads)


def open_backends(
    stack: ExitStack,
    names: Iterable[str] | None,
    opener: Callable[[str], AbstractContextManager[T]],
) -> tuple[dict[str, T], dict[str, str]]:
    """The backends named, or else all that run here and the reason why each other one does not."""
    opened, unavailable = {}, {}
    for name in dict.fromkeys(names or backend_names()):
        try:
            opened[name] = stack.enter_context(opener(name))
        except NotSupportedError as reason:
            if names:
                raise
            unavailable[name] = str(reason)
    return opened, unavailable
