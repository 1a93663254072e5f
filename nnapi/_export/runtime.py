"""Writes the JavaScript that runs an export: one file for the page, and one for each worker.

A browser learns of a module's imports only once it has that module, so the runtime's own files
would cost two dozen requests, one level after another. Each entry point is therefore joined with
the modules that it imports. They have no cycles, and use named imports and exported declarations.
"""

import hashlib
import re

from nnapi._export.folder import FolderDraft
from nnapi.backends.browser._wire import RUNTIME

_ENTRY_POINTS = ("model.js", "worker.js", "wasm-helper.js", "webnn-model.js", "check.js")
_TYPES = "api.d.ts"

_IMPORT = re.compile(r'^import (\{[^}]*\}) from "\./([\w.-]+)";$', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:async )?(?:function|class|const) (\w+))", re.MULTILINE)


def write_runtime(draft: FolderDraft) -> str:
    """Gives the folder, named by its content so that no cache pairs it with other plans."""
    files = {name: _bundle(name).encode() for name in _ENTRY_POINTS}
    files[_TYPES] = (RUNTIME / _TYPES).read_bytes()
    folder = f"runtime-{hashlib.sha256(b''.join(files.values())).hexdigest()[:12]}"
    for name, data in files.items():
        draft.write(f"{folder}/{name}", data)
    return folder


def _bundle(entry_point: str) -> str:
    """The entry point, after a function for each module that returns what it exports."""
    modules: dict[str, str] = {}  # each after those that it imports

    def linked(name: str) -> str:
        return _IMPORT.sub(link, (RUNTIME / name).read_text("utf-8"))

    def link(statement: re.Match[str]) -> str:
        bindings, name = statement.groups()
        variable = "$" + re.sub(r"\W", "_", name)
        if name not in modules:
            source = linked(name)
            exported = ", ".join(it for _, it in _EXPORT.findall(source))
            body = _EXPORT.sub(r"\1", source)
            modules[name] = (
                f"const {variable} = (() => {{\n{body}return {{ {exported} }};\n}})();\n"
            )
        return f"const {bindings.replace(' as ', ': ')} = {variable};"

    last = linked(entry_point)
    return "\n".join([*modules.values(), last])
