"""A Chromium that only evaluates expressions, for timing pages as their visitors get them.

Playwright switches on DevTools' network log, which copies and encodes each response on the page's
main thread. That takes longer than the download itself, for every engine.
"""

import json
import subprocess
import tempfile
from contextlib import contextmanager
from itertools import count

from nnapi.backends.browser._chromium import chromium_flags, find_chromium


class Browser:
    """Speaks the DevTools protocol over a pipe, one call at a time."""

    def __init__(self, process):
        self._process, self._ids, self._unread = process, count(1), b""

    @property
    def version(self):
        return self.call("Browser.getVersion")["product"].split("/")[1]

    def call(self, method, session=None, **parameters):
        request = {"id": next(self._ids), "method": method, "params": parameters}
        request |= {"sessionId": session} if session else {}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        self._process.stdin.flush()
        while (message := self._receive()).get("id") != request["id"]:
            pass  # an event
        assert "error" not in message, message["error"]
        return message["result"]

    def _receive(self):
        while b"\0" not in self._unread:
            chunk = self._process.stdout.read1(1 << 20)
            assert chunk, "Chromium has exited"
            self._unread += chunk
        message, self._unread = self._unread.split(b"\0", 1)
        return json.loads(message)


class Page:
    def __init__(self, browser, session):
        self._browser, self._session = browser, session

    def evaluate(self, expression):
        options = {"expression": expression, "awaitPromise": True, "returnByValue": True}
        answer = self._browser.call("Runtime.evaluate", self._session, **options)
        assert "exceptionDetails" not in answer, answer["exceptionDetails"]
        return answer["result"].get("value")


@contextmanager
def launched_chromium():
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = [
            *("sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh"),  # its pipe is files 3 and 4
            *(find_chromium(), *chromium_flags(), "--headless", "--no-proxy-server"),
            *("--remote-debugging-pipe", "--no-startup-window", f"--user-data-dir={profile}"),
        ]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            try:
                yield Browser(process)
            finally:
                process.terminate()


@contextmanager
def opened(browser, url):
    """A page with an empty cache."""
    context = browser.call("Target.createBrowserContext")
    try:
        target = browser.call("Target.createTarget", url="about:blank", **context)
        session = browser.call("Target.attachToTarget", flatten=True, **target)["sessionId"]
        browser.call("Page.navigate", session, url=url)
        yield Page(browser, session)
    finally:
        browser.call("Target.disposeBrowserContext", **context)
