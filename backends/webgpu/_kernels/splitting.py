"""Halves a step whose tensors are larger than a binding may be."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from nnapi._compiler import program as steps
from nnapi._compiler.expression import load
from nnapi._compiler.program import Conv, Epilogue, Gather, Lookup, Map, MatMul, Pool, Reduce, Step
from nnapi._compiler.view import View
from nnapi._errors import NotSupportedError
from nnapi._graph.graph import Node, describe_nodes
from nnapi.backends.webgpu._kernels.weights import columns_of, is_narrow, packed_bytes
from nnapi.backends.webgpu._limits import Limits, padded


@dataclass(frozen=True, eq=False, kw_only=True)
class GatherPart(Gather):
    """Writes only the elements whose indices fall in its part of the table."""

    first_row: int


@dataclass(frozen=True, eq=False, kw_only=True)
class LookupPart(Lookup):
    """Likewise."""

    first_column: int


# A letter for each axis along which a step can be split, shared by the views that have the axis.
_GATHER_AXES = {"table": "osi", "indices": "oci", "output": "oci"}
_LOOKUP_AXES = {"indices": "c", "output": "c."}
_AXES: dict[type[Step], dict[str, str]] = {
    Gather: _GATHER_AXES,
    GatherPart: _GATHER_AXES,
    steps.Scatter: {"base": "o..", "indices": "o..", "updates": "o..", "output": "o.."},
    Reduce: {"input": "or.", "output": "o."},
    steps.Scan: {"input": "o..", "output": "o.."},
    steps.Softmax: {"input": "o.", "output": "o."},
    steps.Normalize: {"input": "o.", "output": "o."},
    Lookup: _LOOKUP_AXES,
    LookupPart: _LOOKUP_AXES,
    MatMul: {"a": "pqmk", "b": "pqkn", "factors": "n", "bias": "n"}
    | dict.fromkeys(("output", "residual", "gate"), "pqmn"),
    Conv: dict.fromkeys(("input", "output", "residual", "gate"), "oy.."),
    Pool: {"input": "oy..", "output": "oy.."},
}
_IN_EPILOGUE = ("factors", "bias", "residual", "gate")


def check_fits(step: Step, nodes: Sequence[Node], limits: Limits) -> None:
    for view in (step.output, *step.inputs):
        if padded(view.buffer.nbytes) > limits.buffer_bytes and not view.is_constant:
            reason = f"a buffer holds at most {limits.buffer_bytes:,}"
        elif not limits.can_bind(view):
            reason = f"a shader sees at most {limits.binding_bytes:,} and the work cannot be split"
        else:
            continue
        raise NotSupportedError(
            f"{describe_nodes(nodes)} needs a tensor of {view.buffer.nbytes:,} bytes, "
            f"but on this GPU {reason}"
        )


def can_split(step: Step, limits: Limits) -> bool:
    """Whether a step that the compiler could do without either fits, or splits as plainly."""
    if isinstance(step, MatMul):
        # Only a float32 product with no gate can be split along its inner dimension.
        floats = [step.a] if is_narrow(step.b) else [step.a, step.b]
        return all(
            limits.can_bind(view) or _AXES[MatMul][name][_longest_axis(view)] != "k"
            for name, view in zip("ab", floats, strict=False)
            if isinstance(view, View)
        )
    if isinstance(step, Conv):
        return packed_bytes(step.filter) <= limits.binding_bytes
    if isinstance(step, Lookup) and not is_narrow(step.table):  # a Gather can split such a table
        return packed_bytes(step.table) <= limits.binding_bytes
    has_axes = isinstance(step, Map) or type(step) in _AXES
    return has_axes or all(map(limits.can_bind, (step.output, *step.inputs)))


def split_to_fit(step: Step, limits: Limits) -> list[Step]:
    """Smaller steps that do its work; or none, if it fits already or splitting would not help."""
    if isinstance(step, Map):
        return _split_map(step, limits)
    # Narrow weights are packed after any split, so only their size matters.
    weights = (
        step.b if isinstance(step, MatMul) else step.table if isinstance(step, Lookup) else None
    )
    narrow = weights if weights and is_narrow(weights) else None
    if narrow and packed_bytes(narrow) > limits.binding_bytes and narrow.shape[-1] > 1:
        return [_columns(step, kept) for kept in _ranges(narrow.shape[-1])]
    for name, letters in _AXES.get(type(step), {}).items():
        view = _view(step, name)
        if view is not None and view is not narrow and not limits.can_bind(view):
            axis = _longest_axis(view)
            letter, size = letters[axis], view.shape[axis]
            if letter == "y":
                size = step.output.shape[axis]
            return [] if letter == "." or size == 1 else _halves(step, letter, size, limits)
    return []


def _longest_axis(view: View) -> int:
    return max(range(view.rank), key=lambda axis: (view.shape[axis] - 1) * abs(view.strides[axis]))


def _ranges(size: int) -> tuple[range, range]:
    """Cut at a whole quad where possible, so that both halves stay aligned."""
    middle = size // 8 * 4 or size // 2
    return range(middle), range(middle, size)


def _split_map(step: Map, limits: Limits) -> list[Step]:
    views = (step.output, *step.inputs)
    oversized = next((view for view in views if not limits.can_bind(view)), None)
    if oversized is None:
        return []
    axis = _longest_axis(oversized)

    def part(kept: range) -> Map:
        def cut(view: View) -> View:
            return view.slice(axis, kept.start, len(kept))

        return Map(output=cut(step.output), expression=step.expression.with_views(cut))

    return [part(kept) for kept in _ranges(oversized.shape[axis])]


def _halves(step: Any, letter: str, size: int, limits: Limits) -> list[Step]:
    if letter == "r":
        return _reduce_halves(step, limits)
    if letter == "n":
        return [_columns(step, kept) for kept in _ranges(size)]
    if letter == "k" and (is_narrow(step.b) or step.epilogue.gate):
        return []
    if letter == "y":
        return [_output_rows(step, kept) for kept in _ranges(size)]
    first, second = (_cut(step, letter, kept) for kept in _ranges(size))
    if letter == "s":
        start = step.first_row if isinstance(step, GatherPart) else 0
        return [_gather_part(first, start), _gather_part(second, start + first.table.shape[1])]
    if letter == "k":
        # The second half adds the first's result as its residual.
        partial = View.new("float32", step.output.shape)
        epilogue: Epilogue = step.epilogue
        return [
            replace(first, output=partial, epilogue=replace(epilogue, activation="none")),
            replace(second, epilogue=replace(epilogue, bias=None, residual=partial)),
        ]
    return [first, second]


def _reduce_halves(step: Reduce, limits: Limits) -> list[Step]:
    """Reduce each half of the only row, and then the two results."""
    _, size, inner = step.input.shape
    both = View.new(step.input.data_type, (1, 2, inner))
    if step.kind.startswith("arg") or not limits.can_bind(both):
        return []
    kind = "sum" if step.kind == "mean" else step.kind
    halves: list[Step] = [
        Reduce(
            kind=kind, input=step.input.slice(1, kept.start, len(kept)), output=both.select(1, i)
        )
        for i, kept in enumerate(_ranges(size))
    ]
    if step.kind != "mean":
        return [*halves, replace(step, input=both)]
    mean = (load(both.select(1, 0)) + load(both.select(1, 1))) / size
    return [*halves, Map(output=step.output, expression=mean)]


def _columns(step: Any, kept: range) -> Step:
    if isinstance(step, MatMul):
        part: Step = replace(_cut(step, "n", kept), b=columns_of(step.b, kept))
        return part
    return LookupPart(
        table=columns_of(step.table, kept),
        indices=step.indices,
        output=step.output,
        first_column=kept.start + (step.first_column if isinstance(step, LookupPart) else 0),
    )


def _gather_part(step: Gather, first_row: int) -> GatherPart:
    return GatherPart(
        table=step.table, indices=step.indices, output=step.output, first_row=first_row
    )


def _output_rows(step: Conv | Pool, kept: range) -> Step:
    """The step for some rows of its output, reading only the input rows that those need."""
    stride, padding = step.strides[0], step.padding[0]
    taps = step.window[0] if isinstance(step, Pool) else step.filter.shape[0]
    reach = (taps - 1) * step.dilations[0]
    is_transposed = isinstance(step, Conv) and step.transposed
    if is_transposed:
        first, last = (kept[0] + padding - reach) // stride, (kept[-1] + padding) // stride
    else:
        first, last = kept[0] * stride - padding, kept[-1] * stride - padding + reach
    first, last = (min(max(row, 0), step.input.shape[1] - 1) for row in (first, last))
    padding += kept[0] - first * stride if is_transposed else first - kept[0] * stride
    return replace(  # type: ignore[no-any-return]
        _cut(step, "y", kept),
        input=step.input.slice(1, first, last - first + 1),
        padding=(padding, step.padding[1]),
    )


def _view(step: Any, name: str) -> View | None:
    field = getattr(step.epilogue if name in _IN_EPILOGUE else step, name)
    return field if isinstance(field, View) else None


def _cut(step: Any, letter: str, kept: range) -> Any:
    cut = {
        name: view.slice(letters.index(letter), kept.start, len(kept))
        for name, letters in _AXES[type(step)].items()
        if letter in letters and (view := _view(step, name)) is not None
    }
    if in_epilogue := {name: cut.pop(name) for name in _IN_EPILOGUE if name in cut}:
        return replace(step, **cut, epilogue=replace(step.epilogue, **in_epilogue))
    return replace(step, **cut)
