"""A page in a browser, whose JavaScript methods Python calls. Its side is page/calls.js."""

import itertools
import os
import sys
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from nnapi._errors import NotSupportedError, OperationError
from nnapi.backends._protocol import BackendLostError
from nnapi.backends.browser._chromium import SETTING, Chromium
from nnapi.backends.browser._messages import Buffer, Message, decode, encode
from nnapi.backends.browser._server import LoopbackServer, web

PAGE_FOLDER = Path(__file__).with_name("page")

_SECONDS_TO_OPEN = 300
_ERRORS = {"LostError": BackendLostError, "NotSupportedError": NotSupportedError}


class Page:
    """Opens `path` in headless Chromium, or with NNAPI_BROWSER=manual asks the user to."""

    def __init__(self, path: str, routes: Iterable[web.AbstractRouteDef]) -> None:
        self._socket: Future[web.WebSocketResponse] = Future()
        self._loss: Future[str] = Future()
        self._ids = itertools.count()
        self._waiting: dict[int, Future[Message]] = {}
        with ExitStack() as stack:
            own_routes = [web.get("/socket", self._listen), web.static("/page", PAGE_FOLDER)]
            self._server = LoopbackServer([*own_routes, *routes])
            stack.callback(self._server.close)
            url, chromium = self._server.url + path, None
            if os.environ.get(SETTING) == "manual":
                print(f"nnapi: open {url} in a browser, and keep it open", file=sys.stderr)
            else:
                chromium = Chromium(url)
                stack.callback(chromium.close)
            self._wait_until_open(chromium)
            self.close = stack.pop_all().close

    def call(self, method: str, argument: Any = None, buffers: Sequence[Buffer] = ()) -> Message:
        call_id = next(self._ids)
        reply = self._waiting[call_id] = Future()
        try:
            self.send(method, argument, buffers, call_id)
            wait([reply, self._loss], return_when="FIRST_COMPLETED")  # type: ignore[arg-type]
        finally:
            del self._waiting[call_id]
        if not reply.done():
            raise BackendLostError(self._loss.result())
        body, results = reply.result()
        if error := body.get("error"):
            raise _ERRORS.get(error["name"], OperationError)(error["message"])
        return Message(body.get("result"), results)

    def send(
        self, method: str, argument: Any, buffers: Sequence[Buffer] = (), call_id: int | None = None
    ) -> None:
        """Make a call without waiting for it, or hearing whether it failed."""
        if not self._loss.done():
            data = encode(Message({"id": call_id, "method": method, "argument": argument}, buffers))
            self._server.submit(self._socket.result().send_bytes(data))

    def _wait_until_open(self, chromium: Chromium | None) -> None:
        deadline = time.monotonic() + _SECONDS_TO_OPEN
        while wait([self._socket], timeout=0.1).not_done:
            if chromium and (last_words := chromium.last_words()) is not None:
                raise NotSupportedError(f"Chromium exited as it started: {last_words}")
            if time.monotonic() > deadline:
                raise NotSupportedError(f"no browser opened the page in {_SECONDS_TO_OPEN} seconds")

    async def _listen(self, request: web.Request) -> web.WebSocketResponse:
        if self._socket.done():
            raise web.HTTPConflict(text="the page is open in another tab")
        socket = web.WebSocketResponse(max_msg_size=0, compress=False)
        await socket.prepare(request)
        self._socket.set_result(socket)
        cause = "the browser's tab was closed, or the browser ended"
        try:
            async for received in socket:
                if received.type is web.WSMsgType.TEXT:  # the page's last word
                    cause = received.data
                if received.type is not web.WSMsgType.BINARY:
                    break
                message = decode(received.data)
                if reply := self._waiting.get(message.body["id"]):
                    reply.set_result(message)
        finally:
            self._loss.set_result(cause)
        return socket
