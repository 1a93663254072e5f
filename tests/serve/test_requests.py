"""What the server does with requests that the polyfill would not make."""

import asyncio
from contextlib import closing, nullcontext

import aiohttp
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nnapi._serve import quota, server
from nnapi._serve.session import Session
from nnapi.backends.browser._messages import Message, encode
from support.polyfill import polyfill_on

VECTOR = {"dataType": "float32", "shape": [2]}
START = [
    {"method": "createContext", "powerPreference": "default", "accelerated": True},
    {"method": "createBuilder", "id": 2},
    {"method": "input", "builder": 2, "arguments": {"name": "x", **VECTOR}},
]


def batch(*calls, first=1, data=b""):
    body = [
        {"number": number, "context": 1, "wantsReply": True, **call}
        for number, call in enumerate(calls, first)
    ]
    return Message(body, [data] * len(calls))


def new_session(real):
    return closing(Session(lambda *_: nullcontext(real), None))


def errors(real, *calls):
    with new_session(real) as session:
        return [it.body.get("error") for it in session.answer(batch(*START, *calls))[len(START) :]]


@pytest.mark.parametrize("name", ["__class__", "_recording", "save_onnx", "reduce_sum"])
def test_a_request_names_only_operators(real, name):
    [error] = errors(real, {"method": name, "builder": 2, "arguments": {"input": [2, 0]}})
    assert error == {"name": "TypeError", "message": f"WebNN has no operator {name!r}"}


JSON = st.recursive(
    st.none() | st.integers(-1, 3) | st.floats() | st.sampled_from(["", "float32", "2n", "x"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("x"), inner),
    max_leaves=4,
)
MEMBERS = "input inputs axis name shape dataType value view tensor minValue label"
METHODS = "input constant concat clamp build createTensor readTensor writeTensor dispatch forget"


@given(
    st.sampled_from(METHODS.split()),
    st.dictionaries(st.sampled_from(MEMBERS.split()), JSON | st.just([2, 0])),
    st.dictionaries(st.sampled_from(["id", "graph", "tensor", "inputs", "outputs"]), JSON),
)
def test_a_malformed_call_is_a_type_error_and_the_page_goes_on(real, method, arguments, others):
    call = {"method": method, "builder": 2, "arguments": arguments, **others}
    if others.get("id") in (1, 2):  # which would rightly replace or drop the builder
        del call["id"]
    relu = {"method": "relu", "builder": 2, "arguments": {"input": [2, 0]}}
    error, later = errors(real, call, relu)
    assert error is None or error["name"] == "TypeError"
    assert later is None


def test_repeated_calls_run_once(real):
    with new_session(real) as session:
        session.answer(batch(*START))
        assert session.answer(batch(*START)) == []
        [reply] = session.answer(batch(*START, {"method": "createBuilder", "id": 3}))
        assert reply.body == {"number": 4, "context": 1, "result": None}


def test_a_failure_that_nobody_waits_for_loses_the_context(real):
    unheard = {"method": "writeTensor", "tensor": 9, "wantsReply": False}
    with new_session(real) as session:
        *_, failed, later = session.answer(batch(*START, unheard, START[1]))
    assert "another context" in failed.body["loss"]
    assert later.body["error"]["name"] == "InvalidStateError"


def test_a_page_holds_only_so_much(real, monkeypatch):
    monkeypatch.setattr(quota, "MAX_PAGE_BYTES", 2**20)
    tensor = {"method": "createTensor", "arguments": {"dataType": "uint8", "shape": [600_000]}}
    calls = [tensor | {"id": 3}, tensor | {"id": 4}, {"method": "destroy", "id": 3}]
    found = errors(real, *calls, tensor | {"id": 5})
    assert [it and it["name"] for it in found] == [None, "OperationError", None, None]


def test_over_http(real, monkeypatch):
    monkeypatch.setattr(server, "MAX_REQUEST_BYTES", 1000)
    monkeypatch.setattr(server, "MAX_PAGES", 1)

    async def check(url):
        async with aiohttp.ClientSession() as client, client.ws_connect(f"{url}socket") as socket:
            key = await socket.receive_str()

            async def status(path, data=None, origin="http://localhost:5173"):
                method = "GET" if data is None else "POST"
                sent = client.request(method, url + path, data=data, headers={"Origin": origin})
                async with sent as response:
                    return response.status

            for origin in ("https://allowed.test", "http://[::1]:8000"):
                assert await status("webnn.js", origin=origin) == 200
            for origin in ("https://other.test", "http://localhost.other.test", "null"):
                assert await status("webnn.js", origin=origin) == 403
            assert await status("socket") == 503
            for data in (b"", b"\2\0\0\0{}", encode(Message([{}], [b""])), encode(Message([]))):
                assert await status(f"calls/{key}", data) == 400
            assert await status(f"calls/{key}", bytes(1001)) == 413
            assert await status("calls/other", encode(batch(*START))) == 410
            assert await status(f"calls/{key}", encode(batch(START[0]))) == 200
            await socket.send_bytes(b"nonsense")
            assert (await socket.receive()).data == aiohttp.WSCloseCode.INVALID_TEXT

    with polyfill_on(real, origins=["https://allowed.test"]) as polyfill:
        asyncio.run(check(polyfill.url))
