"""`nnapi check`."""

import argparse
import json

import numpy as np
import pytest

from nnapi._cli import check
from nnapi._graph.support import SupportLimits
from support.onnx_models import normal

PLAIN = "g (float[B,4] x) => (float[B,2] y) { h = MatMul(x, w) y = Relu(h) }"
STAGED = """g (float[N] x, bool flag) => (float[M] y) {
    [first] h = If(flag) <
        then_branch = a () => (float[N] u) { u = Neg(x) },
        else_branch = b () => (float[?] v) { [second] v = OTHER(x) }
    >
    [third] y = Unique(h)
}"""


@pytest.fixture
def checked(save, capsys, builds):
    def checked(text, *, dim=(), limits=None, as_json=True, **weights):
        path = str(save(text, **weights))
        status = check.run(argparse.Namespace(model=path, dim=dim, limits=limits, json=as_json))
        assert not builds
        printed = capsys.readouterr().out
        return status, json.loads(printed) if as_json else printed

    return checked


def test_a_static_model(checked):
    status, found = checked(PLAIN, dim=[("B", 7)], w=normal(4, 2))
    assert (status, found["runs"], found["static"]) == (0, True, True)
    assert found["inputs"] == {"x": {"data_type": "float32", "shape": ["B", 4]}}
    assert found["shapes"] == {"x": [7, 4]}
    assert found["operators"] == {"MatMul": 1, "Relu": 1}
    assert found["weight_bytes"] == {"float32": 32}
    assert found["stages"] == [{"nodes": 2, "cuts": []}]


def test_the_node_behind_each_cut_in_either_branch(checked):
    status, found = checked(STAGED.replace("OTHER", "Unique"))
    assert (status, found["static"]) == (0, False)
    assert [cut["label"] for it in found["stages"] for cut in it["cuts"]] == [
        "first",
        "second",
        "third",
    ]
    assert "If node 'first'" in found["not_static_because"]
    assert (
        "Unique 'third' runs on the host"
        in checked(STAGED.replace("OTHER", "Abs"), as_json=False)[1]
    )


@pytest.mark.parametrize(
    "text", [STAGED.replace("OTHER", "local.Odd"), PLAIN.replace("MatMul", "local.Odd")]
)
def test_what_is_refused_gives_the_status_1(checked, text):
    status, found = checked(text, w=np.zeros(5, "uint4"))
    assert (status, found["runs"], found["weight_bytes"]) == (1, False, {"uint4": 3})
    assert found["refused"][0].startswith("local.Odd (1 node")


def test_every_node_beyond_a_devices_limits(checked, tmp_path):
    limits = SupportLimits().as_dict()
    del limits["matmul"], limits["relu"]
    (tmp_path / "limits.json").write_text(json.dumps(limits))
    status, found = checked(PLAIN, limits=tmp_path / "limits.json", w=normal(4, 2))
    assert (status, [it.split(":")[0] for it in found["refused"]]) == (
        1,
        ["[MatMul h] matmul", "[Relu y] relu"],
    )
