"""The model that is compared, as a plain graph with an array for each input."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from nnapi._api.arrays import as_input, check_names
from nnapi._api.context import MLContext
from nnapi._api.graph import MLGraph
from nnapi._diff.imported import Import
from nnapi._errors import NotSupportedError
from nnapi._graph.data_types import Array
from nnapi._graph.graph import Graph
from nnapi._onnx import OnnxModel, load_onnx
from nnapi._onnx.sample_inputs import complete_inputs

Model: TypeAlias = str | os.PathLike[str] | OnnxModel | MLGraph


@dataclass(frozen=True)
class Subject:
    name: str
    inputs: Mapping[str, Array]  # as the model takes them
    graph: Graph
    feed: Mapping[str, Array]  # as the graph takes them
    file: Import | None


def prepare(model: Model, given: Mapping[str, Any], context: MLContext) -> Subject:
    """Inputs that are not given are seeded."""
    if isinstance(model, MLGraph):
        graph = model._graph
        inputs = {**_seeded(graph), **given}
        check_names("input", inputs, graph.inputs)
        inputs = {name: as_input(name, inputs[name], it) for name, it in graph.inputs.items()}
        return Subject("graph", inputs, graph, inputs, None)
    if isinstance(model, str | os.PathLike):
        model = load_onnx(model, context)
    if not isinstance(model, OnnxModel):
        raise TypeError(f"expected a path, an OnnxModel or an MLGraph, got {type(model).__name__}")
    inputs = complete_inputs(model, given, {})
    imported = model._specialise(inputs)
    if not imported.graph.outputs:
        raise NotSupportedError("every output is empty, so there is nothing to compare")
    file = Import(model._path, inputs, imported.tensors)
    return Subject(model._path.name, inputs, imported.graph, imported.inputs, file)


def _seeded(graph: Graph) -> dict[str, Array]:
    """Any values will do, since a graph clamps its indices."""
    random = np.random.default_rng(0)
    return {
        name: np.asarray(
            random.normal(size=it.shape)
            if "float" in it.data_type
            else random.integers(0, 9, it.shape),
            it.data_type,
        )
        for name, it in graph.inputs.items()
    }
