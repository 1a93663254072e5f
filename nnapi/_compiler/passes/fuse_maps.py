"""Merges a map into the map that reads it, so that what lay between never reaches memory."""

from nnapi._compiler.dataflow import Dataflow
from nnapi._compiler.expression import Expression, load, narrow
from nnapi._compiler.patterns.matching import loaded
from nnapi._compiler.program import MAX_MAP_INPUTS, MAX_MAP_INSTRUCTIONS, Map
from nnapi._compiler.view import View, reindex


def fuse_maps(flow: Dataflow) -> None:
    # Backwards, so that both sides of a diamond have joined before their source is looked at.
    for step in flow.steps(backwards=True):
        if isinstance(step, Map) and (found := flow.sole_reader(step)):
            reader, read = found
            if merged := _merged(step, reader, read):
                flow.replace(reader, merged)
        elif isinstance(step, Map) and _only_rounds(step) and flow.is_private(step.output):
            _repeat_in_reader(flow, step)


def _only_rounds(step: Map) -> bool:
    return loaded(step.expression) is not None and step.inputs[0].data_type == "float32"


def _repeat_in_reader(flow: Dataflow, step: Map) -> None:
    """For a map that reads the result in several ways, as a rotary embedding does."""
    (reader,) = flow.readers(step.output)
    if not isinstance(reader, Map) or flow.producer(step.output) is not step:
        return
    reads = [view for view in reader.inputs if view.buffer is step.output.buffer]
    if not all(view.size == step.output.size for view in reads):
        return
    sources = {view: _expanded(flow, view) for view in reads}
    if all(sources.values()):
        expression = reader.expression.replace_loads(lambda it: sources.get(it) or load(it))
        merged = Map(output=reader.output, expression=expression)
        if len(merged.instructions) <= MAX_MAP_INSTRUCTIONS:
            flow.replace(reader, merged)


def _expanded(flow: Dataflow, view: View) -> Expression | None:
    """As `flow.expand`, for a view that may run backwards along some axes."""

    def flipped(each: View) -> View:
        for axis, (size, stride) in enumerate(zip(view.shape, view.strides, strict=True)):
            each = each.slice(axis, size - 1, size, -1) if stride < 0 else each
        return each

    forwards = flow.expand(flipped(view))
    return forwards and forwards.with_views(flipped)


def _merged(producer: Map, reader: Map, read: View) -> Map | None:
    """One map over the reader's indices or, if a reshape forbids that, over the producer's."""
    if len(producer.instructions) + len(reader.instructions) > MAX_MAP_INSTRUCTIONS:
        return None
    inner, outer, output = producer.expression, reader.expression, reader.output
    if (moved := reindex(producer.inputs, producer.output, read)) is not None:
        inner = inner.with_views(moved.__getitem__)
    elif moved := reindex((output, *reader.inputs), read, producer.output):
        outer, output, read = outer.with_views(moved.__getitem__), moved[output], moved[read]
    else:
        return None
    stored = narrow(inner, read.data_type)
    merged = Map(
        output=output,
        expression=outer.replace_loads(lambda view: stored if view == read else load(view)),
    )
    return merged if len(merged.inputs) <= MAX_MAP_INPUTS else None
