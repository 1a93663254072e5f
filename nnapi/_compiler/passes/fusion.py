"""Earlier names of two helpers."""

from nnapi._compiler import view as views
from nnapi._compiler.view import View, covers_once

__all__ = ["covers_once", "reindex"]


def reindex(view: View, source: View, target: View) -> View | None:
    moved = views.reindex([view], source, target)
    return moved[view] if moved else None
