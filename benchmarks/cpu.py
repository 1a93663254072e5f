"""The WASM backend beside onnxruntime-web and native ONNX Runtime, on the same ONNX files.

python benchmarks/cpu.py [--cases minilm-int8 whisper-encoder] [--rounds 5] [--models FOLDER]

Needs Node.js, and installs onnxruntime-web beside this file. Outputs are checked first. The engines
then take turns. Ratios are taken within each round, so that the machine's slow spells cancel.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnxruntime
import quantized
from models import write_model

import nnapi
from nnapi._cli.terminal import print_table
from nnapi._onnx.sample_inputs import complete_inputs

HERE = Path(__file__).parent
PEER, NATIVE = "onnxruntime-web", "native"
SETTLE_SECONDS = 0.15  # for the last engine's threads to stop spinning


class Case(NamedTuple):
    write: Callable  # takes a folder, and gives the model's path
    dims: dict | None = None
    tolerance: float = 1e-4  # 8-bit activations magnify a last bit's difference, layer by layer


def minilm(form, tolerance=1e-4):
    return Case(partial(quantized.minilm, form), {"sequence_length": 128}, tolerance)


CASES = {
    "resnet50": Case(partial(write_model, "resnet50")),
    "mobilenet_v2": Case(partial(write_model, "mobilenet_v2")),
    "minilm-128": minilm("float32"),
    "minilm-int8": minilm("int8", 0.1),
    "mobilenet_v2-int8": Case(partial(quantized.mobilenet, "qdq"), tolerance=0.05),
    "minilm-4bit": minilm("4bit"),
    "minilm-4bit-accuracy4": minilm("4bit-accuracy4", 0.1),
    "minilm-float16": minilm("float16", 0.01),
    "whisper-encoder": Case(partial(write_model, "whisper_encoder")),
    "resnet18-300": Case(partial(write_model, "resnet18", size=300)),
    "minilm-3x45": minilm("float32")._replace(dims={"batch_size": 3, "sequence_length": 45}),
}
HEADLINE = list(CASES)[:-2]  # the others are held out: no kernel is tuned on them


def milliseconds(work):
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1e3


@contextmanager
def ours(path, inputs, threads, variant=None):
    with nnapi.create_context("wasm", threads=threads, variant=variant) as context:
        run = partial(nnapi.load_onnx(path, context).run, inputs)
        yield next(iter(run().values())), partial(milliseconds, run)


@contextmanager
def native(path, inputs, threads):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    run = partial(onnxruntime.InferenceSession(path, options).run, None, inputs)
    yield run()[0], partial(milliseconds, run)


def reference(path, inputs):
    options = onnxruntime.SessionOptions()
    # By default its int8 products saturate on processors without VNNI.
    options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(path, options).run(None, inputs)[0].ravel()


@contextmanager
def web(path, inputs, threads):
    with tempfile.TemporaryDirectory() as folder:
        job = {"model": str(path), "threads": threads, "output": f"{folder}/output", "inputs": []}
        for index, (name, array) in enumerate(inputs.items()):
            array.tofile(file := f"{folder}/{index}")
            job["inputs"].append(
                {"name": name, "type": array.dtype.name, "shape": array.shape, "file": file}
            )
        command = ["node", "--no-liftoff", HERE / "onnxruntime_web.mjs", json.dumps(job)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, **pipes) as node:
            if json.loads(node.stdout.readline())["threads"] != threads:
                raise SystemExit(f"{PEER} could not start {threads} threads")

            def timed_run():
                print(file=node.stdin, flush=True)
                return float(node.stdout.readline())

            yield np.fromfile(job["output"], np.float32), timed_run


def race(engines, rounds, expected, tolerance):
    """Each round's milliseconds by (name, threads), after checking the outputs."""
    with ExitStack() as stack:
        started = {key: stack.enter_context(engine) for key, engine in engines.items()}
        for (name, _), (output, _) in started.items():
            error = np.linalg.norm(output.ravel() - expected) / np.linalg.norm(expected)
            if name != NATIVE and not error <= tolerance:
                raise SystemExit(f"{name} is {error:.1e} away from native ONNX Runtime")
        times = {key: [] for key in started}
        for _ in range(rounds):
            for key, (_, timed_run) in started.items():
                time.sleep(SETTLE_SECONDS)
                timed_run()  # refills the caches that the other engines emptied
                times[key].append(timed_run())
    return {key: np.array(each) for key, each in times.items()}


def measure(case, engines, arguments):
    write, dims, tolerance = CASES[case]
    with tempfile.TemporaryDirectory() as folder:
        path = write(arguments.models or folder)
        model = nnapi.load_onnx(path, nnapi.create_context("wasm"))
        inputs = complete_inputs(model, {}, dims or {})
        del model  # and its weights
        entrants = {
            (name, threads): engine(path, inputs, threads)
            for name, engine in engines.items()
            for threads in arguments.threads
        }
        return race(entrants, arguments.rounds, reference(path, inputs), tolerance)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", nargs="+", choices=CASES, default=HEADLINE)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--variants", nargs="+", default=[], help="more WASM binaries to time")
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--models", help="a folder that keeps the quantized models between runs")
    parser.add_argument("--no-peer", action="store_true", help=f"leave out {PEER} and Node.js")
    arguments = parser.parse_args()
    if not arguments.no_peer and not (HERE.parent / "node_modules").exists():
        subprocess.run(["npm", "install", "--no-package-lock"], cwd=HERE.parent, check=True)

    engines = {"nnapi": ours, NATIVE: native} | ({} if arguments.no_peer else {PEER: web})
    engines |= {variant: partial(ours, variant=variant) for variant in arguments.variants}
    rows, ratios = [], []
    for case in arguments.cases:
        rounds = measure(case, engines, arguments)
        for threads in arguments.threads:
            own = rounds["nnapi", threads]
            ratios.append(np.median(rounds.get((PEER, threads), np.nan) / own))
            scaling = np.median(rounds["nnapi", arguments.threads[0]] / own)
            times = [f"{np.median(rounds[name, threads]):.1f}" for name in engines]
            rows.append([case, threads, *times, f"{ratios[-1]:.2f}", f"{scaling:.2f}"])
            print(*rows[-1], file=sys.stderr)  # the whole run takes minutes
    headers = ["model", ">threads", *(f">{name} ms" for name in engines)]
    print_table([*headers, ">peer / nnapi", ">nnapi's scaling"], rows)
    if not arguments.no_peer:
        print(f"geometric mean: {statistics.geometric_mean(ratios):.2f} times {PEER}")


if __name__ == "__main__":
    main()
