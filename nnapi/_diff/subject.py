"""The model that is compared, as one plain graph with an array for each input."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from nnapi._api.arrays import as_input, check_names
from nnapi._api.context import MLContext
from nnapi._api.graph import MLGraph
from nnapi._errors import NotSupportedError
from nnapi._graph.data_types import Array, numpy_type
from nnapi._graph.graph import Graph, Value
from nnapi._onnx import OnnxModel, load_onnx
from nnapi._onnx.sample_inputs import complete_inputs
from nnapi._onnx.source import Source
from nnapi._onnx.stages.trace import GraphStep, Step

Model: TypeAlias = Source | OnnxModel | MLGraph


@dataclass(frozen=True)
class HostOperator:
    """A node that runs in NumPy between two stages, whatever the backend."""

    label: str
    op: str
    position: int  # of the first node after it


@dataclass(frozen=True)
class Stages:
    count: int
    host_operators: tuple[HostOperator, ...]
    outputs: Mapping[str, Array]  # the model's, from the run that gave each stage its inputs


@dataclass(frozen=True)
class Subject:
    """The stages of a model lie side by side in its graph, each with inputs of its own."""

    name: str
    inputs: Mapping[str, Array]  # as the model takes them
    graph: Graph
    feed: Mapping[str, Array]  # as the graph takes them
    model: OnnxModel | None = None
    tensors: Sequence[tuple[str, Value]] = field(default=())  # with their names in the file
    stages: Stages | None = None

    def run_whole(self, context: MLContext) -> dict[str, Array]:
        """The outputs of a model with stages, as a user of that context would get them."""
        assert self.model is not None
        return load_onnx(self.model._source.portable, context).run(self.inputs, seed=0)


def as_model(model: Model, context: MLContext) -> OnnxModel | MLGraph:
    if isinstance(model, OnnxModel | MLGraph):
        return model
    if not isinstance(model, str | os.PathLike | bytes | bytearray | memoryview) and not (
        hasattr(model, "SerializeToString") or hasattr(type(model), "model_proto")
    ):
        raise TypeError(f"expected a path, an OnnxModel or an MLGraph, got {type(model).__name__}")
    return load_onnx(model, context)


def prepare(model: OnnxModel | MLGraph, given: Mapping[str, Any], context: MLContext) -> Subject:
    """Inputs that are not given are seeded. The context takes a model through its stages."""
    if isinstance(model, MLGraph):
        graph = model._graph
        inputs = {**_seeded(graph), **given}
        check_names("input", inputs, graph.inputs)
        inputs = {k: it.unpacked(as_input(k, inputs[k], it)) for k, it in graph.inputs.items()}
        return Subject("graph", inputs, graph, inputs)
    inputs = complete_inputs(model, given, {})
    outputs, steps = model._trace(inputs, context=context)
    name = model._path.name
    if not any(isinstance(it, GraphStep) and it.graph.outputs for it in steps):
        raise NotSupportedError("no backend computes any output, so there is nothing to compare")
    if len(steps) == 1 and isinstance(step := steps[0], GraphStep):
        return Subject(name, inputs, step.graph, step.inputs, model, [*step.tensors.items()])
    stages, host_operators = _distinct(steps)

    def joined(mappings: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        return {f"{n}/{key}": it[key] for n, it in enumerate(mappings, 1) for key in it}

    graph = Graph(
        joined([it.graph.inputs for it in stages]),
        tuple(node for it in stages for node in it.graph.nodes),
        joined([it.graph.outputs for it in stages]),
    )
    feed = joined([it.inputs for it in stages])
    tensors = [pair for it in stages for pair in it.tensors.items()]
    summary = Stages(len(stages), host_operators, outputs)
    return Subject(name, inputs, graph, feed, model, tensors, summary)


def _distinct(steps: Sequence[Step]) -> tuple[list[GraphStep], tuple[HostOperator, ...]]:
    """Each stage and host operator once. A loop's body has the inputs of its last iteration."""
    stages: dict[object, GraphStep] = {}
    operators: dict[object, HostOperator] = {}
    for step in steps:
        if not isinstance(step, GraphStep):
            position = sum(len(it.graph.nodes) for it in stages.values())
            operators.setdefault(step.node, HostOperator(step.node.label, step.node.op, position))
        elif step.graph.nodes:
            stages[step.graph.nodes[0]] = step
    return list(stages.values()), tuple(operators.values())


def _seeded(graph: Graph) -> dict[str, Array]:
    """Any values will do, since a graph clamps its indices."""
    random = np.random.default_rng(0)
    return {
        name: np.asarray(
            random.normal(size=it.shape)
            if "float" in it.data_type
            else random.integers(0, 8 if it.data_type == "int4" else 9, it.shape),
            numpy_type(it.data_type),
        )
        for name, it in graph.inputs.items()
    }
