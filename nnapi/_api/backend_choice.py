"""From the arguments of `create_context` to an open backend."""

import os
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, ExitStack
from numbers import Integral
from typing import Any, TypeVar

from nnapi._api.context import MLContext
from nnapi._api.spelling import with_keyword_hints
from nnapi._errors import NotSupportedError
from nnapi._graph.operators.arguments import boolean, convert, integer, one_of, optional
from nnapi._graph.support import LimitsSource, SupportLimits
from nnapi.backends import BackendOptions, backend_names, open_backend

T = TypeVar("T")

POWER_PREFERENCES = one_of("default", "high-performance", "low-power")
_THREADS = optional(integer(1, 256))


@with_keyword_hints
def create_context(
    backend: str = "auto",
    *,
    power_preference: str = "default",
    accelerated: bool = True,
    device: Any = None,
    threads: int | None = None,
    variant: str | None = None,
    adapter: int | str | None = None,
    checked: bool = False,
    limits: LimitsSource | None = None,
) -> MLContext:
    """Open "webgpu", "wasm", "onnxruntime", "browser" or a registered backend.

    "auto" takes a hardware GPU if there is one and `accelerated` allows it, else WASM. A wgpu
    `device`, an `adapter` or `variant="dawn"` implies "webgpu", and the `variant` of a WASM binary
    implies "wasm". The browser's `variant` is "webgpu", "wasm" or "webnn".
    `adapter`, by default NNAPI_ADAPTER, is an index or part of a name that `nnapi info` lists.
    `threads` limits the backends that run on the CPU. `checked`, or NNAPI_CHECKED=1, gives up speed
    to catch a kernel that reaches outside its tensors. With `limits`, a browser's
    `opSupportLimits()` as a mapping or a JSON file, builders refuse what that browser would.
    """
    if not isinstance(backend, str):
        raise TypeError(
            f"backend must be a name, not {type(backend).__name__}; "
            "options such as power_preference are keyword arguments"
        )
    accelerated = convert("accelerated", boolean, accelerated)
    may_be_webgpu = backend == "webgpu" or (backend == "auto" and variant in (None, "dawn"))
    if adapter is None and device is None and accelerated and may_be_webgpu:
        adapter = os.environ.get("NNAPI_ADAPTER") or None
    options = BackendOptions(
        power_preference=convert("power_preference", POWER_PREFERENCES, power_preference),
        accelerated=accelerated,
        device=device,
        threads=convert("threads", _THREADS, threads),
        variant=variant,
        adapter=None if adapter is None else _index_or_name(adapter),
        checked=convert("checked", boolean, checked) or os.environ.get("NNAPI_CHECKED") == "1",
        limits=None if limits is None else SupportLimits().within(limits).as_dict(),
    )
    name = _automatic_choice(options) if backend == "auto" else backend
    for argument, given in (("device", device), ("adapter", adapter)):
        if given is not None and name in ("wasm", "onnxruntime", "browser"):
            raise TypeError(f"{argument}= is for the webgpu backend, not {name}")
    if device is not None and adapter is not None:
        raise TypeError("give device= or adapter=, not both")
    if variant is not None and name == "onnxruntime":
        raise TypeError(f"variant= is for the other backends, not {name}")
    return MLContext(name, open_backend(name, options), options, backend)


def _index_or_name(adapter: object) -> int | str:
    """In text, one or two digits are an index. More are part of a name, as in "4090"."""
    if isinstance(adapter, str) and (text := adapter.strip()):
        return int(text) if text.isdecimal() and len(text) <= 2 else text
    if isinstance(adapter, Integral) and not isinstance(adapter, bool):
        return int(adapter)
    raise TypeError(f"adapter must be an index or part of a name, got {adapter!r}")


def _automatic_choice(options: BackendOptions) -> str:
    if options.device is not None or options.adapter is not None or options.variant == "dawn":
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
