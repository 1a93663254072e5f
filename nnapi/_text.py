"""Showing text that came from a model or a file."""


def printable(text: object) -> str:
    """The text on one line, with control characters written as escapes."""
    return "".join(
        character if character.isprintable() else character.encode("unicode_escape").decode()
        for character in str(text)
    )
