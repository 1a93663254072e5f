"""Writes docs/figures/diff.png: the top of the diff's page for MiniLM, with one fault planted.

python scripts/docs/diff_picture.py    # needs the test dependencies and Chromium
"""

import io
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import nnapi

ROOT = Path(__file__).parents[2]
sys.path.append(str(ROOT / "tests"))
from support.browser import launched_chromium, opened  # noqa: E402
from support.planted import Plant, planted  # noqa: E402

MODEL = "hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx"
NODE = "/encoder/layer.2/output/dense/MatMul"


def wrong_last_tile(shape: tuple[int, ...]) -> tuple[str, np.ndarray]:
    factor = np.ones(shape)
    factor[..., -32:, -64:] = 0.98
    return "mul", factor


def main() -> None:
    report = nnapi.diff(MODEL, backends=[planted(Plant(NODE, wrong_last_tile))])
    with tempfile.TemporaryDirectory() as folder, launched_chromium() as browser:
        report.save_html(path := Path(folder) / "report.html")
        with opened(browser, path.as_uri(), viewport={"width": 1200, "height": 1000}) as page:
            finding = page.locator(".fault").bounding_box()
            top = {"x": 0, "y": 0, "width": 1200, "height": finding["y"] + finding["height"] + 16}
            picture = Image.open(io.BytesIO(page.screenshot(clip=top)))
    small = picture.convert("RGB").quantize(128, Image.Quantize.FASTOCTREE)
    small.save(ROOT / "docs" / "figures" / "diff.png", optimize=True)


if __name__ == "__main__":
    main()
