"""Runs JavaScript in Chromium or in Node.js, with NumPy arrays going in and coming out."""

import base64
import json
import os
import shutil
import subprocess
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from nnapi.backends.browser._chromium import chromium_flags, find_chromium

REPOSITORY = Path(__file__).parents[2]
INSECURE_HOST = "phone.test"  # reaches the same servers, as a page on a LAN would over plain HTTP

# Runs the body of an async function. Arrays cross as { base64, dataType, shape }.
_CALL = """async ([body, given]) => {
  const ARRAYS = { float32: Float32Array, float16: Uint16Array, float64: Float64Array,
    int8: Int8Array, uint8: Uint8Array, bool: Uint8Array, int16: Int16Array, uint16: Uint16Array,
    int32: Int32Array, uint32: Uint32Array, int64: BigInt64Array, uint64: BigUint64Array };
  const values = JSON.parse(given, (_, it) => {
    if (it?.base64 === undefined) return it;
    const bytes = Uint8Array.from(atob(it.base64), (character) => character.charCodeAt(0));
    return { data: new ARRAYS[it.dataType](bytes.buffer), shape: it.shape };
  });
  const rejection = (promise) =>
    promise.then(() => "no error", (error) => `${error.name}: ${error.message}`);
  const result = await body({ ...values, rejection });
  return JSON.stringify(result ?? null, (_, it) => {
    if (!ArrayBuffer.isView(it?.data)) return it;
    const bytes = new Uint8Array(it.data.buffer, it.data.byteOffset, it.data.byteLength);
    const base64 = btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
    return { base64, dataType: it.dataType, shape: it.shape };
  });
}"""


def _program(body, values):
    """An expression. The body sees each value by name, and `rejection(promise)`."""

    def encoded(array):
        text = base64.b64encode(array.tobytes()).decode()
        return {"base64": text, "dataType": array.dtype.name, "shape": array.shape}

    function = f"async ({{ {', '.join([*values, 'rejection'])} }}) => {{ {body}\n }}"
    return f"({_CALL})([{function}, {json.dumps(json.dumps(values, default=encoded))}])"


def _result(text):
    def decoded(item):
        if "base64" not in item:
            return item
        data = base64.b64decode(item["base64"])
        return np.frombuffer(data, item["dataType"]).reshape(item["shape"])

    return json.loads(text, object_hook=decoded)


def in_page(page, body, **values):
    return _result(page.evaluate(_program(body, values)))


def in_node(folder, body, *, flags=(), **values):
    """Imports are relative to the folder. Node.js must exit by itself."""
    finished = subprocess.run(
        ["node", *flags, "--input-type=module"],
        input=f"console.log(await {_program(body, values)})",
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert finished.returncode == 0, finished.stderr[-3000:]
    return _result(finished.stdout)


def npm_program(name):
    """One of the root package.json's tools."""
    found = shutil.which(name, path=REPOSITORY / "node_modules" / ".bin")
    if not found and not os.environ.get("CI"):
        pytest.skip(f"{name} is missing; run npm install")
    assert found, f"{name} is missing; run npm install"
    return found


@contextmanager
def launched_chromium():
    flags = [
        *chromium_flags(),
        "--no-proxy-server",
        f"--host-resolver-rules=MAP {INSECURE_HOST} 127.0.0.1",
    ]
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=find_chromium(), args=flags) as browser,
    ):
        yield browser


@pytest.fixture(scope="module")
def chromium():
    """For one module only, as Playwright keeps an event loop running on this thread."""
    with launched_chromium() as browser:
        yield browser


class _Handler(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True  # as on real hosts; otherwise a small file waits 40 ms

    def do_GET(self):
        path = Path(self.translate_path(self.path))
        if path.name == "blank.html":  # a page of any folder, from which to import
            page = b'<!doctype html><link rel="icon" href="data:,">'
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.send_header("Content-Length", len(page))
            self.end_headers()
            self.wfile.write(page)
            return
        if path.is_file():
            self.server.fetched[self.path] = path.stat().st_size
        super().do_GET()

    def end_headers(self):
        if self.server.isolated:
            self.send_header("Cross-Origin-Opener-Policy", "same-origin")
            self.send_header("Cross-Origin-Embedder-Policy", "require-corp")
        super().end_headers()

    def copyfile(self, source, _):
        self.connection.sendfile(source)

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 64  # a browser opens more connections at once than the default of 5

    def handle_error(self, *_):
        """A page may hang up in the middle of a file."""


@contextmanager
def serving(folder, *, isolated=True):
    """A static server on loopback, with its `url` and the bytes of each file `fetched`."""
    with _Server(("127.0.0.1", 0), partial(_Handler, directory=folder)) as server:
        server.isolated, server.fetched = isolated, {}
        server.url = f"http://127.0.0.1:{server.server_port}"
        thread = threading.Thread(target=server.serve_forever, args=(0.02,))
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()


@contextmanager
def opened(browser, url, **options):
    """A page with an empty cache, which must leave no error uncaught."""
    errors = []
    with browser.new_context(**options) as context:
        page = context.new_page()
        page.on("pageerror", errors.append)
        page.goto(url)
        yield page
    assert errors == []
