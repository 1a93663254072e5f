"""Quantized, optimised and float16 forms of MiniLM and MobileNetV2, by ONNX Runtime's own tools.

python benchmarks/quantized.py FOLDER

Needs onnx-ir and sympy, which those tools import. A file that is already there is not made again.
"""

import argparse
import logging
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from models import write_model
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType, matmul_nbits_quantizer
from onnxruntime.transformers.onnx_model import OnnxModel
from onnxruntime.transformers.optimizer import optimize_model

logging.getLogger().setLevel(logging.WARNING)  # importing the 4-bit quantizer sets it to INFO

HUB_FILES = {"float32": "onnx/model.onnx", "int8": "onnx/model_quantized.onnx"}


def tokens(batch, length, seed=0):
    """Inputs for MiniLM. Each row after the first is padded."""
    random = np.random.default_rng(seed)
    lengths = np.linspace(length, length // 2 + 1, batch).astype(int)
    return {
        "input_ids": random.integers(1000, 30000, (batch, length)),
        "attention_mask": (np.arange(length) < lengths[:, None]).astype(np.int64),
        "token_type_ids": np.zeros((batch, length), np.int64),
    }


class Samples(quantization.CalibrationDataReader):
    def __init__(self, samples):
        self.samples = iter(samples)

    def get_next(self):
        return next(self.samples, None)


def dynamic(source, target):
    quantization.quantize_dynamic(source, target)


def static(source, target, form):
    # Calibration cannot span the attention mask's -3e38, so only the products are quantized.
    samples = Samples(tokens(2, 32, seed) for seed in range(4))
    quantization.quantize_static(
        source,
        target,
        samples,
        form,
        op_types_to_quantize=["MatMul"],
        activation_type=QuantType.QUInt8,
    )


def blocks(source, target, bits, accuracy_level=None):
    config = matmul_nbits_quantizer.DefaultWeightOnlyQuantConfig(
        block_size=32, is_symmetric=True, accuracy_level=accuracy_level, bits=bits
    )
    quantizer = matmul_nbits_quantizer.MatMulNBitsQuantizer(onnx.load(source), algo_config=config)
    quantizer.process()
    onnx.save(quantizer.model.model, target)


def optimised(source, target, float16=False):
    model = optimize_model(str(source), "bert", num_heads=12, hidden_size=384, opt_level=0)
    if float16:
        model.convert_float_to_float16(keep_io_types=True)
    model.save_model_to_file(str(target))


def float16(source, target, keep_io_types=True):
    """Without the optimiser's fusions, as the hub's `model_fp16.onnx` files are."""
    model = OnnxModel(onnx.load(source))
    model.convert_float_to_float16(keep_io_types=keep_io_types)
    model.save_model_to_file(str(target))


MAKERS = {
    "dynamic": dynamic,
    "qdq": partial(static, form=QuantFormat.QDQ),
    "qoperator": partial(static, form=QuantFormat.QOperator),
    "4bit": partial(blocks, bits=4),
    "4bit-accuracy4": partial(blocks, bits=4, accuracy_level=4),
    "8bit": partial(blocks, bits=8),
    "optimised": optimised,
    "optimised-float16": partial(optimised, float16=True),
    "float16": float16,
}
MINILM_FORMS = (*HUB_FILES, *MAKERS)
MOBILENET_FORMS = {"qdq": QuantFormat.QDQ, "qoperator": QuantFormat.QOperator}


def _made(path, make):
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(".part.onnx")
        make(unfinished)
        unfinished.rename(path)
    return path


def minilm(form, folder):
    """The path of MiniLM in one of `MINILM_FORMS`."""
    if form in HUB_FILES:
        return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", HUB_FILES[form]))
    make = partial(MAKERS[form], minilm("float32", folder))
    return _made(Path(folder) / f"minilm-{form}.onnx", make)


def mobilenet(form, folder):
    """The path of MobileNetV2 with seeded weights, in float32 or one of `MOBILENET_FORMS`."""
    if form == "float32":
        return write_model("mobilenet_v2", folder)

    def make(target):
        images = np.random.default_rng(0).standard_normal((4, 1, 3, 224, 224), np.float32)
        quantization.quantize_static(
            mobilenet("float32", folder),
            target,
            Samples({"image": image} for image in images),
            MOBILENET_FORMS[form],
            activation_type=QuantType.QUInt8,
            per_channel=True,
        )

    return _made(Path(folder) / f"mobilenet_v2-{form}.onnx", make)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder")
    folder = parser.parse_args().folder
    for name in MINILM_FORMS:
        print(minilm(name, folder))
    for name in MOBILENET_FORMS:
        print(mobilenet(name, folder))
