"""Memory, threads, files and GPU objects over many cycles of build, run and drop. Linux only.

python benchmarks/leaks.py

Odd cycles destroy what they made, even ones leave it to the collector, and every fiftieth also
replaces the context. With --stream, a cycle is instead a reset and two steps of a tiny 4-bit
decoder: a prompt of a random length, and a token. Every hundredth goes on for 300 tokens, and every
fiftieth replaces the stream.
"""

import argparse
import gc
import tempfile
from itertools import count, islice
from pathlib import Path

import numpy as np
from decoders import decoder

import nnapi
from nnapi._cli.terminal import print_table
from nnapi._onnx.generation import token_steps
from nnapi.backends import CountsResources, provides

DATA = np.ones((32, 32), np.float32)


def cycle(context, destroy):
    builder = nnapi.MLGraphBuilder(context)
    product = builder.input("x", DATA.shape) @ builder.constant(DATA)
    graph = builder.build({"y": builder.softmax(product, 1)})
    x, y = (context.create_tensor(DATA.shape, readable=True, writable=True) for _ in range(2))
    context.write_tensor(x, context.compute(graph, {"x": DATA})["y"])
    context.dispatch(graph, {"x": x}, {"y": y})
    context.read_tensor(y)
    for made in (graph, x, y) if destroy else ():
        made.destroy()


def graph_cycles(backend):
    """Yields the context after each."""
    for number in count():
        if number % 50 == 0:
            context = nnapi.create_context(backend)
        cycle(context, destroy=number % 2 == 0)
        yield context


def stream_cycles(backend):
    context, random = nnapi.create_context(backend), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        model = nnapi.load_onnx(decoder("tiny", folder).read_bytes(), context)
    for number in count():
        if number % 50 == 0:
            stream = model.stream()
        stream.reset()
        steps = token_steps(stream.inputs, int(random.integers(1, 33)))
        for inputs in islice(steps, 2 if number % 100 else 301):
            stream.run(inputs)
        yield context


def usage(context):
    gc.collect()
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    resident, files = int(status["VmRSS"].split()[0]) / 1024, list(Path("/proc/self/fd").iterdir())
    backend = context._timeline.backend
    counters = backend.counters() if provides(backend, CountsResources) else {}
    return [f"{resident:.1f}", int(status["Threads"]), len(files), counters.get("live_buffers", "")]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--backends", nargs="+", default=["wasm", "webgpu", "onnxruntime"])
    parser.add_argument("--cycles", type=int, default=10_000)
    parser.add_argument("--stream", action="store_true", help="cycle through a decoder's steps")
    arguments = parser.parse_args()
    cycles, rows = stream_cycles if arguments.stream else graph_cycles, []
    for backend in arguments.backends:
        for done, context in enumerate(islice(cycles(backend), arguments.cycles), 1):
            if done in (arguments.cycles // 10, arguments.cycles // 2, arguments.cycles):
                rows.append([backend, done, *usage(context)])
    print_table(["backend", ">cycles", ">resident MiB", ">threads", ">files", ">GPU buffers"], rows)


if __name__ == "__main__":
    main()
