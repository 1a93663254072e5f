"""Classify a folder of images with Ray Data, on one machine or on a cluster.

    pip install ".[ray]"
    python examples/ray_batch.py model.onnx photos/ results/ --actors 4
    python examples/ray_batch.py model.onnx photos/ results/ --actors 4 --gpus

Every machine must be able to read the model (a shared path, or hf://OWNER/REPO/FILE) and the
folder, and to write the results. Set RAY_ADDRESS to join a running cluster.
"""

import argparse
import os
import pickle
from pathlib import Path

import numpy as np
import ray

import nnapi


class Classifier:
    """One to an actor. The model comes as a small pickle, and is compiled where it lands."""

    def __init__(self, pickled_model: bytes) -> None:
        # Ray hides other GPUs through CUDA_VISIBLE_DEVICES, which WebGPU's drivers do not read.
        if gpus := ray.get_gpu_ids():
            os.environ["NNAPI_ADAPTER"] = str(gpus[0])
        self.model = pickle.loads(pickled_model)

    def __call__(self, batch: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        classes, errors = [], []
        for result in self.model.run_batch(batch["bytes"], return_exceptions=True):
            if isinstance(result, Exception):
                classes.append(-1)
                errors.append(str(result))
            else:
                scores, *_ = result.values()
                classes.append(scores.argmax())
                errors.append("")
        return {"path": batch["path"], "class": np.array(classes), "error": np.array(errors)}


def classify(
    model: nnapi.image.ImageModel, folder: str, actors: int, gpus: bool = False
) -> ray.data.Dataset:
    """A row for each file: its `path`, and its best `class`, or -1 and an `error`."""
    return ray.data.read_binary_files(folder, include_paths=True).map_batches(
        Classifier,
        fn_constructor_args=(pickle.dumps(model),),
        batch_size=32,
        num_cpus=1,
        num_gpus=int(gpus),
        compute=ray.data.ActorPoolStrategy(min_size=1, max_size=actors),
    )


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Classify a folder of images with Ray Data.")
    parser.add_argument("model", help="an ONNX classifier that was trained on ImageNet")
    parser.add_argument("images", help="a folder, or a URL that Ray Data reads")
    parser.add_argument("results", type=Path, help="a folder for files of JSON lines")
    parser.add_argument("--actors", type=int, default=2, help="the most to run at once")
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--gpus", action="store_true", help="give each actor a GPU of its own")
    arguments = parser.parse_args(argv)
    if arguments.gpus and os.environ.get("NNAPI_ADAPTER"):
        parser.error("NNAPI_ADAPTER would put every actor on one GPU; unset it")

    context = nnapi.create_context(arguments.backend, threads=1)
    model = nnapi.image.ImageModel(
        nnapi.load_onnx(arguments.model, context),
        size=224,
        resize=256,
        mean=(0.485, 0.456, 0.406),
        std=(0.229, 0.224, 0.225),
    )
    rows = classify(model, arguments.images, arguments.actors, arguments.gpus)
    rows.write_json(str(arguments.results.resolve()))


if __name__ == "__main__":
    main()
