"""Showing text that came from a model or a file."""

import json
import math


def printable(text: object) -> str:
    """The text on one line, with control characters written as escapes."""
    return "".join(
        character if character.isprintable() else character.encode("unicode_escape").decode()
        for character in str(text)
    )


def strict_json(document: object, indent: int | None = None) -> str:
    """In ASCII, with NaN and the infinities as the strings that JavaScript gives them."""
    return json.dumps(_finite(document), indent=indent, allow_nan=False)


def _finite(item: object) -> object:
    if isinstance(item, dict):
        return {key: _finite(value) for key, value in item.items()}
    if isinstance(item, list | tuple):
        return [_finite(element) for element in item]
    return json.dumps(item) if isinstance(item, float) and not math.isfinite(item) else item
