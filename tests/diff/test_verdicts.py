from functools import partial

import numpy as np
import pytest

import nnapi
from nnapi.testing import assert_backends_agree
from support.oracle_backend import oracle_context
from support.planted import Plant, PlantedBackend, bias, edge_tile, nan, one_element, planted


def blamed(report):
    return [(fault.kind, [node.label for node in fault.nodes]) for fault in report.faults]


def test_by_default_every_backend_is_compared_and_timed(network_file):
    report = nnapi.diff(network_file)
    assert report.ok, str(report)
    assert list(report.backends) == ["onnxruntime", "wasm", "webgpu"]
    for run in report.backends.values():
        assert run.seconds > 0 and run.outputs["y"].scaled < 1e-5
        assert [node.label for node in run.nodes[:3]] == ["conv0", "relu0", "conv1"]


def test_binaries_can_be_compared_with_each_other(network):
    report = nnapi.diff(network, backends=["wasm:simd"], reference="wasm:scalar")
    assert (report.ok, report.reference, list(report.backends)) == (
        True,
        "wasm:scalar",
        ["wasm:simd"],
    )


@pytest.mark.parametrize("damage", [one_element, bias, edge_tile])
@pytest.mark.parametrize("label", ["conv1", "relu2"])
def test_a_faulty_node_is_named(network, label, damage):
    report = nnapi.diff(network, backends=[planted(Plant(label, damage))])
    assert blamed(report) == [("node", [label])]


def test_later_nodes_inherit_the_error_but_not_the_blame(network):
    report = nnapi.diff(network, backends=[planted(Plant("conv0", bias))])
    last = report.backends["planted"].nodes[-1]
    assert last.ok and last.local.absolute == 0
    assert last.accumulated.scaled == pytest.approx(1e-3, rel=0.01)


def test_the_figures_of_one_wrong_element(build):
    x = np.full((2, 3), 2, "float32")
    graph = build(lambda builder, x: builder.neg(x, label="minus"), x=x)
    backend = planted(Plant("minus", lambda shape: one_element(shape, -0.5)))
    local = nnapi.diff(graph, {"x": x}, [backend]).first_divergence.local
    assert (local.index, local.expected, local.actual) == ((0, 2), -2, -2.5)
    assert (local.absolute, local.ulp, local.mismatches, local.size) == (0.5, 2**21, 1, 6)
    assert (local.relative, local.tolerance) == pytest.approx((0.25, 0.5 / 3))


def test_a_fault_of_fusion_names_the_step(network):
    report = nnapi.diff(network, backends=[planted(Plant("conv2", one_element_up, "relu2"))])
    assert blamed(report) == [("fused", ["conv2", "relu2"])]
    assert all(node.ok for node in report.backends["planted"].nodes)


def one_element_up(shape):
    return one_element(shape, 10)


def test_a_fault_between_steps_is_narrowed_to_the_nodes_that_it_takes(network):
    report = nnapi.diff(network, backends=[planted(Plant("relu1", edge_tile, "conv2"))])
    assert blamed(report) == [("graph", ["relu1", "conv2"])]


def test_a_fault_that_takes_a_long_stretch_of_the_graph_is_found(network):
    report = nnapi.diff(network, backends=[planted(Plant("conv0", bias, "conv3"))])
    [(kind, labels)] = blamed(report)
    assert (kind, labels[0], labels[-1], len(labels)) == ("graph", "conv0", "conv3", 7)


@pytest.mark.parametrize("given", [("atol",), ("rtol",), ("rtol", "atol")])
def test_given_tolerances_are_used_exactly(build, given):
    x = np.linspace(1, 9, 50, dtype="float32")
    graph = build(lambda builder, x: builder.neg(x, label="minus"), x=x)
    backend = planted(Plant("minus", bias))
    local = nnapi.diff(graph, {"x": x}, [backend]).first_divergence.local
    least = {("atol",): local.absolute, ("rtol",): local.relative}.get(given, local.tolerance)
    for factor, passes in ((1, True), (1 - 1e-9, False)):
        tolerances = dict.fromkeys(given, least * factor)
        assert nnapi.diff(graph, {"x": x}, [backend], **tolerances).ok is passes


def test_a_hidden_infinity_is_traced_to_its_node(build):
    def hide(builder, x):
        huge = builder.exp(builder.relu(x), label="overflow")
        return builder.tanh(builder.add(huge, huge, label="passes it on"))

    x = np.array([1, 100], "float32")
    report = nnapi.diff(build(hide, x=x), {"x": x}, ["wasm"])
    assert report.ok and report.first_non_finite.label == "overflow"
    assert "overflow (exp) is the first node to make a NaN" in str(report)
    assert nnapi.diff(build(hide, x=x), {"x": x * np.inf}, ["wasm"]).first_non_finite is None


def test_a_nan_on_one_backend_is_a_fault_at_any_tolerance(network):
    report = nnapi.diff(network, backends=["wasm", planted(Plant("conv1", nan))], atol=1e30)
    assert blamed(report) == [("node", ["conv1"])]
    assert (report.first_non_finite.backend, report.first_non_finite.label) == ("planted", "conv1")


def test_a_backend_that_fails_does_not_stop_the_others(network, monkeypatch):
    def refuse(self, graph):
        raise nnapi.NotSupportedError("no kernel")

    monkeypatch.setattr(PlantedBackend, "compile", refuse)
    report = nnapi.diff(network, backends=[planted(), "wasm"])
    assert not report.ok and report.backends["wasm"].ok
    assert "planted failed: at conv0 (conv2d): no kernel" in str(report)


def test_contexts_of_one_backend_are_told_apart_and_left_open(network):
    sound, faulty = planted(), planted(Plant("conv0", bias))
    report = nnapi.diff(network, backends=[sound, faulty])
    assert {name: run.ok for name, run in report.backends.items()} == {
        "planted": True,
        "planted#2": False,
    }
    assert not sound.lost.done()


def test_the_assertion_for_test_suites(network):
    assert assert_backends_agree(network, backends=["wasm"]).ok
    with pytest.raises(AssertionError, match=r"planted: conv3 \(conv2d\) is wrong"):
        assert_backends_agree(network, backends=[planted(Plant("conv3", bias))])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": 3}, "expected a path, an OnnxModel or an MLGraph, got int"),
        ({"inputs": np.zeros(3)}, "expected a mapping"),
        ({"inputs": {"z": np.zeros(3)}}, "unknown input 'z'"),
        ({"inputs": {"x": np.zeros(3, "float32")}}, "expected shape"),
        ({"backends": []}, "no backend"),
        ({"backends": ["cuda"]}, "unknown backend 'cuda'"),
        ({"reference": 3}, "expected a backend's name"),
        ({"rtol": -1}, "rtol: expected"),
        ({"atol": float("nan")}, "atol: expected"),
    ],
)
def test_bad_arguments(network, arguments, message):
    with pytest.raises(TypeError, match=message):
        nnapi.diff(**{"model": network, "backends": "wasm", **arguments})


@pytest.mark.parametrize(
    ("spoil", "error"),
    [
        (np.ravel, "it gives float32[3840] in place of float32[1, 8, 20, 24]"),
        (np.float64, "it gives float64[1, 8, 20, 24] in place of float32[1, 8, 20, 24]"),
        (lambda result: 1 / 0, "ZeroDivisionError: division by zero"),
    ],
)
def test_a_backend_that_breaks_the_protocol_fails_at_a_node(network, spoil, error):
    report = nnapi.diff(network, backends=[oracle_context(spoil), "wasm"])
    assert report.backends["oracle"].error == f"at conv0 (conv2d): {error}"
    assert report.backends["wasm"].ok and not report.ok


def test_a_quantized_value_one_step_off_is_no_fault_of_the_step_that_reads_it(build):
    def there_and_back(builder, x):
        scale, zero = builder.constant([0.05], "float32"), builder.constant([0], "int8")
        levels = builder.quantize_linear(x, scale, zero, label="quantize")
        return builder.dequantize_linear(levels, scale, zero)

    graph = build(there_and_back, x=np.zeros(1000, "float32"))
    one, two = (planted(Plant("quantize", partial(one_element, amount=it))) for it in (1, 2))
    report = nnapi.diff(graph, backends=[one])
    assert report.ok and report.backends["planted"].nodes[0].local.absolute == 1
    assert blamed(nnapi.diff(graph, backends=[two])) == [("node", ["quantize"])]
