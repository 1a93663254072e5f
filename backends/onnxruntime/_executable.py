"""A graph in a session of its own."""

import json
import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from nnapi._graph.data_types import PACKED_TYPES, Array
from nnapi._graph.graph import Graph, Value
from nnapi.backends._protocol import StepTime
from nnapi.backends._shared_weights import SharedWeights
from nnapi.backends.onnxruntime._export import Translated, translate
from nnapi.backends.onnxruntime._export.draft import element_type
from nnapi.backends.onnxruntime._folding import computing, derived_weights, folded
from nnapi.backends.onnxruntime._model import Weight, build_model
from nnapi.backends.onnxruntime._session import Binding, Session, Settings

_NODE_IN_NAME = re.compile(r"(?:node|output_of)(\d+)")


class OnnxRuntimeExecutable:
    """Inputs, outputs and nodes get generated names in the session.

    ONNX Runtime truncates a name at a NUL character and gives some names a special meaning, so it
    never sees the user's.
    """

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
        self._keys: list[Hashable] = []
        try:
            translated, fresh = translate(renamed), set[Hashable]()
            if settings.optimize:
                translated, fresh = self._fold(translated, settings)
            model, weights = build_model(translated, "node{}".format, renamed)
            sizes = {weight.constant.key: weight.value.nbytes for weight in weights}
            shared_bytes = sum(sizes[key] for key in sizes.keys() - fresh if key in shared)
            is_repeat = 2 * shared_bytes > sum(sizes.values())
            self._settings = replace(settings, repeated_bytes=shared_bytes if is_repeat else 0)
            self._weights = _in_memory(
                weights, lambda it: self._hold(it.constant.key, it.constant.read)
            )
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

    def _hold(self, key: Hashable, make: Callable[[], Array]) -> Array:
        array = self._shared.acquire(key, make)
        self._keys.append(key)
        return array

    def _fold(self, translated: Translated, settings: Settings) -> tuple[Translated, set[Hashable]]:
        """The graph with its derived weights as constants, and the keys of those that are new."""
        keys = derived_weights(translated)
        missing = {key: tensor for tensor, key in keys.items() if key not in self._shared}
        made: dict[Hashable, Array] = {}
        if missing:
            model, weights = build_model(computing(translated, list(missing.values())), str)
            arrays = _in_memory(weights, lambda it: it.constant.read())
            plain = Settings(settings.threads, optimize=False, runs_once=True)
            results = Session(model.SerializeToString(), arrays, plain).results()
            made = dict(zip(missing, results, strict=True))
        held = {key: self._hold(key, partial(made.__getitem__, key)) for key in keys.values()}
        return folded(translated, keys, held), set(missing)

    def _compute(self, session: Session, inputs: Mapping[str, Array]) -> dict[str, Array]:
        stored = {name: value.stored for name, value in self._graph.outputs.items()}
        results = {name: np.empty(it.shape, it.data_type) for name, it in stored.items()}
        self._run(session, inputs, results)
        return results

    def _run(
        self, session: Session, inputs: Mapping[str, Array], outputs: Mapping[str, Array]
    ) -> None:
        def bound(
            arrays: Mapping[str, Array], names: Mapping[str, str], values: Mapping[str, Value]
        ) -> list[Binding]:
            return [
                Binding(names[name], element_type(it.data_type), it.shape, arrays[name])
                for name, it in values.items()
            ]

        session.run(
            bound(inputs, self._input_names, self._graph.inputs),
            bound(outputs, self._output_names, self._graph.outputs),
        )
        for name, value in self._graph.outputs.items():
            if value.data_type in PACKED_TYPES and value.size % 2:
                # ONNX Runtime does not write the unused half of the last byte.
                outputs[name][-1] &= 0xF


def _in_memory(weights: Sequence[Weight], read: Callable[[Weight], Array]) -> dict[str, Array]:
    """Make each weight external data, at a location that is its name."""
    for weight in weights:
        weight.refer_to(weight.initializer.name, 0)
    return {weight.initializer.name: read(weight) for weight in weights}
