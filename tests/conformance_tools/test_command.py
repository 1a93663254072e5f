import json

import pytest

from nnapi._cli import main
from nnapi._conform.generated import own_cases
from nnapi._conform.matrix import Column, Matrix, try_case
from nnapi._conform.vectors import validation_cases
from support.oracle_backend import oracle_context

HOSTILE = "<script>alert(1)</script> [red]\x1b[2J"


def tensor(*data):
    return {"dataType": "float32", "shape": [len(data)], "data": list(data), "constant": False}


@pytest.fixture
def vectors(tmp_path):
    """One conformance case with a wrong expectation, and one sound validation case."""
    call = {"name": "roundEven", "arguments": [{"operand": "x"}], "options": {}, "outputs": ["y"]}
    cases = {
        "conformance": {
            "name": HOSTILE,
            "inputs": {"x": tensor(0.5, 1.5)},
            "operators": [call],
            "expectedOutputs": {"y": tensor(1, 2)},
            "tolerance": {"metric": "ULP", "value": 0},
        },
        "validation": {
            "name": "integers",
            "inputs": {"x": {"dataType": "int32", "shape": []}},
            "operator": call,
            "expected": {"error": "TypeError"},
        },
    }
    for kind, case in cases.items():
        (tmp_path / kind).mkdir()
        (tmp_path / kind / "mine.json").write_text(json.dumps({"cases": [case]}))
    return tmp_path


def conform(*arguments):
    return main(["conform", *map(str, arguments), "--backend", "onnxruntime"])


def test_own_cases_need_no_vectors(capsys):
    assert conform("--only", "^is_nan$", "--backend", "wasm:scalar") == 0
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert lines[0][-2:] == ["wasm:scalar", "onnxruntime"]
    assert lines[1:] == [["is_nan", "3/3", "3/3"], ["all", "3/3", "3/3"]]


def test_failure_is_explained_in_the_terminal(vectors, capsys):
    assert conform("--vectors", vectors, "--only", "/mine") == 1
    out = capsys.readouterr().out
    assert "at [0] expected 1.0, got 0.0" in out
    assert "[red]\\x1b[2J" in out


def test_json_and_page(vectors, capsys):
    page = vectors / "matrix.html"
    assert conform("--vectors", vectors, "--only", "/mine", "--json", "--html", page) == 1
    report = json.loads(capsys.readouterr().out)
    column = report["backends"]["onnxruntime"]
    assert not report["ok"]
    assert column["operators"] == {"round_even": {"passed": 1, "cases": 2}}
    assert [it["case"] for it in column["failures"]] == [f"conformance/mine: {HOSTILE}"]
    html = page.read_text(encoding="utf-8")
    assert "&lt;script&gt;alert(1)" in html
    assert "<script" not in html
    assert 'href="#b1-round_even"' in html
    assert 'id="b1-round_even"' in html


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--only", "("], "not a regular expression"),
        (["--only", "no such case"], "no case matches"),
        (["--vectors", "absent"], "has no JSON files"),
        (["--seed", "1"], "--seed needs --fuzz"),
        (["--html", "."], ".: Is a directory"),
        (["--backend", "tpu"], "unknown backend 'tpu'"),
        (["--html", "absent/page.html"], "absent/page.html: No such file"),
    ],
)
def test_bad_usage(arguments, message, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert conform(*arguments) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("text", ["{", "[]", '{"cases": [{"name": "empty"}]}'])
def test_damaged_vectors_are_named(vectors, text, capsys):
    (vectors / "conformance" / "mine.json").write_text(text)
    assert conform("--vectors", vectors) == 2
    assert "mine.json is not a file of test vectors" in capsys.readouterr().err


def test_backend_that_raises_fails_only_that_case():
    verdict = try_case(own_cases()[0], oracle_context(lambda result: 1 / 0))
    assert verdict.failure == "ZeroDivisionError: division by zero"


@pytest.mark.parametrize(("limit", "score"), [(2**31 - 1, (1, 1)), (2**32, (0, 0))])
def test_a_case_that_assumes_another_limit_is_not_counted_as_passed(vectors, limit, score):
    [case], column = validation_cases(vectors), Column("oracle")
    case.record["assumes"] = {"maxTensorByteLength": limit}
    column.add(case, try_case(case, oracle_context()))
    assert column.score() == score
    assert ("do not apply" in "".join(Matrix({"oracle": column}).notes)) == (score == (0, 0))
