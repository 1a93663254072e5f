"""A real backend with faults planted in it, by adding nodes to each graph that it compiles."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from nnapi import MLContext
from nnapi._graph.constant import Constant
from nnapi._graph.validation import make_node
from nnapi.backends import BackendOptions, Graph, Value, open_backend


def one_element(shape, amount=0.01):
    addend = np.zeros(shape)
    addend.flat[addend.size // 3] = amount
    return "add", addend


def bias(shape):
    return "mul", np.array(1.001)


def edge_tile(shape):
    factor = np.ones(shape)
    factor[..., -2:, -3:] = 0.98
    return "mul", factor


def nan(shape):
    return one_element(shape, np.nan)


@dataclass(frozen=True)
class Plant:
    """Damage to the output of the node with this label.

    With `feeding`, only where that output is hidden inside the graph and reaches that other node.
    """

    label: str
    damage: Callable
    feeding: str | None = None

    def applies(self, node, graph):
        if node.label != self.label or self.feeding is None:
            return node.label == self.label
        reached = set(node.outputs)
        if reached & set(graph.outputs.values()):
            return False
        for later in graph.nodes:
            if reached & set(later.inputs.values()):
                if later.label == self.feeding:
                    return True
                reached.update(later.outputs)
        return False


def damaged(node, damage):
    output, *others = node.outputs
    sound = replace(output)
    op, array = damage(output.shape)
    array = np.asarray(array, output.data_type)
    operand = Value(array.shape, output.data_type, Constant.of(array))
    extra = make_node(op, {"a": sound, "b": operand}, {})
    return [replace(node, outputs=(sound, *others)), replace(extra, outputs=(output,))]


class PlantedBackend:
    def __init__(self, backend, plants):
        self.backend, self.plants = backend, plants

    def __getattr__(self, name):
        return getattr(self.backend, name)

    def compile(self, graph):
        nodes = []
        for node in graph.nodes:
            plant = next((it for it in self.plants if it.applies(node, graph)), None)
            nodes += damaged(node, plant.damage) if plant else [node]
        return self.backend.compile(Graph(graph.inputs, tuple(nodes), graph.outputs))


def planted(*plants, backend="wasm"):
    return MLContext("planted", PlantedBackend(open_backend(backend, BackendOptions()), plants))
