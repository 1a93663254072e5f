"""Faults as files that show them anywhere: a small model, its inputs and a command."""

import re
import shlex
import zipfile
from pathlib import Path

from nnapi._diff.archive import write_array
from nnapi._diff.report import DEFAULT_REFERENCE, DiffReport, Fault
from nnapi._diff.summary import describe_fault
from nnapi._files import atomic_write
from nnapi._text import printable


def save_repros(report: DiffReport, folder: Path) -> list[Path]:
    scripts = []
    for number, fault in enumerate(report.faults, 1):
        folder.mkdir(parents=True, exist_ok=True)
        script = folder / f"fault-{number}.sh"
        inputs = fault._evidence.save(script.with_suffix(".onnx"))
        with (
            atomic_write(script.with_suffix(".npz")) as file,
            zipfile.ZipFile(file, "w") as archive,
        ):
            for name, array in inputs.items():
                write_array(archive, name, array)
        lines = [
            "#!/bin/sh",
            f"# {printable(describe_fault(fault))}",
            'cd -- "$(dirname -- "$0")" || exit 2',
            shlex.join(_command(report, fault, script.stem)) + ' "$@"\n',
        ]
        with atomic_write(script) as file:
            file.write("\n".join(lines).encode())
        scripts.append(script)
    return scripts


def _command(report: DiffReport, fault: Fault, stem: str) -> list[str]:
    words = ["nnapi", "diff", f"{stem}.onnx", "--input", f"{stem}.npz", "--backend"]
    words.append("onnxruntime" if fault.kind == "import" else _configuration(fault.backend))
    if report.reference != DEFAULT_REFERENCE:
        words += ["--reference", _configuration(report.reference)]
    if given := report._tolerance:
        words += ["--rtol", repr(given.rtol), "--atol", repr(given.atol)]
    return words


def _configuration(name: str) -> str:
    """Without what a report adds to tell runs apart."""
    return re.split("[@#]", name)[0]
