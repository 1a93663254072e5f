"""An export on WASM beside onnxruntime-web, in one Chromium, on the same ONNX files.

python benchmarks/browser.py [CASE|FILE.onnx ...] [--profile]

Needs `npm install` at the root. Pages are isolated, start with empty caches, and are served from
this machine with no compression. Outputs are checked first. The engines then take turns, and ratios
are taken within each round, so that the machine's slow spells cancel.
"""

import argparse
import statistics
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from models import write_model
from unwatched_chromium import launched_chromium, opened

import nnapi
from nnapi._cli.terminal import print_table
from nnapi._onnx.sample_inputs import complete_inputs
from nnapi._onnx.signature import symbolic_sizes

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "tests"))
from support.browser import in_page, serving  # noqa: E402

ENGINES = OURS, PEER = "nnapi", "onnxruntime-web"
PEER_FILES = HERE.parent / "node_modules" / PEER / "dist"
SETTLE_SECONDS = 0.15  # for the last engine's threads to stop spinning
OPENING_SECONDS = 2  # for the browser to finish drawing a new window of its own
RUNS_A_TURN = 3

CASES = {
    "resnet18": partial(write_model, "resnet18"),
    "resnet50": partial(write_model, "resnet50"),
    "mobilenet_v2": partial(write_model, "mobilenet_v2"),
    "minilm": lambda _: hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
}


def write_site(case, site):
    """Both engines' files, and seeded inputs: a batch of 1, and 128 tokens."""
    path = Path(CASES[case](site) if case in CASES else case).absolute()
    with nnapi.create_context("wasm") as context:
        model = nnapi.load_onnx(path, context)
        inputs = complete_inputs(model, {}, {})
        dims = symbolic_sizes(model.inputs, {name: it.shape for name, it in inputs.items()})
        nnapi.export(model, site / "export", dims)
    links = {"model.onnx": path, "peer": PEER_FILES, "browser.js": HERE / "browser.js"}
    for name, target in links.items():
        (site / name).symlink_to(target)
    return inputs


def call(page, function, *values):
    body = "return (await import('./browser.js'))[name](...values)"
    return in_page(page, body, name=function, values=values)


def start(stack, browser, site, engine, inputs, threads):
    server = stack.enter_context(serving(site))
    page = stack.enter_context(opened(browser, f"{server.url}/blank.html"))
    time.sleep(OPENING_SECONDS)
    result = call(page, "start", engine, inputs, threads)
    assert result["threads"] == threads, f"{engine} runs on {result['threads']} threads"
    fetched = sum(size for path, size in server.fetched.items() if path != "/browser.js")
    return {**result, "page": page, "bytes": fetched}


def turn(page):
    time.sleep(SETTLE_SECONDS)
    return statistics.median(call(page, "time", RUNS_A_TURN))


def measure(browser, site, inputs, threads, arguments):
    firsts = []
    for number in range(arguments.starts):
        with ExitStack() as stack:
            started = {it: start(stack, browser, site, it, inputs, threads) for it in ENGINES}
            firsts.append([started[it]["first"] for it in ENGINES])
            ours, theirs = (started[it]["output"].astype(np.float64) for it in ENGINES)
            error = np.abs(ours - theirs).max() / np.abs(theirs).max()
            assert error <= arguments.tolerance, f"the outputs differ by {error:.1e}"
            if number == arguments.starts - 1:
                pages = [started[it]["page"] for it in ENGINES]
                _warm_up, *runs = [list(map(turn, pages)) for _ in range(arguments.rounds + 1)]
                if arguments.profile:
                    print(f"loaded in {started[OURS]['loading']:.0f} ms on {threads} threads")
                    print_profile(call(pages[0], "profile"))
    return compared(runs), compared(firsts), [started[it]["bytes"] for it in ENGINES]


def compared(pairs):
    """Our median, the peer's, and the median of the peer's time over ours."""
    pairs = np.array(pairs)
    return (*np.median(pairs, axis=0), np.median(pairs[:, 1] / pairs[:, 0]))


def print_profile(steps):
    counts, seconds, flops = Counter(), Counter(), Counter()
    for step in steps:
        counts[step["kernel"]] += 1
        seconds[step["kernel"]] += step["seconds"]
        flops[step["kernel"]] += step["flops"]
    print_table(
        ["kernel", ">steps", ">ms", ">share", ">GFLOP/s"],
        [
            [
                kernel,
                counts[kernel],
                f"{spent * 1e3:.2f}",
                f"{spent / seconds.total():.1%}",
                f"{flops[kernel] / spent / 1e9:.1f}" if flops[kernel] and spent else "",
            ]
            for kernel, spent in seconds.most_common()
        ],
    )
    print()


def report(results):
    print_table(
        [
            *("model", ">threads", ">run ms", ">peer", ">speed-up"),
            *(">first result ms", ">peer", ">speed-up", ">fetched MB", ">peer"),
        ],
        [
            [
                *(Path(case).stem, threads, f"{run[0]:.1f}", f"{run[1]:.1f}", f"{run[2]:.2f}"),
                *(f"{first[0]:.0f}", f"{first[1]:.0f}", f"{first[2]:.2f}"),
                *(f"{nbytes / 1e6:.2f}" for nbytes in fetched),
            ]
            for (case, threads), (run, first, fetched) in results.items()
        ],
    )
    for wanted in dict.fromkeys(threads for _, threads in results):
        chosen = [it for (_, threads), it in results.items() if threads == wanted]
        run, first = (statistics.geometric_mean(it[part][2] for it in chosen) for part in (0, 1))
        print(f"geometric mean, threads={wanted}: runs {run:.2f}x, first result {first:.2f}x")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", default=list(CASES), help=f"of {', '.join(CASES)}")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--starts", type=int, default=3, help="first results to time")
    parser.add_argument("--tolerance", type=float, default=1e-4, help="raise it for narrow files")
    parser.add_argument("--profile", action="store_true", help="print nnapi's time by kernel")
    arguments = parser.parse_args()
    if not PEER_FILES.exists():
        parser.error(f"{PEER} is missing; run npm install")
    results = {}
    with launched_chromium() as browser:
        print(f"Chromium {browser.version}")
        for case in arguments.cases:
            with tempfile.TemporaryDirectory() as folder:
                inputs = write_site(case, site := Path(folder))
                if arguments.profile:
                    print(case)
                for threads in arguments.threads:
                    results[case, threads] = measure(browser, site, inputs, threads, arguments)
    report(results)


if __name__ == "__main__":
    main()
