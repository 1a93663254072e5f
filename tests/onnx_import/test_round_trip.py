"""What `save_onnx` writes loads back to the right results, for every operator and data type."""

from collections import defaultdict

import onnx
import pytest

import nnapi
from nnapi._conform.case import Sketch
from nnapi._conform.generated import own_cases
from nnapi._graph.data_types import numpy_type

CASES = defaultdict(list)
for case in own_cases():
    CASES[case.operator].append(case)


@pytest.mark.parametrize("operator", CASES)
def test_a_saved_graph_loads_back(wasm, tmp_path, operator):
    failures = {}
    for case in CASES[operator]:
        sketch, path = Sketch(wasm, all_variable=case.all_variable), tmp_path / "saved.onnx"
        graph = sketch.build(case.draw(sketch))
        graph.save_onnx(path)
        onnx.checker.check_model(path)
        feeds = {name: sketch.feeds[name] for name in graph.inputs}
        results = nnapi.load_onnx(path, wasm).run(feeds)
        for name, expected in case.expect(graph._graph, feeds).items():
            found = results[name].astype(numpy_type(results[name].dtype.name))  # from 4 bits
            if failure := expected.failure(found):
                failures[case.name] = failure
    assert failures == {}
