"""Tensors that stay on a context's device."""

from typing import TYPE_CHECKING

from nnapi._api.lifetime import Destroyable
from nnapi._api.spelling import with_spelling_hints
from nnapi._api.timeline import Resource, finalizer
from nnapi._graph.graph import Value
from nnapi.backends._protocol import Storage

if TYPE_CHECKING:
    from nnapi._api.context import MLContext


@with_spelling_hints
class MLTensor(Destroyable):
    """Made by `MLContext.create_tensor` or `MLContext.create_constant_tensor`."""

    def __init__(
        self,
        context: "MLContext",
        value: Value,
        storage: Resource[Storage] | None = None,
        *,
        readable: bool = False,
        writable: bool = False,
    ) -> None:
        self._context = context
        self._value = value
        self._storage = storage  # a constant has none: each backend packs it as a graph needs
        self._readable = readable
        self._writable = writable
        self._release = (
            context._timeline.tie(self, storage) if storage else finalizer(self, lambda: None)
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return self._value.shape

    @property
    def data_type(self) -> str:
        return self._value.data_type

    @property
    def readable(self) -> bool:
        return self._readable

    @property
    def writable(self) -> bool:
        return self._writable

    @property
    def constant(self) -> bool:
        return self._storage is None

    def destroy(self) -> None:
        """Free the memory. Graphs that were built from a constant tensor keep working."""
        self._release()
        self._value = Value(self.shape, self.data_type)

    def __repr__(self) -> str:
        return f"<MLTensor {self._value}>"

    @property
    def _is_alive(self) -> bool:
        return self._release.alive

    def _handle(self) -> Storage:
        """The backend's storage. Call it on the timeline, where it cannot be released."""
        if self._storage is None or self._storage.handle is None:
            raise TypeError("the tensor was destroyed")
        return self._storage.handle


class TransientTensor(MLTensor):
    """For nnapi's own use within a run. It is never destroyed: see `Timeline.tie_transient`."""

    def __init__(self, context: "MLContext", value: Value) -> None:
        timeline, backend = context._timeline, context._timeline.backend
        storage = timeline.acquire(lambda: backend.allocate(value.stored), backend.release)
        self._context, self._value, self._storage = context, value, storage
        self._readable = self._writable = True
        timeline.tie_transient(self, storage)

    @property
    def _is_alive(self) -> bool:
        return True


def check_tensor(tensor: object, context: "MLContext", what: str = "the tensor") -> MLTensor:
    if not isinstance(tensor, MLTensor):
        raise TypeError(f"{what} must be an MLTensor, not {type(tensor).__name__}")
    if tensor._context is not context:
        raise TypeError(f"{what} belongs to another context")
    if not tensor._is_alive:
        raise TypeError(f"{what} was destroyed")
    return tensor
