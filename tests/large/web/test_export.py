"""Real models, exported and run in Chromium."""

from pathlib import Path

import classify_on_a_page
import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from models import write_model
from playwright.sync_api import expect

import nnapi
from support.browser import chromium, in_page, opened, serving  # noqa: F401
from support.exports import RUN
from support.onnx_models import integers, normal, reference
from support.photos import photo, saved

LENGTHS = (16, 64, 128)


def sentence(length):
    ids = integers(1000, 30000, 1, length)
    mask = (np.arange(length) < length - 3).astype(np.int64)[None]
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


@pytest.fixture(scope="module", params=["resnet18", "mobilenet_v2", "minilm"])
def exported(request, tmp_path_factory):
    """The ONNX file, its export, and inputs with the smallest first."""
    folder = tmp_path_factory.mktemp(request.param)
    if request.param == "minilm":
        path = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
        dims, inputs = {"sequence_length": LENGTHS}, list(map(sentence, LENGTHS))
    else:
        path = write_model(request.param, folder, folded=False)
        dims, inputs = None, [{"image": normal(1, 3, 224, 224)}]
    nnapi.export(path, folder / "export", dims)
    return path, folder / "export", inputs


@pytest.mark.parametrize(
    ("runner", "isolated"), [("wasm", True), ("wasm", False), ("webgpu", None)]
)
def test_it_matches_onnx_runtime_for_a_small_download(exported, runner, isolated, chromium):  # noqa: F811
    path, folder, inputs = exported
    if isolated is None:  # WebGPU needs no isolation, so the models share the two ways
        isolated = len(inputs) > 1
    inputs = inputs if runner == "wasm" else inputs[:1]  # the GPU may be software
    with (
        serving(folder, isolated=isolated) as server,
        opened(chromium, f"{server.url}/blank.html") as page,
    ):
        results = in_page(page, RUN, options={"backend": runner}, inputs=inputs)["outputs"]
    for given, outputs in zip(inputs, results, strict=True):
        for name, expected in reference(path, given).items():
            np.testing.assert_allclose(outputs[name], expected, rtol=0, atol=1e-4, strict=True)
    assert sum(server.fetched.values()) <= 1.1 * path.stat().st_size + 400_000
    assert max(server.fetched.values()) <= 20_000_000


DROP = """
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([bytes.data], name));
    const event = new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true });
    document.querySelector("label").dispatchEvent(event);"""


def test_the_example_page_classifies_a_dropped_photo(chromium, tmp_path):  # noqa: F811
    classify_on_a_page.write_site(tmp_path)
    cat = np.frombuffer(saved(photo("chelsea"), "JPEG"), np.uint8)
    with serving(tmp_path, isolated=False) as server, opened(chromium, server.url) as page:
        in_page(page, DROP, bytes=cat, name="<b>chelsea</b>.jpg")  # while the model still loads
        expect(page.locator("li").first).to_contain_text("cat", timeout=60_000)
        expect(page.get_by_role("status")).to_contain_text("<b>chelsea</b>.jpg")
        in_page(page, DROP, bytes=cat[100:200], name="notes.txt")
        expect(page.get_by_role("status")).to_contain_text("could not be decoded")
        expect(page.locator("li")).to_have_count(0)
