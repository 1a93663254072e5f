"""The time and memory of `nnapi diff`, beside those of `nnapi run` on the same model. Linux only.

python benchmarks/diff_cost.py MODEL [--dim NAME=SIZE ...] [--backend B]

Memory is the peak of the resident sets of the command and its workers together.
"""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path


def resident(pid):
    total = 0
    with suppress(OSError, IndexError):  # it may end at any moment
        total += 1024 * int(Path(f"/proc/{pid}/status").read_text().split("VmRSS:")[1].split()[0])
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            total += sum(map(resident, children.read_text().split()))
    return total


def measure(command, arguments):
    start, peak = time.perf_counter(), 0
    output = None if command == "diff" else subprocess.DEVNULL
    words = [sys.executable, "-m", "nnapi", command, *arguments]
    with subprocess.Popen(words, stdout=output) as process:
        while process.poll() is None:
            peak = max(peak, resident(process.pid))
            time.sleep(0.05)
    seconds = time.perf_counter() - start
    print(
        f"{command}: {seconds:.0f} s, {peak / 1e6:,.0f} MB, status {process.returncode}", flush=True
    )
    return peak


if __name__ == "__main__":
    arguments = sys.argv[1:] if "--backend" in sys.argv else [*sys.argv[1:], "--backend", "wasm"]
    diff, run = (measure(command, arguments) for command in ("diff", "run"))
    print(f"the diff takes {diff / run:.1f} times the memory of a run")
