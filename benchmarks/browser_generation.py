"""A decoder's export on WASM beside onnxruntime-web, in one Chromium, on the same ONNX file.

python benchmarks/browser_generation.py MODEL.onnx

Pages are as in browser.py. Both engines get the same seeded tokens, and their last logits are
compared at each turn. onnxruntime-web's cache is passed by hand. The time to the first token runs
from the first import to the end of the first prompt. docs/streams.md says how to make the file.
"""

import argparse
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import onnx
from browser import ENGINES, HERE, PEER, PEER_FILES, SETTLE_SECONDS, call, compared, start
from generation import Interface
from onnx.external_data_helper import ExternalDataInfo
from unwatched_chromium import launched_chromium

import nnapi
from nnapi._cli.terminal import print_table
from nnapi._onnx.generation import PROMPT, TOKENS

WARM_UP_TOKENS = 2


def write_site(path, site, tokens):
    """Both engines' files. It gives what the page needs to know of the decoder."""
    with nnapi.create_context("wasm") as context:
        model = nnapi.load_onnx(path, context)
        new = model.inputs["input_ids"].shape[1]
        nnapi.export(model, site / "export", {"capacity": PROMPT + tokens, new: PROMPT})
        interface = Interface(path, context)
    weights = onnx.load(path, load_external_data=False).graph.initializer
    files = sorted({ExternalDataInfo(it).location for it in weights} - {""})
    links = {"model.onnx": path, "peer": PEER_FILES, "browser.js": HERE / "browser_generation.js"}
    for name, target in (links | {it: path.parent / it for it in files}).items():
        (site / name).symlink_to(target)
    steps = list(interface.steps([PROMPT, *[1] * tokens]))
    return {"steps": steps, "carry": interface.carry, "empty": interface.empty, "files": files}


def checked(results, tolerance):
    ours, theirs = (it["logits"].astype(np.float64) for it in results)
    error = np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)
    assert error <= tolerance, f"the logits differ by {error:.1e}"
    return error


def turn(page, tokens):
    time.sleep(SETTLE_SECONDS)
    return call(page, "generate", tokens)


def measure(browser, site, decoder, threads, arguments):
    """The rows of the table for that many threads."""
    tokens = arguments.tokens
    with ExitStack() as stack:
        started = [start(stack, browser, site, it, decoder, threads) for it in ENGINES]
        errors, rounds = [checked(started, arguments.tolerance)], []
        for count in (min(WARM_UP_TOKENS, tokens), *[tokens] * arguments.rounds):
            rounds.append([turn(it["page"], count) for it in started])
            errors.append(checked(rounds[-1], arguments.tolerance))
    print(f"threads={threads}: the logits differ by at most {max(errors):.1e}", flush=True)
    ours, theirs, ratio = compared([[it["first"] for it in started]])
    rows = [("first token, s", ours / 1e3, theirs / 1e3, ratio)]
    for part, count in (("prompt", PROMPT), ("decoding", tokens)):
        ours, theirs, ratio = compared([[it[part] for it in pair] for pair in rounds[1:]])
        rows.append((f"{part}, tokens/s", count * 1e3 / ours, count * 1e3 / theirs, ratio))
    return [[threads, name, *(f"{it:.2f}" for it in cells)] for name, *cells in rows]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", type=Path)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--tokens", type=int, default=TOKENS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--tolerance", type=float, default=1e-4, help="raise it for quantized activations"
    )
    arguments = parser.parse_args()
    if not PEER_FILES.exists():
        parser.error(f"{PEER} is missing; run npm install")
    rows = []
    with launched_chromium() as browser, tempfile.TemporaryDirectory() as folder:
        print(f"Chromium {browser.version}")
        decoder = write_site(arguments.model.absolute(), site := Path(folder), arguments.tokens)
        for threads in arguments.threads:
            rows += measure(browser, site, decoder, threads, arguments)
    print_table([">threads", "", *(f">{it}" for it in ENGINES), ">speed-up"], rows)


if __name__ == "__main__":
    main()
