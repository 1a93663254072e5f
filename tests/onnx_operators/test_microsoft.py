"""What ONNX Runtime's CPU provider does not run or leaves open, and what is refused."""

import numpy as np
import onnx
import pytest

import nnapi
from support import operator_cases as cases
from support.onnx_models import assert_same, normal, one_node, parse, reference
from support.operator_cases import model_of

DOMAIN = "com.microsoft"


def run(context, model, inputs):
    return nnapi.load_onnx(model, context).run(inputs)


def built(case):
    return model_of(*case.values)


def replace_inputs(model, **arrays):
    """The node's inputs become these, in order."""
    model.graph.node[0].input[:] = list(arrays)
    del model.graph.input[:]
    for name, it in arrays.items():
        code = onnx.helper.np_dtype_to_tensor_dtype(it.dtype)
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, code, it.shape))


def test_packed_queries_keys_and_values(backend_context):
    packed = normal(2, 5, 2, 3, 8)
    q, k, v = (packed[:, :, :, place].reshape(2, 5, 16) for place in range(3))
    model, inputs = one_node("MultiHeadAttention", [q, k, v], num_heads=2, domain=DOMAIN)
    expected = reference(model, inputs)
    for arrays in ({"qkv": packed}, {"q": q, "kv": packed[:, :, :, 1:]}):
        replace_inputs(model, **arrays)
        assert_same(run(backend_context, model, arrays), expected)


def test_a_prompt_padded_on_the_right(backend_context):
    """The rows past a prompt's end are unspecified."""
    model, inputs = built(cases.group_query(5, [5, 3], *cases.rotations(8, 8), do_rotary=1))
    actual, expected = run(backend_context, model, inputs)["y0"], reference(model, inputs)["y0"]
    np.testing.assert_allclose(actual[0], expected[0], atol=1e-5)
    np.testing.assert_allclose(actual[1, :3], expected[1, :3], atol=1e-5)


def test_queries_and_keys_are_normalized_before_they_are_turned(backend_context):
    model, inputs = built(cases.group_query(3, [5], *cases.rotations(8, 8), do_rotary=1))
    normalized, weights = dict(inputs), normal(2, 16)
    for name, weight in zip(("x0", "x1"), weights, strict=True):
        heads = inputs[name].reshape(1, 3, -1, 16)
        unit = heads / np.sqrt((heads**2).mean(-1, keepdims=True) + 1e-6)
        normalized[name] = (unit * weight).reshape(1, 3, -1)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, f"{name}_weight"))
    expected = reference(model, normalized)
    model.graph.node[0].input.extend([""] * 5 + ["x0_weight", "x1_weight"])
    assert_same(run(backend_context, model, inputs), expected)


def with_quantization(call, size):
    text = f"""g (uint8[2,3,4] x) => (uint8[] y) <float a = {{0.05}}, float b = {{{size}}},
        uint8 middle = {{128}}, uint8 zero = {{0}}> {{
        y = {DOMAIN}.{call}(x, a, middle, b, zero) }}"""
    return parse(text), {"x": np.arange(24, dtype="uint8").reshape(2, 3, 4) * 7 % 100 + 128}


@pytest.mark.parametrize("opset", [11, 13])
def test_quantized_softmax(backend_context, opset):
    model, inputs = with_quantization(f"QLinearSoftmax<opset={opset}, axis=1>", 1 / 256)
    assert_same(run(backend_context, model, inputs), reference(model, inputs))


def test_quantized_mean(backend_context):
    model, inputs = with_quantization("QLinearReduceMean<axes=[0, -1], keepdims=0>", 0.021)
    expected = np.rint((inputs["x"] - 128).mean((0, 2)) * 0.05 / 0.021).astype("uint8")
    assert_same(run(backend_context, model, inputs), {"y": expected})


def test_zero_points_that_are_left_out_are_zero(backend_context):
    x, y, zero = *cases.codes(2, 9, dtype="int8"), cases.Fixed(np.int8(0))
    arguments = [x, 0.031, zero, y, 0.017, zero, 0.023, zero]
    model, inputs = one_node("QLinearAdd", arguments, domain=DOMAIN)
    expected = reference(model, inputs)
    model.graph.node[0].input[:] = ["x0", "x1", "", "x3", "x4", "", "x6"]
    assert_same(run(backend_context, model, inputs), expected)


def with_attributes(case, **attributes):
    model, inputs = built(case)
    node = model.graph.node[0]
    kept = [it for it in node.attribute if it.name not in attributes]
    changed = [onnx.helper.make_attribute(*it) for it in attributes.items()]
    del node.attribute[:]
    node.attribute.extend([*kept, *changed])
    return model, inputs


PRODUCT = cases.n_bits(4, 32, 64, "packed")
DECODING = cases.group_query(1, [4])
SELF_ATTENTION = next(cases.self_attentions())
ROTATION = next(cases.rotary_embeddings())


@pytest.mark.parametrize(
    ("case", "name", "value"),
    [
        (PRODUCT, "bits", 3),
        (PRODUCT, "weight_prepacked", 1),
        (PRODUCT, "from_the_future", 1),
        (DECODING, "k_quant_type", "PER_TENSOR"),
        (DECODING, "sliding_window_cache", 1),
        (DECODING, "qk_output", 2),
        (SELF_ATTENTION, "do_rotary", 1),
        (SELF_ATTENTION, "past_present_share_buffer", 1),
        (ROTATION, "is_packed_batching", 1),
        (ROTATION, "scale", 0.5),
    ],
)
def test_an_attribute_that_is_not_honoured_is_refused_by_name(wasm, case, name, value):
    with pytest.raises(nnapi.NotSupportedError, match=rf"{name}\b.* is not supported"):
        run(wasm, *with_attributes(case, **{name: value}))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"N": 2**40}, "cannot go with K=64 and N="),
        ({"K": 32}, r"\[2, 3, 64\] and \[24\] cannot go with K=32"),
        ({"bits": 8}, r"B is uint8\[24, 2, 16\], but its sizes call for uint8\[24, 2, 32\]"),
        ({"block_size": 16}, r"scales is float32\[24, 2\], but .* float32\[24, 4\]"),
        ({"block_size": 0}, "not a power of two"),
        ({"N": "many"}, "has its N in the wrong type"),
    ],
)
def test_sizes_that_disagree_with_packed_weights(wasm, changes, message):
    with pytest.raises(nnapi.OperationError, match=message):
        run(wasm, *with_attributes(PRODUCT, **changes))


def test_scales_that_do_not_fit_their_blocks(wasm):
    for case in (next(cases.block_gathers()), list(cases.linear_quantization())[2]):
        with pytest.raises(nnapi.OperationError, match=r"do not fit .* in blocks of 32"):
            run(wasm, *with_attributes(case, block_size=32))


def test_a_missing_input_is_named(wasm):
    model, inputs = built(PRODUCT)
    model.graph.node[0].input[2] = ""
    with pytest.raises(nnapi.OperationError, match="lacks its input scales"):
        run(wasm, model, inputs)


@pytest.mark.parametrize(
    ("case", "name", "index"),
    [
        (DECODING, "x5", 4),
        (ROTATION, "x1", 9),
        (next(cases.block_gathers()), "x1", 10),
        (list(cases.normalizations())[-3], "x0", 9),
    ],
)
def test_an_index_past_a_table_is_an_error(wasm, case, name, index):
    model, inputs = built(case)
    with pytest.raises((TypeError, nnapi.OperationError), match=rf"\b{index}\b"):
        run(wasm, model, {**inputs, name: np.full_like(inputs[name], index)})


def test_a_tied_embedding_shares_the_bytes_of_the_product_in_every_graph(wasm):
    weights = {"w": cases.codes(300, 2, 16), "scales": np.array(cases.scales(300, 2))}
    text = f"""g (int64[n] ids) => (float[n,300] y) <int64[2] shape = {{300, 32}}> {{
        table = Reshape(w, shape)
        x = {DOMAIN}.GatherBlockQuantized<block_size=32>(table, ids, scales)
        y = {DOMAIN}.MatMulNBits<K=64, N=300, block_size=32>(x, w, scales) }}"""
    source, inputs = parse(text, **weights), {"ids": np.array([7, 299])}
    model = nnapi.load_onnx(source, wasm)
    assert_same(model.run(inputs), reference(source, inputs))
    graphs = [model._translator.static_graph({"ids": (count,)}).graph for count in (1, 2)]
    nodes = [it for graph in graphs for it in graph.nodes if it.op == "dequantize_linear"]
    assert len(nodes) == 4
    assert len({tuple(node.inputs.values()) for node in nodes}) == 1
    assert nodes[0].inputs["input"].nbytes == weights["w"].nbytes


@pytest.mark.parametrize(
    ("product", "x", "w", "scales", "is_joined"),
    [
        ("MatMulInteger", (2, 3, 8), (8, 3), (), True),
        ("MatMulInteger", (2, 3, 8), (8, 3), (3,), True),
        ("MatMulInteger", (2, 3, 8), (8, 3), (3, 1), False),
        ("ConvInteger<pads=[1,1]>", (1, 2, 4), (4, 2, 3), (1, 4, 1), True),
        ("ConvInteger<pads=[1,1]>", (1, 2, 4), (4, 2, 3), (4,), False),
    ],
)
def test_an_integer_product_is_joined_with_its_scales(wasm, product, x, w, scales, is_joined):
    text = f"""g (float[] x) => (float[] y) <uint8 w_zero = {{120}}> {{
        codes, scale, zero = DynamicQuantizeLinear(x) sums = {product}(codes, w, zero, w_zero)
        wide = Cast<to=1>(sums) unit = Mul(w_scale, scale) y = Mul(wide, unit) }}"""
    source = parse(text, w=cases.codes(*w), w_scale=np.array(cases.scales(*scales)))
    model, inputs = nnapi.load_onnx(source, wasm), {"x": normal(*x)}
    assert_same(model.run(inputs), reference(source, inputs))
    nodes = model._translator.static_graph({"x": x}).graph.nodes
    assert all(node.outputs[0].data_type != "int32" for node in nodes) == is_joined


def test_an_integer_bias_before_the_scales_leaves_one_integer_convolution(wasm):
    text = """g (float[] x) => (float[] y) <uint8 w_zero = {120}, float w_scale = {0.02}> {
        codes, scale, zero = DynamicQuantizeLinear(x)
        sums = ConvInteger<pads=[1,1]>(codes, w, zero, w_zero) biased = Add(sums, bias)
        wide = Cast<to=1>(biased) unit = Mul(w_scale, scale) y = Mul(wide, unit) }"""
    source = parse(text, w=cases.codes(2, 128, 11), bias=np.int32([[900], [-4000]]))
    model, inputs = nnapi.load_onnx(source, wasm), {"x": normal(1, 128, 20)}
    assert_same(model.run(inputs), reference(source, inputs))
    steps = model.graph({"x": (1, 128, 20)})._executable().profile(inputs)
    assert [it.kernel for it in steps if it.kernel.startswith("conv")] == ["conv_integer"]
