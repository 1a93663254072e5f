"""Writes the files of docs/ that follow from the code and from the benchmarks' figures.

python scripts/docs/generate.py [FOLDER]
"""

import sys
from pathlib import Path

from operators_page import operators_page
from passes_page import passes_page
from speed_chart import speed_chart

MAKERS = {
    "operators.md": operators_page,
    "passes.md": passes_page,
    "figures/speed.svg": speed_chart,
}

if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[2] / "docs"
    for name, make in MAKERS.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(make(), "utf-8", newline="\n")
