"""Installs the committed tree as a user would. Runs in an environment that has only pip."""

import json
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
MODEL = "hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx"


def test_pip_installs_from_git_and_the_main_job_runs_elsewhere(tmp_path):
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "uninstall", "--yes", "nnapi"], check=True)
    subprocess.run([*pip, "install", "--no-compile", f"git+{ROOT.as_uri()}"], check=True)
    command = [Path(sys.executable).with_name("nnapi"), "diff", MODEL, "--dim=sequence_length=8"]
    report = json.loads(subprocess.check_output([*command, "--json"], cwd=tmp_path))
    assert report["ok"]
    assert {"wasm", "webgpu"} <= set(report["backends"])
