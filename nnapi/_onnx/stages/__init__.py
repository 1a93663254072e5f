"""Running a model whose shapes or branches follow its data.

A `stage` is every node of a body that can be imported now, as one WebNN graph. It ends where a
node needs a value that only a run gives. A `Segment` keeps the stages of one body, under the `keys`
of their inputs. The `runner` takes the `values` of one run through the stages, and through the
steps that lie between them.
"""
