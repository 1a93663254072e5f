"""The README's chart, from the milliseconds in docs/figures/speed.json.

To put the benchmarks' output in that file, any of:

    python benchmarks/cpu.py --cases resnet50 mobilenet_v2 minilm-128 > cpu.txt
    python benchmarks/browser.py resnet18 mobilenet_v2 minilm --threads 2 > browser.txt
    python benchmarks/gpu.py --json gpu.json
    python scripts/docs/speed_chart.py --cpu cpu.txt --browser browser.txt --gpu gpu.json

The file also names each panel's machine, which you edit by hand.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from xml.sax.saxutils import escape

FIGURES = Path(__file__).parents[2] / "docs" / "figures"
DATA = FIGURES / "speed.json"

# The benchmarks' names, and the chart's.
CASES = {
    "resnet18": "ResNet-18",
    "resnet50": "ResNet-50",
    "mobilenet_v2": "MobileNetV2",
    "minilm": "MiniLM",
    "minilm-128": "MiniLM",
    "resnet50x1": "ResNet-50",
    "resnet50x32": "ResNet-50, batch 32",
    "mobilenet_v2x1": "MobileNetV2",
    "minilmx1": "MiniLM",
    "minilmx32": "MiniLM, batch 32",
}
ENGINES = {
    "nnapi": ("nnapi", "#1f6feb"),
    "onnxruntime-web": ("onnxruntime-web", "#8c959f"),
    "ort-webgpu-capture": ("ONNX Runtime WebGPU", "#8c959f"),
    "native": ("native ONNX Runtime", "#d4a72c"),
    "torch": ("PyTorch, eager float32", "#d4a72c"),
}
COLUMNS = (("cpu", "browser"), ("gpu",))
TABLE_ENGINES = {  # the columns that follow the case and its threads
    "cpu": ("nnapi", "native", "onnxruntime-web"),
    "browser": ("nnapi", "onnxruntime-web"),
}
THREADS = "2"
MARGIN, COLUMN_WIDTH, LABEL_WIDTH, LONGEST_BAR, BAR_PITCH, GAP = 16, 455, 132, 130, 15, 9


def speed_chart() -> str:
    panels, shapes, height = json.loads(DATA.read_bytes()), [], 0
    for number, names in enumerate(COLUMNS):
        y = 2 * MARGIN + GAP
        for name in names:
            drawn, y = _panel(panels[name], MARGIN + number * COLUMN_WIDTH, y)
            shapes += drawn
        height = max(height, y)
    width = MARGIN + len(COLUMNS) * COLUMN_WIDTH
    caption = "Milliseconds for one run; shorter is better. Each model's bars have their own scale."
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}"'
            f' width="{width}" font-family="sans-serif" font-size="12" fill="#1f2328">',
            f'<rect width="{width}" height="{height}" rx="6" fill="#fff"/>',
            _text(MARGIN, MARGIN + GAP, caption, 'fill="#59636e"'),
            *shapes,
            "</svg>\n",
        ]
    )


def _panel(panel: dict, x: int, y: int) -> tuple[list[str], int]:
    """Its shapes, and where the next one starts."""
    shapes = [_text(x, y + BAR_PITCH, panel["title"], 'font-weight="bold" font-size="13"')]
    y += BAR_PITCH + GAP
    for case, times in panel["ms"].items():
        shapes += [_text(x, y + 11, CASES[case]), *_bars(times, x + LABEL_WIDTH, y)]
        y += len(times) * BAR_PITCH + GAP
    return shapes, y + GAP


def _bars(times: dict[str, float], x: int, y: int) -> Iterator[str]:
    for row, engine in enumerate(it for it in ENGINES if it in times):
        (name, colour), ms, top = ENGINES[engine], times[engine], y + row * BAR_PITCH
        length = round(LONGEST_BAR * ms / max(times.values()))
        yield f'<rect x="{x}" y="{top}" width="{length}" height="13" fill="{colour}"/>'
        figure = f"{ms:.0f}" if ms >= 100 else f"{ms:.3g}"
        weight = 'font-weight="bold"' if engine == "nnapi" else 'fill="#59636e"'
        yield _text(x + length + 5, top + 11, f"{figure} {name}", weight)


def _text(x: int, y: int, text: str, attributes: str = "") -> str:
    return f'<text x="{x}" y="{y}" {attributes}>{escape(text)}</text>'


def measured(panel: str, output: str) -> dict[str, dict]:
    """Milliseconds by case and engine, from gpu.py's JSON or the others' tables."""
    if panel == "gpu":
        return {
            case: {engine: result.get("ms") for engine, result in results.items()}
            for case, results in json.loads(output).items()
            if case in CASES
        }
    rows = [row for row in map(str.split, output.splitlines()) if row[1:2] == [THREADS]]
    return {
        row[0]: dict(zip(TABLE_ENGINES[panel], map(float, row[2:]), strict=False)) for row in rows
    }


def main() -> None:
    parser = argparse.ArgumentParser(description="Record benchmarks' output, and draw the chart.")
    panels = json.loads(DATA.read_bytes())
    for name in panels:
        parser.add_argument(f"--{name}", type=Path, help=f"the output of benchmarks/{name}.py")
    for name, path in vars(parser.parse_args()).items():
        if path is None:
            continue
        found = measured(name, path.read_text("utf-8"))
        for case, times in panels[name]["ms"].items():
            for engine in times:
                if not (ms := found.get(case, {}).get(engine)):
                    parser.error(f"{path} has no time for {engine} on {case}")
                times[engine] = round(ms, 2)
    DATA.write_text(json.dumps(panels, indent=2) + "\n", "utf-8")
    (FIGURES / "speed.svg").write_text(speed_chart(), "utf-8")


if __name__ == "__main__":
    main()
