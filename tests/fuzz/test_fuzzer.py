import re
import zlib
from collections import Counter

import numpy as np
import pytest

import nnapi
from nnapi._diff.listing import listing
from nnapi._diff.measure import identical
from nnapi._fuzz import fuzz
from nnapi._fuzz.generator import random_trace
from nnapi._graph.data_types import DATA_TYPES
from nnapi._graph.operators import OPERATORS
from nnapi._oracle import evaluate
from support.oracle_backend import oracle_context
from support.planted import Plant, PlantedBackend, bias, planted

GRAPHS = {"onnxruntime": 100, "wasm": 60, "webgpu": 20}


@pytest.fixture(scope="module")
def traces():
    return [random_trace(seed) for seed in range(400)]


def labels(finding):
    return re.findall("label='(.*?)'", "".join(finding.graph))


def test_random_graphs_agree(context, configuration):
    """Each configuration gets graphs of its own."""
    first = zlib.crc32(configuration.encode())
    seeds = range(first, first + GRAPHS[context.backend])
    assert [finding for seed in seeds if (finding := fuzz(context, seed))] == []


def test_every_operator_and_type_is_drawn(traces):
    nodes = [node for trace in traces for node in trace.graph.nodes]
    assert {node.op for node in nodes} == set(OPERATORS)
    types = Counter(node.outputs[0].data_type for node in nodes)
    assert all(types[name] > 20 for name in DATA_TYPES)


def test_a_graph_depends_on_its_seed_alone(traces):
    first, again = traces[123], random_trace(123)
    assert listing(first.graph).lines == listing(again.graph).lines
    assert all(identical(first.inputs[name], again.inputs[name]) for name in first.inputs)


def test_a_slight_fault_deep_in_a_graph_is_usually_seen_and_shrunk_to_its_node(traces):
    found = []
    for seed, trace in enumerate(traces[:80]):
        node = trace.graph.nodes[len(trace.graph.nodes) // 2]
        if node.outputs[0].data_type == "float32" and np.any(trace[node.outputs[0]]):
            finding = fuzz(planted(Plant(node.label, bias)), seed)
            found.append(bool(finding) and labels(finding) == [node.label])
    assert len(found) > 30 and np.mean(found) > 0.7


def test_a_crash_is_a_finding_and_is_shrunk(traces, monkeypatch):
    seed = next(n for n, it in enumerate(traces) if "tile" in [node.op for node in it.graph.nodes])

    def crash(self, graph):
        assert all(node.op != "tile" for node in graph.nodes), "no tiles"
        return self.backend.compile(graph)

    monkeypatch.setattr(PlantedBackend, "compile", crash)
    finding = fuzz(planted(), seed)
    assert finding.problem.startswith("AssertionError: no tiles")
    assert len(labels(finding)) == 1
    assert " = builder.tile(input=" in finding.graph[-2]


def test_a_listing_builds_the_graph_again(traces):
    context = oracle_context()
    for trace in traces:
        lines, constants = listing(trace.graph)
        names = {"builder": nnapi.MLGraphBuilder(context), "inf": np.inf, "nan": np.nan}
        exec("\n".join(lines), names := names | {"constants": constants})
        again = names["graph"]._graph
        calls = [[repr((it.op, it.options)) for it in each.nodes] for each in (trace.graph, again)]
        assert calls[0] == calls[1]
        for name, array in evaluate(again, trace.inputs).items():
            assert identical(trace[trace.graph.outputs[name]], array)
