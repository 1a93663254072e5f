"""Merges a map into the map that reads it, so that what lay between never reaches memory."""

from collections.abc import Sequence

from nnapi._compiler.expression import load, narrow
from nnapi._compiler.passes.fusion import Fusion, reindex
from nnapi._compiler.program import MAX_MAP_INPUTS, MAX_MAP_INSTRUCTIONS, Map, Program
from nnapi._compiler.view import View


def fuse_maps(program: Program) -> Program:
    fusion = Fusion(program)
    # Backwards, so that both sides of a diamond have joined before their source is looked at.
    for position in reversed(range(len(fusion.steps))):
        step = fusion.steps[position]
        if isinstance(step, Map) and (found := fusion.sole_reader(step)):
            later, reader, read = found
            if merged := _merged(step, reader, read):
                fusion.merge(position, later, merged)
    return fusion.result()


def _reindexed(views: Sequence[View], source: View, target: View) -> dict[View, View] | None:
    moved = {view: new for view in views if (new := reindex(view, source, target))}
    return moved if len(moved) == len(set(views)) else None


def _merged(producer: Map, reader: Map, read: View) -> Map | None:
    """One map over the reader's indices or, if a reshape forbids that, over the producer's."""
    if len(producer.instructions) + len(reader.instructions) > MAX_MAP_INSTRUCTIONS:
        return None
    inner, outer, output = producer.expression, reader.expression, reader.output
    if (moved := _reindexed(producer.inputs, producer.output, read)) is not None:
        inner = inner.with_views(moved.__getitem__)
    elif moved := _reindexed((output, *reader.inputs), read, producer.output):
        outer, output, read = outer.with_views(moved.__getitem__), moved[output], moved[read]
    else:
        return None
    stored = narrow(inner, read.data_type)
    merged = Map(
        output=output,
        expression=outer.replace_loads(lambda view: stored if view == read else load(view)),
    )
    return merged if len(merged.inputs) <= MAX_MAP_INPUTS else None
