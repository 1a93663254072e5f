"""Finding a model and its external weights, on disk and in the hub's cache."""

import hashlib
import pickle
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub.constants
import numpy as np
import onnx
import pytest

import nnapi
from nnapi._onnx.source import ModelSource, messages_in
from support.onnx_models import parse

WEIGHTS = np.float32([1, 2, 3])
REVISION, LATER = "a" * 40, "b" * 40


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
        name = self.path.removeprefix("/owner/repo/resolve/")
        commit, data = self.server.files.get(name, ("", b""))
        is_gated = self.path.startswith("/owner/gated/")
        self.send_response(401 if is_gated else 200 if commit else 404)
        if not commit:
            self.send_header("X-Error-Code", "GatedRepo" if is_gated else "EntryNotFound")
        self.send_header("X-Repo-Commit", commit)
        self.send_header("ETag", hashlib.sha256(data).hexdigest())
        self.send_header("Content-Length", len(data))
        self.end_headers()
        return data

    def do_GET(self):
        data = self.do_HEAD()
        self.wfile.write(data[:5] if "broken" in self.path else data)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """The files that a local mock serves."""
    constants = huggingface_hub.constants
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        endpoint = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr("time.sleep", lambda seconds: None)  # between its retries
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        huggingface_hub.close_session()
        server.files = {
            "main/onnx/m.onnx": (REVISION, external_model("w.bin")),
            "main/onnx/w.bin": (LATER, bytes(12)),
            "main/broken.onnx": (REVISION, external_model("w.bin")),
            f"{REVISION}/onnx/w.bin": (REVISION, WEIGHTS.tobytes()),
            "v2/onnx/m.onnx": (LATER, external_model("w.bin", offset=0)),
            f"{LATER}/onnx/w.bin": (LATER, bytes(12)),
        }
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server.files
        server.shutdown()
    huggingface_hub.close_session()


@pytest.mark.parametrize(
    ("repository", "weights"),
    [("owner/repo", [1, 2, 3]), ("models/owner/repo", [1, 2, 3]), ("owner/repo@v2", [0, 0, 0])],
)
def test_an_address_fetches_the_weights_of_the_models_own_commit(hub, wasm, repository, weights):
    assert weights_in(f"hf://{repository}/onnx/m.onnx", wasm) == weights


def test_a_pickled_model_keeps_its_commit(hub, wasm):
    pickled = pickle.dumps(nnapi.load_onnx("hf://owner/repo/onnx/m.onnx", wasm))
    hub["main/onnx/m.onnx"] = hub["v2/onnx/m.onnx"]
    assert weights_in("hf://owner/repo/onnx/m.onnx", wasm) == [0, 0, 0]
    assert pickle.loads(pickled).run({"x": [0, 0, 0]})["y"].tolist() == [1, 2, 3]


def test_a_pickle_from_the_first_release(hub):
    pickled = Path(__file__).with_name("model-0.1.0.pickle").read_bytes()
    assert pickle.loads(pickled).run({"x": [0, 0, 0]})["y"].tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("address", "error", "message"),
    [
        ("owner/gated/m.onnx", nnapi.OperationError, "is gated: ask for access"),
        ("owner/repo/broken.onnx", nnapi.OperationError, "could not download"),
        ("owner/repo/absent.onnx", FileNotFoundError, "No such public file"),
    ],
)
def test_downloads_that_fail(hub, wasm, address, error, message):
    with pytest.raises(error, match=message):
        nnapi.load_onnx(f"hf://{address}", wasm)


@pytest.mark.parametrize(
    "form",
    [
        bytes,
        memoryview,
        onnx.load_from_string,
        lambda it: SimpleNamespace(model_proto=onnx.load_from_string(it)),
    ],
)
def test_a_model_in_memory_runs_and_pickles(wasm, form):
    proto = parse("g (float[3] x) => (float[3] y) { y = Add(x, w) }", w=WEIGHTS)
    model = nnapi.load_onnx(form(proto.SerializeToString()), wasm)
    assert pickle.loads(pickle.dumps(model)).run({"x": [0, 0, 0]})["y"].tolist() == [1, 2, 3]


def test_a_model_in_memory_can_be_compared_and_exported(wasm, tmp_path):
    model = nnapi.load_onnx(
        parse("g (float[3] x) => (float[3] y) { y = Add(x, w) }", w=WEIGHTS), wasm
    )
    assert nnapi.diff(model, backends=["wasm"]).ok
    nnapi.export(model, tmp_path / "site")
    assert (tmp_path / "site" / "model.js").exists()


def test_sources_that_are_no_model(wasm):
    with pytest.raises(nnapi.OperationError, match="load it by its path"):
        nnapi.load_onnx(external_model("w.bin"), wasm)
    with pytest.raises(TypeError, match=r"dynamo=True\), got NoneType"):
        nnapi.load_onnx(None, wasm)


def test_external_bfloat16_weights_before_a_cast(tmp_path, backend_context):
    weights = np.arange(5000).astype("bfloat16")
    text = "g (float[5000] x) => (float[5000] y) { wide = Cast<to=1>(w) y = Add(x, wide) }"
    onnx.save(parse(text, w=weights), tmp_path / "m.onnx", save_as_external_data=True)
    outputs = nnapi.load_onnx(tmp_path / "m.onnx", backend_context).run(
        {"x": np.ones(5000, "float32")}
    )
    np.testing.assert_array_equal(outputs["y"], weights.astype("float32") + 1)


def test_the_files_of_a_model_include_those_of_branches_and_constant_nodes(tmp_path):
    text = """g (bool c) => (float[3] y) {
        k = Constant<value = float[3] {1, 2, 3}>()
        y = If(c) <
            then_branch = a () => (float[3] u) <float[3] w = {4, 5, 6}> { u = Add(k, w) },
            else_branch = b () => (float[3] v) { v = Neg(k) }
        >
    }"""
    model = parse(text)
    for name, tensor in zip("kw", messages_in(model, onnx.TensorProto), strict=True):
        tensor.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor), name))
    options = {"all_tensors_to_one_file": False, "size_threshold": 0, "convert_attribute": True}
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, **options)
    source = ModelSource.find(tmp_path / "m.onnx")
    assert [it.name for it in source.files()] == ["m.onnx", "k", "w"]
    assert [it.name for it in source.files(nested=False)] == ["m.onnx"]
