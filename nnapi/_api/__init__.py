"""The objects that users hold: contexts, builders, operands, graphs and tensors."""
