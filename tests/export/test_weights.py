"""Weights are stored once and in their own width, come in pieces, and are checked."""

from pathlib import Path

import numpy as np
import pytest

import nnapi
from nnapi._export import folder
from support.browser import in_node
from support.exports import LOAD, RUN, cut_short, encoder, make_stale, tokens, weight_files
from support.onnx_models import assert_same, integers, normal, parse, reference

IMAGE = "(float[1, 32, n, n] x) => (float[1, 32, ?, ?] y)"
FILTER = normal(32, 32, 3, 3) / 16
NORM = {"s": normal(32), "b": normal(32), "m": normal(32) / 4, "v": normal(32) ** 2 + 1}

# In each, the compiler folds constants that are together larger than the file.
MODELS = {
    "winograd and batch norm": parse(
        f"m {IMAGE} {{ c = Conv(x, w)  y = BatchNormalization(c, s, b, m, v) }}", w=FILTER, **NORM
    ),
    "a filter with two scales": parse(
        f"""m {IMAGE} {{
            c = Conv(x, w)
            d = BatchNormalization(c, s, b, m, v)
            e = Conv(d, w)
            y = BatchNormalization(e, m, s, b, v)
        }}""",
        w=FILTER,
        **NORM,
    ),
    "float16 widened": parse(
        f"m {IMAGE} {{ wide = Cast<to = 1>(w)  y = Conv(x, wide) }}", w=FILTER.astype(np.float16)
    ),
    "int8 widened": parse(
        f"""m {IMAGE} {{
            wide = Cast<to = 6>(w)
            moved = Mul(wide, three)
            real = Cast<to = 1>(moved)
            scaled = Div(real, scale)
            y = Conv(x, scaled)
        }}""",
        w=integers(-128, 128, 32, 32, 3, 3, dtype="int8"),
        three=np.int32(3),
        scale=np.float32(3000),
    ),
    "dequantized": parse(
        f"m {IMAGE} {{ wide = DequantizeLinear<axis = 0>(w, scale, zero)  y = Conv(x, wide) }}",
        w=integers(0, 256, 32, 32, 3, 3, dtype="uint8"),
        scale=normal(32) / 1000,
        zero=integers(120, 136, 32, dtype="uint8"),
    ),
    "tied and transposed": parse(
        f"m {IMAGE} {{ c = Conv(x, w)  t = Transpose<perm = [1, 0, 3, 2]>(w)  y = Conv(c, t) }}",
        w=FILTER,
    ),
}


def weight_bytes(export):
    return sum(path.stat().st_size for path in weight_files(export))


@pytest.mark.parametrize("name", MODELS)
def test_folding_keeps_the_download_to_the_size_of_the_file(name, tmp_path):
    model = MODELS[name]
    nnapi.export(model, tmp_path, {"n": [6, 14, 28]})
    assert weight_bytes(tmp_path) <= 1.1 * model.ByteSize()
    inputs = [{"x": normal(1, 32, n, n)} for n in (6, 14, 28)]
    results = in_node(tmp_path, RUN, options={}, inputs=inputs)["outputs"]
    for given, outputs in zip(inputs, results, strict=True):
        assert_same(outputs, reference(model, given), atol=1e-4)


def test_a_table_made_from_shapes_is_deflated(wasm, tmp_path):
    mask = np.triu(np.full((300, 300), -np.inf, np.float32), 1)
    builder = nnapi.MLGraphBuilder(wasm)
    nnapi.export(builder.build({"y": builder.input("x", []) + builder.constant(mask)}), tmp_path)
    assert weight_bytes(tmp_path) < mask.nbytes / 50
    inputs = [{"x": np.zeros((), np.float32)}]
    assert_same(in_node(tmp_path, RUN, options={}, inputs=inputs)["outputs"][0], {"y": mask})


def test_weights_come_in_pieces_with_progress(tmp_path, monkeypatch):
    assert folder.MAX_PIECE_BYTES <= 20_000_000
    monkeypatch.setattr(folder, "MAX_PIECE_BYTES", 5001)
    nnapi.export(encoder(), tmp_path, {"length": 4})
    assert max(path.stat().st_size for path in tmp_path.glob("data/*")) <= 5001
    body = f"""{LOAD}
        const seen = [];
        const model = await load({{ onProgress: (progress) => seen.push(progress) }});
        return [seen, await model.run(inputs)];"""
    seen, outputs = in_node(tmp_path, body, inputs=tokens(4))
    assert_same(outputs, reference(encoder(), tokens(4)))
    loaded, total = [it["loaded"] for it in seen], weight_bytes(tmp_path)
    assert (loaded[0], loaded[-1], {it["total"] for it in seen}) == (0, total, {total})
    assert loaded == sorted(set(loaded))
    assert len(loaded) > total / 5001


@pytest.mark.parametrize(
    ("pattern", "damage", "message"),
    [
        ("weights-*", Path.unlink, "could not be read: ENOENT"),
        ("weights-*", cut_short, "is cut short"),
        ("weights-*", make_stale, "is stale or damaged"),
        ("wasm-plans-*", make_stale, "is stale or damaged"),
        ("*.wasm", make_stale, "is stale or damaged"),
    ],
)
def test_a_damaged_file_is_named(pattern, damage, message, copied):
    paths = list(copied.glob(f"data/{pattern}"))
    for path in paths:
        damage(path)
    error = in_node(copied, f"{LOAD} return rejection(load())")
    assert any(error.startswith(f"OperationError: data/{it.name} {message}") for it in paths), error


def test_another_format_is_refused(copied):
    path = copied / "model.js"
    path.write_text(path.read_text().replace('"format": 1', '"format": 2'))
    error = in_node(copied, f"{LOAD} return rejection(load())")
    assert error.startswith("NotSupportedError: this export has format 2, and its runtime reads 1")
