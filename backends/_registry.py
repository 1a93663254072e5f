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
    for name in ("onnxruntime", "wasm", "webgpu", "browser")
}
_ONLY_WHEN_NAMED = ("browser",)  # it starts another program


def _all_backends() -> dict[str, _Loader]:
    from importlib.metadata import entry_points  # slow to import

    return {entry.name: entry.load for entry in entry_points(group=_GROUP)} | _BUILT_IN


def backend_names() -> list[str]:
    """Those that the tools use by default: the built-in ones, then those of other packages."""
    names = dict.fromkeys([*_BUILT_IN, *_all_backends()])
    return [name for name in names if name not in _ONLY_WHEN_NAMED]


def open_backend(name: str, options: BackendOptions) -> Backend:
    load = (_BUILT_IN.get(name) or _all_backends().get(name)) if isinstance(name, str) else None
    if load is None:
        known = ", ".join([*backend_names(), *_ONLY_WHEN_NAMED])
        raise TypeError(f"unknown backend {name!r}; choose from {known}")
    try:
        return load()(options)
    except ImportError as error:
        if isinstance(error.__cause__, KeyboardInterrupt):  # as an extension module reports it
            raise error.__cause__ from None
        raise NotSupportedError(f"the {name} backend cannot be imported: {error}") from error
