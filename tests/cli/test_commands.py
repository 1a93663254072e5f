import contextlib
import io
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

from nnapi._cli import main
from nnapi._cli.inputs import _load
from support.processes import python

X = np.arange(6, dtype=np.float32).reshape(2, 3)
HEADER = '<ir_version: 8, opset_import: ["": 17]>'


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    models = {
        "add": "(float[rows, 3] x, float[3] y) => (float[rows, 3] file) { file = Add(x, y) }",
        "strings": "(float[3] x) => (float[3] y) { y = StringNormalizer(x) }",
    }
    for name, text in models.items():
        onnx.save(onnx.parser.parse_model(f"{HEADER} {name} {text}"), f"{name}.onnx")
    np.save("x.npy", X)
    np.save("y=1.npy", X[1])
    np.save("doubles.npy", X.astype(np.float64))
    np.save("objects.npy", np.array([{}]))
    np.savez("both.npz", x=X, y=X[1])
    (tmp_path / "notes.txt").write_text("not a model\n")
    (tmp_path / "cut.npz").write_bytes((tmp_path / "both.npz").read_bytes()[:200])


def report(capsys, *words):
    assert main([*words, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize("name", ["x.npy", "both.npz"])
def test_a_damaged_array_file_is_reported(name):
    whole, refused = Path(name).read_bytes(), 0
    for position in range(len(whole)):
        Path("damaged").write_bytes(whole[:position] + b"(" + whole[position + 1 :])
        try:
            arrays = _load(Path("damaged"))
        except ValueError as error:
            refused += "damaged is not a whole .npy or .npz" in str(error)
        else:
            assert isinstance(arrays, np.ndarray) or all(it.ndim for it in arrays.values())
    assert refused > 50


def test_info_describes_every_backend(capsys):
    backends = report(capsys, "info")["backends"]
    assert [name for name, it in backends.items() if it["available"]] == list(backends)
    assert main(["info"]) == 0
    text = capsys.readouterr().out
    assert all(f"{name}: {it['description']}" in text for name, it in backends.items())


def test_the_adapter_flag_chooses_webgpu_or_lists_the_adapters(capsys, monkeypatch):
    monkeypatch.setenv("NNAPI_ADAPTER", "")  # and so put back afterwards
    assert (
        report(capsys, "run", "add.onnx", "--input=both.npz", "--adapter=0")["backend"] == "webgpu"
    )
    assert main(["info", "--adapter=no such card"]) == 2
    assert "\n  0: " in capsys.readouterr().err


def test_without_a_gpu_driver_info_says_what_to_install_and_the_rest_works():
    hidden = dict.fromkeys(("VK_DRIVER_FILES", "VK_ICD_FILENAMES"), "/nowhere.json")
    hidden["__EGL_VENDOR_LIBRARY_FILENAMES"] = "/nowhere.json"
    done = python("-m", "nnapi", "info", "--json", env=os.environ | hidden)
    found = json.loads(done.stdout)
    assert "mesa-vulkan-drivers" in found["backends"]["webgpu"]["reason"]
    assert (found["auto"], done.stderr) == ("wasm", "")


@pytest.mark.parametrize("inputs", [["both.npz"], ["x=x.npy", "y=y=1.npy"]])
def test_run_saves_its_outputs(capsys, backend, inputs):
    options = [f"--input={each}" for each in inputs]
    found = report(capsys, "run", "add.onnx", "--backend", backend, *options, "--output=out.npz")
    assert (found["backend"], found["outputs"]["file"]["max"]) == (backend, 10)
    assert_array_equal(np.load("out.npz")["file"], X + X[1])


def test_inputs_left_out_are_seeded(capsys):
    first, again, other = (
        report(capsys, "run", "add.onnx", "--dim=rows=5", f"--seed={seed}") for seed in (1, 1, 2)
    )
    assert first == again != other
    assert first["outputs"]["file"]["shape"] == [5, 3]


@pytest.mark.parametrize("command", ["run", "diff"])
@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["absent.onnx"], "absent.onnx"),
        (["notes.txt"], "notes.txt"),
        (["strings.onnx"], "StringNormalizer"),
        (["add.onnx", "--input=z=x.npy"], "'z'"),
        (["add.onnx", "--input=y=x.npy"], "[2, 3]"),
        (["add.onnx", "--input=x=doubles.npy"], "float64"),
        (["add.onnx", "--input=x=absent.npy"], "absent.npy: No such file"),
        (["add.onnx", "--input=x=objects.npy"], "objects.npy is not"),
        (["add.onnx", "--input=cut.npz"], "cut.npz is not"),
        (["add.onnx", "--input=x.npy"], "--input NAME=x.npy"),
        (["add.onnx", "--input=both.npz", "--input=x=x.npy"], "given twice"),
        (["add.onnx", "--dim=columns=2"], "columns"),
        (["add.onnx", "--backend=wasm:avx"], "avx"),
    ],
)
def test_bad_input_gets_a_short_message(capsys, command, words, cause):
    assert main([command, *words]) == 2
    printed = capsys.readouterr()
    assert cause in printed.err
    assert len(printed.err.splitlines()) <= 3
    assert not printed.out


def test_diff_reads_the_model_and_its_inputs_before_it_starts_any_backend(monkeypatch):
    monkeypatch.setattr("nnapi._cli.diff.isolated_context", pytest.fail)
    assert main(["diff", "add.onnx", "--input=x=absent.npy"]) == 2


@pytest.mark.parametrize("options", [["--top=3"], ["--images=.", "--input=both.npz"]])
def test_run_refuses_options_that_would_have_no_effect(capsys, options):
    assert main(["run", "add.onnx", *options]) == 2
    assert "--images" in capsys.readouterr().err


@pytest.mark.parametrize("target", ["add.onnx", "weights", "x.npy", "link"])
@pytest.mark.parametrize("words", [["run", "--output"], ["diff", "--html"], ["diff", "--save"]])
def test_no_output_replaces_an_input(capsys, words, target):
    model = onnx.load("add.onnx")
    model.graph.initializer.append(onnx.numpy_helper.from_array(X[0], "y"))
    onnx.save(model, "add.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    Path("link").symlink_to("x.npy")
    before = Path(target).read_bytes()
    assert main([*words, target, "add.onnx", "--input=x=x.npy", "--backend=onnxruntime"]) == 2
    assert f"{target} is an input" in capsys.readouterr().err
    assert Path(target).read_bytes() == before


def test_outputs_replace_only_another_npz(capsys):
    assert main(["run", "add.onnx", "--output=both.npz"]) == 0
    assert main(["run", "add.onnx", "--output=notes.txt"]) == 2
    assert "notes.txt is not an .npz" in capsys.readouterr().err
    assert Path("notes.txt").read_text() == "not a model\n"


def test_a_pipe_is_written_to_and_not_replaced():
    os.mkfifo("pipe")
    with os.fdopen(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        assert main(["run", "add.onnx", "--input=both.npz", "--output=pipe"]) == 0
        assert_array_equal(np.load(io.BytesIO(pipe.read()))["file"], X + X[1])


def test_a_closed_pipe_is_not_taken_for_a_difference():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "nnapi", "check", "add.onnx"]
    done = subprocess.run(command, stdout=writer, timeout=300)
    os.close(writer)
    assert done.returncode == 141


def test_a_narrow_terminal_breaks_no_cell(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "30")
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    assert main(["run", "add.onnx", "--input=both.npz"]) == 0
    row = capsys.readouterr().out.splitlines()[-1]
    assert row.split() == ["file", "float32", "[2,", "3]", "3", "6.5", "10", *"35768"]


def test_names_cannot_drive_the_terminal(capsys):
    model = onnx.load("add.onnx")
    model.graph.output[0].name = model.graph.node[0].output[0] = "[red]\x1b[2J\n名"
    onnx.save(model, "add.onnx")
    assert main(["run", "add.onnx"]) == 0
    assert r"[red]\x1b[2J\n名" in capsys.readouterr().out
    with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO(), "ascii")) as stream:
        assert main(["run", "add.onnx"]) == 0
    assert rb"[2J\n\u540d" in stream.buffer.getvalue()


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGINT to send")
def test_ctrl_c_while_the_libraries_load_has_no_traceback():
    Path("onnx.py").write_text("import signal; signal.raise_signal(signal.SIGINT)")
    source = """
import nnapi._cli
nnapi._cli.main(["run", "add.onnx"])
"""
    done = python("-c", source)
    assert (done.returncode, done.stderr) == (-signal.SIGINT, "")


def test_bench_reports_each_backend_and_step_and_not_the_memory_of_its_parent(capsys):
    ballast = np.ones(400 << 20, np.uint8)
    backends = report(capsys, "bench", "add.onnx", "--runs=4", "--profile")["backends"]
    assert list(backends) == ["onnxruntime", "wasm", "webgpu"]
    for result in backends.values():
        assert 0 < result["p10_ms"] <= result["median_ms"] <= result["p90_ms"]
        assert result["runs"] == 4
        assert "Add" in result["profile"][0]["label"]
    assert backends["onnxruntime"]["peak_memory_mib"] < ballast.nbytes >> 20


def test_an_error_while_benchmarking_has_no_traceback(capfd):
    assert main(["bench", "add.onnx", "--backend=onnxruntime", "--dim=absent=1"]) == 2
    [line] = capfd.readouterr().err.splitlines()  # of the worker too
    assert "absent" in line
