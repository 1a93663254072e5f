"""The geometry of the page's plots, heat maps and graphs."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from nnapi._diff.baseline.results import Layer
from nnapi._diff.evidence import HeatMap
from nnapi._diff.outline import NodeOutline
from nnapi._diff.records import NodeRecord

WIDTH, HEIGHT = 900, 170  # of a chart's plot
BOX = 190, 44  # of a node in a graph
_PITCH = 204, 68
_DECADES = 10  # shown, up to an error as large as the tensor's values
_NOTHING = 10.0**-_DECADES
_DOT_SPACING = 3  # of dots that are closer than this, only the worst is drawn
_SHADES = 8
_MOST_BOXES = 6  # of one kind: blamed, read or reading


class Dot(NamedTuple):
    x: float
    y: float
    position: int
    name: str
    error: float
    is_marked: bool


class Chart(NamedTuple):
    line: list[tuple[float, float]]
    dots: list[Dot]


def height(error: float) -> float:
    """On a logarithmic axis that grows downwards, with no error at its foot."""
    decades = -math.log10(error) if error else _DECADES
    return round(HEIGHT * min(max(decades / _DECADES, 0), 1), 1)


TICKS = [(f"1e-{it}" if it else "≥ 1", height(10**-it)) for it in range(0, _DECADES, 2)]


def node_chart(nodes: Sequence[NodeRecord], count: int, marked: Collection[int]) -> Chart:
    points = ((it.position, it.name, it.local.scaled, it.accumulated.scaled) for it in nodes)
    return _chart(points, count, marked.__contains__)


def layer_chart(layers: Sequence[Layer], kept: Collection[str]) -> Chart:
    """Errors are the root mean square of the noise over that of the signal."""
    ordered = sorted(enumerate(layers), key=lambda it: it[1].position)
    points = [
        (n, it.label, 10 ** (-it.local / 20), 10 ** (-it.accumulated / 20))
        for n, (_, it) in enumerate(ordered)
    ]
    chart = _chart(points, len(points), lambda n: points[n][1] in kept)
    return chart._replace(dots=[it._replace(position=ordered[it.position][0]) for it in chart.dots])


def _held(before: float, level: float) -> float:
    return level if level > _NOTHING else before


def _chart(
    points: Iterable[tuple[int, str, float, float]], count: int, is_marked: Callable[[int], bool]
) -> Chart:
    """The line holds its level at a node that is exact, such as one that computes a mask."""
    dots: dict[object, Dot] = {}
    columns, levels = list[float](), list[float]()
    for position, name, local, accumulated in points:
        x = round(WIDTH * (position + 0.5) / count, 1)
        dot = Dot(x, height(local), position, name, local, is_marked(position))
        key = x // _DOT_SPACING, dot.is_marked
        dots[key] = max(dots.get(key, dot), dot, key=lambda it: it.error)
        columns.append(x)
        levels.append(accumulated)
    held = accumulate(levels, _held)
    line: dict[int, tuple[float, float]] = {}
    for x, y in zip(columns, map(height, held), strict=True):
        line[round(x)] = min(line.get(round(x), (x, y)), (x, y), key=lambda it: it[1])
    return Chart(list(line.values()), sorted(dots.values(), key=lambda it: it.is_marked))


def heat_shapes(heat_map: HeatMap) -> Iterator[tuple[str, float, str]]:
    """For each shade of cell: its class, its opacity, and a path over all such cells."""
    errors = heat_map.errors
    largest = errors.max(where=np.isfinite(errors), initial=np.finfo(float).tiny)
    shades = np.ceil(np.sqrt(np.minimum(errors, largest) / largest) * _SHADES)
    for name, chosen, least in (("right", ~heat_map.wrong, 0), ("wrong", heat_map.wrong, 0.3)):
        for shade in range(1, _SHADES + 1):
            cells = np.argwhere(chosen & (shades == shade))
            if path := "".join(f"M{column} {row}h1v1h-1z" for row, column in cells):
                yield name, round(least + (1 - least) * shade / _SHADES, 2), path


class Neighbourhood(NamedTuple):
    size: tuple[int, int]
    boxes: dict[int, tuple[float, float]]  # the top left corner of each node, by its position
    edges: list[str]  # paths


def neighbourhood(outline: Sequence[NodeOutline], centre: Sequence[int]) -> Neighbourhood:
    """Some nodes, with those that they read above them and those that read them below."""
    inner = set(centre[:_MOST_BOXES])
    above = sorted({it for position in inner for it in outline[position].sources} - inner)
    below = [n for n, it in enumerate(outline) if n not in inner and inner.intersection(it.sources)]
    shown = sorted({*inner, *above[: _MOST_BOXES // 2], *below[: _MOST_BOXES // 2]})
    depths: dict[int, int] = {}
    rows = defaultdict(list)
    for position in shown:
        sources = (depths[it] + 1 for it in outline[position].sources if it in depths)
        depths[position] = max(sources, default=0)
        rows[depths[position]].append(position)
    widest = max(map(len, rows.values()))
    boxes = {
        position: ((column + (widest - len(row)) / 2) * _PITCH[0], float(depth * _PITCH[1]))
        for depth, row in rows.items()
        for column, position in enumerate(row)
    }
    edges = [
        _edge(boxes[source], boxes[position])
        for position in shown
        for source in outline[position].sources
        if source in boxes
    ]
    size = (widest - 1) * _PITCH[0] + BOX[0], (len(rows) - 1) * _PITCH[1] + BOX[1]
    return Neighbourhood(size, boxes, edges)


def _edge(source: tuple[float, float], target: tuple[float, float]) -> str:
    """One that passes over a row bows out, to be seen beside the box that is there."""
    x, y = source[0] + BOX[0] / 2, source[1] + BOX[1]
    to_x, to_y = target[0] + BOX[0] / 2, target[1]
    bow = 0.8 * BOX[0] * (to_y - y > _PITCH[1])
    return f"M{x} {y}C{x + bow} {y + 14} {to_x + bow} {to_y - 14} {to_x} {to_y}"
