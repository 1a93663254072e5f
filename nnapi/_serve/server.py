"""Serves the polyfill, and carries each page's calls to a session on a thread of its own."""

import asyncio
import re
import secrets
from collections.abc import Collection
from typing import Self
from urllib.parse import urlencode

from nnapi._graph.limits import MAX_TENSOR_BYTES
from nnapi._serve.recording import Recording
from nnapi._serve.script import POLYFILL_FOLDER, bundle, settings
from nnapi._serve.session import ContextOpener, Session
from nnapi._util.threads import ThreadPool
from nnapi.backends.browser._messages import MAX_JSON_BYTES, Message, decode, encode
from nnapi.backends.browser._server import LoopbackServer, web

MAX_PAGES = 64
MAX_REQUEST_BYTES = MAX_TENSOR_BYTES + 2 * MAX_JSON_BYTES

_LOOPBACK_ORIGIN = re.compile(r"https?://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?")
_MALFORMED = 1007  # as a WebSocket's closing code


class _Connection:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._thread = ThreadPool(1, "nnapi-page")
        # A page that is blocked in a synchronous POST does not read its WebSocket, so sending a
        # reply must never wait for the page.
        self.unsent: asyncio.Queue[Message] = asyncio.Queue()

    async def answer(self, request: bytes) -> list[Message]:
        return await asyncio.wrap_future(self._thread.submit(self._session.answer, decode(request)))

    async def send_replies(self, socket: web.WebSocketResponse) -> None:
        while not socket.closed:
            await socket.send_bytes(encode(await self.unsent.get()))

    def close(self) -> None:
        self._thread.submit(self._session.close)
        self._thread.shutdown(wait=False)


class PolyfillServer:
    """Pages from this machine may use it, and those of `origins`."""

    def __init__(
        self,
        open_context: ContextOpener,
        *,
        port: int = 0,
        origins: Collection[str] = (),
        recording: Recording | None = None,
        replaces_native: bool = False,
    ) -> None:
        self._open_context, self._recording = open_context, recording
        self._replaces_native = replaces_native
        self._connections: dict[str, _Connection] = {}
        routes = [
            web.get("/webnn.js", self._serve_script),
            web.get("/settings.json", self._serve_settings),
            web.get("/socket", self._serve_socket),
            web.post("/calls/{key}", self._serve_calls),
        ]
        self._server = LoopbackServer(
            routes,
            port=port,
            allows_origin=lambda it: it in origins or bool(_LOOPBACK_ORIGIN.fullmatch(it)),
            max_request_bytes=MAX_REQUEST_BYTES,
        )
        self.url = self._server.url
        self.script = f"{self.url}webnn.js"
        query = urlencode({"server": self.url}, safe=":/")
        self.node_import = f"{(POLYFILL_FOLDER / 'node.js').as_uri()}?{query}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._server.close()

    async def _serve_script(self, request: web.Request) -> web.Response:
        script = bundle(settings(self.url, replaces_native=self._replaces_native))
        return web.Response(text=script, content_type="text/javascript")

    async def _serve_settings(self, request: web.Request) -> web.Response:
        return web.json_response(settings(self.url, replaces_native=self._replaces_native))

    async def _serve_socket(self, request: web.Request) -> web.WebSocketResponse:
        """A page's session lasts as long as its socket."""
        if len(self._connections) >= MAX_PAGES:
            raise web.HTTPServiceUnavailable(text=f"{MAX_PAGES} pages are connected already")
        socket = web.WebSocketResponse(max_msg_size=MAX_REQUEST_BYTES, compress=False)
        await socket.prepare(request)
        key = secrets.token_urlsafe()
        connection = _Connection(Session(self._open_context, self._recording))
        self._connections[key] = connection
        sender = asyncio.create_task(connection.send_replies(socket))
        try:
            await socket.send_str(key)
            async for received in socket:
                if received.type is not web.WSMsgType.BINARY:
                    raise ValueError("a request is a binary message")
                for reply in await connection.answer(received.data):
                    connection.unsent.put_nowait(reply)
        except ValueError as error:
            await socket.close(code=_MALFORMED, message=ascii(str(error))[1:-1][:120].encode())
        finally:
            self._connections.pop(key).close()
            sender.cancel()
            await asyncio.gather(sender, return_exceptions=True)
        return socket

    async def _serve_calls(self, request: web.Request) -> web.Response:
        """The reply to the last call. Others go by the socket."""
        if (size := request.content_length or 0) > MAX_REQUEST_BYTES:
            raise web.HTTPRequestEntityTooLarge(MAX_REQUEST_BYTES, size)
        data = await request.read()
        if (connection := self._connections.get(request.match_info["key"])) is None:
            raise web.HTTPGone(text="the page's connection has closed")
        try:
            if not (replies := await connection.answer(data)):
                raise ValueError("these calls were answered before")
        except ValueError as error:
            raise web.HTTPBadRequest(text=str(error)) from None
        for reply in replies[:-1]:
            connection.unsent.put_nowait(reply)
        return web.json_response(replies[-1].body)
