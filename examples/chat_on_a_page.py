"""Export a decoder, with a page that chats with it.

npm install
python examples/chat_on_a_page.py smollm2/model.onnx site
python -m http.server --directory site

docs/streams.md has the command that makes SmolLM2 in 4 bits.
"""

import argparse
import json
import shutil
from pathlib import Path

from tokenizing import chat_settings, home_of, require

import nnapi

PAGE = Path(__file__).parent / "web" / "chat"
PACKAGES = Path(__file__).parent.parent / "node_modules" / "@huggingface"
LIBRARIES = {"tokenizers.js": "tokenizers/dist/tokenizers.mjs", "jinja.js": "jinja/dist/index.js"}
PARTS = [16, 64]  # the most tokens that a step of a prompt takes


def write_site(model, home, folder, capacity):
    if not all((PACKAGES / path).exists() for path in LIBRARIES.values()):
        raise FileNotFoundError("the page's libraries are missing; run npm install")
    tokenizer, chat = require(home, "tokenizer.json"), chat_settings(home)
    if not chat["template"]:
        raise ValueError(f"there is no chat template in {home}")
    with nnapi.create_context("wasm") as context:
        decoder = nnapi.load_onnx(model, context)
        with decoder.stream() as stream:
            inputs = list(stream.inputs)
        new = decoder.inputs["input_ids"].shape[1]
        nnapi.export(decoder, folder / "model", {"capacity": capacity, new: PARTS})
    chat |= {"inputs": inputs, "capacity": capacity, "part": PARTS[-1]}
    (folder / "chat.json").write_text(json.dumps(chat))
    shutil.copyfile(tokenizer, folder / "tokenizer.json")
    for name, path in LIBRARIES.items():
        shutil.copyfile(PACKAGES / path, folder / name)
    shutil.copytree(PAGE, folder, dirs_exist_ok=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", help="a decoder with a key-value cache")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--capacity", type=int, default=2048, help="the most tokens in a chat")
    parser.add_argument("--tokenizer", help="its folder or repository; by default the model's")
    arguments = parser.parse_args()
    home = arguments.tokenizer or home_of(arguments.model)
    try:
        write_site(arguments.model, home, arguments.folder, arguments.capacity)
    except (OSError, TypeError, ValueError, nnapi.MLError) as error:
        parser.error(str(error))
    print(f"Now run: python -m http.server --directory {arguments.folder}")


if __name__ == "__main__":
    main()
