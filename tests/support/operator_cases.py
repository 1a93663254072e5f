"""Seeded models of one quantized or `com.microsoft` operator, to hold against ONNX Runtime."""

import itertools

import ml_dtypes
import numpy as np
import onnx
import pytest

import nnapi
from support.onnx_models import one_node, reference

RANDOM = np.random.default_rng(0)


class Fixed:
    """An array that `one_node` makes an initializer of."""

    def __init__(self, array):
        self.array = np.asarray(array)

    def __array__(self, dtype=None, copy=None):
        return self.array


def floats(*shape, dtype="float32"):
    return RANDOM.standard_normal(shape).astype(dtype)


def codes(*shape, dtype="uint8"):
    """Signed bytes keep to 7 bits, past which ONNX Runtime's products saturate on some CPUs."""
    limits = ml_dtypes.iinfo(dtype)
    low, high = (-64, 63) if dtype == "int8" else (limits.min, limits.max)
    return RANDOM.integers(low, high + 1, shape).astype(dtype)


def scales(*shape, dtype="float32", size=0.02):
    return Fixed((RANDOM.uniform(0.5, 1.5, shape) * size).astype(dtype))


def quantized(*shape, dtype="uint8", channels=(), fixed=False):
    """Codes, their scale and their zero point."""
    values = codes(*shape, dtype=dtype)
    middle = 128 if dtype == "uint8" else 0
    zero = np.asarray(RANDOM.integers(-20, 20, channels) + middle, dtype)
    return [Fixed(values) if fixed else values, scales(*channels), Fixed(zero)]


def result(size, dtype="uint8"):
    """The scale and zero point of an output."""
    middle = 120 if dtype == "uint8" else -8
    return [scales(size=size), Fixed(np.array(middle, dtype))]


def case(op, *arguments, **options):
    """`unused` lists outputs to leave out. `error` is the share of the peak that may be wrong."""
    options.setdefault("domain", "com.microsoft")
    shown = [f"{name}={it}" for name, it in options.items() if name not in ("domain", "outputs")]
    return pytest.param(op, arguments, options, id=f"{op}({','.join(shown)})".replace(" ", ""))


def standard(op, *arguments, **options):
    return case(op, *arguments, domain="", **options)


def model_of(op, arguments, options):
    options = {name: it for name, it in options.items() if name not in ("error", "unused")}
    return one_node(op, arguments, **options)


def check(context, op, arguments, options):
    """A code may be off by one where float32 falls on the other side of a tie."""
    model, inputs = model_of(op, arguments, options)
    for index in sorted(options.get("unused", ()), reverse=True):
        model.graph.node[0].output[index] = ""
        del model.graph.output[index]
    actual, expected = nnapi.load_onnx(model, context).run(inputs), reference(model, inputs)
    assert list(actual) == list(expected)
    for name, array in expected.items():
        assert (actual[name].shape, actual[name].dtype) == (array.shape, array.dtype)
        wrong = np.abs(actual[name].astype(float) - array)
        if array.dtype.kind == "f":
            share = options.get("error", 3e-3 if array.dtype == "float16" else 1e-5)
            assert wrong.max() <= share * np.abs(array).max(), name
        else:
            assert wrong.max() <= (array.itemsize < 4), name
            assert wrong.mean() <= 0.02, name


def n_bits(bits, block, depth, zero=None, dtype="float32", rows=(2, 3), width=24, **options):
    blocks = -(-depth // block)
    zeros = {
        None: None,
        "packed": Fixed(codes(width, -(-blocks * bits // 8))),
        "float": scales(width, blocks, dtype=dtype, size=2 ** (bits - 1)),
    }
    return case(
        "MatMulNBits",
        floats(*rows, depth, dtype=dtype),
        Fixed(codes(width, blocks, block * bits // 8)),
        scales(width, blocks, dtype=dtype),
        zeros[zero],
        None,
        Fixed(floats(width, dtype=dtype)) if zero else None,
        **{"K": depth, "N": width, "bits": bits, "block_size": block, **options},
    )


def block_products():
    for bits in (2, 4, 8):
        yield n_bits(bits, 32, 96, rows=(1, 1))
        yield n_bits(bits, 16, 70, "packed")
        yield n_bits(bits, 64, 192, "packed", "float16", width=33)
        yield n_bits(bits, 128, 256, rows=(5,), accuracy_level=4, error=0.02)
    yield n_bits(4, 256, 300, "packed", rows=())
    yield n_bits(4, 32, 64, "float")
    yield n_bits(4, 32, 128, "packed", rows=(1,), width=80, accuracy_level=4, error=0.02)
    x, weights = floats(2, 64), Fixed(codes(8, 2, 16))
    sizes, in_order = {"K": 64, "N": 8, "block_size": 32}, np.arange(64, dtype="int32") // 32
    yield case("MatMulNBits", x, weights, scales(16), Fixed(codes(8)), **sizes)
    yield case("MatMulNBits", x, weights, scales(16), None, Fixed(in_order), **sizes)
    yield case("MatMulNBits", x, weights.array, scales(8, 2).array, **sizes)


def block_gathers():
    op, ids = "GatherBlockQuantized", np.array([[3, 0, -1], [9, 9, 4]])
    for bits, has_zero in itertools.product((2, 4, 8), (False, True)):
        zero = Fixed(codes(10, -(-3 * bits // 8))) if has_zero else None
        table = Fixed(codes(10, 48 * bits // 8))
        yield case(op, table, ids, scales(10, 3), zero, bits=bits, block_size=16)
    table, zero = Fixed(codes(11, 41, dtype="int4")), Fixed(codes(11, 3, dtype="int4"))
    yield case(op, table, ids.astype("int32"), scales(11, 3, dtype="float16"), zero, block_size=16)
    table = Fixed(codes(32, 12, 3, dtype="uint4"))
    yield case(op, table, ids, scales(2, 12, 3), block_size=16, gather_axis=1, quantize_axis=0)


def linear_quantization():
    x = floats(6, 20)
    for dtype in ("int4", "uint4"):
        weights, op = Fixed(codes(6, 20, dtype=dtype)), "DequantizeLinear"
        yield standard(op, weights, scales().array)
        yield standard(op, weights, scales(6).array, Fixed(codes(6, dtype=dtype)), axis=0)
        for block, count in ((5, 4), (8, 3)):
            zero = Fixed(codes(6, count, dtype=dtype))
            yield standard(op, weights, scales(6, count), zero, block_size=block)
    for dtype, domain in itertools.product(("int16", "uint16"), ("", "com.microsoft")):
        parameters = (scales(20, size=4e-5), Fixed(codes(20, dtype=dtype)))
        yield case("QuantizeLinear", x, *parameters, axis=1, domain=domain)
        yield case(
            "DequantizeLinear", codes(6, 20, dtype=dtype), *parameters, axis=1, domain=domain
        )
    yield standard("QuantizeLinear", x, scales(size=1e-4), output_dtype=onnx.TensorProto.INT16)
    yield standard("DynamicQuantizeLinear", x, outputs=3)


def eight_bit_operators():
    for dtype in ("uint8", "int8"):
        image, out = quantized(2, 4, 7, 6, dtype=dtype), result(0.03, dtype)
        yield case("QLinearAdd", *image, *quantized(4, 1, 6, dtype=dtype), *out)
        yield case("QLinearMul", *image, *quantized(6, dtype=dtype), *out)
        yield case("QLinearLeakyRelu", *image, *out, alpha=0.2)
        yield case("QLinearSigmoid", *image, *result(0.008, dtype))
        yield case("QLinearConcat", *out, *image, *quantized(2, 4, 3, 6, dtype=dtype), axis=-2)
        condition = codes(7, 6) > 127
        yield case("QLinearWhere", condition, *image, *quantized(6, dtype=dtype), *out)
        last = int(dtype == "int8")
        yield case("QLinearGlobalAveragePool", *image, *result(0.004, dtype), channels_last=last)
        window = {"kernel_shape": [3, 2], "strides": [2, 1], "pads": [1, 0, 1, 1]}
        window |= {"channels_last": last, "count_include_pad": last}
        yield case("QLinearAveragePool", *image, *out, **window)


def eight_bit_products():
    for dtype, flip in (("uint8", 0), ("int8", 1)):
        left = quantized(*(5, 32)[:: -1 if flip else 1], dtype=dtype)
        right = quantized(*(32, 9)[:: -1 if flip else 1], dtype="int8", channels=(9,), fixed=True)
        bias = Fixed(RANDOM.integers(-9000, 9000, 9, "int32"))
        options = {"transA": flip, "transB": flip, "alpha": 1 - flip / 2}
        yield case("QGemm", *left, *right, bias, *result(0.2, dtype), **options)
        yield case("QGemm", *left, *right, **options)
        filters = quantized(6, 2, 3, 3, dtype="int8", fixed=True)
        filters[1] = scales(6)
        image, bias = quantized(2, 4, 7, 4, dtype=dtype), Fixed(bias.array[:6])
        inputs, options = (
            (*image, *filters, *result(0.2, dtype), bias),
            {"group": 2, "pads": [1] * 4},
        )
        yield standard("QLinearConv", *inputs, **options)
        yield case("QLinearConv", *inputs, channels_last=1, **options)
    for dtype, channels in (("uint8", ()), ("int8", (20,))):
        x, x_scale, x_zero = quantized(2, 3, 48)
        w, w_scale, w_zero = quantized(48, 20, dtype=dtype, channels=channels, fixed=True)
        bias = Fixed(floats(20))
        yield case("MatMulIntegerToFloat", x, w, x_scale, w_scale, x_zero, w_zero, bias)
        yield case("MatMulIntegerToFloat", x, w, x_scale, w_scale)
        yield case("DynamicQuantizeMatMul", floats(2, 3, 48), w, w_scale, w_zero, bias)
        yield standard("QLinearMatMul", x, x_scale, x_zero, w, w_scale, w_zero, *result(0.3))
    for ways, channels, direction in ((1, (), "forward"), (2, (16,), "bidirectional")):
        w, r = (Fixed(codes(ways, depth, 16, dtype="int8")) for depth in (6, 4))
        zero = Fixed(np.zeros((ways, *channels), "int8"))
        states = (floats(ways, 2, 4), floats(ways, 2, 4))
        inputs = (floats(3, 2, 6), w, r, Fixed(floats(ways, 32)), None, *states, None)
        parameters = (scales(ways, *channels), zero, scales(ways, *channels), zero)
        options = {"hidden_size": 4, "direction": direction, "outputs": 3}
        yield case("DynamicQuantizeLSTM", *inputs, *parameters, **options)


def normalizations():
    for dtype in ("float32", "float16"):
        x, skip = floats(2, 3, 16, dtype=dtype) * 200, floats(3, 16, dtype=dtype)
        gamma, beta, bias = (Fixed(floats(16, dtype=dtype)) for _ in range(3))
        summed = {"outputs": 4, "unused": (1, 2)}
        yield case("SkipLayerNormalization", x, skip, gamma, beta, bias, **summed)
        yield case("SkipSimplifiedLayerNormalization", x, x[::-1], gamma, bias, **summed)
        yield standard("SimplifiedLayerNormalization", x, gamma, epsilon=0.5, opset=14)
        yield standard("LayerNormalization", x, gamma, beta, axis=-1, opset=11)
    x, gamma, beta = floats(2, 3, 16), Fixed(floats(16)), Fixed(floats(16))
    yield case("SkipLayerNormalization", x, x[:1] * 2, gamma, epsilon=0.3)
    yield standard("LayerNormalization", x, Fixed(x[0]), axis=1, opset=14, outputs=3)
    ids, kinds = RANDOM.integers(0, 9, (2, 5), "int32"), RANDOM.integers(0, 2, (2, 5), "int32")
    mask = (np.arange(5) < [[5], [2]]).astype("int32")
    words, places, segments = (Fixed(floats(rows, 16)) for rows in (9, 12, 2))
    op = "EmbedLayerNormalization"
    yield case(op, ids, kinds, words, places, segments, gamma, beta, mask, outputs=3)
    yield case(op, ids, None, words, places, None, gamma, beta, None, ids[:1], outputs=2)
    shapes = ((9, 16), (12, 16), (2, 16), (16,), (16,))
    tables, units, zeros = zip(*(quantized(*it, fixed=True) for it in shapes), strict=True)
    yield case("Q" + op, ids, kinds, *tables, mask, *units, *zeros, outputs=2)


def fused_operators():
    x, bias = floats(2, 3, 8) * 3, Fixed(floats(8))
    yield from (case("Gelu", x), case("BiasGelu", x, bias), case("FastGelu", x, bias))
    yield from (case("FastGelu", x.astype("float16")), case("QuickGelu", x))
    yield case("QuickGelu", x, alpha=1.0)
    for flags in ((0, 0, 0, 0), (1, 0, 0, 1), (0, 1, 1, 0), (1, 1, 1, 1)):
        options = dict(zip(("transA", "transB", "transBatchA", "transBatchB"), flags, strict=True))
        yield case("FusedMatMul", floats(3, 3, 3, 3), floats(3, 3, 3, 3), alpha=0.5, **options)
    yield case("FusedMatMul", floats(4), floats(2, 5, 4), transA=1, transB=1)
    product = (floats(3, 8), Fixed(floats(5, 8)), Fixed(floats(5)))
    for activation, parameters in {
        "Relu": {},
        "LeakyRelu": {"activation_alpha": 0.3},
        "HardSigmoid": {"activation_alpha": 0.1, "activation_beta": 0.4},
        "Selu": {"activation_alpha": 1.5, "activation_gamma": 1.2},
    }.items():
        yield case("FusedGemm", *product, transB=1, beta=0.5, activation=activation, **parameters)
    layer = (floats(1, 4, 6, 6), Fixed(floats(6, 2, 3, 3)), Fixed(floats(6)))
    geometry = {"group": 2, "strides": [2, 1], "pads": [1] * 4}
    yield case("FusedConv", *layer, floats(1, 6, 3, 6), activation="Relu", **geometry)
    yield case("FusedConv", *layer, activation="Tanh", **geometry)
    for activation, parameters in {"Clip": [0.0, 6.0], "HardSigmoid": [0.2, 0.4]}.items():
        yield case(
            "FusedConv", *layer, activation=activation, activation_params=parameters, group=2
        )


def rotations(rows, pairs, dtype="float32"):
    angles = floats(rows, pairs) * 3
    return Fixed(np.cos(angles).astype(dtype)), Fixed(np.sin(angles).astype(dtype))


def rotary_embeddings():
    op, ids, joined = "RotaryEmbedding", RANDOM.integers(0, 9, (2, 3)), floats(2, 3, 32)
    for interleaved in (0, 1):
        yield case(op, joined, ids, *rotations(9, 4), interleaved=interleaved)
        partial = {"rotary_embedding_dim": 4, "num_heads": 4, "interleaved": interleaved}
        yield case(op, floats(2, 4, 3, 8), np.array([5]), *rotations(9, 2), **partial)
        yield standard(op, joined, *rotations(9, 2), ids, opset=23, **partial)
    yield case(op, joined.astype("float16"), ids, *rotations(9, 8, "float16"), num_heads=2)


def key_masks(batch, queries, keys):
    ends = np.int32([keys, keys - 2])
    yield ends
    yield (np.arange(keys) < ends[:, None]).astype("int32")
    yield ((RANDOM.random((batch, queries, keys)) < 0.7) | (np.arange(keys) == 0)).astype("int32")


def multi_head_attentions():
    op, q, k, v = "MultiHeadAttention", floats(2, 3, 16), floats(2, 5, 16), floats(2, 5, 12)
    for mask in (None, *key_masks(2, 3, 5)):
        yield case(op, q, k, v, Fixed(floats(44)), mask, num_heads=2)
    yield case(op, q, k, v, None, mask, floats(1, 2, 3, 5), num_heads=2, mask_filter_value=-2.0)
    yield case(op, q, floats(2, 2, 5, 8), floats(2, 2, 5, 8), num_heads=2, scale=0.7)
    for dtype, past in (("float32", 0), ("float32", 4), ("float16", 4)):
        new = (floats(2, 3, 16, dtype=dtype) for _ in range(3))
        cache = (floats(2, 2, past, 8, dtype=dtype) for _ in range(2))
        yield case(op, *new, None, None, None, *cache, num_heads=2, unidirectional=1, outputs=3)


def self_attentions():
    op, x, w, bias = "Attention", floats(2, 5, 6), Fixed(floats(6, 48) / 3), Fixed(floats(48))
    for mask in (None, np.int32([5, 4, 0, 2]), np.int32([[1], [0]]), *key_masks(2, 5, 5)):
        yield case(op, x, w, bias, mask, num_heads=2, mask_filter_value=-3.0)
    sizes = {"num_heads": 4, "qkv_hidden_sizes": [12, 12, 24], "scale": 0.3}
    yield case(op, x, w, bias, None, None, floats(2, 4, 5, 5), **sizes)
    cached = {"num_heads": 2, "unidirectional": 1, "outputs": 2}
    for past in (0, 3):
        _, mask, _ = key_masks(2, 5, 5 + past)
        yield case(op, x, w, bias, mask, floats(2, 2, 2, past, 8), **cached)
    x, x_scale, x_zero = quantized(2, 5, 6)
    w, w_scale, w_zero = quantized(6, 48, dtype="int8", fixed=True)
    inputs = (x, w, bias, x_scale, w_scale, np.int32([5, 3]), x_zero, w_zero)
    yield case("QAttention", *inputs, num_heads=2)


def group_query(queries, lengths, *more, past=None, packed=False, dtype="float32", **options):
    """Four query heads share two key heads of 16. Each row's cache is zero past its length."""
    batch, total = len(lengths), max(lengths)
    past = total - queries if past is None else past
    is_cached = np.arange(past)[:, None] < np.reshape(lengths, (-1, 1, 1, 1)) - queries
    cache = [floats(batch, 2, past, 16, dtype=dtype) * is_cached for _ in range(2)]
    new = [floats(batch, queries, width, dtype=dtype) for width in (64, 32, 32)]
    new = [np.concatenate(new, 2), None, None] if packed else new
    sizes = (np.int32(lengths) - 1, Fixed(np.int32(total)))
    options |= {"num_heads": 4, "kv_num_heads": 2, "outputs": 3}
    return case("GroupQueryAttention", *new, *cache, *sizes, *more, **options)


def group_query_attentions():
    tables = rotations(12, 8)
    yield group_query(5, [5, 5])
    yield group_query(1, [7, 4], scale=0.4)
    yield group_query(3, [8], *tables, do_rotary=1, packed=True)
    yield group_query(1, [3, 6], *tables, past=10, do_rotary=1, rotary_interleaved=1)
    yield group_query(4, [4], *tables, past=10, do_rotary=1)
    yield group_query(1, [6, 6], *tables, np.array([[2], [9]]), do_rotary=1)
    yield group_query(3, [9], local_window_size=4)
    yield group_query(6, [6], local_window_size=1, softcap=2.0)
    yield group_query(3, [3, 3], causal=0)
    yield group_query(2, [5], None, None, None, floats(1, 4, 2, 5), smooth_softmax=1)
    yield group_query(1, [5, 3], None, None, None, None, Fixed(floats(4)))
    yield group_query(2, [6], *rotations(12, 8, "float16"), dtype="float16", do_rotary=1)


CASES = [
    *block_products(),
    *block_gathers(),
    *linear_quantization(),
    *eight_bit_operators(),
    *eight_bit_products(),
    *normalizations(),
    *fused_operators(),
    *rotary_embeddings(),
    *multi_head_attentions(),
    *self_attentions(),
    *group_query_attentions(),
]
