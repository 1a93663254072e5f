"""What a context asks of a backend.

The context checks every argument first and makes one call at a time, though not always from the
same thread. Calls take effect in the order made.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias, TypeGuard, TypeVar

from nnapi._errors import OperationError
from nnapi._graph.data_types import Array, Shape
from nnapi._graph.graph import Graph, Node, Value

Ability = TypeVar("Ability")
Storage: TypeAlias = Any  # whatever the backend's `allocate` returns


class BackendLostError(OperationError):
    """The backend cannot be used again. The context that meets this becomes lost."""


@dataclass(frozen=True, kw_only=True)
class BackendOptions:
    """The arguments of `create_context`. A backend reads those that concern it."""

    power_preference: str = "default"
    accelerated: bool = True
    device: Any = None
    threads: int | None = None
    variant: str | None = None
    adapter: int | str | None = None
    checked: bool = False
    limits: Mapping[str, Any] | None = None


@dataclass(frozen=True)
class StepTime:
    """One line of a profile."""

    kernel: str
    nodes: tuple[Node, ...]
    seconds: float
    flops: int = 0


class Executable(Protocol):
    """A compiled graph."""

    def compute(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """Run on C-contiguous host arrays. The results own their memory."""

    def run(self, inputs: Mapping[str, Storage], outputs: Mapping[str, Storage]) -> None:
        """Run on tensors that stay on the device. May return before the work is done."""

    def profile(self, inputs: Mapping[str, Array]) -> list[StepTime]:
        """Run once, timing each step."""

    def release(self) -> None: ...


class BoundExecutable(Protocol):
    def compute(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """As an executable's, for the inputs and outputs that are not bound."""

    def release(self) -> None: ...


class BindsTensors(Protocol):
    """Optional for an executable. Without it, each step of a stream writes, runs and reads."""

    def bind(
        self, inputs: Mapping[str, Storage], outputs: Mapping[str, Storage]
    ) -> BoundExecutable:
        """For many runs in which these inputs and outputs are those tensors."""


class Backend(Protocol):
    """One context's engine.

    It is opened by a callable that takes `BackendOptions`, probes the machine, and raises
    `NotSupportedError` with the reason if the backend cannot run there.

    These members are required. The protocols below add optional ones.
    """

    @property
    def accelerated(self) -> bool:
        """Whether it runs on a hardware GPU."""

    @property
    def info(self) -> Mapping[str, Any]:
        """What was detected and chosen, fit for JSON, with a one-line `description`."""

    @property
    def max_tensor_bytes(self) -> int: ...

    def allocate(self, tensor: Value) -> Storage:
        """Zeroed memory for a tensor of that shape and type."""

    def write(self, storage: Storage, data: Array) -> None:
        """Copy in a C-contiguous array of the tensor's shape and type."""

    def read(self, storage: Storage) -> Array:
        """A copy of the tensor, in its shape and type."""

    def release(self, storage: Storage) -> None: ...

    def compile(self, graph: Graph) -> Executable: ...

    def close(self) -> None:
        """Give up threads and memory. Executables and storage have been released before."""


class ImportsTextures(Protocol):
    """Optional. Without it, `from_pixels` refuses a `GPUTexture`."""

    def import_texture(self, texture: Any, storage: Storage) -> None:
        """Fill uint8 `[height, width, channels]` with the first channels of RGBA."""


class CopiesCorners(Protocol):
    """For the backends that update a cache in place, so that it travels without its padding.

    A corner is the start of each axis of a tensor.
    """

    def write_corners(self, pairs: Sequence[tuple[Storage, Array]]) -> None:
        """Beyond its corner, a tensor stays as it is or gets zeros."""

    def read_corners(self, pairs: Sequence[tuple[Storage, Shape]]) -> list[Array]: ...


class NarrowsSupport(Protocol):
    """Optional. Without it, a backend must run every operator, on every type and rank."""

    @property
    def op_support_limits(self) -> Mapping[str, Any]:
        """What it runs, in the form of the specification's `opSupportLimits()`."""


class CountsResources(Protocol):
    """Optional, for finding leaks."""

    def counters(self) -> dict[str, int]:
        """How many objects and bytes it has made, and how many it holds."""


def provides(backend: Backend | Executable, ability: Callable[..., Ability]) -> TypeGuard[Ability]:
    """Whether it has the members of an optional protocol.

    Unlike `isinstance`, this sees through a wrapper that forwards with `__getattr__`.
    """
    return all(hasattr(backend, name) for name in vars(ability) if not name.startswith("_"))
