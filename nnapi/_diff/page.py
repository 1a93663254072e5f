"""A report as one HTML page that loads nothing. The template escapes every name."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from nnapi._diff import summary
from nnapi._diff.evidence import HeatMap
from nnapi._diff.report import DiffReport, NodeRecord
from nnapi._text import printable

_WIDTH, _HEIGHT = 900, 170  # of a chart's plot
_DECADES = 10  # shown, up to an error as large as the tensor's values
_HEAT_MAPS = 24
_SHADES = 8


class Point(NamedTuple):
    x: float
    y: float
    node: NodeRecord


def _height(error: float) -> float:
    """On a logarithmic axis that grows downwards, with no error at its foot."""
    decades = -math.log10(error) if error else _DECADES
    return round(_HEIGHT * min(max(decades / _DECADES, 0), 1), 1)


def _points(nodes: tuple[NodeRecord, ...], kind: str) -> list[Point]:
    return [
        Point(
            round(_WIDTH * (it.position + 0.5) / len(nodes), 1),
            _height(getattr(it, kind).scaled),
            it,
        )
        for it in nodes
    ]


def _shapes(heat_map: HeatMap) -> Iterable[tuple[str, float, str]]:
    """For each shade of cell: its class, its opacity, and a path over all such cells."""
    errors = heat_map.errors
    largest = errors.max(where=np.isfinite(errors), initial=np.finfo(float).tiny)
    shades = np.ceil(np.sqrt(np.minimum(errors, largest) / largest) * _SHADES)
    for name, chosen, least in (("right", ~heat_map.wrong, 0), ("wrong", heat_map.wrong, 0.3)):
        for shade in range(1, _SHADES + 1):
            cells = np.argwhere(chosen & (shades == shade))
            if path := "".join(f"M{column} {row}h1v1h-1z" for row, column in cells):
                yield name, round(least + (1 - least) * shade / _SHADES, 2), path


def render_page(report: DiffReport) -> bytes:
    environment = Environment(
        loader=PackageLoader("nnapi._diff", "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(text=printable, figure=summary.figure)
    page = environment.get_template("page.html").render(
        report=report,
        summary=summary,
        points=_points,
        shapes=_shapes,
        width=_WIDTH,
        height=_HEIGHT,
        ticks=[
            (f"1e-{decade}" if decade else "≥ 1", _height(10**-decade))
            for decade in range(0, _DECADES, 2)
        ],
        heat_maps=_HEAT_MAPS,
        blamed={
            (node.backend, node.position): fault.kind
            for fault in report.faults
            for node in fault.nodes
        },
    )
    return page.encode()
