import http.client
import socket
from contextlib import closing
from urllib.parse import urlsplit

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nnapi.backends.browser._messages import Message, bytes_of, decode, encode
from nnapi.backends.browser._server import LoopbackServer, web


async def hello(request):
    return web.Response(text="hello")


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    (folder / "private.txt").write_text("private")
    (folder / "public").mkdir()
    routes = [web.get("/hello", hello), web.static("/public", folder / "public")]
    allows = "https://allowed.test".__eq__
    with closing(LoopbackServer(routes, allows_origin=allows)) as server:
        yield urlsplit(server.url)


def get(url, path, **headers):
    with closing(http.client.HTTPConnection(url.netloc)) as connection:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read(), response.getheader("Access-Control-Allow-Origin")


def test_it_answers_its_own_pages_and_those_allowed(url):
    assert url.hostname == "127.0.0.1"
    assert get(url, f"{url.path}hello") == (200, b"hello", None)
    assert get(url, f"{url.path}hello", Host=f"localhost:{url.port}")[0] == 200
    for origin in (f"http://{url.netloc}", "https://allowed.test"):
        assert get(url, f"{url.path}hello", Origin=origin) == (200, b"hello", origin)


@pytest.mark.parametrize("path", ["/", "/hello", "/guess/hello", "/%C3%A9/hello", "//hello"])
def test_it_needs_its_token(url, path):
    assert get(url, path) == (403, b"the address lacks this server's token", None)


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.test"},
        {"Host": "localhost"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "https://allowed.test.other.test"},
    ],
)
def test_it_refuses_other_hosts_and_origins(url, headers):
    status, _, allowed = get(url, f"{url.path}hello", **headers)
    assert (status, allowed) == (403, None)


@pytest.mark.parametrize("name", ["../private.txt", "%2e%2e%2fprivate.txt"])
def test_a_path_stays_in_its_folder(url, name):
    assert get(url, f"{url.path}public/{name}")[0] in (403, 404)


def test_each_has_its_own_token_and_gives_its_port_back(url):
    with closing(LoopbackServer([])) as other:
        own = urlsplit(other.url)
        assert own.path != url.path
    socket.create_server(("127.0.0.1", own.port)).close()


@given(st.text(), st.lists(st.binary(max_size=20), max_size=4))
def test_a_message_comes_back_whole(text, buffers):
    body, received = decode(encode(Message({"text": text}, buffers)))
    assert (body, [bytes(it) for it in received]) == ({"text": text}, buffers)


def test_a_message_that_is_cut_or_extended_is_refused():
    data = encode(Message([1], [bytes_of(np.float32(1))]))
    for damaged in [*(data[:end] for end in range(len(data))), data + b"\0"]:
        with pytest.raises(ValueError):
            decode(damaged)
