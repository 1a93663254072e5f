"""From the caller's choice of backends to open contexts, each with a name to report it by."""

from collections.abc import Iterable
from contextlib import ExitStack

from nnapi._api.backend_choice import available_contexts, context_for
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
    """With no choice, every backend that runs here, and the reason why each other one does not."""
    contexts: dict[str, MLContext] = {}
    unavailable = {}
    if choices is None:
        for name, opened in available_contexts().items():
            if isinstance(opened, MLContext):
                contexts[name] = stack.enter_context(opened)
            else:
                unavailable[name] = str(opened)
    for choice in dict.fromkeys([choices] if isinstance(choices, Choice) else choices or ()):
        name, context = open_context(stack, choice)
        contexts[f"{name}#{len(contexts) + 1}" if name in contexts else name] = context
    return contexts, unavailable
