"""Joins neighbouring dispatches to a matrix-vector product, where launches take most of the time.

rms_norm(x) @ A               ->  (x * gains) @ A / rms(x)
activation(x @ A) * (x @ B)   ->  one dispatch that reads both
"""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from nnapi._compiler.view import Buffer, View
from nnapi.backends.webgpu._kernels.dispatch import Dispatch
from nnapi.backends.webgpu._limits import MAX_BINDINGS
from nnapi.backends.webgpu._shaders import shader

_UNBOUNDED = (-math.inf, math.inf)
_WEIGHTS = ("b", "scales", "zero_points")
_OF_THE_EPILOGUE = ("activation", "is_gated", "bounds", "scale", "has_addend", "addend_strides")


def join_to_vectors(dispatches: Sequence[Dispatch], outputs: Collection[Buffer]) -> list[Dispatch]:
    for join in (_with_gate, _with_norm):
        readers: defaultdict[Buffer, dict[Dispatch, None]] = defaultdict(dict)
        for dispatch in dispatches:
            for view in dispatch.inputs:
                readers[view.buffer][dispatch] = None
        replaced: dict[Dispatch, Dispatch | None] = {}
        for first in dispatches:
            if first.output.is_whole and first.output.buffer not in outputs:
                joined = {it: join(first, it) for it in readers[first.output.buffer]}
                if joined and all(joined.values()) and replaced.keys().isdisjoint([first, *joined]):
                    replaced |= joined | {first: None}
        dispatches = [kept for it in dispatches if (kept := replaced.get(it, it))]
    return list(dispatches)


def _is_float_matvec(dispatch: Dispatch) -> bool:
    variant = dispatch.shader.variant
    return dispatch.shader.name == "matvec" and not (variant["coding"] or variant["convolves"])


def _with_gate(first: Dispatch, second: Dispatch) -> Dispatch | None:
    """Where the second product has nothing but a factor, and the first's result as its gate."""
    if not (_is_float_matvec(first) and _is_float_matvec(second)):
        return None
    uses = [name for name, it in second.reads.items() if it and it.buffer is first.output.buffer]
    variant, is_unbounded = second.shader.variant, second.parameters["bounds"] == _UNBOUNDED
    is_gate = variant["is_gated"] and uses == ["addend"] and second.reads["addend"] == first.output
    is_linear = variant["activation"] == "clamp" and is_unbounded
    extras = [first.reads["addend"]]
    extras += [it.reads[name] for it in (first, second) for name in ("bias", "factors")]
    if not (is_gate and is_linear) or any(extras) or _layout(first) != _layout(second):
        return None
    variant = {**first.shader.variant, "is_gated": True, "is_pair": True}
    weights = {f"second_{name}": second.reads.get(name) for name in _WEIGHTS}
    return replace(
        first,
        shader=shader("matvec", **variant),
        output=second.output,
        reads={**first.reads, **weights},
        parameters={**first.parameters, "second_scale": second.parameters["scale"]},
        detail=", ".join(filter(None, [first.detail, "pair"])),
        operations=first.operations + second.operations,
        nodes=(*first.nodes, *second.nodes),
    )


def _layout(product: Dispatch) -> object:
    """Everything but its weights and its epilogue."""
    settings = {**product.shader.variant, **product.parameters}
    return product.reads["a"], {k: it for k, it in settings.items() if k not in _OF_THE_EPILOGUE}


def _with_norm(norm: Dispatch, product: Dispatch) -> Dispatch | None:
    if norm.shader.name != "normalize" or not _is_float_matvec(product):
        return None
    x, gains, a = norm.reads["input"], norm.reads["scale"], product.reads["a"]
    assert x
    assert a
    is_rms = not norm.shader.variant["centred"] and not norm.reads["bias"]
    is_wide = norm.shader.variant["wide"] and product.shader.variant["wide_a"]
    uses = [view for view in product.inputs if view.buffer is norm.output.buffer]
    free = set(range(MAX_BINDINGS)) - {binding.number for binding in product.shader.bindings}
    if not (is_rms and is_wide and gains and free and x.is_whole and uses == [a]):
        return None
    if not _reads_whole_rows(a, x.shape[1]):
        return None
    return replace(
        product,
        shader=shader("matvec", **product.shader.variant, gain_binding=min(free)),
        reads={**product.reads, "a": a._replace(buffer=x.buffer), "gains": gains},
        parameters={**product.parameters, "epsilon": norm.parameters["epsilon"]},
        detail=", ".join(filter(None, [product.detail, "normalized"])),
        nodes=(*norm.nodes, *product.nodes),
    )


def _reads_whole_rows(a: View, size: int) -> bool:
    starts = (a.offset, *a.normalised().strides[:3])
    return a.shape[3] == size and not any(each % size for each in starts)
