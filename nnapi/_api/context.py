"""Contexts: where graphs are compiled and run, and tensors live."""

from collections.abc import Callable, Coroutine, Iterable, Mapping
from concurrent.futures import Future
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from nnapi._api.arrays import as_contents, as_input, check_names
from nnapi._api.constants import constant_value
from nnapi._api.descriptors import DEFAULT_TYPE, Descriptor, shape_and_type, tensor_usage
from nnapi._api.graph import MLGraph
from nnapi._api.lifetime import Destroyable
from nnapi._api.pixels import pixel_upload
from nnapi._api.spelling import with_spelling_hints
from nnapi._api.tensor import MLTensor, check_tensor
from nnapi._api.timeline import LostFuture, Timeline, awaitable, finalizer
from nnapi._errors import InvalidStateError
from nnapi._graph.data_types import Array
from nnapi._graph.graph import Graph, Value
from nnapi._graph.support import SupportLimits
from nnapi._graph.validation import checked_value
from nnapi.backends import Backend, BackendOptions, NarrowsSupport, StepTime, provides

T = TypeVar("T")


@with_spelling_hints
class MLContext(Destroyable):
    """Made by `create_context`. Any thread may use it; its work runs one call at a time."""

    def __init__(
        self,
        name: str,
        backend: Backend,
        options: BackendOptions | None = None,
        requested_backend: str | None = None,
    ) -> None:
        self._name = name
        # How to open the like of this context in another process.
        self._options = options or BackendOptions()
        self._requested_backend = requested_backend or name
        reported = backend.op_support_limits if provides(backend, NarrowsSupport) else None
        limits = SupportLimits().within(reported).within(self._options.limits)
        self._limits = limits.at_most(backend.max_tensor_bytes)
        self._max_tensor_bytes = self._limits.max_tensor_bytes
        timeline = self._timeline = Timeline(backend)
        self._destroy = finalizer(self, lambda: timeline.lose("the context was destroyed"))

    @property
    def backend(self) -> str:
        """The name of the backend that runs every node."""
        return self._name

    @property
    def accelerated(self) -> bool:
        """Whether the backend runs on a hardware GPU."""
        return self._timeline.backend.accelerated

    @property
    def info(self) -> dict[str, Any]:
        """What the backend detected and chose: its adapter, binary or version."""
        return {"backend": self._name, **self._timeline.backend.info}

    @property
    def lost(self) -> LostFuture:
        """An awaitable future, resolved with a `message` once the context is destroyed or lost."""
        return self._timeline.lost

    def op_support_limits(self) -> dict[str, Any]:
        """The data types and ranks of each operator's operands, and the largest tensor."""
        return self._limits.as_dict()

    def compute(self, graph: MLGraph, inputs: Mapping[str, Any]) -> dict[str, Array]:
        """Run a graph from host arrays to new host arrays."""
        arrays = self._host_inputs(graph, inputs)
        return self._timeline.call(lambda: _computed(graph, arrays))

    def compute_async(
        self, graph: MLGraph, inputs: Mapping[str, Any]
    ) -> Coroutine[Any, Any, dict[str, Array]]:
        """Like `compute`, without blocking the event loop. The inputs are copied at the call."""
        arrays = {name: array.copy() for name, array in self._host_inputs(graph, inputs).items()}
        return self._result(self._timeline.submit(lambda: _computed(graph, arrays)))

    def create_tensor(
        self,
        shape: Iterable[int] | Descriptor,
        data_type: DTypeLike = DEFAULT_TYPE,
        *,
        readable: bool = False,
        writable: bool = False,
    ) -> MLTensor:
        """A tensor of zeros on the device. A descriptor may stand for all the arguments."""
        self._timeline.check_alive()
        usage = tensor_usage(shape, readable, writable)
        shape, data_type = shape_and_type(shape, data_type)
        value = self._limits.check_bindable(checked_value(shape, data_type, self._max_tensor_bytes))
        backend = self._timeline.backend
        storage = self._timeline.acquire(lambda: backend.allocate(value.stored), backend.release)
        return MLTensor(self, value, storage, **usage)

    def create_constant_tensor(
        self, data: Any, data_type: Any = None, *, shape: Iterable[int] | None = None
    ) -> MLTensor:
        """A copy of the data for `MLGraphBuilder.constant`, shared by all graphs that use it.

        It takes the arguments that `constant` does, `(descriptor, data)` among them.
        """
        self._timeline.check_alive()
        value = constant_value(data, data_type, shape, self._max_tensor_bytes)
        return MLTensor(self, self._limits.check_tensor("constant", value))

    def from_pixels(self, source: Any, num_channels: int = 3) -> MLTensor:
        """An image as a readable uint8 tensor of height x width x `num_channels`.

        The channels are the first of red, green, blue and alpha. The source is a Pillow image, a
        uint8 array, anything that `nnapi.image.decode` takes, or a `GPUTexture` of this context's
        device.
        """
        return pixel_upload(self, source, num_channels)()

    def from_pixels_async(
        self, source: Any, num_channels: int = 3
    ) -> Coroutine[Any, Any, MLTensor]:
        """Like `from_pixels`, without blocking the event loop.

        An array or a Pillow image is copied at the call. A file or a texture is read when awaited.
        """
        import asyncio

        return asyncio.to_thread(pixel_upload(self, source, num_channels, copy=True))

    def write_tensor(self, tensor: MLTensor, data: Any) -> None:
        """Fill a writable tensor from an array of its type, or from its bytes."""
        self._timeline.check_alive(TypeError)
        if not check_tensor(tensor, self).writable:
            raise TypeError("the tensor was not created with writable=True")
        array = as_contents(data, tensor._value)
        self._timeline.call(lambda: self._timeline.backend.write(tensor._handle(), array))

    def read_tensor(self, tensor: MLTensor, output_data: Any = None) -> Array:
        """A readable tensor's contents, in a new array or in the buffer `output_data`."""
        return self._timeline.call(self._reader(tensor, output_data))

    def read_tensor_async(
        self, tensor: MLTensor, output_data: Any = None
    ) -> Coroutine[Any, Any, Array]:
        """Like `read_tensor`. The read takes its place in the order at the call."""
        reader = self._reader(tensor, output_data)
        return self._result(self._timeline.submit(reader), tensor)

    def dispatch(
        self, graph: MLGraph, inputs: Mapping[str, MLTensor], outputs: Mapping[str, MLTensor]
    ) -> None:
        """Run a graph between tensors on the device."""
        source = self._source_of(graph)
        self._check_bindings("input", inputs, source.inputs)
        self._check_bindings("output", outputs, source.outputs)
        written = set(outputs.values())
        if len(written) < len(outputs) or not written.isdisjoint(inputs.values()):
            raise TypeError("a tensor that is bound to an output cannot be bound again")
        self._dispatch(graph, inputs, outputs)

    def _dispatch(
        self, graph: MLGraph, inputs: Mapping[str, MLTensor], outputs: Mapping[str, MLTensor]
    ) -> None:
        """With bindings that are known to be right."""
        self._timeline.call(
            lambda: graph._executable().run(
                {name: tensor._handle() for name, tensor in inputs.items()},
                {name: tensor._handle() for name, tensor in outputs.items()},
            )
        )

    def destroy(self) -> None:
        """Free the backend with all its graphs and tensors, and resolve `lost`."""
        self._destroy()

    def __repr__(self) -> str:
        return f"<MLContext {self._name}>"

    def _contents(self, tensor: MLTensor) -> Array:
        """What a tensor holds, even if it is not readable."""
        read = self._timeline.backend.read
        return tensor._value.unpacked(self._timeline.call(lambda: read(tensor._handle())))

    def _profile(self, graph: MLGraph, inputs: Mapping[str, Any]) -> list[StepTime]:
        arrays = self._host_inputs(graph, inputs)
        return self._timeline.call(lambda: graph._executable().profile(arrays))

    def _source_of(self, graph: MLGraph) -> Graph:
        if not isinstance(graph, MLGraph):
            raise TypeError(f"expected an MLGraph, got {type(graph).__name__}")
        if graph._context is not self:
            raise TypeError("the graph belongs to another context")
        self._timeline.check_alive()
        return graph._graph

    def _host_inputs(self, graph: MLGraph, inputs: Mapping[str, Any]) -> dict[str, Array]:
        expected = self._source_of(graph).inputs
        check_names("input", inputs, expected)
        return {name: as_input(name, inputs[name], value) for name, value in expected.items()}

    def _check_bindings(
        self, role: str, tensors: Mapping[str, MLTensor], expected: Mapping[str, Value]
    ) -> None:
        check_names(role, tensors, expected)
        for name, value in expected.items():
            tensor = check_tensor(tensors[name], self, f"{role} {name!r}")
            if tensor.constant:
                raise TypeError(f"{role} {name!r} is a constant tensor, which only builders take")
            if (tensor.shape, tensor.data_type) != (value.shape, value.data_type):
                raise TypeError(f"{role} {name!r}: expected {value}, got {tensor._value}")

    def _reader(self, tensor: MLTensor, output_data: Any) -> Callable[[], Array]:
        self._timeline.check_alive(TypeError)
        if not check_tensor(tensor, self).readable:
            raise TypeError("the tensor was not created with readable=True")
        backend = self._timeline.backend
        if output_data is None:
            return lambda: tensor._value.unpacked(backend.read(tensor._handle()))
        buffer = np.asarray(memoryview(output_data))
        target = as_contents(buffer, tensor._value)
        if not (target.flags.writeable and np.may_share_memory(target, buffer)):
            raise TypeError(f"output_data must be writable, contiguous {tensor.data_type} or bytes")

        def read_into() -> Array:
            target[...] = backend.read(tensor._handle())
            return target

        return read_into

    async def _result(self, future: "Future[T]", tensor: MLTensor | None = None) -> T:
        """What was submitted, unless the context or the tensor was destroyed while it waited."""
        result = await awaitable(future)
        self._timeline.check_alive()
        if tensor is not None and not tensor._is_alive:
            raise InvalidStateError("the tensor was destroyed while a read was pending")
        return result


def _computed(graph: MLGraph, inputs: Mapping[str, Array]) -> dict[str, Array]:
    values, results = graph._graph.outputs, graph._executable().compute(inputs)
    return {name: values[name].unpacked(array) for name, array in results.items()}
