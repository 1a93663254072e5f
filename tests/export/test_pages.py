"""Exports in Chromium."""

import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

import nnapi
from nnapi._errors import NotSupportedError
from nnapi._export import formats
from nnapi._graph.data_types import DATA_TYPES
from support.browser import INSECURE_HOST, in_page, opened, serving
from support.exports import (
    HOSTILE,
    LOAD,
    RUN,
    cut_short,
    encoder,
    make_stale,
    tokens,
    weight_files,
)
from support.onnx_models import assert_same, normal, parse, reference

PHONE = {"width": 340, "height": 700}


@pytest.fixture(scope="module")
def phone(chromium):
    with opened(chromium, "about:blank", viewport=PHONE) as page:
        yield page


@pytest.fixture
def visit(phone):
    """Each visit has a server, and so a cache, of its own."""
    with ExitStack() as stack:

        def visit(folder, name="blank.html", *, isolated=True, host="127.0.0.1"):
            server = stack.enter_context(serving(folder, isolated=isolated))
            phone.goto(f"http://{host}:{server.server_port}/{name}")
            phone.fetched = server.fetched
            return phone

        yield visit


@pytest.mark.parametrize("isolated", [True, False])
def test_both_backends_run_and_say_why(isolated, exported, visit):
    page, inputs = visit(exported, isolated=isolated), [tokens(4), tokens(16)]
    automatic = in_page(page, RUN, options={"threads": 3}, inputs=inputs)
    assert sum(page.fetched.values()) <= 1.1 * encoder().ByteSize() + 400_000
    assert len([path for path in page.fetched if path.endswith(".wasm")]) == 1
    on_gpu = in_page(page, RUN, options={"backend": "webgpu"}, inputs=inputs)
    for result in (automatic, on_gpu):
        for given, outputs in zip(inputs, result["outputs"], strict=True):
            assert_same(outputs, reference(encoder(), given))
    assert on_gpu["backend"] == "webgpu"
    if not on_gpu["info"]["isSoftware"]:
        assert automatic["backend"] == "webgpu"
        return
    info = automatic["info"]
    assert info["reasons"].pop("webgpu").endswith("is software")
    assert (info["variant"], info["threads"]) == ("relaxed-simd-threads", 3 if isolated else 1)
    assert info["reasons"] == (
        {} if isolated else {"threads": "the page is not cross-origin isolated"}
    )


def test_every_type_crosses_both_backends(wasm, visit, tmp_path):
    builder = nnapi.MLGraphBuilder(wasm)
    inputs = {name: np.array([1, 2, 100]).astype(name) for name in DATA_TYPES}
    inputs["uint64"][0] = 2**63 + 1
    outputs = {
        f"twice {name}": builder.concat([builder.input(name, [3], name), builder.constant(it)], 0)
        for name, it in inputs.items()
    }
    nnapi.export(builder.build(outputs), tmp_path)
    page = visit(tmp_path)
    for backend in ("wasm", "webgpu"):
        (results,) = in_page(page, RUN, options={"backend": backend}, inputs=[inputs])["outputs"]
        assert_same(results, {f"twice {name}": np.tile(it, 2) for name, it in inputs.items()})


def test_the_page_stays_alive_during_a_run_and_destroy_ends_it(wasm, visit, tmp_path):
    builder = nnapi.MLGraphBuilder(wasm)
    x = builder.expand(builder.input("x", [1]), [2000, 2000])
    for _ in range(100):  # far more work than the test waits for
        x = builder.matmul(x, x)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("nnapi._export.writer.write_reference", lambda *_: {"tolerance": 0})
        nnapi.export(builder.build({"y": x}), tmp_path)
    page = visit(tmp_path)
    start = f"""{LOAD}
        globalThis.model = await load({{ backend: "wasm", threads: 1 }});
        globalThis.running = rejection(model.run({{ x }}));
        const timer = new Promise((resolve) => setTimeout(resolve, 100, "alive"));
        return Promise.race([running, timer]);"""
    assert in_page(page, start, x=normal(1)) == "alive"
    error = in_page(page, "model.destroy(); return running")
    assert error == "InvalidStateError: the model was destroyed"


def test_destroy_ends_every_thread(exported, visit, chromium):
    def workers():
        targets = chromium.new_browser_cdp_session().send("Target.getTargets")["targetInfos"]
        return sum(it["type"] == "worker" and it["url"].startswith(origin) for it in targets)

    page = visit(exported)
    origin = page.url.removesuffix("blank.html")
    in_page(page, f"{LOAD} globalThis.model = await load({{ backend: 'wasm', threads: 3 }})")
    assert workers() == 3
    in_page(page, "model.destroy()")
    deadline = time.monotonic() + 30
    while workers():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_a_lost_device_is_named_at_every_later_run(exported, visit):
    page = visit(exported)
    in_page(page, f"{LOAD} globalThis.model = await load({{ backend: 'webgpu' }})")
    page.workers[0].evaluate(
        """() => {
            const { createCommandEncoder } = GPUDevice.prototype;
            GPUDevice.prototype.createCommandEncoder = function () {
                this.destroy();
                return createCommandEncoder.call(this);
            };
        }"""
    )
    for _ in range(2):
        error = in_page(page, "return rejection(model.run({ ids }))", **tokens(4))
        assert error.startswith("LostError: the GPU device was lost: ")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (Path.unlink, "could not be read: the server answered 404"),
        (cut_short, "is cut short"),
        (make_stale, "is stale or damaged"),
    ],
)
def test_a_damaged_piece_is_named(damage, message, copied, visit):
    damage(path := weight_files(copied)[0])
    error = in_page(visit(copied), f"{LOAD} return rejection(load({{ backend: 'webgpu' }}))")
    assert error.startswith(f"OperationError: data/{path.name} {message}")


def test_plain_http_runs_on_wasm(exported, visit):
    result = in_page(visit(exported, host=INSECURE_HOST), RUN, options={}, inputs=[tokens(4)])
    assert result["info"]["reasons"]["webgpu"] == "WebGPU needs HTTPS or localhost"
    assert_same(result["outputs"][0], reference(encoder(), tokens(4)))


def test_a_missing_worker_is_named(copied, visit):
    next(copied.glob("runtime-*/worker.js")).unlink()
    error = in_page(visit(copied), f"{LOAD} return rejection(load())")
    assert error == "LostError: the model's worker failed: worker.js could not be loaded"


def verdict(page):
    expect(page.locator("#verdict")).to_contain_text("on this device.", timeout=60_000)
    return page.locator("#verdict").text_content()


def test_the_check_page_fits_a_phone_and_keeps_names_as_text(visit, tmp_path):
    model = parse("m (float[n] x, float[1] z) => (float[n] y) { y = Add(x, z) }")
    graph = model.graph
    graph.input[0].name = graph.node[0].input[0] = graph.node[0].name = HOSTILE
    graph.input[1].name = graph.node[0].input[1] = "__proto__"
    graph.output[0].name = graph.node[0].output[0] = '"url": "x"'
    graph.input[0].type.tensor_type.shape.dim[0].dim_param = HOSTILE
    path = tmp_path / "<img src=x>&amp;.onnx"
    path.write_bytes(model.SerializeToString())
    nnapi.export(path, tmp_path / "out", {HOSTILE: [3, 200_000]})
    page = visit(tmp_path / "out", "index.html", isolated=False)
    assert verdict(page) == "The model works on this device. WASM agrees. WebGPU agrees."
    assert page.locator("h1").text_content() == path.name
    label, error, duration = page.locator("#webgpu td").all_text_contents()[:3]
    assert (label, error, duration[-1]) == (f"{HOSTILE}=3", "0", "s")
    assert "no: the page is not cross-origin isolated" in page.locator("#wasm").text_content()
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def test_the_check_page_shows_a_wrong_backend_and_one_with_no_plan(visit, tmp_path, monkeypatch):
    def refuse(*_):
        raise NotSupportedError("a tensor is too large")

    planners = formats.FORMATS["web"].planners
    other = nnapi.load_onnx(encoder(vocabulary=51), nnapi.create_context("wasm"))
    wrong, plan = other.graph({"ids": [1, 4]})._graph, planners["wasm"]
    monkeypatch.setitem(planners, "wasm", lambda _, identify: plan(wrong, identify))
    monkeypatch.setitem(planners, "webgpu", refuse)
    nnapi.export(encoder(), tmp_path, {"length": 4})
    page = visit(tmp_path, "index.html")
    assert verdict(page).endswith("a problem on this device. WASM differs. WebGPU is unavailable.")
    assert (
        "not exported for webgpu: a tensor is too large" in page.locator("#webgpu").text_content()
    )
