"""ONNX files of well-known architectures with seeded weights, so that nothing is downloaded.

They are written as exporters write them: NCHW, with layer norm and GELU spelled out. Image models
take `image` [batch, 3, height, width] and give `logits`. The others have the real models'
signatures.
"""

import math
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

OPSET, IR_VERSION = 13, 8


class Network:
    """Collects nodes and weights. Tensors are their names."""

    def __init__(self, folded, size):
        self.folded, self.size = folded, size
        self.random = np.random.default_rng(0)
        self.nodes, self.weights, self.inputs = [], [], []

    def input(self, name, data_type, shape):
        self.inputs.append(helper.make_tensor_value_info(name, data_type, shape))
        return name

    def __call__(self, op, *inputs, **attributes):
        name = f"{op}_{len(self.nodes)}"
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self.nodes.append(helper.make_node(op, names, [f"{name}_out"], name, **attributes))
        return f"{name}_out"

    def constant(self, value):
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        self.weights.append(numpy_helper.from_array(array, f"weight_{len(self.weights)}"))
        return self.weights[-1].name

    def normal(self, shape, deviation, mean=0.0):
        return self.random.standard_normal(shape, np.float32) * deviation + mean

    def conv(self, x, inputs, outputs, size, stride=1, groups=1, gain=1.0):
        """A convolution with its batch norm. A gain below 1 keeps deep residual sums in range."""
        fan_in = inputs // groups * size * size
        weights = self.normal((outputs, inputs // groups, size, size), gain * math.sqrt(2 / fan_in))
        geometry = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [size // 2] * 4}
        bias = self.normal(outputs, 0.1)
        if self.folded:
            return self("Conv", x, weights, bias, group=groups, **geometry)
        scale, mean = self.normal(outputs, 0.1, 1.0), self.normal(outputs, 0.1)
        variance = self.random.uniform(0.5, 1.5, outputs)
        x = self("Conv", x, weights, group=groups, **geometry)
        return self("BatchNormalization", x, scale, bias, mean, variance)

    def dense(self, x, inputs, outputs):
        product = self("MatMul", x, self.normal((inputs, outputs), inputs**-0.5))
        return self("Add", self.normal(outputs, 0.1), product)

    def layer_norm(self, x, width):
        centred = self("Sub", x, self("ReduceMean", x, axes=[-1]))
        variance = self("ReduceMean", self("Pow", centred, 2.0), axes=[-1])
        normal = self("Div", centred, self("Sqrt", self("Add", variance, 1e-12)))
        scaled = self("Mul", normal, self.normal(width, 0.1, 1.0))
        return self("Add", scaled, self.normal(width, 0.1))

    def gelu(self, x):
        step = self("Add", self("Erf", self("Div", x, 2**0.5)), 1.0)
        return self("Mul", self("Mul", x, step), 0.5)

    def image(self):
        return self.input("image", TensorProto.FLOAT, ["batch", 3, self.size, self.size])

    def classify(self, x, channels):
        features = self("Flatten", self("GlobalAveragePool", x))
        weights = self.normal((1000, channels), channels**-0.5)
        self("Gemm", features, weights, self.normal(1000, 0.1), transB=1)
        return self.finish("logits", ["batch", 1000])

    def finish(self, name, shape):
        self.nodes[-1].output[0] = name
        output = helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
        graph = helper.make_graph(self.nodes, "seeded", self.inputs, [output], self.weights)
        opsets = [helper.make_opsetid("", OPSET)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)


def resnet(net, depths, bottleneck):
    x = net("Relu", net.conv(net.image(), 3, 64, 7, stride=2))
    x = net("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    channels = 64
    for stage, depth in enumerate(depths):
        width = 64 << stage
        outputs = 4 * width if bottleneck else width
        for block in range(depth):
            stride = 2 if stage and not block else 1
            if bottleneck:
                y = net("Relu", net.conv(x, channels, width, 1))
                y = net("Relu", net.conv(y, width, width, 3, stride))
            else:
                y = net("Relu", net.conv(x, channels, width, 3, stride))
            y = net.conv(y, width, outputs, 1 if bottleneck else 3, gain=0.3)
            if channels != outputs:
                x = net.conv(x, channels, outputs, 1, stride, gain=0.7)
            x, channels = net("Relu", net("Add", y, x)), outputs
    return net.classify(x, channels)


def mobilenet_v2(net):
    def relu6(x):
        return net("Clip", x, 0.0, 6.0)

    x, channels = relu6(net.conv(net.image(), 3, 32, 3, stride=2)), 32
    stages = [(16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]
    for stage, (outputs, depth, first_stride) in enumerate(stages):
        for block in range(depth):
            wide = 6 * channels if stage else channels
            y = relu6(net.conv(x, channels, wide, 1)) if stage else x
            y = relu6(net.conv(y, wide, wide, 3, 1 if block else first_stride, groups=wide))
            y = net.conv(y, wide, outputs, 1, gain=0.6)
            x, channels = net("Add", x, y) if block else y, outputs
    return net.classify(relu6(net.conv(x, channels, 1280, 1)), 1280)


def feed_forward(net, x, width):
    return net.dense(net.gelu(net.dense(x, width, 4 * width)), 4 * width, width)


def self_attention(net, x, width, heads, penalty=None):
    def by_head(order):
        split = net("Reshape", net.dense(x, width, width), [0, 0, heads, width // heads])
        return net("Transpose", split, perm=order)

    scores = net("MatMul", by_head([0, 2, 1, 3]), by_head([0, 2, 3, 1]))
    scores = net("Div", scores, math.sqrt(width // heads))
    weights = net("Softmax", net("Add", scores, penalty) if penalty else scores, axis=-1)
    mixed = net("Transpose", net("MatMul", weights, by_head([0, 2, 1, 3])), perm=[0, 2, 1, 3])
    return net.dense(net("Reshape", mixed, [0, 0, width]), width, width)


def minilm(net, layers=6, width=384, heads=12, vocabulary=30522):
    ids, mask, types = (
        net.input(name, TensorProto.INT64, ["batch_size", "sequence_length"])
        for name in ("input_ids", "attention_mask", "token_type_ids")
    )
    length = net("Slice", net("Shape", ids), [1], [2])
    positions = net("Slice", np.arange(512)[None], [0], length, [1])
    words, kinds, places = (
        net("Gather", net.normal((rows, width), 0.05), indices)
        for rows, indices in ((vocabulary, ids), (2, types), (512, positions))
    )
    x = net.layer_norm(net("Add", net("Add", words, kinds), places), width)
    visible = net("Cast", net("Unsqueeze", mask, [1, 2]), to=TensorProto.FLOAT)
    penalty = net("Mul", net("Sub", 1.0, visible), np.finfo(np.float32).min)
    for _ in range(layers):
        x = net.layer_norm(net("Add", self_attention(net, x, width, heads, penalty), x), width)
        x = net.layer_norm(net("Add", feed_forward(net, x, width), x), width)
    return net.finish("last_hidden_state", ["batch_size", "sequence_length", width])


def whisper_encoder(net, layers=4, width=384, heads=6, bands=80, frames=3000):
    """With the sizes of Whisper-tiny."""
    x = net.input("input_features", TensorProto.FLOAT, ["batch_size", bands, frames])
    for inputs, stride in (bands, 1), (width, 2):
        weights, bias = net.normal((width, inputs, 3), inputs**-0.5), net.normal(width, 0.1)
        x = net.gelu(net("Conv", x, weights, bias, strides=[stride], pads=[1, 1]))
    x = net("Add", net("Transpose", x, perm=[0, 2, 1]), net.normal((frames // 2, width), 0.1))
    for _ in range(layers):
        x = net("Add", x, self_attention(net, net.layer_norm(x, width), width, heads))
        x = net("Add", x, feed_forward(net, net.layer_norm(x, width), width))
    net.layer_norm(x, width)
    return net.finish("last_hidden_state", ["batch_size", frames // 2, width])


ARCHITECTURES = {
    "resnet18": partial(resnet, depths=(2, 2, 2, 2), bottleneck=False),
    "resnet50": partial(resnet, depths=(3, 4, 6, 3), bottleneck=True),
    "mobilenet_v2": mobilenet_v2,
    "minilm": minilm,
    "whisper_encoder": whisper_encoder,
}


def write_model(name, folder, *, folded=True, size=224):
    """Write a model and give its path. `folded` merges batch norm; `size` is the image's side."""
    path = Path(folder) / f"{name}{'' if folded else '-batch-norm'}-{size}.onnx"
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(ARCHITECTURES[name](Network(folded, size)), path)
    return path
