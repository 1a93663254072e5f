"""The guides that need no PyTorch."""

import re
import shutil
import tomllib
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer, models, pre_tokenizers

import nnapi
from support.browser import in_node
from support.guides import GUIDES, follow, run, saved_files, text_of
from support.polyfill import polyfill_on
from support.real_models import session_for

HERE = Path(__file__).parent


def test_every_guide_has_a_test():
    tests = "".join(path.read_text("utf-8") for path in HERE.glob("test_*.py"))
    assert set(re.findall(r'follow\("([\w-]+)"', tests)) == {it.stem for it in GUIDES.glob("*.md")}


def test_quantization(tmp_path):
    printed = follow("quantization", tmp_path)
    before, after = map(int, re.search(r"from (\d+) dB to (\d+) dB", printed).groups())
    assert after > before + 15


def test_language_model(tmp_path):
    """A small seeded Llama from the same exporter stands in for SmolLM2."""
    (folder := tmp_path / "smollm2").mkdir()
    shutil.copy(HERE.parent / "streams/exported/llama-optimum.onnx", folder / "model.onnx")
    words = ["The", "capital", "of", "France", "is", *(f"word{it}" for it in range(27))]
    tokenizer = Tokenizer(models.WordLevel({word: index for index, word in enumerate(words)}))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))

    text = follow("language-model", tmp_path).splitlines()[0]

    # ONNX Runtime reads the whole text at once, with an empty cache, and must choose alike.
    tokens = np.array([[words.index(word) for word in text.split()]])
    assert tokens.shape == (1, 17)
    declared = nnapi.load_onnx(folder / "model.onnx", nnapi.create_context("wasm")).inputs
    inputs = {
        name: np.zeros((1, it.shape[1], 0, it.shape[3]), np.float32)
        for name, it in declared.items()
        if name.startswith("past")
    }
    inputs |= {"input_ids": tokens, "attention_mask": np.ones_like(tokens)}
    inputs["position_ids"] = np.arange(17)[None]
    logits = session_for(folder / "model.onnx")(inputs)["logits"]
    assert logits[0, 4:-1].argmax(-1).tolist() == tokens[0, 5:].tolist()
    assert (tmp_path / "site/smollm2/model.js").exists()


def test_porting_javascript(tmp_path):
    follow("porting-javascript", tmp_path)

    rows = re.findall(r"^\| `(.+)` \| `(.+)` \|$", text_of("porting-javascript"), re.M)
    javascript, python = ("\n".join(column) for column in zip(*rows, strict=True))
    ported = {"nnapi": nnapi, "np": np}
    exec(python, ported)
    names = ", ".join(set(re.findall(r"^(\w+) = ", javascript, re.M)))
    program = f"let {names};\n{javascript}\nreturn [types, [...result]];"
    with nnapi.create_context("wasm") as context, polyfill_on(context) as polyfill:
        types, result = in_node(tmp_path, program, flags=["--import", polyfill.node_import])
    assert types == ported["types"]
    assert result == ported["result"].ravel().tolist() == [85.5, 100.5]


def test_own_backend(tmp_path):
    # What `pip install -e .` would record, in a folder that is on the commands' path.
    project = tomllib.loads(saved_files("own-backend")["pyproject.toml"])["project"]
    [(group, entries)] = project["entry-points"].items()
    (record := tmp_path / "numpy_backend-0.1.dist-info").mkdir()
    (record / "METADATA").write_text(f"Name: {project['name']}\n")
    (record / "entry_points.txt").write_text(f"[{group}]\nnumpy = {entries['numpy']}\n")

    follow("own-backend", tmp_path)
    assert "relu" in (tmp_path / "matrix.html").read_text("utf-8")

    module = tmp_path / "numpy_backend.py"
    faulty, mended = "np.where(input > 0, input, 0)", "np.maximum(input, 0)"
    module.write_text(module.read_text().replace(faulty, mended))
    run("nnapi conform --backend numpy --only '^(add|mul|relu)$'", tmp_path)
