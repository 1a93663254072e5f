"""The WebNN polyfill: JavaScript whose calls are validated and run here."""

from nnapi._serve.server import PolyfillServer

__all__ = ["PolyfillServer"]
