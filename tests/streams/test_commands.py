"""`nnapi bench` and `nnapi diff` on a decoder."""

import json
from pathlib import Path

import numpy as np

from nnapi._cli import main

MODEL = str(Path(__file__).parent / "exported" / "llama-optimum.onnx")


def test_bench_gives_tokens_a_second(capsys):
    assert main(["bench", MODEL, "--backend", "wasm", "--runs", "1", "--json"]) == 0
    [result] = json.loads(capsys.readouterr().out)["backends"].values()
    assert result["prompt_tokens_per_second"] > 0
    assert result["decoding_tokens_per_second"] > 0


def test_diff_compares_a_later_step(tmp_path):
    saved = str(tmp_path / "saved.npz")
    assert main(["diff", MODEL, "--backend", "wasm", "--step", "3", "--save", saved]) == 0
    with np.load(saved) as arrays:
        assert (1, 2, 16 + 2, 8) in {arrays[name].shape for name in arrays}  # the past
