"""Puts an export together. backends/browser/runtime/manifest.js describes what model.js holds."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import jinja2

from nnapi._api.backend_choice import create_context
from nnapi._errors import NotSupportedError
from nnapi._export.folder import drafting
from nnapi._export.formats import Format
from nnapi._export.reference import write_reference
from nnapi._export.runtime import write_runtime
from nnapi._export.sizes import Size
from nnapi._export.streams import Streaming, stored
from nnapi._export.weights import Weights
from nnapi._graph.graph import Graph
from nnapi._onnx.translator import StaticGraph
from nnapi._util.text import printable, strict_json
from nnapi.backends.browser._wire import Json

FORMAT = 1

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("nnapi._export"),
    autoescape=jinja2.select_autoescape(["html"]),
    trim_blocks=True,
    keep_trailing_newline=True,
)


class Summary(NamedTuple):
    sizes: Sequence[Size]
    weight_bytes: int
    refusals: dict[str, str]  # why the export has no plans for a backend


def write_export(
    name: str, sizes: Sequence[Size], folder: Path, kind: Format, stream: Streaming | None
) -> Summary:
    with drafting(folder) as draft:
        weights = Weights()
        graphs = [*(size.static.graph for size in sizes), *(stream.graphs if stream else ())]
        plans, refusals = _plan(graphs, kind, weights)
        blocks, constants = weights.write(draft)
        extras = kind.write_extras(draft, plans)

        def store_plans(backend: str) -> Json:
            text = strict_json({"plans": plans[backend], "constants": constants})
            return {"plans": draft.store(f"{backend}-plans.bin", text.encode(), deflate=True)}

        manifest = {
            "format": FORMAT,
            "sizes": [_describe_size(size.static) for size in sizes],
            "backends": {
                backend: store_plans(backend)
                if backend in plans
                else {"refusal": refusals[backend]}
                for backend in kind.planners
            },
            "weights": blocks,
            **({"stream": stream.described} if stream else {}),
            **extras,
        }
        with create_context("onnxruntime") as context:
            references = [write_reference(draft, size, context) for size in sizes]
        fields = {
            "name": printable(name),
            "runtime": write_runtime(draft),
            "manifest": _with_resolved_urls(strict_json(manifest)),
            "graphs": extras.get("graphs"),
            "size": sizes[0].static,
            "backends": list(kind.planners)[::-1],  # the surest first
            "references": references,
        }
        draft.write("package.json", b'{ "type": "module" }\n')  # for Node.js
        for template in ("model.d.ts.jinja", "model.js.jinja", "index.html"):
            text = _TEMPLATES.get_template(template).render(fields)
            draft.write(template.removesuffix(".jinja"), text.encode())
    weight_bytes = sum(piece["bytes"] for block in blocks for piece in block["pieces"])
    return Summary(sizes, weight_bytes, refusals)


def _plan(
    graphs: Sequence[Graph], kind: Format, weights: Weights
) -> tuple[dict[str, list[Json]], dict[str, str]]:
    """Each backend's plans, or its reason for having none. At least one must have them."""
    plans, refusals = {}, {}
    for backend, planner in kind.planners.items():
        try:
            plans[backend] = [planner(graph, weights.identify) for graph in graphs]
        except NotSupportedError as reason:
            refusals[backend] = str(reason)
    if not plans:
        raise NotSupportedError("\n".join(f"{it}: {reason}" for it, reason in refusals.items()))
    return plans, refusals


def _describe_size(static: StaticGraph) -> Json:
    inputs, outputs = (
        [{"name": name, "shape": shape, "dataType": kind} for name, (shape, kind) in it.items()]
        for it in (static.inputs, static.outputs)
    )
    return {
        "inputs": inputs,
        "outputs": outputs,
        "fed": [stored(name, value) for name, value in static.graph.inputs.items()],
        "computed": [stored(name, value) for name, value in static.graph.outputs.items()],
        "bounds": [bound.described() for bound in static.bounds],
    }


def _with_resolved_urls(manifest: str) -> str:
    """Bundlers find a module's files by this form. No name matches, as its quotes are escaped."""
    return re.sub(r'"url": "([\w./-]+)"', r'"url": new URL("./\1", import.meta.url).href', manifest)
