"""A registered backend that takes its process down when it meets `tile`."""

import json

import pytest

from nnapi._cli import main
from nnapi._fuzz.generator import random_trace

BACKEND = """
import os
from nnapi.backends import open_backend

class Fragile:
    def __init__(self, options):
        self.inner = open_backend("onnxruntime", options)

    def __getattr__(self, name):
        return getattr(self.inner, name)

    def compile(self, graph):
        if any(node.op == "tile" for node in graph.nodes):
            os._exit(1)
        return self.inner.compile(graph)
"""
DEATH = "the process that was running fragile died"


@pytest.fixture
def conform(tmp_path, monkeypatch, capsys):
    (tmp_path / "fragile.py").write_text(BACKEND)
    (package := tmp_path / "fragile-1.dist-info").mkdir()
    (package / "METADATA").write_text("Name: fragile\n")
    (package / "entry_points.txt").write_text("[nnapi.backends]\nfragile = fragile:Fragile\n")
    monkeypatch.syspath_prepend(tmp_path)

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
