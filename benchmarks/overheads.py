"""What nnapi costs besides its kernels, on each backend: importing, calling, building, memory.

python benchmarks/overheads.py

The onnxruntime backend is the peer.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time

import numpy as np
from models import write_model

import nnapi
from nnapi._cli.terminal import print_table

LENGTHS = range(8, 168, 8)


def seconds(work, *arguments):
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def import_seconds(module):
    source = f"from time import perf_counter as t; start = t(); import {module}; print(t() - start)"
    command = [sys.executable, "-c", source]
    return statistics.median(float(subprocess.check_output(command)) for _ in range(5))


def chain(context, length):
    builder = nnapi.MLGraphBuilder(context)
    x, other = builder.input("x", [4]), builder.input("other", [4])
    for _ in range(length // 2):
        x = builder.tanh(x + other)
    return builder.build({"y": x})


def lstm(context, steps):
    builder = nnapi.MLGraphBuilder(context)
    x, weight = (
        builder.input("x", [steps, 1, 16]),
        builder.constant(np.ones((1, 64, 16), np.float32)),
    )
    return builder.build({"y": builder.lstm(x, weight, weight, steps, 16)[0]})


def tiny_compute_microseconds(context):
    graph, inputs = chain(context, 2), dict.fromkeys(("x", "other"), np.ones(4, np.float32))
    return 1e6 * statistics.median(seconds(context.compute, graph, inputs) for _ in range(2000))


def mebibytes(context, key):
    return context.info.get(key, np.nan) / 2**20


def resnet_figures(context, path):
    built = []
    figures = {
        "ResNet-50: load and build, s": seconds(
            lambda: built.append(nnapi.load_onnx(path, context).graph({"image": [1, 3, 224, 224]}))
        )
    }
    context.compute(built[0], {"image": np.zeros((1, 3, 224, 224), np.float32)})
    return figures | {
        "ResNet-50: file, MiB": path.stat().st_size / 2**20,
        "ResNet-50: packed weights, MiB": mebibytes(context, "weight_bytes"),
        "ResNet-50: context's memory, MiB": mebibytes(context, "memory_bytes"),
    }


def minilm_figures(context, path):
    model, graphs = nnapi.load_onnx(path, context), []

    def specialise(length):
        graphs.append(model.graph({name: [1, length] for name in model.inputs}))

    specialise(4)
    first = mebibytes(context, "weight_bytes")
    times = [seconds(specialise, length) for length in LENGTHS]
    return {
        "MiniLM: a new length, median s": statistics.median(times),
        "MiniLM: weights at one length, MiB": first,
        f"MiniLM: weights at {len(LENGTHS)} more, MiB": mebibytes(context, "weight_bytes"),
    }


def figures_for(backend, resnet, minilm):
    with nnapi.create_context(backend) as context:
        figures = {"compute on a tiny graph, µs": tiny_compute_microseconds(context)}
        for length in (1000, 10_000):
            figures[f"build a chain of {length:,} nodes, s"] = seconds(chain, context, length)
        figures["build an LSTM of 1,000 steps, s"] = seconds(lstm, context, 1000)
    for measure, path in ((resnet_figures, resnet), (minilm_figures, minilm)):
        with nnapi.create_context(backend) as context:
            figures |= measure(context, path)
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--backends", nargs="+", default=["wasm", "webgpu", "onnxruntime"])
    backends = parser.parse_args().backends
    for module in ("nnapi", "onnxruntime"):
        print(f"import {module}: {import_seconds(module):.3f} s")
    with tempfile.TemporaryDirectory() as folder:
        paths = write_model("resnet50", folder), write_model("minilm", folder)
        columns = [figures_for(backend, *paths) for backend in backends]
    rows = [[name, *(f"{column[name]:.2f}" for column in columns)] for name in columns[0]]
    print_table(["", *(f">{backend}" for backend in backends)], rows)


if __name__ == "__main__":
    main()
