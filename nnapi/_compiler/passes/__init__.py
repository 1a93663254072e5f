"""Rewrites of a program that keep its results, up to rounding."""

from nnapi._compiler.passes.coalesce_maps import coalesce_maps
from nnapi._compiler.passes.drop_dead_steps import drop_dead_steps
from nnapi._compiler.passes.fold_constants import fold_constants
from nnapi._compiler.passes.fuse_epilogues import fuse_epilogues
from nnapi._compiler.passes.fuse_maps import fuse_maps

# Epilogues go before map fusion, while each map is still one recognisable operation.
PASSES = (drop_dead_steps, fold_constants, fuse_epilogues, fuse_maps, coalesce_maps)
