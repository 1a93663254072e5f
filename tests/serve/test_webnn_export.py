from dataclasses import replace

import numpy as np
import pytest

import nnapi
from support.browser import in_node
from support.polyfill import polyfill_on

NAMES = ["__proto__", 'a"\n*/ `${b}`', "class", "weights", "0", "é"]
X = np.array([[-1, 2, 3]], np.float32)


def awkward_graph(context):
    builder = nnapi.MLGraphBuilder(context)
    x = builder.input("builder", X.shape)
    for label in NAMES:
        x = builder.add(x, builder.constant(X), label=label)
    first, rest = builder.split(x, [1, 2], axis=1, label="/head/Split")
    large = builder.clamp(builder.cast(first, "int64"), min_value=2**60 + 1)
    return builder.build({NAMES[1]: builder.clamp(rest, max_value=15.5), "large": large})


def test_an_export_is_readable_and_runs(polyfill, real, tmp_path):
    nnapi.export(awkward_graph(real), tmp_path, format="webnn")
    [source] = (it.read_text("ascii") for it in tmp_path.glob("graph-*.js"))
    assert "const [headSplit, headSplit_2] = builder.split(" in source
    assert '[1, 2], { axis: 1, label: "/head/Split" });' in source
    program = """
        const model = await (await import("./model.js")).load({ backend: "webnn" });
        const outputs = await model.run({ builder: x });
        model.destroy();
        return [outputs, model.backend, await rejection(model.run({ builder: x }))];
    """
    outputs, *rest = in_node(tmp_path, program, flags=["--import", polyfill.node_import], x=X)
    assert {name: it.tolist() for name, it in outputs.items()} == {
        NAMES[1]: [[14, 15.5]],
        "large": [[2**60 + 1]],
    }
    assert rest == ["webnn", "InvalidStateError: the model was destroyed"]
    load = 'return rejection((await import("./model.js")).load());'
    assert in_node(tmp_path, load).startswith("NotSupportedError: there is no WebNN here")


def test_the_diff_names_the_node_that_a_browsers_webnn_gets_wrong(real, monkeypatch):
    class Faulty:
        """A device without erf, whose tanh is a sine."""

        op_support_limits = {k: v for k, v in real.op_support_limits().items() if k != "erf"}  # noqa: RUF012

        def __getattr__(self, name):
            return getattr(device._timeline.backend, name)

        def compile(self, graph):
            nodes = [replace(it, op="sin") if it.op == "tanh" else it for it in graph.nodes]
            return device._timeline.backend.compile(replace(graph, nodes=tuple(nodes)))

    builder = nnapi.MLGraphBuilder(real)
    wrong = builder.tanh(builder.erf(builder.input("x", X.shape), label="absent"), label="wrong")
    graph = builder.build({"y": builder.neg(wrong)})
    with (
        nnapi.create_context("wasm", threads=1) as device,
        polyfill_on(nnapi.MLContext("faulty", Faulty())) as polyfill,
    ):
        monkeypatch.setenv("NNAPI_WEBNN_POLYFILL", polyfill.script)
        with nnapi.create_context("browser", variant="webnn") as context:
            builder = nnapi.MLGraphBuilder(context)
            with pytest.raises(TypeError, match="the device's limits allow no data type"):
                builder.erf(builder.input("x", X.shape))
            report = nnapi.diff(graph, {"x": X}, backends=[context])
    faults = report.backends["browser:webnn"].faults
    assert [node.label for fault in faults for node in fault.nodes] == ["wrong"]
