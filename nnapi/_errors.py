"""The errors that nnapi raises, besides the `TypeError` of a call that WebNN rejects."""


class MLError(Exception):
    """Base of nnapi's own errors."""


class InvalidStateError(MLError):
    """The object was destroyed or lost, or the builder has already built its graph."""


class NotSupportedError(MLError):
    """The backend, the machine or WebNN itself cannot do what was asked."""


class OperationError(MLError):
    """A valid request failed: a damaged file, exhausted memory, a fault in a backend."""
