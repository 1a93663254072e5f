"""What the compiler recognises, and that the interpreter then gets the right numbers."""

from collections import Counter
from operator import attrgetter
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose

from nnapi import MLGraphBuilder, load_onnx
from nnapi._compiler import compile_graph
from nnapi._compiler.program import Attention, Map, Product, is_basic
from nnapi._conform.case import Sketch
from nnapi._conform.generated import attention, narrow_weights, own_cases
from nnapi._fuzz import fuzz
from support.interpreter import interpreter_context, takes_all

CASES = {case.name.removeprefix("own/subgraph: "): case for case in own_cases()}
EXPORTS = sorted(Path(__file__).with_name("exports").glob("*.onnx"))


def describe(step):
    words = [type(step).__name__]
    if isinstance(step, Product):
        weights, epilogue = step.operands[1], step.epilogue
        words += [getattr(weights, "bits", None) or weights.data_type.removeprefix("float")]
        words += ["integer"] * bool(step.quantization)
        words += [epilogue.activation] * (epilogue.activation != "none") + ["gate"] * bool(
            epilogue.gate
        )
    if isinstance(step, Attention):
        words += [step.keys.shape[1], *["causal"] * step.causal, *["mask"] * bool(step.mask)]
    return ":".join(map(str, words))


def program_of(name, takes=takes_all):
    sketch = Sketch(interpreter_context(), all_variable=False)
    return compile_graph(sketch.build(CASES[name].draw(sketch))._graph, takes)


STEPS = {
    "weights in blocks, float32, codes=uint8, block=32": "MatMul:8 MatMul:8",
    "weights in blocks, float32, codes=uint4, block=32": "MatMul:4 MatMul:4",
    "weights in blocks, float32, codes=uint2, block=32": "MatMul:2 MatMul:2",
    "weights packed across their blocks, float32": "MatMul:4",
    "weights by column and as a whole, float32": "MatMul:8 MatMul:8 MatMul:16",
    "quantized filters, float32": "Map Conv:8 Conv:8 Map Map",
    "tied embedding, float32, codes=uint4": "Map Lookup MatMul:4",
    "embedding with a scale for each column, float32": "Map Map Gather Map",
    "integer matmul, float32, codes=uint8": "MatMul:8:integer MatMul:8:integer:clamp",
    "integer convolutions, float32": (
        "Map Conv:8:integer:clamp Conv:8:integer:clamp MatMul:8:integer:clamp Map"
    ),
    "dynamic quantization, float32, data=mixed": "FitRange MatMul:8:integer:gelu",
    "gated feed forward, float32, activation=silu": "MatMul:32 MatMul:32:silu:gate MatMul:32 " * 2,
    "causal attention, float32, sizes=(6, 2, 1, 150, 64)": "Attention:2",
    "causal attention, float32, sizes=(4, 1, 35, 70, 20)": "Attention:1:causal",
    "attention with a bias and narrower values, float32": "Map Attention:3:mask",
    "attention with rows that see nothing, float32, hidden=lowest": "Map Attention:2:mask",
    "rms norm, float32": "Normalize Normalize",
}


@pytest.mark.parametrize("name", STEPS)
def test_what_is_left_to_run(name):
    assert [*map(describe, program_of(name).steps)] == STEPS[name].split()


@pytest.mark.parametrize("takes", [takes_all, is_basic])
@pytest.mark.parametrize(
    "case", [*narrow_weights.family.cases, *attention.family.cases], ids=attrgetter("name")
)
def test_the_result_is_right_whatever_the_backend_takes(case, takes):
    assert case.failure(interpreter_context(takes)) is None


def test_a_backend_gets_no_step_that_it_declined():
    assert all(is_basic(step) for name in STEPS for step in program_of(name, is_basic).steps)


@pytest.mark.parametrize(
    "name", ["attention block, {}, queries=37", "residual block, {}", "rms norm, {}"]
)
def test_float16_needs_maps_only_at_the_ends_of_a_graph(name):
    wide, half = (program_of(name.format(it)) for it in ("float32", "float16"))
    ends = {*half.inputs.values(), *half.outputs.values()}

    def inner(program):
        return Counter(
            type(step)
            for step in program.steps
            if not isinstance(step, Map)
            or ends.isdisjoint(v.buffer for v in (step.output, *step.inputs))
        )

    assert inner(half) <= inner(wide)


def test_a_tied_embedding_is_one_constant():
    for codes in ("float32, codes=uint4", "float32, codes=int8", "float16, codes="):
        steps = {type(it).__name__: it for it in program_of(f"tied embedding, {codes}").steps}
        looked_up, multiplied = steps["Lookup"].inputs[0], steps["MatMul"].inputs[1]
        assert looked_up.normalised().constant_key == multiplied.normalised().constant_key


def attend(b, low=-np.inf, second_mask=False):
    scores = b.input("q", [2, 4, 8]) @ b.input("k", [2, 8, 4])
    scores = b.where(b.input("seen", [4, 4], "uint8"), scores, b.constant(low, "float32"))
    weights = b.softmax(scores + b.input("m", [4]) if second_mask else scores, 2)
    return {"y": weights @ b.input("v", [2, 4, 8]), "weights": weights}


def over_queries(b):
    scores = b.input("q", [4, 8]) @ b.input("k", [8, 4])
    return {"y": b.softmax(scores, 0) @ b.input("v", [4, 8])}


def normalized(b, squared=None, axis=1, turned=False):
    x = b.input("x", [5, 5])
    squared = b.input(squared, [5, 5]) if squared else x
    mean = b.reduce_mean(squared * squared, axes=[axis], keep_dimensions=True)
    return {"y": x / b.sqrt((b.transpose(mean) if turned else mean) + 1e-5)}


def wrapped_difference(b):
    codes = b.constant(np.arange(64, dtype=np.uint8).reshape(16, 4))
    return {"y": b.input("x", [2, 16]) @ b.cast(codes - 7, "float32")}


LOOKALIKES = {
    "weights that are an output": attend,
    "a fill that a score could pass": lambda b: {"y": attend(b, -30)["y"]},
    "a finite fill under another mask": lambda b: {"y": attend(b, -1e9, second_mask=True)["y"]},
    "softmax over the queries": over_queries,
    "the squares of another tensor": lambda b: normalized(b, squared="z"),
    "the mean of each column": lambda b: normalized(b, axis=0),
    "each column over the mean of a row": lambda b: normalized(b, turned=True),
    "a difference that wraps": wrapped_difference,
}


@pytest.mark.parametrize("name", LOOKALIKES)
def test_what_only_looks_like_a_pattern_keeps_its_meaning(name):
    results = []
    for takes in (takes_all, is_basic):
        context, random = interpreter_context(takes), np.random.default_rng(0)
        builder = MLGraphBuilder(context)
        graph = builder.build(LOOKALIKES[name](builder))
        inputs = {
            k: random.uniform(0, 3, it.shape).astype(it.data_type) for k, it in graph.inputs.items()
        }
        results.append(context.compute(graph, inputs)["y"])
    assert_allclose(*results, rtol=1e-5)
    kinds = {type(step).__name__ for step in compile_graph(graph._graph, takes_all).steps}
    assert kinds.isdisjoint({"Attention", "Normalize"})


@pytest.mark.parametrize("path", EXPORTS, ids=attrgetter("stem"))
def test_attention_as_pytorch_exports_it(path):
    model = load_onnx(path, interpreter_context())
    steps = compile_graph(model.graph()._graph, takes_all).steps
    kinds = Counter(type(step).__name__ for step in steps)
    assert (kinds["Attention"], kinds["Softmax"], kinds["Reduce"]) == (1, 0, 0)
    (step,) = (it for it in steps if isinstance(it, Attention))
    assert step.causal == path.stem.startswith("causal")
    assert (step.keys.shape[1] == 2) == path.stem.startswith(("grouped", "llama"))

    x = np.random.default_rng(0).standard_normal((2, 6, 16)).astype(model.inputs["x"].data_type)
    given = {"x": x, "mask": np.array([[1] * 6, [1] * 4 + [0] * 2])}
    inputs = {name: given[name] for name in model.inputs}
    (expected,) = onnxruntime.InferenceSession(path).run(None, inputs)
    (actual,) = model.run(inputs).values()
    assert_allclose(actual, expected, atol=0.02 if x.dtype == np.float16 else 1e-5)


def test_random_graphs_keep_the_contract():
    context = interpreter_context()
    assert [finding for seed in range(40) if (finding := fuzz(context, seed))] == []


def test_batch_norm_joins_a_float16_convolution():
    steps = program_of("residual block, float16").steps
    assert [bool(it.epilogue.factors) for it in steps if isinstance(it, Product)] == [True, True]
