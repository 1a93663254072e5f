import numpy as np
import pytest
from numpy.testing import assert_allclose

from nnapi import MLGraphBuilder, create_context
from nnapi._compiler import compile_graph
from nnapi._compiler.memory_plan import plan_memory
from nnapi._compiler.passes import passes
from nnapi._compiler.program import Map
from support.interpreter import interpreter_context, takes_all


def weights(builder, *shape):
    values = np.random.default_rng(shape).uniform(0.5, 1.5, shape) / shape[-1]
    return builder.constant(values.astype(np.float32))


def residual_block(b):
    def conv_and_norm(x, name):
        y = b.conv2d(x, weights(b, 4, 4, 3, 3), padding=[1] * 4, label=name)
        vector = weights(b, 4)
        return b.batch_normalization(y, vector, vector, scale=vector, bias=vector, label="norm")

    x = b.relu(conv_and_norm(b.input("x", [2, 4, 5, 6]), "first"))
    y = b.clamp(conv_and_norm(x, "second") + x, min_value=0, max_value=6)
    return b.average_pool2d(b.conv2d(y, weights(b, 3, 4, 1, 1)))


def attention(b):
    x = b.input("x", [2, 5, 12])

    def heads(order):
        projected = x @ weights(b, 12, 12) + weights(b, 12)
        return b.transpose(b.reshape(projected, [2, 5, 3, 4]), permutation=order)

    scores = heads([0, 2, 1, 3]) @ heads([0, 2, 3, 1]) / 2 + b.input("mask", [2, 1, 1, 5])
    mixed = b.transpose(b.softmax(scores, 3) @ heads([0, 2, 1, 3]), permutation=[0, 2, 1, 3])
    return b.gelu(b.reshape(mixed, [2, 5, 12]) @ weights(b, 12, 7))


def diamond(b):
    x = b.exp(b.transpose(b.input("x", [3, 4])))
    return b.reshape(b.sigmoid(x) * b.tanh(x), [12]) + 1


def narrow_intermediates(b):
    wrapped = b.cast(b.input("x", [8]) * 100, "int8") * 7
    return b.cast(b.cast(b.cast(wrapped, "float32") * 1.001, "float16"), "float32")


def many_inputs(b):
    return sum(b.input(f"x{index}", [3]) for index in range(9))


def quantized_weights(b):
    stored = b.constant(np.arange(-12, 12, dtype=np.int8).reshape(6, 4))
    zero_points = b.constant(np.ones((2, 1), np.int8))
    matrix = b.transpose(b.dequantize_linear(stored, weights(b, 2, 1), zero_points))
    return b.input("x", [3, 4]) @ matrix


def zero_factor(b):
    factors = b.constant(np.array([0, 1, 2], np.float32))
    return b.relu((b.input("x", [2, 4]) @ weights(b, 4, 3)) * factors)


KERNELS = {
    residual_block: "Map Conv Conv MatMul Reduce",
    attention: "MatMul MatMul MatMul Softmax MatMul MatMul MatMul",
    diamond: "Map",
    narrow_intermediates: "Map",
    many_inputs: "Map Map",
    quantized_weights: "MatMul",
    zero_factor: "MatMul Map",
}


def built(draw, context):
    builder = MLGraphBuilder(context)
    return builder.build({"y": draw(builder)})


def program_of(draw):
    return compile_graph(built(draw, interpreter_context())._graph)


def result(draw, context):
    graph, random = built(draw, context), np.random.default_rng(0)
    inputs = {k: random.standard_normal(it.shape, np.float32) for k, it in graph.inputs.items()}
    return context.compute(graph, inputs)["y"]


@pytest.mark.parametrize("draw", KERNELS)
def test_the_program_is_sound_after_each_pass(draw):
    expected = result(draw, create_context("onnxruntime"))
    for count in range(len(passes(takes_all)) + 1):
        actual = result(draw, interpreter_context(pass_count=count))
        assert_allclose(actual, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("draw", KERNELS)
def test_what_is_left_to_run(draw):
    assert " ".join(type(step).__name__ for step in program_of(draw).steps) == KERNELS[draw]


def test_a_fused_step_lists_its_nodes():
    step = program_of(residual_block).steps[2]
    assert [node.label or node.op for node in step.nodes] == ["second", "norm", "add", "clamp"]


def test_folded_weights_have_the_same_key_in_every_graph():
    context = interpreter_context()
    tensor = context.create_constant_tensor(np.ones((4, 4), np.float16))

    def key(rows):
        def draw(b):
            return b.input("x", [rows, 4]) @ (b.cast(b.constant(tensor), "float32") * 2)

        (step,) = compile_graph(built(draw, context)._graph).steps
        return step.b.constant_key

    assert key(3) == key(7)


def test_a_long_chain_over_constants_neither_recurses_nor_needs_more_than_two_slots():
    def draw(b):
        x = b.constant(np.zeros(4, np.float32))
        for _ in range(2000):
            x = x + 1
        return x

    program = program_of(draw)
    assert all(isinstance(step, Map) for step in program.steps)
    assert plan_memory(program).slot_bytes == (16, 16)
    assert result(draw, interpreter_context()).tolist() == [2000] * 4


def test_equal_calls_run_once():
    def draw(b):
        x = b.input("x", [3, 4])
        return b.softmax(x * 2, 1) + b.softmax(x * 2, 1) + b.softmax(x * -2, 1)

    assert [type(step).__name__ for step in program_of(draw).steps].count("Softmax") == 2
