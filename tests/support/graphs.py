"""Small graphs that several tests need."""

from nnapi import MLGraphBuilder


def affine(context, shape=(2, 3), factor=2.0):
    """y = x * factor + 1"""
    builder = MLGraphBuilder(context)
    return builder.build({"y": builder.input("x", shape) * factor + 1})


def shared_tensor(context, shape=(2, 3), data_type="float32"):
    return context.create_tensor(shape, data_type, readable=True, writable=True)
