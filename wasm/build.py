"""Compiles the C kernels into the four binaries. Run as a script, it builds them in place."""

import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent

_SIMD = ["-msimd128"]
_THREADS = ["-matomics", "-Wl,--shared-memory"]
VARIANT_FLAGS = {
    "scalar": [],
    "simd": _SIMD,
    "simd-threads": [*_SIMD, *_THREADS],
    "relaxed-simd-threads": [*_SIMD, "-mrelaxed-simd", *_THREADS],
}

_FLAGS = [
    "--target=wasm32-freestanding",
    "-mcpu=mvp+bulk_memory+mutable_globals+nontrapping_fptoint+sign_ext",
    "-std=c23",
    "-O2",
    "-g0",
    "-nostdlib",
    "-Wall",
    "-Wextra",
    "-Werror",
    "-Wno-pass-failed",  # some loops marked VECTORIZED have no SIMD form
    "-ffp-contract=off",  # only `multiply_add` may fuse
    "-fno-strict-aliasing",
    *("-mllvm", "-disable-lsr"),  # strength reduction keeps offsets out of load instructions
    "-Wl,--no-entry",
    "-Wl,--import-memory",
    f"-Wl,--max-memory={2**32 - 2**16}",  # the linker refuses a full 4 GiB
    "-Wl,--export=__stack_pointer",
    "-Wl,-z,stack-size=16",  # the host gives each thread a stack of its own
]


def sources() -> list[Path]:
    return sorted((HERE / "src").glob("*.c"))


def build(folder: Path) -> None:
    """Write every variant into `folder`, each whole or not at all."""
    folder.mkdir(parents=True, exist_ok=True)
    compiler = [sys.executable, "-m", "ziglang", "cc"]
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        for variant, flags in VARIANT_FLAGS.items():
            binary = Path(scratch, f"{variant}.wasm")
            subprocess.run([*compiler, *_FLAGS, *flags, *sources(), "-o", binary], check=True)
            binary.chmod(0o644)
            binary.replace(folder / binary.name)


if __name__ == "__main__":
    build(HERE)
