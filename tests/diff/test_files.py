"""Saved results, reproductions, faults of import, and the command."""

import json
import runpy
import shlex

import numpy as np
import onnx
import pytest

import nnapi
from nnapi._api.backend_choice import context_for
from nnapi._cli import main
from nnapi._diff.archive import SavedResults
from nnapi._diff.onnx_file import run_file
from nnapi._diff.subject import prepare
from nnapi._onnx.emitter import Emitter
from nnapi.backends import _registry
from support.planted import Plant, PlantedBackend, bias, one_element, planted


def open_planted(options):
    plants = [Plant("conv1", bias, feeding="relu1"), Plant("conv3", one_element)]
    return PlantedBackend(_registry.open_backend("wasm", options), plants)


@pytest.fixture
def command(monkeypatch, tmp_path, capsys):
    """Runs the command in an empty folder, where a backend named `planted` has two faults."""
    monkeypatch.setitem(_registry._BUILT_IN, "planted", lambda: open_planted)
    monkeypatch.setattr("nnapi._cli.diff.isolated_context", context_for)  # workers start slowly
    monkeypatch.chdir(tmp_path)

    def command(*words):
        status = main(["diff", *map(str, words)])
        return status, *capsys.readouterr()

    return command


def script_words(script):
    return shlex.split(script.read_text().splitlines()[-1])[2:-1]


def test_the_table_is_short_and_names_each_fault(command, network_file):
    status, out, err = command(network_file, "--backend", "wasm,planted")
    assert (status, err) == (1, "")
    assert [line.split()[:2] for line in out.splitlines()[5:8]] == [
        ["wasm", "agrees"],
        ["planted", "2"],
        ["ONNX", "file"],
    ]
    assert "planted: the fused step conv1 (conv2d) + relu1 (relu) is wrong" in out
    assert "planted: conv3 (conv2d) is wrong\n  1 of 3,840 elements" in out
    assert len(out.splitlines()) < 19


def test_the_tolerance_that_is_printed_passes(command, network_file):
    _, out, _ = command(network_file, "--backend", "planted")
    most = max(float(line.split()[-1]) for line in out.splitlines() if "passes at" in line)
    assert command(network_file, "--backend", "planted", "--rtol", most, "--atol", most)[0] == 0


def test_json(command, network_file):
    status, out, _ = command(network_file, "--backend", "planted", "--json", "--repro", "faults")
    document = json.loads(out)
    assert (status, document["ok"], document["first_divergence"]["label"]) == (1, False, "conv1")
    run = document["backends"]["planted"]
    assert [fault["kind"] for fault in run["faults"]] == ["node", "fused"]
    assert [node["label"] for node in run["nodes"] if not node["ok"]] == ["conv3"]


def test_each_reproduction_is_minimal_and_fails_as_its_script_says(command, network_file, tmp_path):
    command(network_file, "--backend", "planted", "--repro", ".")
    for number, labels in ((1, ["conv1", "relu1"]), (2, ["conv3"])):
        assert [node.name for node in onnx.load(f"fault-{number}.onnx").graph.node] == labels
        words = script_words(tmp_path / f"fault-{number}.sh")
        status, out, _ = command(*words)
        assert status == 1 and f"{labels[0]} (conv2d)" in out
        assert command(*words[:-1], "wasm")[0] == 0


def test_earlier_reproductions_are_kept(network, tmp_path):
    report = nnapi.diff(network, backends=[planted(Plant("conv0", bias))])
    (tmp_path / "fault-1.onnx").write_text("earlier")
    assert report.save_repro(tmp_path) == [tmp_path / "fault-2.sh"]
    assert (tmp_path / "fault-1.onnx").read_text() == "earlier"


def test_a_node_that_onnx_would_widen_is_reproduced_as_it_was(command, build, tmp_path, capsys):
    def layer(builder, x):
        return builder.matmul(x, builder.constant(np.eye(4, dtype="float16")), label="conv3")

    report = nnapi.diff(build(layer, x=np.zeros((2, 4), "float16")), backends=["planted"])
    [script] = report.save_repro(tmp_path)
    assert "python fault-1.py" in script.read_text()
    with pytest.raises(SystemExit, match="1"):
        runpy.run_path("fault-1.py")
    assert "planted: conv3 (matmul) is wrong" in capsys.readouterr().out


def test_saving_never_replaces_the_model(network_file):
    with pytest.raises(ValueError, match="is an input"):
        nnapi.diff(network_file, backends=["wasm"], save=network_file)


def test_a_fault_of_import_is_traced_to_its_node(command, network_file, tmp_path, monkeypatch):
    record = Emitter._record_all

    def misread(builder, op, label, *operands, **options):
        if builder.node.label == "conv2":
            options["padding"] = [2, 0, 1, 1]
        return record(builder, op, label, *operands, **options)

    monkeypatch.setattr(Emitter, "_record_all", misread)
    report = nnapi.diff(network_file, backends=["wasm"])
    assert report.backends["wasm"].ok and not report.ok
    assert [(it.kind, it.nodes[0].label) for it in report.faults] == [("import", "conv2")]
    [script] = report.save_repro(tmp_path)
    assert [node.name for node in onnx.load("fault-1.onnx").graph.node] == ["conv2"]
    assert "conv2 was imported wrongly" in command(*script_words(script))[1]


def test_float16_files_raise_no_alarm_of_import(tmp_path):
    text = """<ir_version: 8, opset_import: ["": 17]>
        half (float16[16, 64] x) => (float16[16, 64] y) {
            square = Mul(x, x)
            cube = Mul(square, x)
            wave = Sin(cube)
            y = Softmax(wave)
        }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "half.onnx")
    x = np.linspace(1, 9, 1024, dtype="float16").reshape(16, 64)
    report = nnapi.diff(tmp_path / "half.onnx", {"x": x}, ["wasm"])
    assert report.onnx_file.outputs["y"].scaled > 0.01
    assert not report.faults and report.onnx_file.remark is None, str(report)
    assert (report.cause.kind, report.cause.node.op) == ("rounding", "sin")


def test_weights_in_a_second_file_are_found_when_every_tensor_is_compared(network_file, tmp_path):
    onnx.save(onnx.load(network_file), tmp_path / "split.onnx", save_as_external_data=True)
    x = np.ones((1, 8, 20, 24), "float32")
    arrays = run_file(tmp_path / "split.onnx", {"x": x}, ["conv0_output"])
    assert arrays["conv0_output"].shape == (1, 8, 20, 24)


def test_saved_results_are_judged_node_by_node_on_their_own_inputs(command, network_file):
    command(network_file, "--backend", "wasm,planted", "--seed", 5, "--save", "there.npz")
    status, out, _ = command(network_file, "--backend", "wasm", "--against", "there.npz", "--json")
    runs = json.loads(out)["backends"]
    assert status == 1
    assert {
        name: [it["nodes"][0]["label"] for it in run["faults"]] for name, run in runs.items()
    } == {
        "wasm": [],
        "wasm@there.npz": [],
        "planted@there.npz": ["conv3"],
    }
    assert runs["wasm"]["outputs"] == runs["wasm@there.npz"]["outputs"]


def test_a_saved_fault_of_fusion_shows_in_the_outputs(network, tmp_path):
    nnapi.diff(network, backends=[planted(Plant("conv1", bias, "relu1"))], save=tmp_path / "a.npz")
    report = nnapi.diff(network, backends=[], against=tmp_path / "a.npz")
    assert [fault.kind for fault in report.faults] == ["graph"]


@pytest.fixture
def negation(build):
    """A graph, and what version 1 of the format holds for it. Every release must read this."""
    x = np.array([1, 2], "float32")
    manifest = {
        "format": "nnapi-diff",
        "version": 1,
        "inputs": ["x"],
        "outputs": ["y"],
        "nodes": [{"label": "minus", "op": "neg", "outputs": ["float32[2]"], "checksum": 0}],
        "runs": [{"name": "wasm", "description": "elsewhere", "seconds": 0.5}],
    }
    arrays = {"input/0": x, "run/0/node/0/0": -x, "run/0/output/0": -x}

    def write(path, **changes):
        np.savez(path, manifest=json.dumps(manifest | changes).encode(), **arrays)
        return path

    return build(lambda builder, x: builder.neg(x, label="minus"), x=x), write


def test_version_1_of_the_format_is_written_and_read(negation, tmp_path):
    graph, write = negation
    report = nnapi.diff(
        graph, None, "wasm", against=write(tmp_path / "a.npz"), save=tmp_path / "b.npz"
    )
    assert report.ok and report.backends["wasm@a.npz"].description == "elsewhere"
    with np.load(tmp_path / "a.npz") as old, np.load(tmp_path / "b.npz") as new:
        assert sorted(old) == sorted(new)
        assert all(np.array_equal(old[name], new[name]) for name in old if name != "manifest")
        manifests = [json.loads(it["manifest"].item()) | {"runs": None} for it in (old, new)]
        assert manifests[0] == manifests[1]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 3}, "format version 3"),
        ({"nodes": []}, "another model: node 0 is in only one"),
        ({"nodes": [{"label": "plus"}]}, "has the label 'plus' there and 'minus' here"),
        (
            {"nodes": [{"label": "minus", "op": "neg", "outputs": ["float32[2]"], "checksum": 1}]},
            "other weights",
        ),
        ({"outputs": ["z"]}, "other outputs"),
        ({"runs": [{}, {}]}, "is damaged"),
    ],
)
def test_results_of_something_else_are_refused(negation, tmp_path, changes, message):
    graph, write = negation
    with pytest.raises(nnapi.OperationError, match=message):
        nnapi.diff(graph, backends=[], against=write(tmp_path / "a.npz", **changes))


def test_a_damaged_file_is_refused_or_reads_the_same(negation, tmp_path):
    graph, write = negation
    whole, refused = write(tmp_path / "a.npz").read_bytes(), 0
    for position in range(0, len(whole), 3):
        damaged = bytearray(whole)
        damaged[position] ^= 0x29
        (tmp_path / "b.npz").write_bytes(damaged)
        try:
            saved = SavedResults(tmp_path / "b.npz")
            [run] = saved.runs(prepare(graph, saved.inputs, None))
            assert run.outputs["y"].tolist() == [-1, -2]
        except nnapi.OperationError as error:
            refused += "b.npz is damaged" in str(error)
    assert refused > len(whole) / 6


def test_other_inputs_than_the_saved_ones_are_refused(negation, tmp_path):
    graph, write = negation
    with pytest.raises(nnapi.OperationError, match="saved with another 'x'"):
        nnapi.diff(graph, {"x": [3.0, 4.0]}, [], against=write(tmp_path / "a.npz"))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--against", "missing.npz"], "missing.npz: No such file"),
        (["--against", "text"], "text is damaged, or was not written by"),
        (["--save", "missing/a.npz"], "missing/a.npz: No such file"),
        (["--html", "missing/a.html"], "missing/a.html: No such file"),
        (["--html", "a", "--save", "./a"], "a is named for two outputs"),
        (["--against", "text", "--save", "text"], "text is an input"),
        (["--html", "text/a"], "text/a: Not a directory"),
        (["--save", "."], ".: Is a directory"),
        (["--repro", "text"], "text: File exists"),
        (["--reference", "wasm:avx"], "avx"),
        (["--atol", "-1"], "atol: expected a number that is not negative"),
    ],
)
def test_bad_usage_is_one_line_and_leaves_nothing(command, network_file, tmp_path, words, message):
    (tmp_path / "text").write_text("not an archive")
    status, out, err = command(network_file, "--backend", "wasm", *words)
    assert (status, out, len(err.splitlines())) == (2, "", 1)
    assert message in err
    assert [path.name for path in tmp_path.iterdir()] == ["text"]
