"""From the caller's choice of backends to open contexts, each with a name to report it by."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, ExitStack, nullcontext

from nnapi._api.backend_choice import open_backends
from nnapi._api.context import MLContext
from nnapi._diff.trace import BackendFailure
from nnapi.backends import BackendOptions
from nnapi.backends.onnxruntime import open_reference

Choice = str | MLContext
Opener = Callable[[str], MLContext]
Opened = MLContext | BackendFailure


def open_plain(stack: ExitStack) -> MLContext:
    """ONNX Runtime with its optimisations off: the default reference, which also loads models."""
    return stack.enter_context(MLContext("onnxruntime", open_reference(BackendOptions())))


def open_context(stack: ExitStack, choice: Choice, opener: Opener) -> tuple[str, MLContext]:
    """The stack closes a context that is opened here. A caller's own stays open."""
    if isinstance(choice, MLContext):
        return ":".join(filter(None, (choice.backend, choice._options.variant))), choice
    if not isinstance(choice, str):
        raise TypeError(f"expected a backend's name or an MLContext, got {type(choice).__name__}")
    return choice, stack.enter_context(opener(choice))


def open_contexts(
    stack: ExitStack, choices: Iterable[Choice] | None, opener: Opener
) -> tuple[dict[str, Opened], dict[str, str]]:
    """`open_backends`, where a choice may also be a context, and a backend may crash at once."""

    def attempt(name: str) -> AbstractContextManager[Opened]:
        try:
            return opener(name)
        except BackendFailure as failure:
            return nullcontext(failure)

    if choices is None:
        return open_backends(stack, None, attempt)
    contexts: dict[str, Opened] = {}
    for choice in dict.fromkeys([choices] if isinstance(choices, Choice) else choices):
        name, context = (
            (choice, stack.enter_context(attempt(choice)))
            if isinstance(choice, str)
            else open_context(stack, choice, opener)
        )
        contexts[f"{name}#{len(contexts) + 1}" if name in contexts else name] = context
    return contexts, {}
