import json
from pathlib import Path

from nnapi._cli import main

CHECKOUT = Path(__file__).with_name("checkout")


def conform(*arguments):
    return main(["conform", "--backend", "wasm:simd", *map(str, arguments)])


def test_files_run_in_each_scope_into_the_matrix(capsys):
    assert conform("--wpt", CHECKOUT, "--only", "^wpt/", "--json") == 1
    printed = capsys.readouterr()
    column = json.loads(printed.out)["backends"]["wasm:simd"]
    assert column["operators"] == {
        "broken": {"passed": 1, "cases": 2},
        "round_even": {"passed": 2, "cases": 4},
    }
    file = "wpt/webnn/conformance_tests/roundEven.https.any.js?cpu"
    assert {it["case"]: it["reason"] for it in column["failures"]} == {
        "wpt/webnn/broken.window.js: the file as a whole": "Uncaught Error: it stops here",
        f"{file}: a wrong expectation": "expected 1 but got 0",
        f"{file} in a worker: a wrong expectation": "expected 1 but got 0",
    }
    assert "skipped" not in printed.err


def test_skipping_the_w3c_cases_is_said(capsys):
    assert conform("--only", "^is_nan$") == 0
    notice = capsys.readouterr().err
    assert "The W3C cases were skipped" in notice
    assert "--wpt DIR" in notice


def test_another_folder_is_refused(capsys):
    assert conform("--wpt", CHECKOUT / "webnn") == 2
    assert "is not a checkout of web-platform-tests" in capsys.readouterr().err
