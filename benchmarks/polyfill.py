"""What the WebNN polyfill costs in Chromium: building MiniLM, and a dispatch with its read.

python benchmarks/polyfill.py

Needs `npm install`. The peer is the same work on the same backend, called from Python.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
from quantized import minilm, tokens

import nnapi
from nnapi._cli.terminal import print_table
from nnapi.backends.browser._page import Page
from nnapi.backends.browser._server import web

FOLDER = Path(__file__).parent
ONNXRUNTIME_WEB = FOLDER.parent / "node_modules" / "onnxruntime-web" / "dist"
LENGTH = 128


def python_build(context, path):
    start = time.perf_counter()
    nnapi.load_onnx(path, context).graph({k: v.shape for k, v in tokens(1, LENGTH).items()})
    return time.perf_counter() - start


def python_step(context, size, rounds):
    builder = nnapi.MLGraphBuilder(context)
    graph = builder.build({"y": builder.relu(builder.input("x", [size]))})
    x, y = (
        context.create_tensor([size], writable=True),
        context.create_tensor([size], readable=True),
    )
    data, times = np.ones(size, np.float32), []
    for _ in range(rounds):
        start = time.perf_counter()
        context.write_tensor(x, data)
        context.dispatch(graph, {"x": x}, {"y": y})
        context.read_tensor(y)
        times.append(time.perf_counter() - start)
    return times


def measure(page, context, path, rounds):
    """Rows of a description, and seconds through the polyfill and from Python."""
    sizes = {"batch_size": 1, "sequence_length": LENGTH}
    built = page.call("buildModel", sizes).body
    peer = python_build(context, path)
    yield "MiniLM, from the first builder to its built graph", built["building"], peer
    yield "MiniLM, onnxruntime-web's whole session", built["session"], peer
    for size in (4, 384 * LENGTH, 3 * 224 * 224):
        times = page.call("step", {"size": size, "rounds": rounds}).body
        medians = map(statistics.median, (times, python_step(context, size, rounds)))
        yield f"write, dispatch and read {4 * size:,} bytes", *medians


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--backend", default="wasm")
    parser.add_argument("--rounds", type=int, default=300)
    arguments = parser.parse_args()
    path = minilm("float32", tempfile.gettempdir())

    async def model(_):
        return web.Response(body=path.read_bytes())

    routes = [
        web.static("/benchmarks", FOLDER),
        web.static("/ort", ONNXRUNTIME_WEB.resolve()),
        web.get("/model.onnx", model),
    ]
    command = [sys.executable, "-m", "nnapi", "serve", "--json", "--replace-native"]
    with (
        subprocess.Popen([*command, "--backend", arguments.backend], stdout=subprocess.PIPE) as it,
        nnapi.create_context(arguments.backend) as context,
    ):
        try:
            script = json.loads(it.stdout.readline())["script"]
            with closing(Page("benchmarks/polyfill.html", routes)) as page:
                page.call("load", script)
                rows = list(measure(page, context, path, arguments.rounds))
        finally:
            it.terminate()
    print_table(
        ["", ">polyfill, ms", ">Python, ms", ">added, ms"],
        [[name, *(f"{1e3 * it:.2f}" for it in (a, b, a - b))] for name, a, b in rows],
    )


if __name__ == "__main__":
    main()
