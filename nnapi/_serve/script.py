"""The polyfill's modules as one script, with its table of the builder's methods."""

import json
import re
from pathlib import Path
from typing import Any

from nnapi._graph.operators import OPERATORS
from nnapi._graph.operators.idl import Parameter, idl_name, signature
from nnapi.backends.browser._page import PAGE_FOLDER

POLYFILL_FOLDER = Path(__file__).with_name("polyfill")

_OWN_MODULES = ("webidl", "connection", "context", "builder", "install", "browser")
_MODULES = [PAGE_FOLDER / "messages.js", *(POLYFILL_FOLDER / f"{it}.js" for it in _OWN_MODULES)]
_MODULE_SYNTAX = re.compile(r"^import [^;]*;$|^export ", re.MULTILINE)


def settings(url: str, *, replaces_native: bool) -> dict[str, Any]:
    """What polyfill/install.js takes."""

    def described(parameters: tuple[Parameter, ...]) -> list[dict[str, str]]:
        return [{"name": idl_name(name), "kind": kind} for name, kind in parameters]

    methods = {
        idl_name(op): {
            "positional": described(signature(op).positional),
            "options": described(signature(op).options),
            "returnsList": signature(op).returns_list,
        }
        for op in OPERATORS
    }
    return {"url": url, "replacesNative": replaces_native, "methods": methods}


def bundle(settings: dict[str, Any]) -> str:
    """With no `import`, so that it loads as a module or a classic script, and installs at once."""
    code = _MODULE_SYNTAX.sub("", "\n".join(path.read_text("utf-8") for path in _MODULES))
    start = f"install({json.dumps(settings)}, connectFromBrowser);"
    return f'(() => {{\n"use strict";\n{code}\n{start}\n}})();\n'
