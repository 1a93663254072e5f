"""Running a model whose shapes or branches follow its data.

A `stage` is every node of a body that can be imported now, as one WebNN graph. It ends where a
node needs a value that only a run gives. A `Segment` keeps the stages of one body, under the `keys`
of their inputs. A `walk` takes the `values` of one run through the stages and the steps between
them. The `runner` walks on a context's `device`, and the `outline` on made-up values.
"""
