"""Tensors that stay on the device, and runs of a graph between them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import wgpu

from nnapi._graph.graph import Value
from nnapi.backends.webgpu._device import Device, ShaderCall
from nnapi.backends.webgpu._driver import Copy, Launch
from nnapi.backends.webgpu._replay import Replay

_BYTES_PER_BINDING = 1 << 20  # copying this much costs about as much as a bind group

_Buffers = Mapping[str, wgpu.GPUBuffer]


class DeviceTensor(NamedTuple):
    value: Value
    buffer: wgpu.GPUBuffer


class TensorRuns:
    """Launches are bound to the graph's own input and output buffers when it is built.

    A small tensor is copied to or from those. A large one is bound in their place, and stays
    bound until a run names another. So is one that is updated in place.
    """

    def __init__(
        self,
        device: Device,
        calls: Sequence[ShaderCall],
        launches: Sequence[Launch],
        inputs: _Buffers,
        outputs: _Buffers,
        in_place: Iterable[str],
    ) -> None:
        self._device = device
        self._calls, self._launches = calls, launches
        self._inputs, self._outputs = inputs, outputs
        users: dict[wgpu.GPUBuffer, set[int]] = {
            own: set() for own in (*inputs.values(), *outputs.values())
        }
        for position, call in enumerate(calls):
            for region in call.regions.values():
                users.get(region.buffer, set()).add(position)
        self._all_users = users
        updated = {outputs[name] for name in in_place}
        self._users = {
            own: positions
            for own, positions in users.items()
            if own in updated or own.size >= _BYTES_PER_BINDING * len(positions)
        }
        self._bound = ({own: own for own in self._users}, Replay(device, launches=launches))

    def run(self, inputs: Mapping[str, DeviceTensor], outputs: Mapping[str, DeviceTensor]) -> None:
        sources = {own: inputs[name].buffer for name, own in self._inputs.items()}
        targets = {own: outputs[name].buffer for name, own in self._outputs.items()}
        replay = self._replay_for(sources | targets)
        before = [_copy(given, own) for own, given in sources.items() if own not in self._users]
        after = [_copy(own, given) for own, given in targets.items() if own not in self._users]
        replay.submit(self._device.encode(before), self._device.encode(after))
        replay.prepare()

    def launches_with(self, stand_ins: Mapping[wgpu.GPUBuffer, wgpu.GPUBuffer]) -> list[Launch]:
        """The graph's launches, with other buffers in the place of some of its own."""
        return self._rebound(self._launches, stand_ins, stand_ins)

    def _replay_for(self, given: Mapping[wgpu.GPUBuffer, wgpu.GPUBuffer]) -> Replay:
        stand_ins = {own: given[own] for own in self._users}
        previous, replay = self._bound
        if stand_ins == previous:
            return replay
        replay.close()
        changed = [own for own in self._users if given[own] is not previous[own]]
        launches = self._rebound(replay.launches, changed, stand_ins)
        replay = Replay(self._device, launches=launches, tensors=list(stand_ins.values()))
        self._bound = (stand_ins, replay)
        return replay

    def _rebound(
        self,
        launches: Sequence[Launch],
        changed: Iterable[wgpu.GPUBuffer],
        stand_ins: Mapping[wgpu.GPUBuffer, wgpu.GPUBuffer],
    ) -> list[Launch]:
        launches = list(launches)
        for position in set().union(*(self._all_users[own] for own in changed)):
            call = self._calls[position]
            regions = {
                name: region._replace(buffer=stand_ins.get(region.buffer, region.buffer))
                for name, region in call.regions.items()
            }
            launches[position] = self._device.bind(call._replace(regions=regions))
        return launches


def _copy(source: wgpu.GPUBuffer, target: wgpu.GPUBuffer) -> Copy:
    return Copy(source, 0, target, 0, source.size)
