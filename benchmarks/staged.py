"""Voices and detectors on WASM beside native ONNX Runtime, over a series of different inputs.

    python benchmarks/staged.py [--detectors FOLDER] [MODEL ...]

`export_detectors.py` writes that folder. No input is used twice. The first ones warm the model up;
the later ones are timed with every build that they cause.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from PIL import Image

import nnapi

KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"
ON_THE_HUB = {
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
    "kokoro": (KOKORO, "onnx/model.onnx"),
    "kokoro-quantized": (KOKORO, "onnx/model_quantized.onnx"),
}
DETECTORS = ("ssdlite", "faster_rcnn")


def piper_inputs(random, lengths=(30, 100)):
    """Phonemes with a blank after each. With no noise, both engines make the same sound."""
    ids = np.zeros((1, 2 * random.integers(*lengths) + 1), np.int64)
    ids[0, ::2] = [1, *random.integers(14, 39, ids.size // 2 - 1), 2]
    return {"input": ids, "input_lengths": np.int64([ids.size]), "scales": np.float32([0, 1, 0])}


def kokoro_inputs(random, lengths=(15, 40)):
    ids = np.int64([[0, *random.integers(43, 69, random.integers(*lengths)), 0]])
    return {"input_ids": ids, "style": np.zeros((1, 256), np.float32), "speed": np.float32([1])}


def detector_inputs(random):
    coarse = map(Image.fromarray, random.random((3, 12, 12), np.float32))
    return {"image": np.float32([[it.resize((320, 320), Image.BILINEAR) for it in coarse]])}


def inputs_for(name, random):
    return {"piper": piper_inputs, "kokoro": kokoro_inputs}.get(
        name.split("-")[0], detector_inputs
    )(random)


def seconds(work, *arguments):
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def compare(name, path, arguments):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = arguments.threads, 3
    options.add_session_config_entry("session.force_spinning_stop", "1")  # while the other runs
    session, random = onnxruntime.InferenceSession(path, options), np.random.default_rng(0)
    with nnapi.create_context("wasm", threads=arguments.threads) as context:
        model = nnapi.load_onnx(path, context)
        rows = []
        for _ in range(arguments.warm_up + arguments.runs):
            inputs, before = inputs_for(name, random), model._runner.build_seconds
            times = seconds(model.run, inputs), seconds(session.run, None, inputs)
            rows.append((*times, model._runner.build_seconds - before))
    ours, theirs, building = np.mean(rows[arguments.warm_up :], axis=0) * 1e3
    whole = np.sum(rows, axis=0)
    cells = ours, building, theirs, ours / theirs, whole[0] / whole[1], rows[0][0] * 1e3
    print(f"{name:18}", *(f"{it:12.2f}" for it in cells), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", help=", ".join([*ON_THE_HUB, *DETECTORS]))
    parser.add_argument("--detectors", type=Path, metavar="FOLDER")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--warm-up", type=int, default=10)
    parser.add_argument("--runs", type=int, default=20)
    arguments = parser.parse_args()
    names = arguments.models or [*ON_THE_HUB, *(DETECTORS if arguments.detectors else ())]
    if not set(names) <= {*ON_THE_HUB, *(DETECTORS if arguments.detectors else ())}:
        parser.error("name models from the list, and give --detectors for a detector")
    headers = ("nnapi ms", "of it builds", "native ms", "ratio", "with warm-up", "first run ms")
    print(f"{'':18}", *(f"{it:>12}" for it in headers))
    for name in names:
        path = (
            hf_hub_download(*ON_THE_HUB[name])
            if name in ON_THE_HUB
            else arguments.detectors / f"{name}.onnx"
        )
        compare(name, path, arguments)


if __name__ == "__main__":
    main()
