"""Export ResNet-18, with a page that names what is in a photo dropped on it.

python examples/classify_on_a_page.py site
python -m http.server --directory site
"""

import argparse
import json
import shutil
from pathlib import Path

from classify import build_resnet18, imagenet_labels

import nnapi

PAGE = Path(__file__).parent / "web" / "classify"


def write_site(folder):
    with nnapi.create_context("wasm") as context:
        nnapi.export(build_resnet18(context), folder / "model")
    (folder / "labels.json").write_text(json.dumps(imagenet_labels()))
    shutil.copytree(PAGE, folder, dirs_exist_ok=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    write_site(folder)
    print(f"Now run: python -m http.server --directory {folder}")


if __name__ == "__main__":
    main()
