"""Plans graphs here, and keeps them and their tensors in a page. Its side is page/backend.js."""

import asyncio
import itertools
import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import ExitStack
from importlib import resources
from typing import Any, NamedTuple

import numpy as np

from nnapi._compiler import view
from nnapi._graph.constant import Constant
from nnapi._graph.data_types import Array
from nnapi._graph.graph import Graph, Value
from nnapi.backends._protocol import BackendOptions, StepTime
from nnapi.backends._shared_weights import SharedWeights
from nnapi.backends.browser._messages import Buffer, bytes_of
from nnapi.backends.browser._page import Page
from nnapi.backends.browser._server import web
from nnapi.backends.browser._variants import VARIANTS, Planned
from nnapi.backends.browser._wire import RUNTIME


class PageTensor(NamedTuple):
    id: int
    value: Value


class BrowserBackend:
    def __init__(self, options: BackendOptions) -> None:
        name = options.variant or "webgpu"
        if name not in list(VARIANTS):
            raise TypeError(f"variant is {name!r}; choose from {', '.join(VARIANTS)}")
        self._ids = itertools.count()
        self._constant_ids = SharedWeights[int](lambda _: None)
        self._building: dict[str, Constant] = {}  # by id, for the page to fetch those it lacks
        routes = [
            web.static("/runtime", RUNTIME),
            web.get(r"/binaries/{name:[a-z-]+\.wasm}", _serve_binary),
            web.get(r"/constants/{id:\d+}", self._serve_constant),
        ]
        self._page = Page("page/backend.html", routes)
        try:
            asked = {
                "variant": name,
                "threads": options.threads,
                "powerPreference": options.power_preference,
                "polyfill": os.environ.get("NNAPI_WEBNN_POLYFILL"),
            }
            found = self._page.call("open", asked).body
        except BaseException:
            self._page.close()
            raise
        self._variant = VARIANTS[name](found)
        self.accelerated = self._variant.accelerated
        self.max_tensor_bytes = self._variant.max_tensor_bytes
        if limits := found.pop("opSupportLimits", None):
            self.op_support_limits = limits
        description = f"{name} in {found['browser']}: {found['description']}"
        self.info = found | {"description": description}

    def allocate(self, tensor: Value) -> PageTensor:
        made = PageTensor(next(self._ids), tensor)
        descriptor = {"dataType": tensor.data_type, "shape": tensor.shape}
        self._page.call("allocate", {"id": made.id, "bytes": tensor.nbytes, **descriptor})
        return made

    def write(self, storage: PageTensor, data: Array) -> None:
        self._page.call("write", storage.id, [bytes_of(data)])

    def read(self, storage: PageTensor) -> Array:
        return _array(self._page.call("read", storage.id).buffers[0], storage.value)

    def release(self, storage: PageTensor) -> None:
        self._page.send("releaseTensor", storage.id)

    def compile(self, graph: Graph) -> "BrowserExecutable":
        graph_id = next(self._ids)
        ids: dict[Hashable, int] = {}

        def identify(buffer: view.Buffer) -> int:
            constant = buffer.constant
            assert constant is not None
            if constant.key not in ids:
                ids[constant.key] = self._constant_ids.acquire(constant.key, self._ids.__next__)
                self._building[str(ids[constant.key])] = constant
            return ids[constant.key]

        with ExitStack() as held:
            held.callback(self._constant_ids.release, ids)
            held.callback(self._page.send, "releaseGraph", graph_id)
            try:
                planned = self._variant.plan(graph, identify)
                self._page.call("build", {"id": graph_id, "plan": planned.plan})
            finally:
                self._building.clear()
            return BrowserExecutable(self._page, graph_id, graph, planned, held.pop_all().close)

    def close(self) -> None:
        self._page.close()

    async def _serve_constant(self, request: web.Request) -> web.Response:
        if (constant := self._building.get(request.match_info["id"])) is None:
            raise web.HTTPNotFound
        return web.Response(body=bytes_of(await asyncio.to_thread(constant.read)))


class BrowserExecutable:
    def __init__(
        self, page: Page, graph_id: int, graph: Graph, planned: Planned, release: Callable[[], None]
    ) -> None:
        self._page, self._id, self._release = page, graph_id, release
        self._inputs, self._outputs = list(graph.inputs), graph.outputs
        self._steps = planned.steps

    def compute(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        results = self._page.call("compute", self._id, self._buffers(inputs)).buffers
        return {
            name: _array(data, value)
            for (name, value), data in zip(self._outputs.items(), results, strict=True)
        }

    def run(self, inputs: Mapping[str, PageTensor], outputs: Mapping[str, PageTensor]) -> None:
        bound: dict[str, Any] = {
            "inputs": [inputs[name].id for name in self._inputs],
            "outputs": [outputs[name].id for name in self._outputs],
        }
        self._page.call("run", {"id": self._id, **bound})

    def profile(self, inputs: Mapping[str, Array]) -> list[StepTime]:
        times = self._page.call("profile", self._id, self._buffers(inputs)).body
        return [
            StepTime(step.kernel, step.nodes, seconds, step.flops)
            for step, seconds in zip(self._steps, times, strict=True)
        ]

    def release(self) -> None:
        self._release()

    def _buffers(self, inputs: Mapping[str, Array]) -> Sequence[Buffer]:
        return [bytes_of(inputs[name]) for name in self._inputs]


def _array(data: Buffer, value: Value) -> Array:
    return np.frombuffer(data, value.stored.data_type).reshape(value.stored.shape).copy()


async def _serve_binary(request: web.Request) -> web.FileResponse:
    return web.FileResponse(str(resources.files("nnapi.wasm") / request.match_info["name"]))
