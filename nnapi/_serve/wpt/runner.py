"""A browser that runs one file at a time. Its side is page/runner.js."""

from contextlib import ExitStack, nullcontext
from pathlib import Path

from nnapi._api.context import MLContext
from nnapi._serve.server import PolyfillServer
from nnapi._serve.wpt.files import HARNESS, WptFile
from nnapi.backends.browser._page import Page
from nnapi.backends.browser._server import web


class WptRunner:
    def __init__(self, checkout: Path, context: MLContext) -> None:
        self.context = context
        with ExitStack() as stack:
            server = PolyfillServer(lambda *_: nullcontext(context), replaces_native=True)
            self._polyfill = stack.enter_context(server).script
            routes = [
                web.static("/checkout", checkout),
                web.static("/wpt", Path(__file__).with_name("page")),
            ]
            self._page = Page("wpt/index.html", routes)
            stack.callback(self._page.close)
            self.close = stack.pop_all().close

    def run(self, file: WptFile) -> list[tuple[str, str | None]]:
        """The name of each test, and why it failed if it did."""
        job = {"polyfill": self._polyfill, "harness": HARNESS, **file._asdict()}
        return [(name, failure) for name, failure in self._page.call("run", job).body]
