"""From the caller's choice of backends to open contexts, each with a name to report it by."""

from collections.abc import Iterable
from contextlib import ExitStack

from nnapi._api.backend_choice import context_for, open_backends
from nnapi._api.context import MLContext

Choice = str | MLContext


def open_context(stack: ExitStack, choice: Choice) -> tuple[str, MLContext]:
    """The stack closes a context that is opened here. A caller's own stays open."""
    if isinstance(choice, MLContext):
        return ":".join(filter(None, (choice.backend, choice._options.variant))), choice
    if not isinstance(choice, str):
        raise TypeError(f"expected a backend's name or an MLContext, got {type(choice).__name__}")
    return choice, stack.enter_context(context_for(choice))


def open_contexts(
    stack: ExitStack, choices: Iterable[Choice] | None
) -> tuple[dict[str, MLContext], dict[str, str]]:
    """`open_backends`, where a choice may also be a context."""
    if choices is None:
        return open_backends(stack, None, context_for)
    contexts: dict[str, MLContext] = {}
    for choice in dict.fromkeys([choices] if isinstance(choices, Choice) else choices):
        name, context = open_context(stack, choice)
        contexts[f"{name}#{len(contexts) + 1}" if name in contexts else name] = context
    return contexts, {}
