"""The oracle under its earlier name."""

from nnapi._oracle import evaluate, evaluate_node

__all__ = ["evaluate", "evaluate_node"]
