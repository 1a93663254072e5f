"""Conformance cases, the W3C's and our own, and the matrix of how backends fare on them."""
