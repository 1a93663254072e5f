"""Merges a map into the map that reads it, so that what lay between never reaches memory."""

from nnapi._compiler.dataflow import Dataflow
from nnapi._compiler.expression import load, narrow
from nnapi._compiler.program import MAX_MAP_INPUTS, MAX_MAP_INSTRUCTIONS, Map
from nnapi._compiler.view import View, reindex


def fuse_maps(flow: Dataflow) -> None:
    # Backwards, so that both sides of a diamond have joined before their source is looked at.
    for step in flow.steps(backwards=True):
        if isinstance(step, Map) and (found := flow.sole_reader(step)):
            reader, read = found
            if merged := _merged(step, reader, read):
                flow.replace(reader, merged)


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
