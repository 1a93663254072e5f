import json
import zlib
from collections import Counter

import numpy as np
import pytest

from nnapi._cli import main
from nnapi._diff.measure import identical
from nnapi._fuzz import Finding, fuzz
from nnapi._fuzz.generator import random_trace
from nnapi._graph.data_types import DATA_TYPES
from nnapi._graph.operators import OPERATORS
from support.planted import Plant, PlantedBackend, bias, planted

GRAPHS = {"onnxruntime": 100, "wasm": 60, "webgpu": 20}


@pytest.fixture(scope="module")
def traces():
    return [random_trace(seed) for seed in range(400)]


def test_random_graphs_agree(context, configuration):
    """Each configuration gets graphs of its own."""
    first = zlib.crc32(configuration.encode())
    seeds = range(first, first + GRAPHS[context.backend])
    findings = [it for seed in seeds for it in fuzz(seed, {configuration: context})]
    assert [(it.seed, it.problem, it.listing()) for it in findings] == []


def test_every_operator_and_type_is_drawn(traces):
    nodes = [node for trace in traces for node in trace.graph.nodes]
    assert {node.op for node in nodes} == set(OPERATORS)
    types = Counter(node.outputs[0].data_type for node in nodes)
    assert all(types[name] > 20 for name in DATA_TYPES)


def test_a_graph_depends_on_its_seed_alone(traces):
    first, again = traces[123], random_trace(123)
    assert Finding(0, "", "", first.graph).listing() == Finding(0, "", "", again.graph).listing()
    assert all(identical(first.inputs[name], again.inputs[name]) for name in first.inputs)


def test_a_slight_fault_deep_in_a_graph_is_usually_seen_and_shrunk_to_its_node(traces):
    found = []
    for seed, trace in enumerate(traces[:80]):
        node = trace.graph.nodes[len(trace.graph.nodes) // 2]
        if node.outputs[0].data_type == "float32" and np.any(trace[node.outputs[0]]):
            findings = fuzz(seed, {"planted": planted(Plant(node.label, bias))})
            found.append([it.label for each in findings for it in each.graph.nodes] == [node.label])
    assert len(found) > 30 and np.mean(found) > 0.7


def test_a_crash_is_a_finding_and_is_shrunk(traces, monkeypatch):
    seed = next(n for n, it in enumerate(traces) if "tile" in [node.op for node in it.graph.nodes])

    def crash(self, graph):
        assert all(node.op != "tile" for node in graph.nodes), "no tiles"
        return self.backend.compile(graph)

    monkeypatch.setattr(PlantedBackend, "compile", crash)
    [finding] = fuzz(seed, {"planted": planted()})
    assert finding.problem.startswith("AssertionError: no tiles")
    assert [node.op for node in finding.graph.nodes] == ["tile"]
    assert " = tile(input=" in finding.listing()[-1]


def test_the_command(capsys):
    assert main(["conform", "--fuzz", "3", "--seed", "7", "--backend", "wasm", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["agreeing"] == {"wasm": 3}
    assert main(["conform", "--fuzz", "0"]) == 2
    assert "--fuzz must be positive" in capsys.readouterr().err
