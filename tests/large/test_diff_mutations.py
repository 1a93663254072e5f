"""Faults planted in the real shaders, C kernels and passes. Each is named, and no other node is.

A mutation whose text is no longer in its file fails, and must be moved to the code that is there.
"""

import inspect
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import jinja2
import numpy as np
import pytest
import wasmtime

import nnapi
from nnapi._compiler.passes.fuse_epilogues import _bias, _bound, _scale, _times
from nnapi._compiler.patterns.activations import gated_activation
from nnapi._compiler.patterns.attention import _replace
from nnapi._compiler.patterns.norms import rms_norm
from nnapi.backends.wasm import _backend
from nnapi.backends.webgpu import _shaders

# By the label of the node that each spoils: the file, the sound text and the faulty.
SHADERS = {
    "softmax": ("softmax.wgsl", "var sum = 0.0f;", "var sum = 0.002f;"),
    "norm": ("normalize.wgsl", "total, f32(p.size)", "total, f32(p.size - 1u)"),
    "pool": ("pool.wgsl", "f32(count)", "f32(p.window.x * p.window.y)"),
    "gather": ("gather.wgsl", "row < p.rows", "row + 1u < p.rows"),
    "scan": ("scan.wgsl", "select(sum, before, p.exclusive == 1u)", "sum"),
    "tanh": ("exponential.wgsl", "min(abs(x), 10.0)", "min(abs(x), 1.0)"),
    "sigmoid": ("exponential.wgsl", "x < 0.0), 1.0 + e)", "x < 0.0), 1.0013 + e)"),
    "gelu": ("exponential.wgsl", "1.0 - tails * 0.0625", "1.0 - tails * 0.0627"),
    "erf": ("exponential.wgsl", "0.112835824", "0.112385824"),
}
KERNELS = {
    "softmax": ("normalize.c", "float scale = 1 /", "float scale = 1.0013 /"),
    "norm": ("normalize.c", "sqrt(variance + self->epsilon)", "sqrt(variance - self->epsilon)"),
    "scan": ("scan.c", "self->size - 1 - step : step", "step : step"),
    "arg_max": ("scan.c", "Type, >)", "Type, >=)"),
    "scatter": (
        "indexing.c",
        "pick = 0; pick < self->pick_count; pick++) move",
        "pick = 1; pick < self->pick_count; pick++) move",
    ),
    "sin": ("elementary.c", "rest * rest, 1, 2, 7)", "rest * rest, 1, 2, 2)"),
    "gate": ("epilogue.c", "values[i] *= gate[i]", "values[i] *= gate[0]"),
}
PASSES = {
    "scale": (_scale, "scale / factor.value", "scale * factor.value"),
    "bias": (_bias, "apply(op, load(bias)", 'apply("add", load(bias)'),
    "bound": (_bound, "limit(each, bound.value)", "limit(each, 0.0)"),
    "factors": (_times, "apply(op, ", 'apply("div", '),
    "silu": (gated_activation, "apply(name, narrow", 'apply("hard_swish", narrow'),
    "rms": (rms_norm, 'found["epsilon"].value', "0.0"),
    "attention": (_replace, "scale=scale,", "scale=1.0,"),
}
RMS_NORM = "fused", "rms"  # only as one step does it meet the kernel for normalizations


def mutated(text, sound, faulty):
    assert text.count(sound) == 1, f"{sound!r} is there {text.count(sound)} times"
    return text.replace(sound, faulty)


@pytest.fixture(scope="module")
def graph():
    """A chain, so that faults hand their errors to innocent nodes. A step's nodes share a label."""
    random = np.random.default_rng(0)
    b = nnapi.MLGraphBuilder(nnapi.create_context("onnxruntime"))

    def constant(*shape, low=-0.5, high=0.5):
        return b.constant(random.uniform(low, high, shape).astype("float32"))

    def product(x, label):
        return b.matmul(x, constant(16, 16), label=label)

    def renewed(y):
        return b.concat([b.slice(y, [0, 0], [4, 16]), b.slice(start, [4, 0], [4, 16])], 0)

    rows = b.constant([7, 0, 3, 2, 5, 4, 1, 6], "int32")
    x = start = b.input("x", [8, 16])
    for op in ("tanh", "sigmoid", "gelu", "erf", "sin"):
        x = renewed(getattr(b, op)(x, label=op))
    x = renewed(b.softmax(x, 1, label="softmax"))
    x = renewed(b.layer_normalization(x, epsilon=1e-4, label="norm"))
    x = renewed(b.cumulative_sum(x, 1, exclusive=True, reversed=True, label="scan"))
    x = renewed(b.gather(x, rows, label="gather"))
    x = renewed(b.scatter_nd(b.neg(start), b.reshape(rows, [8, 1]), x, label="scatter"))
    image = b.reshape(x, [1, 1, 8, 16])
    pooled = b.average_pool2d(image, window_dimensions=[3, 3], padding=[1] * 4, label="pool")
    x = renewed(b.reshape(pooled, [8, 16]))
    tied = b.arg_max(b.sign(x), 1, label="arg_max")

    x = renewed(b.mul(product(x, "gate"), start, label="gate"))
    x = renewed(b.div(product(x, "scale"), b.constant(1.25, "float32"), label="scale"))
    x = renewed(b.sub(product(x, "bias"), constant(16), label="bias"))
    x = renewed(b.clamp(product(x, "bound"), min_value=-1, max_value=1, label="bound"))
    x = renewed(b.mul(product(x, "factors"), constant(16, low=0.9, high=1.1), label="factors"))
    x = renewed(b.mul(x, b.sigmoid(x, label="silu"), label="silu"))
    mean = b.reduce_mean(b.mul(x, x, label="rms"), axes=[1], keep_dimensions=True, label="rms")
    root = b.sqrt(b.add(mean, b.constant(1e-3, "float32"), label="rms"), label="rms")
    x = renewed(b.div(x, root, label="rms"))
    keys = b.transpose(start, label="attention")
    scores = b.mul(
        b.matmul(x, keys, label="attention"), b.constant(0.25, "float32"), label="attention"
    )
    x = b.matmul(b.softmax(scores, 1, label="attention"), start, label="attention")
    return b.build({"y": b.neg(x), "tied": tied})


def blamed(graph, backend):
    """The labels of the nodes in each fault, by its kind."""
    report = nnapi.diff(graph, backends=[backend])
    assert report.backends[backend].error is None, str(report)
    return {(fault.kind, *{node.label for node in fault.nodes}) for fault in report.faults}


@pytest.mark.parametrize("sound", ["wasm:simd", "webgpu"])
def test_with_no_mutation_nothing_is_blamed(graph, sound):
    assert blamed(graph, sound) == set()


def test_faults_in_shaders(graph, monkeypatch, request):
    templates, texts = _shaders._templates, {}
    for file, sound, faulty in SHADERS.values():
        text = texts.get(file) or templates.loader.get_source(templates, file)[0]
        texts[file] = mutated(text, sound, faulty)
    loader = jinja2.ChoiceLoader([jinja2.DictLoader(texts), templates.loader])
    monkeypatch.setattr(_shaders, "_templates", templates.overlay(loader=loader, cache_size=400))
    for cached in (_shaders.shader, _shaders._library):
        cached.cache_clear()
        request.addfinalizer(cached.cache_clear)
    # The sigmoid in SiLU and the softmax in attention use those shaders too, when run alone.
    expected = {("node", it) for it in (*SHADERS, "silu", "attention")}
    assert blamed(graph, "webgpu") == expected | {RMS_NORM}


def test_faults_in_c_kernels(graph, monkeypatch, tmp_path):
    root = Path(__file__).parents[2] / "wasm"
    folder, build = (
        shutil.copytree(root / "src", tmp_path / "src"),
        runpy.run_path(root / "build.py"),
    )
    for file, sound, faulty in KERNELS.values():
        (folder / file).write_text(mutated((folder / file).read_text(), sound, faulty))
    flags, binary = [*build["_FLAGS"], *build["VARIANT_FLAGS"]["simd"]], tmp_path / "faulty.wasm"
    sources = [
        folder / it.name if any(it.name == file for file, *_ in KERNELS.values()) else it
        for it in build["sources"]()
    ]
    subprocess.run(
        [sys.executable, "-m", "ziglang", "cc", *flags, *sources, "-o", binary], check=True
    )
    monkeypatch.setattr(
        _backend, "load_module", lambda engine, _: wasmtime.Module.from_file(engine, binary)
    )
    expected = {("fused" if it == "gate" else "node", it) for it in (*KERNELS, "attention")}
    assert blamed(graph, "wasm:simd") == expected | {RMS_NORM}


def test_faults_in_passes(graph, monkeypatch):
    for function, sound, faulty in PASSES.values():
        scope = dict(function.__globals__)
        exec(mutated(inspect.getsource(function), sound, faulty), scope)
        monkeypatch.setattr(function, "__code__", scope[function.__name__].__code__)
    assert blamed(graph, "wasm:simd") == {("fused", it) for it in PASSES}
