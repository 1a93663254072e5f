"""Runs graphs in a real browser, through the JavaScript runners that an export ships."""

from nnapi.backends._protocol import Backend, BackendOptions


def open_backend(options: BackendOptions) -> Backend:
    from nnapi.backends.browser._backend import BrowserBackend  # export needs no server

    return BrowserBackend(options)
