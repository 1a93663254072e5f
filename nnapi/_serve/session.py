"""The calls of one page, worker or Node.js thread, in the order that it made them.

Calls come in numbered batches, over a WebSocket or, when the page must wait, in a POST. Either
may overtake the other, so a POST repeats whatever is unanswered, and repeats are skipped here.
Its side is polyfill/connection.js.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack
from typing import Any, TypeAlias

from nnapi._api.backend_choice import POWER_PREFERENCES
from nnapi._api.context import MLContext
from nnapi._errors import InvalidStateError, NotSupportedError
from nnapi._graph.operators.arguments import boolean, convert
from nnapi._graph.operators.idl import idl_name
from nnapi._serve.page_context import PageContext
from nnapi._serve.quota import Quota
from nnapi._serve.recording import Recording
from nnapi.backends.browser._messages import Buffer, Message

# Takes `power_preference` and `accelerated`.
ContextOpener: TypeAlias = Callable[[str, bool], AbstractContextManager[MLContext]]

_NAMED_ERRORS = (TypeError, InvalidStateError, NotSupportedError)


class Session:
    """For one thread at a time."""

    def __init__(self, open_context: ContextOpener, recording: Recording | None) -> None:
        self._open_context, self._recording = open_context, recording
        self._quota = Quota()
        self._opened = ExitStack()
        self._real_contexts: dict[tuple[str, bool], MLContext] = {}
        self._contexts: dict[int, PageContext] = {}
        self._last_number = 0

    def answer(self, batch: Message) -> list[Message]:
        """Replies to the calls that want one, and to the last. `ValueError` if it is no batch."""
        calls, replies = list(_calls(batch)), []
        for call, data in calls:
            if call["number"] <= self._last_number:
                continue
            self._last_number = call["number"]
            reply = self._reply(call, data)
            if call.get("wantsReply") or call is calls[-1][0] or "loss" in reply.body:
                replies.append(reply)
        return replies

    def close(self) -> None:
        with self._opened:
            for id in list(self._contexts):
                self._destroy_context(id)

    def _reply(self, call: Mapping[str, Any], data: Buffer) -> Message:
        id = call["context"]
        reply = {"number": call["number"], "context": id}
        try:
            result, buffers = self._perform(call, data) or Message(None)
        except Exception as error:  # whatever a request or a backend causes is the page's to hear
            name = next((it.__name__ for it in _NAMED_ERRORS if isinstance(error, it)), None)
            reply["error"] = {"name": name or "OperationError", "message": str(error)}
            # The page did not wait for this call, so it would not see the error and would go on to
            # read wrong results.
            context = self._contexts.get(id)
            if context and (context.context.lost.done() or not call.get("wantsReply")):
                self._destroy_context(id)
                reply["loss"] = str(error)
            return Message(reply)
        return Message(reply | {"result": result}, buffers)

    def _perform(self, call: Mapping[str, Any], data: Buffer) -> Message | None:
        id = call["context"]
        match call:
            case {"method": "createContext", "powerPreference": power, "accelerated": accelerated}:
                power = convert("powerPreference", POWER_PREFERENCES, power)
                return self._create_context(id, power, boolean(accelerated))
            case {"method": "destroy" | "forget", "id": target} if target == id:
                self._destroy_context(id)
                return None
        if id not in self._contexts:
            raise InvalidStateError("the context was destroyed or lost")
        return self._contexts[id].answer(call, data)

    def _create_context(self, id: int, power_preference: str, accelerated: bool) -> Message:
        options = power_preference, accelerated
        context = self._real_contexts.get(options)
        if context is None or context.lost.done():
            context = self._opened.enter_context(self._open_context(*options))
            self._real_contexts[options] = context
        self._destroy_context(id)
        self._quota.charge(id)
        self._contexts[id] = PageContext(context, self._quota, self._recording)
        limits = context._limits.as_dict(idl_name)
        return Message({"accelerated": context.accelerated, "limits": limits})

    def _destroy_context(self, id: int) -> None:
        if context := self._contexts.pop(id, None):
            context.destroy()
            self._quota.refund(id)


def _calls(batch: Message) -> Iterator[tuple[Mapping[str, Any], Buffer]]:
    """Each call has one buffer, which may be empty."""
    if not isinstance(batch.body, list) or not 0 < len(batch.body) == len(batch.buffers):
        raise ValueError("a request is a list of calls, and a buffer for each")
    for call, data in zip(batch.body, batch.buffers, strict=True):
        match call:
            case {"number": int(), "context": int()}:
                yield call, data
            case _:
                raise ValueError("each call needs a number and a context")
