"""An HTTP server on a thread of its own, for pages on this machine that know its token."""

import asyncio
import secrets
import socket
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import Future
from typing import Any, TypeVar

from nnapi._errors import NotSupportedError

try:
    from aiohttp import web
except ImportError as error:
    raise NotSupportedError(
        "this needs aiohttp; install it with: pip install 'nnapi[browser]'"
    ) from error

__all__ = ["LoopbackServer", "web"]

T = TypeVar("T")

_HEADERS = {
    "Cache-Control": "no-cache",
    "Referrer-Policy": "same-origin",  # addresses hold the token
    "X-Content-Type-Options": "nosniff",
    # Isolated pages have SharedArrayBuffer, and with it threads.
    "Cross-Origin-Embedder-Policy": "require-corp",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "cross-origin",
}


class LoopbackServer:
    """Serves the routes under `url`. Pages of its own origin may use it, and those allowed."""

    def __init__(
        self,
        routes: Iterable[web.AbstractRouteDef],
        *,
        port: int = 0,
        allows_origin: Callable[[str], bool] = lambda origin: False,
        max_request_bytes: int = 2**20,
    ) -> None:
        listener = socket.create_server(("127.0.0.1", port))
        port = listener.getsockname()[1]
        self._hosts = (f"127.0.0.1:{port}", f"localhost:{port}")
        self._token = secrets.token_urlsafe(24)
        self._allows_origin = allows_origin
        self.url = f"http://{self._hosts[0]}/{self._token}/"

        site = web.Application()
        site.add_routes(routes)
        root = web.Application(middlewares=[self._guard], client_max_size=max_request_bytes)
        root.add_subapp(f"/{self._token}/", site)
        root.on_response_prepare.append(self._add_headers)

        self._loop = asyncio.new_event_loop()
        self._closing = asyncio.Event()
        self._thread = threading.Thread(
            target=self._run, args=(root, listener), name="nnapi-server", daemon=True
        )
        self._thread.start()

    def submit(self, coroutine: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop)

    def close(self) -> None:
        """Cancels the handlers that are still running."""
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._closing.set)
        if self._thread is not threading.current_thread():  # as it may be for a finalizer
            self._thread.join()

    def _run(self, application: web.Application, listener: socket.socket) -> None:
        async def serve() -> None:
            runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.01)
            await runner.setup()
            await web.SockSite(runner, listener).start()
            await self._closing.wait()
            await runner.cleanup()

        with asyncio.Runner(loop_factory=lambda: self._loop) as loop:
            loop.run(serve())

    def _refusal(self, request: web.Request) -> str | None:
        token, origin = request.path.removeprefix("/").split("/")[0], request.headers.get("Origin")
        if request.headers.get("Host") not in self._hosts:  # as after DNS rebinding
            return f"the Host must be {self._hosts[0]}"
        if not secrets.compare_digest(token.encode(errors="replace"), self._token.encode()):
            return "the address lacks this server's token"
        is_own = origin in (None, *(f"http://{host}" for host in self._hosts))
        if origin and not is_own and not self._allows_origin(origin):
            return "this origin is not allowed"
        return None

    @web.middleware
    async def _guard(
        self, request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
    ) -> web.StreamResponse:
        if refusal := self._refusal(request):
            raise web.HTTPForbidden(text=refusal)
        return await handler(request)

    async def _add_headers(self, request: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(_HEADERS)
        if "Origin" in request.headers and not self._refusal(request):
            response.headers["Access-Control-Allow-Origin"] = request.headers["Origin"]
