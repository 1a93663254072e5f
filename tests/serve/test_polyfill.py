import json
import time
from pathlib import Path

import numpy as np
import pytest

import nnapi
from nnapi._cli import main
from support.browser import chromium, in_node, in_page, opened, serving  # noqa: F401
from support.polyfill import polyfill_on, serve_command

HERE = Path(__file__).parent
SEEN = {
    "badOption": "TypeError",
    "gatherRanks": {"min": 1, "max": 8},
    "builder": {
        "shape": [[1], [3]],
        "isFrozen": True,
        **dict.fromkeys(("foreign", "notAnOperand", "negativeAxis", "wrongArray"), "TypeError"),
        **dict.fromkeys(("illegalConstructor", "inputAsOutput"), "TypeError"),
        "label": "[mine] reshape",
        "afterBuild": "InvalidStateError",
    },
    "numbers": [f"{-(2**62)},{2**62 + 1}", "-1,3", "-Infinity,-Infinity"],
    "ordering": [4, 8, 12, 16],
    "lifetimes": {
        **dict.fromkeys(("shortWrite", "foreignWrite", "boundTwice", "wrongName"), "TypeError"),
        "destroyedInput": "TypeError",
        **dict.fromkeys(("destroyedWrite", "pendingRead"), "InvalidStateError"),
        **dict.fromkeys(("destroyedGraph", "destroyedContext"), "InvalidStateError"),
        "lost": "the context was destroyed",
        "otherLives": [0, 0],
    },
}
RUN = 'return (await import("./program.js")).run();'
RUN_IN_A_WORKER = """
    const source = `importScripts("${script}");
        import("${location.origin}/program.js").then(({ run }) => run()).then(postMessage);`;
    const worker = new Worker(URL.createObjectURL(new Blob([source])));
    return new Promise((resolve) => { worker.onmessage = ({ data }) => resolve(data); });
"""


@pytest.fixture(scope="module")
def blank():
    with serving(HERE) as site:
        yield f"{site.url}/blank.html"


def test_a_program_runs_in_node(polyfill):
    assert in_node(HERE, RUN, flags=["--import", polyfill.node_import]) == SEEN


def test_it_runs_in_a_page_and_a_worker_and_closing_frees_all(chromium, blank, polyfill, real):  # noqa: F811
    with opened(chromium, blank) as page:
        page.add_script_tag(url=polyfill.script)
        assert in_page(page, RUN) == SEEN
        assert in_page(page, RUN_IN_A_WORKER, script=polyfill.script) == SEEN
        assert real._timeline._resources
    deadline = time.monotonic() + 60
    while real._timeline._resources and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not real._timeline._resources


def test_native_webnn_stays_unless_replaced_and_stopping_is_a_loss(chromium, blank, polyfill, real):  # noqa: F811
    load = "await import(script); return String(navigator.ml);"
    with opened(chromium, blank) as page:
        page.evaluate(
            "Object.defineProperty(Navigator.prototype, 'ml', {value: 'own', configurable: true})"
        )
        assert in_page(page, load, script=polyfill.script) == "own"
        with polyfill_on(real, replaces_native=True) as other:
            assert in_page(page, load, script=other.script) == "[object ML]"
            in_page(page, "globalThis.context = await navigator.ml.createContext();")
        assert "has closed" in in_page(page, "return (await context.lost).message;")
        again = in_page(page, "return rejection(navigator.ml.createContext());")
        assert again.startswith("NotSupportedError: nnapi serve cannot be reached")


def test_the_command_records_graphs_within_a_devices_limits(tmp_path, real):
    limits = real.op_support_limits()
    del limits["erf"]
    (tmp_path / "npu.json").write_text(json.dumps(limits))
    (tmp_path / "graph-1.onnx").write_text("an earlier recording")
    program = """
        const context = await navigator.ml.createContext();
        const builder = new MLGraphBuilder(context);
        const descriptor = { dataType: "float32", shape: x.shape };
        const input = builder.input("../x", descriptor);
        const refusal = await rejection((async () => builder.erf(input))());
        const graph = await builder.build({ y: builder.neg(input, { label: "flip" }) });
        const from = await context.createTensor({ ...descriptor, writable: true });
        const y = await context.createTensor({ ...descriptor, readable: true });
        for (const data of [x.data, new Float32Array(2)]) {
          context.writeTensor(from, data);
          context.dispatch(graph, { "../x": from }, { y });
        }
        await context.readTensor(y);
        return [refusal, context.opSupportLimits().erf.input.dataTypes];
    """
    x = np.array([1, -2], np.float32)
    options = ("--backend", "wasm:simd", "--limits", tmp_path / "npu.json", "--record", tmp_path)
    with serve_command(*options) as served:
        refusal, types = in_node(tmp_path, program, flags=["--import", served.node_import], x=x)
    assert refusal.startswith("TypeError: erf: input is float32[2], and the device's limits")
    assert types == []
    assert (tmp_path / "graph-1.onnx").read_text() == "an earlier recording"
    inputs = dict(np.load(tmp_path / "graph-2.npz"))
    np.testing.assert_array_equal(inputs["../x"], x)
    report = nnapi.diff(tmp_path / "graph-2.onnx", inputs, backends=[real])
    assert report.ok
    assert [node.label for node in report.backends["wasm"].nodes] == ["flip"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--backend", "tpu"], "unknown backend"), (["--limits", __file__], "opSupportLimits()")],
)
def test_bad_usage_stops_the_command(arguments, message, capsys):
    assert main(["serve", *arguments]) == 2
    assert message in capsys.readouterr().err
