"""Commands that run again and again, each time encoded while the run before is on the GPU."""

from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress

import wgpu

from nnapi._errors import OperationError
from nnapi.backends.webgpu._device import Device
from nnapi.backends.webgpu._driver import Commands, Copy, Launch, translated_errors

_RUNS_BEFORE_FINISHING_AHEAD = 3
_LAUNCHES_WORTH_A_THREAD = 100  # as in a decoder, whose steps take longer to encode than to run
_SECONDS_TO_FINISH = 1


class Replay:
    """Finishing a command buffer is most of the cost of encoding, so it is worth doing ahead.

    But wgpu-native leaks a finished one that is never submitted. So only commands that have proved
    to repeat are finished ahead, and what is left over in the end is run for nothing.
    That happens in `close`, which is also called before any of its buffers is released.

    `tensors` are the buffers whose contents must outlast that last run.
    """

    def __init__(
        self,
        device: Device,
        before: Sequence[Copy] = (),
        launches: Sequence[Launch] = (),
        after: Sequence[Copy] = (),
        tensors: Sequence[wgpu.GPUBuffer] = (),
    ) -> None:
        self._device = device
        self.launches = launches
        self._work = (before, launches, after)
        self._tensors = tensors
        self._buffers: set[wgpu.GPUBuffer] = set()  # all that it uses, once it finishes ahead
        self._runs = 0
        self._next: Commands | None = None
        self._finishing: deque[Future[Commands]] = deque()  # on another thread

    def submit(self, first: Commands | None = None, last: Commands | None = None) -> None:
        """Run it, between any other commands."""
        commands, self._next = self._next, None
        if not commands and self._finishing:
            commands = self._finishing[0].result()
            self._finishing.popleft()
        commands = commands or self._device.encode(*self._work)
        self._device.submit(*filter(None, (first, commands, last)))
        self._runs += 1

    def prepare(self) -> None:
        """Encode the next run. A long one is kept two ahead, so that no run waits for a finish."""
        while not self._next and len(self._finishing) < 2:
            commands = self._device.encode(*self._work)
            if self._runs < _RUNS_BEFORE_FINISHING_AHEAD or len(commands) > 1:
                self._next = commands
                return
            if not self._buffers:
                self._watch_buffers()
            if len(self.launches) >= _LAUNCHES_WORTH_A_THREAD:
                self._finishing.append(self._device.finisher.submit(_finished, commands))
            else:
                with self._device.driver.lock:
                    self._next = _finished(commands)

    def close(self) -> None:
        commands, self._next = self._next, None
        finishing, self._finishing = self._finishing, deque()
        buffers, self._buffers, self._runs = self._buffers, set(), 0
        self._device.resources.watchers.pop(self.close, None)
        if buffers and (commands or finishing):
            # With the device lost or its memory full, the leak is the lesser harm. So it is if the
            # garbage collector has called this on the thread that it would wait for.
            with suppress(OperationError, TimeoutError), translated_errors():
                runs = [commands] if commands else []
                runs += [each.result(_SECONDS_TO_FINISH) for each in finishing]
                self._device.unmap_among(buffers)
                self._run_for_nothing(runs)

    def _watch_buffers(self) -> None:
        before, launches, after = self._work
        buffers = {buffer for launch in launches for buffer in launch.buffers}
        buffers.update(end for copy in (*before, *after) for end in (copy.source, copy.target))
        self._device.resources.watchers[self.close] = buffers
        self._buffers = buffers

    def _run_for_nothing(self, runs: Sequence[Commands]) -> None:
        device = self._device
        with ExitStack() as borrowed:
            saves, restores = [], []
            for tensor in self._tensors:
                backup = device.resources.buffer(tensor.size)
                borrowed.callback(device.resources.release, backup)
                saves.append(Copy(tensor, 0, backup, 0, tensor.size))
                restores.append(Copy(backup, 0, tensor, 0, tensor.size))
            device.submit(device.encode(saves), *runs, device.encode(restores))


def _finished(commands: Commands) -> Commands:
    commands[0].finish()
    return commands
