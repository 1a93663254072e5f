"""Exports small seeded models from several frameworks, each with the outputs that it computes.

python make_frameworks.py pytorch    # needs torch, torchvision and onnxscript
python make_frameworks.py keras      # needs tensorflow and tf2onnx
python make_frameworks.py sklearn    # needs skl2onnx
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

FOLDER = Path(__file__).parent / "frameworks"


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def save(name, model, x, outputs):
    """Without the exporter's notes, which hold paths of the machine that it ran on."""
    graph = model.graph
    graph.ClearField("value_info")
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    FOLDER.mkdir(exist_ok=True)
    onnx.save(model, FOLDER / f"{name}.onnx")
    named = {it.name: np.asarray(array) for it, array in zip(graph.output, outputs, strict=True)}
    np.savez(FOLDER / f"{name}.npz", **{graph.input[0].name: x}, **named)


def pytorch():
    import torch
    from torch import nn
    from torchvision import ops

    class Recurrent(nn.Module):
        def __init__(self):
            super().__init__()
            self.lstm, self.gru = nn.LSTM(4, 6, bidirectional=True), nn.GRU(12, 5)

        def forward(self, x):
            return self.gru(self.lstm(x)[0])[0]

    class Detector(nn.Module):
        """The end of a two-stage detector: a threshold, suppression, and pooling of regions."""

        def __init__(self):
            super().__init__()
            self.head = nn.Conv2d(3, 5, 4, 4)

        def forward(self, x):
            cells = self.head(x).sigmoid().flatten(2)[0].T
            cells = cells[cells[:, 4] > 0.4]
            boxes = 8 * torch.cat([cells[:, :2], cells[:, :2] + cells[:, 2:4]], 1)
            boxes = boxes[ops.nms(boxes, cells[:, 4], 0.3)]
            return boxes, ops.roi_align(x, [boxes], 2, sampling_ratio=2)

    def export(name, module, x, *, dynamo):
        with tempfile.TemporaryDirectory() as folder, torch.no_grad():
            path, given = Path(folder) / "model.onnx", torch.from_numpy(x)
            torch.onnx.export(module.eval(), (given,), path, dynamo=dynamo)
            outputs = module(given)
            save(name, onnx.load(path), x, outputs if isinstance(outputs, tuple) else [outputs])

    torch.manual_seed(0)
    convolutional = nn.Sequential(
        ops.Conv2dNormActivation(3, 8, stride=2, activation_layer=nn.Hardswish),
        ops.Conv2dNormActivation(8, 8, groups=8),
        ops.SqueezeExcitation(8, 4),
        nn.MaxPool2d(2),
        nn.Upsample(scale_factor=2, mode="bilinear"),
        nn.ConvTranspose2d(8, 2, 2, 2),
    )
    for exporter, dynamo in {"dynamo": True, "script": False}.items():
        export(f"cnn-{exporter}", convolutional, normal(1, 3, 16, 16), dynamo=dynamo)
        export(f"rnn-{exporter}", Recurrent(), normal(3, 1, 4), dynamo=dynamo)
    export("detector-script", Detector(), normal(1, 3, 16, 16), dynamo=False)


def keras():
    import keras
    from keras import layers

    keras.utils.set_random_seed(0)
    networks = {
        "cnn-keras": [
            keras.Input((16, 16, 3)),
            layers.Conv2D(8, 3, strides=2, padding="same"),
            layers.BatchNormalization(),
            layers.ReLU(6),
            layers.SeparableConv2D(8, 3),
            layers.MaxPooling2D(),
            layers.GlobalAveragePooling2D(),
            layers.LayerNormalization(),
            layers.Dense(4, activation="softmax"),
        ],
        "rnn-keras": [keras.Input((3, 4)), layers.LSTM(6, return_sequences=True), layers.GRU(5)],
    }
    for name, stack in networks.items():
        model, x = keras.Sequential(stack), normal(2, *stack[0].shape[1:])
        outputs = [model(x)]
        with tempfile.TemporaryDirectory() as folder:
            model.export(path := f"{folder}/model.onnx", format="onnx")
            save(name, onnx.load(path), x, outputs)


def sklearn():
    from skl2onnx import to_onnx
    from sklearn.tree import DecisionTreeRegressor

    x = normal(8, 2)
    tree = DecisionTreeRegressor(max_depth=2, random_state=0).fit(x, x.sum(1))
    save("tree-sklearn", to_onnx(tree, x), x, [tree.predict(x)])


if __name__ == "__main__":
    for name in sys.argv[1:]:
        {"pytorch": pytorch, "keras": keras, "sklearn": sklearn}[name]()
