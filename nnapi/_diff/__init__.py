"""Finds the nodes where backends disagree."""

from nnapi._diff.comparison import diff
from nnapi._diff.report import DiffReport

__all__ = ["DiffReport", "diff"]
