"""The polyfill's server, in this process or as the command."""

import json
import signal
import subprocess
import sys
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

from nnapi._serve.server import PolyfillServer


def polyfill_on(context, **options):
    return PolyfillServer(lambda *_: nullcontext(context), **options)


@contextmanager
def serve_command(*arguments):
    """What `nnapi serve` prints. Ctrl-C must end it."""
    command = [sys.executable, "-m", "nnapi", "serve", "--json", *map(str, arguments)]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
    ) as process:
        try:
            yield SimpleNamespace(**json.loads(process.stdout.readline()))
        finally:
            process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
