"""4-bit Llama decoders with seeded weights, in the form that onnxruntime-genai's builder writes."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

BLOCK = 32
POSITIONS = 4096


class Sizes(NamedTuple):
    layers: int
    width: int
    heads: int
    key_heads: int
    hidden: int
    vocabulary: int

    @property
    def head_size(self):
        return self.width // self.heads


DECODERS = {
    "tiny": Sizes(2, 128, 4, 2, 256, 96),
    "smollm2-135m": Sizes(30, 576, 9, 3, 1536, 49152),
    "llama-3.2-1b": Sizes(16, 2048, 32, 8, 8192, 128256),
}


class _Writer:
    def __init__(self, data_type):
        self.nodes, self.constants, self.data_type = [], [], data_type
        self._random = np.random.default_rng(0)

    def constant(self, array):
        self.constants.append(numpy_helper.from_array(array, f"constant {len(self.constants)}"))
        return self.constants[-1].name

    def node(self, op, *inputs, outputs=None, **attributes):
        """Gives its first output. The operators with a dot are ONNX Runtime's own."""
        domain, _, op = op.rpartition(".")
        outputs = outputs or [f"{op} {len(self.nodes)}"]
        self.nodes.append(helper.make_node(op, inputs, outputs, domain=domain, **attributes))
        return outputs[0]

    def around(self, mean, *shape):
        return self.constant((mean * self._random.uniform(0.8, 1.2, shape)).astype(self.data_type))

    def weights(self, inner, columns):
        """Codes and scales that keep the size of what they multiply."""
        codes = self._random.integers(0, 256, (columns, inner // BLOCK, BLOCK // 2), np.uint8)
        for half in (0x0F, 0xF0):  # no -8, so that the mean weight is zero
            codes |= ((codes & half) == 0) * np.uint8(half & 0x88)
        return self.constant(codes), self.around(0.24 / inner**0.5, columns, inner // BLOCK)

    def product(self, x, inner, columns, weights=None, **options):
        weights = weights or self.weights(inner, columns)
        options |= {"K": inner, "N": columns, "bits": 4, "block_size": BLOCK}
        return self.node("com.microsoft.MatMulNBits", x, *weights, **options)

    def add_and_normalize(self, total, term, width):
        outputs = [f"normalized {len(self.nodes)}", "", "", f"total {len(self.nodes)}"]
        op = "com.microsoft.SkipSimplifiedLayerNormalization"
        self.node(op, total, term, self.around(1, width), outputs=outputs, epsilon=1e-5)
        return outputs[0], outputs[3]


def _lengths(w):
    """Each row's last position, and the length of the mask."""
    one = w.constant(np.array([1]))
    last = w.node("Sub", w.node("ReduceSum", "attention_mask", one, keepdims=0), one)
    total = w.node("Gather", w.node("Shape", "attention_mask"), w.constant(np.array(1)))
    return [w.node("Cast", it, to=onnx.TensorProto.INT32) for it in (last, total)]


def _write_layers(w, sizes):
    _, width, heads, key_heads, hidden, vocabulary = sizes
    turns = 1e5 ** -np.linspace(0, 1, sizes.head_size // 2, endpoint=False)
    angles = np.outer(np.arange(POSITIONS), turns)
    shared = _lengths(w) + [w.constant(it(angles).astype(w.data_type)) for it in (np.cos, np.sin)]
    codes, scales = embedding = w.weights(width, vocabulary)
    rows = w.node("Reshape", codes, w.constant(np.array([vocabulary, width // 2])))
    total = w.node(
        "com.microsoft.GatherBlockQuantized", rows, "input_ids", scales, bits=4, block_size=BLOCK
    )
    x = w.node("SimplifiedLayerNormalization", total, w.around(1, width), epsilon=1e-5, axis=-1)
    for layer in range(sizes.layers):
        packed = w.product(x, width, (heads + 2 * key_heads) * sizes.head_size)
        attended = w.node(
            "com.microsoft.GroupQueryAttention",
            *(packed, "", "", *_cache("past_key_values", layer), *shared),
            outputs=[f"attended {layer}", *_cache("present", layer)],
            num_heads=heads,
            kv_num_heads=key_heads,
            do_rotary=1,
        )
        x, total = w.add_and_normalize(total, w.product(attended, width, width), width)
        gate, up = w.product(x, width, hidden), w.product(x, width, hidden)
        gated = w.node("Mul", w.node("Mul", gate, w.node("Sigmoid", gate)), up)
        x, total = w.add_and_normalize(total, w.product(gated, hidden, width), width)
    w.product(x, width, vocabulary, embedding, outputs=["logits"])


def _cache(prefix, layer):
    return f"{prefix}.{layer}.key", f"{prefix}.{layer}.value"


def decoder(name, folder, data_type="float32"):
    """The path of one of `DECODERS`, with activations of that type. It is made only once."""
    path, sizes = Path(folder) / f"{name}-4bit-{data_type}.onnx", DECODERS[name]
    if path.exists():
        return path
    _write_layers(w := _Writer(data_type), sizes)
    floats, describe = (
        helper.np_dtype_to_tensor_dtype(np.dtype(data_type)),
        helper.make_tensor_value_info,
    )

    def caches(prefix, length):
        shape = ["batch_size", sizes.key_heads, length, sizes.head_size]
        names = [it for layer in range(sizes.layers) for it in _cache(prefix, layer)]
        return [describe(it, floats, shape) for it in names]

    inputs = [
        describe("input_ids", onnx.TensorProto.INT64, ["batch_size", "sequence_length"]),
        describe("attention_mask", onnx.TensorProto.INT64, ["batch_size", "total_sequence_length"]),
        *caches("past_key_values", "past_sequence_length"),
    ]
    outputs = [
        describe("logits", floats, ["batch_size", "sequence_length", sizes.vocabulary]),
        *caches("present", "total_sequence_length"),
    ]
    graph = helper.make_graph(w.nodes, name, inputs, outputs, w.constants)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path)
    return path
