"""A graph in a session of its own."""

import json
import re
from collections.abc import Hashable, Mapping
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from nnapi._graph.data_types import Array
from nnapi._graph.graph import Graph
from nnapi.backends._protocol import StepTime
from nnapi.backends._shared_weights import SharedWeights
from nnapi.backends.onnxruntime._model import build_model
from nnapi.backends.onnxruntime._session import Session, Settings

_NODE_IN_NAME = re.compile(r"(?:node|output_of)(\d+)")


class OnnxRuntimeExecutable:
    """The session sees made-up names only: it cuts names at NUL, and reads meaning into some."""

    def __init__(self, graph: Graph, settings: Settings, shared: SharedWeights[Array]) -> None:
        self._graph, self._shared = graph, shared
        makers = {value: index for index, node in enumerate(graph.nodes) for value in node.outputs}
        self._input_names = {name: f"input{index}" for index, name in enumerate(graph.inputs)}
        self._output_names = {
            name: f"output_of{makers[value]}_{index}"
            for index, (name, value) in enumerate(graph.outputs.items())
        }
        renamed = Graph(
            {self._input_names[name]: value for name, value in graph.inputs.items()},
            graph.nodes,
            {self._output_names[name]: value for name, value in graph.outputs.items()},
        )
        model, weights = build_model(renamed, "node{}".format)
        self._keys: list[Hashable] = []
        self._weights: dict[str, Array] = {}
        try:
            shared_bytes = 0
            for weight in weights:
                key = weight.constant.key, weight.value.shape
                shared_bytes += weight.value.nbytes if key in shared else 0
                self._weights[weight.initializer.name] = shared.acquire(key, weight.constant.read)
                self._keys.append(key)
                weight.refer_to(weight.initializer.name, 0)
            # Packed weights are a session's own copy: not worth it when most are in use already.
            prepack = 2 * shared_bytes <= sum(weight.value.nbytes for weight in weights)
            self._settings = replace(settings, prepack=prepack)
            self._model = model.SerializeToString()
            self._session = Session(self._model, self._weights, self._settings)
        except BaseException:
            shared.release(self._keys)
            raise

    def compute(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        return self._compute(self._session, inputs)

    def run(self, inputs: Mapping[str, Array], outputs: Mapping[str, Array]) -> None:
        self._run(self._session, inputs, outputs)

    def profile(self, inputs: Mapping[str, Array]) -> list[StepTime]:
        with TemporaryDirectory() as folder:
            settings = replace(self._settings, profile_prefix=str(Path(folder, "trace")))
            session = Session(self._model, self._weights, settings)
            for _ in ("to warm up", "to measure"):
                self._compute(session, inputs)
            events = json.loads(Path(session.end_profiling()).read_bytes())
        kernels = [event for event in events if event["name"].endswith("_kernel_time")]
        return [
            StepTime(
                event["args"]["op_name"],
                tuple(self._graph.nodes[int(it)] for it in _NODE_IN_NAME.findall(event["name"])),
                event["dur"] / 1e6,
            )
            for event in kernels[len(kernels) // 2 :]
        ]

    def release(self) -> None:
        del self._session, self._weights
        self._shared.release(self._keys)

    def _compute(self, session: Session, inputs: Mapping[str, Array]) -> dict[str, Array]:
        results = {
            name: np.empty(it.shape, it.data_type) for name, it in self._graph.outputs.items()
        }
        self._run(session, inputs, results)
        return results

    def _run(
        self, session: Session, inputs: Mapping[str, Array], outputs: Mapping[str, Array]
    ) -> None:
        session.run(
            {self._input_names[name]: array for name, array in inputs.items()},
            {self._output_names[name]: array for name, array in outputs.items()},
        )
