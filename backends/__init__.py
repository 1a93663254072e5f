"""What is needed to write a backend. The subpackages, our own backends, are private."""

from nnapi._graph.graph import Graph, Node, Value
from nnapi.backends._protocol import (
    Backend,
    BackendLostError,
    BackendOptions,
    CountsResources,
    Executable,
    ImportsTextures,
    NarrowsSupport,
    StepTime,
    provides,
)
from nnapi.backends._registry import backend_names, open_backend

__all__ = [
    "Backend",
    "BackendLostError",
    "BackendOptions",
    "CountsResources",
    "Executable",
    "Graph",
    "ImportsTextures",
    "NarrowsSupport",
    "Node",
    "StepTime",
    "Value",
    "backend_names",
    "open_backend",
    "provides",
]
