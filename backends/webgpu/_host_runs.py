"""Runs of a graph from host arrays to host arrays, each in one submit unless an input is large."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack

import numpy as np
import wgpu

from nnapi._graph.data_types import Array
from nnapi._graph.graph import Graph
from nnapi.backends.webgpu._device import Device
from nnapi.backends.webgpu._driver import Launch, translated_errors
from nnapi.backends.webgpu._parcels import LARGE_INPUT_BYTES, Parcels
from nnapi.backends.webgpu._replay import Replay
from nnapi.backends.webgpu._resources import DOWNLOAD, UPLOAD
from nnapi.backends.webgpu._staging import Staging


class HostRuns:
    """The arrays go to and from these buffers. The launches may also write other `tensors`."""

    def __init__(
        self,
        device: Device,
        graph: Graph,
        launches: Sequence[Launch],
        inputs: Mapping[str, wgpu.GPUBuffer],
        outputs: Mapping[str, wgpu.GPUBuffer],
        check: Callable[[], None],
        tensors: Sequence[wgpu.GPUBuffer] = (),
    ) -> None:
        self._device, self._check = device, check
        self._results = {name: graph.outputs[name].stored for name in outputs}
        large = {name: it for name, it in inputs.items() if it.size >= LARGE_INPUT_BYTES}
        small = {name: it for name, it in inputs.items() if name not in large}
        with ExitStack() as owner:
            self._parcels = Parcels(device, large, owner)
            self._upload = Staging(device, UPLOAD, small, owner)
            self._download = Staging(device, DOWNLOAD, outputs, owner)
            self._owned = owner.pop_all()
        self._replay = Replay(device, self._upload.copies, launches, self._download.copies, tensors)

    @translated_errors()
    def compute(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        self._download.unmap()
        self._upload.transfer(inputs)
        self._parcels.send(inputs)
        self._replay.submit()
        self._upload.map_ahead()
        self._parcels.map_ahead()
        self._replay.prepare()
        results = {name: np.empty(v.shape, v.data_type) for name, v in self._results.items()}
        self._device.touch(results.values())  # takes the page faults while the GPU works
        self._download.transfer(results)
        self._check()
        return results

    def upload(self, inputs: Mapping[str, Array]) -> None:
        """Only fill the inputs' buffers."""
        self._upload.transfer(inputs)
        self._parcels.send(inputs)
        self._device.submit(self._device.encode(self._upload.copies))

    def release(self) -> None:
        self._replay.close()
        self._owned.close()
