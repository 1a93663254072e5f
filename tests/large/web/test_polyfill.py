"""onnxruntime-web's WebNN provider, and every own case as WebNN JavaScript, on the polyfill."""

from collections import Counter

import numpy as np
import onnx
import onnxruntime
import pytest
from models import write_model
from quantized import minilm, tokens

import nnapi
from nnapi._conform.generated import own_cases
from nnapi._graph.operators import OPERATORS
from support.browser import REPOSITORY, chromium, in_page, npm_program, opened, serving  # noqa: F401
from support.polyfill import polyfill_on, serve_command

IMAGE = {"image": np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)}
TEXT = tokens(2, 19)
RUN_ON_WEBNN = """
    const ort = await import("/ort/ort.all.min.mjs");
    const options = { executionProviders: ["webnn"], freeDimensionOverrides: sizes };
    const session = await ort.InferenceSession.create("/model.onnx", options);
    for (const [name, it] of Object.entries(inputs)) {
      inputs[name] = new ort.Tensor(it.data, it.shape);
    }
    const [output] = Object.values(await session.run(inputs));
    return { data: output.data, shape: output.dims, dataType: output.type };
"""


@pytest.mark.parametrize(("form", "products"), [("mobilenet", 53), ("float32", 48), ("4bit", 48)])
def test_onnxruntime_web_runs_a_model(chromium, tmp_path, form, products):  # noqa: F811
    npm_program("tsc")  # which shows that npm's packages are installed
    is_image = form == "mobilenet"
    path = write_model("mobilenet_v2", tmp_path) if is_image else minilm(form, tmp_path)
    inputs = IMAGE if is_image else TEXT
    (tmp_path / "model.onnx").symlink_to(path)
    (tmp_path / "ort").symlink_to(REPOSITORY / "node_modules" / "onnxruntime-web" / "dist")
    with (
        serve_command("--backend", "wasm", "--record", tmp_path / "recorded") as polyfill,
        serving(tmp_path, isolated=False) as site,
        opened(chromium, f"{site.url}/blank.html") as page,
    ):
        page.add_script_tag(url=polyfill.script)
        sizes = {"batch": 1, "batch_size": 2, "sequence_length": 19}
        result = in_page(page, RUN_ON_WEBNN, inputs=inputs, sizes=sizes)
    expected = onnxruntime.InferenceSession(path).run(None, inputs)[0]
    assert result.shape == expected.shape
    assert np.linalg.norm(result - expected) <= 1e-4 * np.linalg.norm(expected)

    # The provider leaves to the CPU whatever WebNN does not take.
    graphs = [onnx.load(it).graph for it in tmp_path.glob("recorded/*.onnx")]
    counts = Counter(node.op_type for it in graphs for node in it.node)
    assert counts["Conv"] + counts["Gemm"] + counts["MatMul"] == products
    assert counts["DequantizeLinear"] == (36 if form == "4bit" else 0)


def test_the_own_cases_pass_as_webnn_javascript(monkeypatch):
    cases = own_cases()
    assert {case.operator for case in cases} >= set(OPERATORS)
    with nnapi.create_context("wasm") as real, polyfill_on(real) as polyfill:
        monkeypatch.setenv("NNAPI_WEBNN_POLYFILL", polyfill.script)
        with nnapi.create_context("browser", variant="webnn") as context:
            failures = {case.name: reason for case in cases if (reason := case.failure(context))}
    assert failures == {}
