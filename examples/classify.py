"""Name what is in a photo with ResNet-18, built node by node, on every backend.

python examples/classify.py PHOTO
"""

import argparse
import json
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.numpy import load_file

import nnapi

SIZE, CROP = 224, 0.95
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def build_resnet18(context):
    weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    builder = nnapi.MLGraphBuilder(context)

    def weight(name):
        return builder.constant(weights[name])

    def conv_and_norm(x, conv, norm, stride=1):
        kernel = weight(f"{conv}.weight")
        padding = [kernel.shape[-1] // 2] * 4
        x = builder.conv2d(x, kernel, padding=padding, strides=[stride] * 2, label=conv)
        mean, variance, scale, bias = (
            weight(f"{norm}.{part}") for part in ("running_mean", "running_var", "weight", "bias")
        )
        return builder.batch_normalization(x, mean, variance, scale=scale, bias=bias, label=norm)

    def block(x, name, stride):
        y = builder.relu(conv_and_norm(x, f"{name}.conv1", f"{name}.bn1", stride))
        y = conv_and_norm(y, f"{name}.conv2", f"{name}.bn2")
        if stride > 1:
            x = conv_and_norm(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return builder.relu(y + x)

    x = builder.input("image", [1, 3, SIZE, SIZE], "float32")
    x = builder.relu(conv_and_norm(x, "conv1", "bn1", stride=2))
    x = builder.max_pool2d(x, window_dimensions=[3, 3], padding=[1] * 4, strides=[2, 2])
    for stage in range(1, 5):
        x = block(x, f"layer{stage}.0", stride=1 if stage == 1 else 2)
        x = block(x, f"layer{stage}.1", stride=1)
    features = builder.reduce_mean(x, axes=[2, 3])
    logits = builder.gemm(features, weight("fc.weight"), c=weight("fc.bias"), b_transpose=True)
    return builder.build({"logits": logits})


def prepare(photo):
    """Resize the shorter side, cut out the centre and normalise, as the model was evaluated."""
    picture = Image.fromarray(nnapi.image.decode(photo))
    scale = int(SIZE / CROP) / min(picture.size)
    width, height = (round(side * scale) for side in picture.size)
    left, top = (width - SIZE) // 2, (height - SIZE) // 2
    resized = np.asarray(picture.resize((width, height), Image.Resampling.BICUBIC))
    pixels = (resized[top : top + SIZE, left : left + SIZE] / 255 - MEAN) / DEVIATION
    return pixels.transpose(2, 0, 1)[None].astype(np.float32)


def imagenet_labels():
    config = json.loads(Path(hf_hub_download("microsoft/resnet-50", "config.json")).read_bytes())
    return [config["id2label"][str(index)] for index in range(1000)]


def top_five(context, image):
    logits = context.compute(build_resnet18(context), {"image": image})["logits"][0]
    odds = np.exp(logits - logits.max())
    labels = imagenet_labels()
    return [(labels[index], odds[index] / odds.sum()) for index in np.argsort(-logits)[:5]]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photo")
    try:
        image = prepare(parser.parse_args().photo)
    except (OSError, nnapi.MLError) as error:
        parser.error(str(error))
    for backend in ("onnxruntime", "wasm", "webgpu"):
        try:
            context = nnapi.create_context(backend)
        except nnapi.NotSupportedError as reason:
            print(f"{backend} is unavailable: {reason}")
            continue
        with context:
            print(f"{backend}: {context.info['description']}")
            for label, probability in top_five(context, image):
                print(f"  {probability:6.1%}  {label}")


if __name__ == "__main__":
    main()
