"""Batch decoding beside a plain Pillow loop, and peak memory as a folder grows.

    python benchmarks/images.py [--files 1000] [--memory-files 1000 10000]

It needs scikit-image for its photos. Memory is that of the whole `nnapi run --images` process,
with a model so small that the pipeline is what is measured.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import skimage.data
from PIL import Image

import nnapi

PHOTOS = ("astronaut", "chelsea", "coffee", "rocket")
# name: width, height, and how many of `--files` to decode
SIZES = {"ImageNet": (500, 375, 1), "12 megapixels": (4000, 3000, 1 / 50)}

# A child starts with the peak of its parent, so a small process has to stand in between.
PEAK_OF_COMMAND = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def write_folder(folder: Path, count: int, width: int, height: int) -> list[Path]:
    folder.mkdir()
    paths = [folder / f"{index:06}.jpg" for index in range(count)]
    for index, path in enumerate(paths):
        if index < len(PHOTOS):
            photo = Image.fromarray(getattr(skimage.data, PHOTOS[index])())
            photo.resize((width, height)).save(path, quality=90)
        else:
            os.link(paths[index % len(PHOTOS)], path)
    return paths


def pillow_loop(paths: list[Path]) -> None:
    for path in paths:
        with Image.open(path) as image:
            np.asarray(image.convert("RGB"))


def decode_batch(paths: list[Path]) -> None:
    for _ in nnapi.image.decode_batch(paths):
        pass


def images_per_second(paths: list[Path], rounds: int) -> list[float]:
    """Medians for Pillow and for nnapi, which take turns after a round to warm up."""
    times: dict[object, list[float]] = {pillow_loop: [], decode_batch: []}
    for _ in range(rounds + 1):
        for decode in (pillow_loop, decode_batch):
            start = time.perf_counter()
            decode(paths)
            times[decode].append(time.perf_counter() - start)
    return [len(paths) / statistics.median(seconds[1:]) for seconds in times.values()]


def write_small_model(path: Path) -> None:
    builder = nnapi.MLGraphBuilder(nnapi.create_context("onnxruntime"))
    means = builder.reduce_mean(builder.input("image", [1, 3, 224, 224]), axes=[2, 3])
    builder.build({"scores": means}).save_onnx(path)


def peak_mebibytes(model: Path, images: Path, backend: str) -> float:
    command = ["-m", "nnapi", "run", model, "--images", images, "--backend", backend, "--top", "1"]
    command += ["--output", images.with_suffix(".jsonl")]
    peak = subprocess.check_output(
        [sys.executable, "-c", PEAK_OF_COMMAND, sys.executable, *command]
    )
    return int(peak) / (2**20 if sys.platform == "darwin" else 2**10)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--files", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--memory-files", type=int, nargs="*", default=[1000, 10_000])
    parser.add_argument("--backend", default="wasm", help="for the runs that measure memory")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        print("| JPEG | Pillow loop, images/s | decode_batch, images/s | Ratio |")
        print("| --- | --- | --- | --- |")
        for name, (width, height, share) in SIZES.items():
            count = max(1, round(arguments.files * share))
            paths = write_folder(Path(scratch, name), count, width, height)
            theirs, ours = images_per_second(paths, arguments.rounds)
            print(f"| {width} x {height} | {theirs:.1f} | {ours:.1f} | {ours / theirs:.2f} |")

        print("\n| Files | Peak memory, MiB |\n| --- | --- |")
        model = Path(scratch, "model.onnx")
        write_small_model(model)
        for count in arguments.memory_files:
            folder = Path(scratch, str(count))
            write_folder(folder, count, *SIZES["ImageNet"][:2])
            print(f"| {count:,} | {peak_mebibytes(model, folder, arguments.backend):.1f} |")


if __name__ == "__main__":
    main()
