"""Checked mode: guard bytes on both sides of each tensor, verified after every step."""

from collections.abc import Mapping

import numpy as np

from nnapi._errors import OperationError
from nnapi.backends.wasm._executable import WasmExecutable, WasmTensor
from nnapi.backends.wasm._plan import PlannedStep

# An unlikely NaN, so that a float32 kernel which uses what it reads there shows it too.
_GUARD = np.full(64, 0x7FF5C3A5, np.uint32).view(np.uint8)


class CheckedExecutable(WasmExecutable):
    guard_bytes = _GUARD.nbytes

    def run(self, inputs: Mapping[str, WasmTensor], outputs: Mapping[str, WasmTensor]) -> None:
        """By way of the arena, where there is room for guards."""
        results = self.compute({name: tensor.array for name, tensor in inputs.items()})
        for name, tensor in outputs.items():
            tensor.array[...] = results[name]

    def _execute_all(self) -> None:
        for number, step in enumerate(self._plan.steps):
            guards = []
            for region, offset, nbytes in step.extents:
                start = self._bases[region] + offset
                for side, address in ("before", start - _GUARD.nbytes), ("after", start + nbytes):
                    guard = self._runtime.memory.array(address, _GUARD.shape, np.uint8)
                    guard[:] = np.roll(_GUARD, -address)  # neighbours' guards may overlap
                    guards.append((guard, guard.copy(), f"{side} a tensor of {nbytes:,} bytes"))
            self._execute(step.batches)
            for guard, intact, where in guards:
                if not np.array_equal(guard, intact):
                    raise OperationError(f"WASM step {number} ({_describe(step)}) wrote {where}")


def _describe(step: PlannedStep) -> str:
    nodes = [f"{node.op} {node.label!r}" if node.label else node.op for node in step.nodes]
    return f"kernel {step.kernel}, for {', '.join(nodes)}" if nodes else f"kernel {step.kernel}"
