"""Headless Chromium, which ends when the process that started it does."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from nnapi._errors import NotSupportedError

SETTING = "NNAPI_BROWSER"

_NAMES = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)
_FLAGS = (
    "--enable-unsafe-webgpu",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
)
# Chromium exits when its debugging pipe, descriptor 3, closes: even if this process is killed.
# The shell outlives it, to remove the profile.
_SHELL_SCRIPT = 'profile=$1; shift; "$@" 3<&0 4>/dev/null; rm -rf "$profile"'
_SECONDS_TO_EXIT = 10


def find_chromium() -> str:
    if chosen := os.environ.get(SETTING):
        if found := shutil.which(chosen):
            return found
        raise NotSupportedError(f"{SETTING} is {chosen!r}, which is neither a program nor 'manual'")
    if found := next(filter(None, map(shutil.which, _NAMES)), None):
        return found
    raise NotSupportedError(
        f"Chromium was not found. Install it, set {SETTING} to its path, or set {SETTING}=manual "
        "to get an address for another browser"
    )


def chromium_flags() -> list[str]:
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0  # for whom the sandbox does not start
    return [*_FLAGS, *["--no-sandbox"] * is_root]


class Chromium:
    def __init__(self, url: str) -> None:
        if os.name != "posix":
            raise NotSupportedError(f"on Windows, set {SETTING}=manual and open the address shown")
        program = find_chromium()
        self._profile = Path(tempfile.mkdtemp(prefix="nnapi-chromium-"))
        # Other users can read a command line, and the address holds the server's token.
        start = self._profile / "start.html"
        start.write_text(f'<meta http-equiv="refresh" content="0; url={url}">')
        command = [
            *(program, *chromium_flags(), "--headless", "--remote-debugging-pipe"),
            *("--enable-features=WebMachineLearningNeuralNetwork", "--no-proxy-server"),
            *(f"--user-data-dir={self._profile}", start.as_uri()),
        ]
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._shell = subprocess.Popen(
            ["/bin/sh", "-c", _SHELL_SCRIPT, "sh", self._profile, *command],
            stdin=subprocess.PIPE,
            stdout=self._log,
            stderr=self._log,
            start_new_session=True,  # Ctrl-C is for the program, which may go on using this
        )

    def last_words(self) -> str | None:
        """The end of its log, or None while it runs."""
        if self._shell.poll() is None:
            return None
        self._log.seek(0)
        return " ".join(self._log.read().decode(errors="replace").splitlines()[-3:])

    def close(self) -> None:
        try:
            self._shell.communicate(timeout=_SECONDS_TO_EXIT)  # which closes the pipe
        except subprocess.TimeoutExpired:
            os.killpg(self._shell.pid, signal.SIGKILL)
            self._shell.wait()
        shutil.rmtree(self._profile, ignore_errors=True)  # if the shell was killed first
        self._log.close()
