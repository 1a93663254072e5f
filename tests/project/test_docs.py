"""The pages' code runs, and what they claim is current. MkDocs checks their links."""

import ast
import re
from pathlib import Path

import pytest

from support.processes import python

ROOT = Path(__file__).parents[2]
DOCS, TESTS = ROOT / "docs", ROOT / "tests"
PAGES = {path.name: path for path in (ROOT / "README.md", *sorted(DOCS.glob("*.md")))}


def code_in(name):
    return re.findall(r"^```python\n(.*?)^```", PAGES[name].read_text("utf-8"), re.M | re.S)


@pytest.mark.parametrize("name", [name for name in PAGES if code_in(name)])
def test_the_code_on_a_page_runs(name, tmp_path):
    (tmp_path / "page.py").write_text("\n".join(code_in(name)), "utf-8")
    done = python("page.py", cwd=tmp_path)
    assert done.returncode == 0, done.stderr


def test_the_readme_lists_every_page():
    readme = PAGES["README.md"].read_text("utf-8")
    paths = [path.relative_to(ROOT).as_posix() for path in DOCS.rglob("*.md")]
    assert [path for path in paths if f"({path})" not in readme] == []


def test_generated_files_are_current(tmp_path):
    done = python(ROOT / "scripts/docs/generate.py", tmp_path)
    assert done.returncode == 0, done.stderr
    made = [path.relative_to(tmp_path) for path in tmp_path.rglob("*.*")]
    stale = [it for it in made if (tmp_path / it).read_bytes() != (DOCS / it).read_bytes()]
    assert made
    assert stale == [], "run python scripts/docs/generate.py"


def test_every_pass_has_a_before_and_after():
    passes = {path.stem for path in ROOT.glob("nnapi/_compiler/passes/[!_]*.py")}
    assert passes <= set(re.findall(r"^## (\w+)", PAGES["passes.md"].read_text("utf-8"), re.M))


def test_each_exporter_names_a_test_that_ci_runs():
    lines = PAGES["exporters.md"].read_text("utf-8").splitlines()
    rows = [it for it in lines if it.startswith("|") and not it.startswith(("| Tool", "| ---"))]
    assert rows
    for row in rows:
        file, name = re.search(r"`([\w/]+\.py)::(\w+)` \|$", row).groups()
        assert f"{{env:TESTS}}/{Path(file).parts[0]} " in (ROOT / "tox.ini").read_text("utf-8")
        module = ast.parse((TESTS / file).read_text("utf-8"))
        [test] = [it for it in module.body if getattr(it, "name", None) == name]
        # `exported` skips unless NNAPI_MODELS holds the file, which in CI it does not.
        assert not re.search(r"skip|xfail|exported\(", ast.unparse(test)), name
