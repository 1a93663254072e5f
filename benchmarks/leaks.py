"""Memory, threads, files and GPU objects over many cycles of build, run and drop. Linux only.

python benchmarks/leaks.py

Odd cycles destroy what they made, even ones leave it to the collector, and every fiftieth also
replaces the context.
"""

import argparse
import gc
from pathlib import Path

import numpy as np

import nnapi
from nnapi._cli.terminal import print_table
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
    arguments = parser.parse_args()
    rows = []
    for backend in arguments.backends:
        for count in range(1, arguments.cycles + 1):
            if count % 50 == 1:
                context = nnapi.create_context(backend)
            cycle(context, destroy=count % 2)
            if count in (arguments.cycles // 10, arguments.cycles // 2, arguments.cycles):
                rows.append([backend, count, *usage(context)])
    print_table(["backend", ">cycles", ">resident MiB", ">threads", ">files", ">GPU buffers"], rows)


if __name__ == "__main__":
    main()
