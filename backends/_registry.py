"""Finds backends by name, and imports one only when it is opened."""

from collections.abc import Callable
from functools import partial
from pkgutil import resolve_name

from nnapi._errors import NotSupportedError
from nnapi.backends._protocol import Backend, BackendOptions

_Loader = Callable[[], Callable[[BackendOptions], Backend]]

_GROUP = "nnapi.backends"
_BUILT_IN: dict[str, _Loader] = {
    name: partial(resolve_name, f"nnapi.backends.{name}:open_backend")
    for name in ("onnxruntime", "wasm", "webgpu")
}


def _all_backends() -> dict[str, _Loader]:
    from importlib.metadata import entry_points  # slow to import

    return {entry.name: entry.load for entry in entry_points(group=_GROUP)} | _BUILT_IN


def backend_names() -> list[str]:
    """The built-in backends, then those that other packages register."""
    return list(dict.fromkeys([*_BUILT_IN, *_all_backends()]))


def open_backend(name: str, options: BackendOptions) -> Backend:
    load = (_BUILT_IN.get(name) or _all_backends().get(name)) if isinstance(name, str) else None
    if load is None:
        raise TypeError(f"unknown backend {name!r}; choose from {', '.join(backend_names())}")
    try:
        return load()(options)
    except ImportError as error:
        if isinstance(error.__cause__, KeyboardInterrupt):  # as an extension module reports it
            raise error.__cause__ from None
        raise NotSupportedError(f"the {name} backend cannot be imported: {error}") from error
