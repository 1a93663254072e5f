"""Brings what a pattern has found into the layout that a kernel needs."""

from nnapi._compiler.expression import load
from nnapi._compiler.program import Map, Step
from nnapi._compiler.recipe import computed
from nnapi._compiler.view import View


def whole(view: View, helpers: list[Step], data_type: str = "float32") -> View:
    """The view as a whole buffer of that type. A map that has to copy it joins the helpers."""
    if view.is_whole and view.data_type == data_type:
        return View.of(view.buffer, view.shape)
    if view.is_constant:
        return computed(load(view), data_type)
    copy = View.new(data_type, view.shape)
    copy.buffer.is_half = view.buffer.is_half or view.data_type == "float16"
    helpers.append(Map(output=copy, expression=load(view)))
    return copy
