"""Finding a model and its external weights, on disk and in the hub's cache."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import huggingface_hub.constants
import numpy as np
import onnx
import pytest

import nnapi
from support.onnx_models import parse
from support.processes import script

WEIGHTS = np.float32([1, 2, 3])
REVISION = "a" * 40


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)
    return path


def external_model(location, **entries):
    model = parse("g (float[3] x) => (float[3] y) { y = Add(x, w) }", w=WEIGHTS)
    tensor = model.graph.initializer[0]
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    return model.SerializeToString()


def weights_in(source, context):
    return nnapi.load_onnx(source, context).run({"x": [0, 0, 0]})["y"].tolist()


@pytest.mark.parametrize("offset", [0, 1, 4096])
def test_external_weights_at_any_offset(tmp_path, wasm, offset):
    write(tmp_path / "data" / "w é.bin", bytes(offset) + WEIGHTS.tobytes())
    path = write(tmp_path / "m.onnx", external_model("data/w é.bin", offset=offset))
    assert weights_in(path, wasm) == [1, 2, 3]


def test_external_weights_are_mapped_and_not_copied(tmp_path, wasm):
    write(tmp_path / "w.bin", WEIGHTS.tobytes())
    model = nnapi.load_onnx(write(tmp_path / "m.onnx", external_model("w.bin")), wasm)
    assert isinstance(model._translator.body.constants["w"].array.base.base, np.memmap)


@pytest.mark.parametrize(
    "location", ["../w.bin", "a/../../w.bin", "..\\w.bin", "{}", "link", "a\0"]
)
def test_weights_outside_the_folder_are_refused(tmp_path, wasm, location):
    outside = write(tmp_path / "w.bin", WEIGHTS.tobytes())
    link(tmp_path / "model" / "link", outside)
    path = write(tmp_path / "model" / "m.onnx", external_model(location.format(outside)))
    with pytest.raises(nnapi.OperationError, match="outside the model's folder"):
        nnapi.load_onnx(path, wasm)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"offset": 4}, "passes the end of 'w.bin'"),
        ({"offset": -4}, "passes the end of 'w.bin'"),
        ({"length": 2**40}, "its shape takes 12 bytes"),
        ({"offset": "x"}, "'w' is damaged"),
    ],
)
def test_external_sizes_that_lie(tmp_path, wasm, entries, message):
    write(tmp_path / "w.bin", WEIGHTS.tobytes())
    path = write(tmp_path / "m.onnx", external_model("w.bin", **entries))
    with pytest.raises(nnapi.OperationError, match=message):
        nnapi.load_onnx(path, wasm)


def test_missing_files_are_named(tmp_path, wasm):
    with pytest.raises(FileNotFoundError, match=r"absent\.onnx"):
        nnapi.load_onnx(tmp_path / "absent.onnx", wasm)
    with pytest.raises(FileNotFoundError, match=r"weights file is missing.*w\.bin"):
        nnapi.load_onnx(write(tmp_path / "m.onnx", external_model("w.bin")), wasm)


@pytest.fixture
def snapshot(tmp_path, monkeypatch):
    """An offline hub cache: the model is a repository's blob, and its weights a shared one."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    repository = tmp_path / "models--owner--repo"
    folder = repository / "snapshots" / REVISION / "onnx"
    write(repository / "refs" / "main", REVISION.encode())
    shared = write(tmp_path / "blobs" / "ab" / "abcd", WEIGHTS.tobytes())
    link(folder / "w.bin", link(repository / "blobs" / "1", shared))
    return link(folder / "m.onnx", write(repository / "blobs" / "0", external_model("w.bin")))


def test_a_model_in_the_hubs_cache_by_address_and_by_path(snapshot, wasm):
    assert weights_in("hf://owner/repo/onnx/m.onnx", wasm) == [1, 2, 3]
    assert weights_in(snapshot, wasm) == [1, 2, 3]


def test_addresses_that_give_no_model(snapshot, wasm):
    with pytest.raises(TypeError, match="hf://OWNER/REPO/FILE"):
        nnapi.load_onnx("hf://owner/repo", wasm)
    with pytest.raises(nnapi.OperationError, match="could not download 'hf://owner/repo/other'"):
        nnapi.load_onnx("hf://owner/repo/other", wasm)


class Hub(BaseHTTPRequestHandler):
    """A repository whose main branch has moved on by the time the weights are asked for."""

    def do_HEAD(self):
        commit, data = {
            "main/onnx/m.onnx": (REVISION, external_model("w.bin")),
            "main/onnx/w.bin": ("b" * 40, bytes(12)),
            f"{REVISION}/onnx/w.bin": (REVISION, WEIGHTS.tobytes()),
        }.get(self.path.removeprefix("/owner/repo/resolve/"), ("", b""))
        self.send_response(200 if commit else 404)
        self.send_header("X-Repo-Commit", commit)
        self.send_header("ETag", hashlib.sha256(data).hexdigest())
        self.send_header("Content-Length", len(data))
        self.end_headers()
        return data

    def do_GET(self):
        self.wfile.write(self.do_HEAD())


def test_an_address_fetches_the_weights_of_the_models_own_commit(tmp_path, monkeypatch):
    source = """
        import nnapi
        model = nnapi.load_onnx("hf://owner/repo/onnx/m.onnx", nnapi.create_context("wasm"))
        print(model.run({"x": [0, 0, 0]})["y"])
    """
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("HF_HOME", str(tmp_path))
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setenv("HF_HUB_DISABLE_PROGRESS_BARS", "1")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            assert script(source) == "[1. 2. 3.]\n"
        finally:
            server.shutdown()
