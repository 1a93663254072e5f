"""Files of class names."""

import json
from pathlib import Path


def read_labels(path: Path) -> list[str]:
    """From one name a line, a JSON list, or JSON by index such as a config.json's `id2label`."""
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        text = None
    if text is None or "\0" in text:
        raise ValueError(f"{path}: the labels are not UTF-8 text; save the file as UTF-8")
    if path.suffix.lower() != ".json" and not _is_json(text):
        return [name for line in text.split("\n") if (name := line.strip())]
    try:
        names = json.loads(text)
    except ValueError as error:
        raise ValueError(f"{path}: not valid JSON: {error}") from None
    if isinstance(names, dict):
        names = names.get("id2label", names)
    if isinstance(names, dict):
        names = [names.get(str(index)) for index in range(len(names))]
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise ValueError(
            f"{path}: expected a list of names, or an id2label with a name for each index from 0"
        )
    return names


def _is_json(text: str) -> bool:
    """A first label may well be `[background]`."""
    return "".join(text[:200].split()).startswith(('["', '{"'))
