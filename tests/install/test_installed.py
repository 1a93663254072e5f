"""The commands, from the wheel and from the git URL, in a folder away from the source.

The environment has the wheel with no extras, pip and pytest. The tests replace its nnapi.
"""

import importlib.metadata
import json
import os
import subprocess
import sys
from pathlib import Path

import onnx
import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]
NNAPI = Path(sys.executable).with_name("nnapi")
MINILM = ["hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx", "--dim=sequence_length=8"]
NEGATION = """<ir_version: 8, opset_import: ["": 17]>
    negation (float[2] x) => (float[2] y) { y = Neg(x) }"""

RUN_EXPORT = """
import { load } from "./web/model.js";
const model = await load();
const { y } = await model.run({ x: { data: Float32Array.of(1, -2), shape: [2] } });
console.log(`${y.data}`);
model.destroy();
"""
RUN_WEBNN = """
const context = await navigator.ml.createContext();
const builder = new MLGraphBuilder(context);
const descriptor = { dataType: "float32", shape: [2] };
const y = builder.neg(builder.constant(descriptor, Float32Array.of(1, -2)));
const graph = await builder.build({ y });
const tensor = await context.createTensor({ ...descriptor, readable: true });
context.dispatch(graph, {}, { y: tensor });
console.log(`${new Float32Array(await context.readTensor(tensor))}`);
"""


def pip(*words):
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *words], check=True)


def node(program, *flags):
    command = ["node", *flags, "--input-type=module"]
    return subprocess.check_output(command, input=program, text=True, timeout=120)


@pytest.fixture(scope="module", params=["wheel", "git"])
def source(request):
    if request.param == "git":
        pip("uninstall", "--yes", "nnapi")
        pip("install", "--no-compile", f"git+{ROOT.as_uri()}")
    origin = importlib.metadata.distribution("nnapi").read_text("direct_url.json")
    assert ("vcs_info" if request.param == "git" else "archive_info") in json.loads(origin)
    return request.param


@pytest.fixture(autouse=True)
def elsewhere(source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(onnx.parser.parse_model(NEGATION), "negation.onnx")


@pytest.fixture(scope="module")
def browser_extra(tmp_path_factory):
    """In a folder of its own, so that the other commands are tested without it."""
    folder = tmp_path_factory.mktemp("extra")
    declared = map(Requirement, importlib.metadata.requires("nnapi"))
    wanted = [it for it in declared if it.marker and it.marker.evaluate({"extra": "browser"})]
    pip(
        "install",
        "--no-compile",
        "--target",
        folder,
        *(f"{it.name}{it.specifier}" for it in wanted),
    )
    return str(folder)


def test_diff(source):
    model = MINILM if source == "git" else ["negation.onnx"]
    report = json.loads(subprocess.check_output([NNAPI, "diff", *model, "--json", "--html=a.html"]))
    assert report["ok"]
    assert {"wasm", "webgpu"} <= set(report["backends"])
    assert "webgpu" in Path("a.html").read_text("utf-8")


def test_export():
    subprocess.run([NNAPI, "export", "negation.onnx", "--output=web"], check=True)
    assert node(RUN_EXPORT) == "-1,2\n"


def test_serve(browser_extra):
    command = [NNAPI, "serve", "--backend=wasm", "--json"]
    environment = os.environ | {"PYTHONPATH": browser_extra}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as server:
        try:
            polyfill = json.loads(server.stdout.readline())["node_import"]
            assert node(RUN_WEBNN, "--import", polyfill) == "-1,2\n"
        finally:
            server.terminate()
