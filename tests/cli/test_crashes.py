"""A registered backend that takes its process down when it meets `tile`."""

import json

import pytest

import nnapi
from nnapi._cli import main
from nnapi._fuzz.generator import random_trace

BACKEND = """
import ctypes, os, resource
from nnapi.backends import open_backend

def die():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    how = os.environ.get("HOW")
    os.abort() if how == "abort" else ctypes.string_at(0) if how == "segfault" else os._exit(1)

class Wrapper:
    def __getattr__(self, name):
        return getattr(self.inner, name)

class Doomed(Wrapper):
    def __init__(self, inner):
        self.inner = inner

    def compute(self, inputs):
        die()

class Fragile(Wrapper):
    def __init__(self, options):
        self.when = os.environ.get("WHEN", "compile")
        if self.when == "open":
            die()
        self.inner = open_backend("wasm", options)

    def compile(self, graph):
        needed = {"tile", "neg"} if self.when == "together" else {"tile"}
        if not needed <= {node.op for node in graph.nodes}:
            return self.inner.compile(graph)
        return Doomed(self.inner.compile(graph)) if self.when == "run" else die()
"""
DEATH = "the process that was running fragile died"


@pytest.fixture(autouse=True)
def fragile(tmp_path, monkeypatch):
    (tmp_path / "fragile.py").write_text(BACKEND)
    (package := tmp_path / "fragile-1.dist-info").mkdir()
    (package / "METADATA").write_text("Name: fragile\n")
    (package / "entry_points.txt").write_text("[nnapi.backends]\nfragile = fragile:Fragile\n")
    monkeypatch.syspath_prepend(tmp_path)


@pytest.fixture
def conform(capsys):
    def conform(*words):
        assert main(["conform", "--backend=fragile", "--json", *words]) == 1
        return json.loads(capsys.readouterr().out)

    return conform


def has_tile(seed):
    return any(node.op == "tile" for node in random_trace(seed).graph.nodes)


def test_the_fuzzer_names_the_seed_and_carries_on(conform):
    seed = next(seed for seed in range(1000) if has_tile(seed) and not has_tile(seed + 1))
    report = conform("--fuzz=2", f"--seed={seed}")
    [finding] = report["findings"]
    assert (finding["seed"], finding["problem"]) == (seed, DEATH)
    assert any("builder.tile(" in line for line in finding["graph"])
    assert report["agreeing"] == {"fragile": 1}


def test_the_matrix_names_the_case(conform):
    column = conform("--only=^is_nan$|own/tile: odd sizes, int8")["backends"]["fragile"]
    assert [(it["operator"], it["reason"]) for it in column["failures"]] == [("tile", DEATH)]
    assert column["passed"] == 3


@pytest.mark.parametrize(
    ("how", "when", "error"),
    [
        ("abort", "compile", f"at twice (tile): {DEATH} (Aborted)"),
        ("segfault", "run", f"at twice (tile): {DEATH} (Segmentation fault)"),
        ("exit", "together", f"at minus (neg) + twice (tile): {DEATH}"),
        ("exit", "open", f"as it was opened: {DEATH}"),
    ],
)
def test_the_diff_names_the_node_and_reports_the_others(
    tmp_path, monkeypatch, capsys, how, when, error
):
    monkeypatch.setenv("HOW", how)
    monkeypatch.setenv("WHEN", when)
    builder = nnapi.MLGraphBuilder(nnapi.create_context("onnxruntime"))
    minus = builder.neg(builder.exp(builder.input("x", [4])), label="minus")
    builder.build({"y": builder.tile(minus, [2], label="twice")}).save_onnx(tmp_path / "a.onnx")
    assert main(["diff", str(tmp_path / "a.onnx"), "--backend=fragile,wasm", "--json"]) == 1
    runs = json.loads(capsys.readouterr().out)["backends"]
    assert runs["fragile"]["error"] == error
    assert runs["wasm"]["ok"] and len(runs["wasm"]["nodes"]) == 3
