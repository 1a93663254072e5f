"""The parts of the package build that pyproject.toml cannot state."""

import runpy
import tomllib
from pathlib import Path

from setuptools import Command, find_namespace_packages, setup
from setuptools.command.build import build

SETTINGS = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["tool"]["setuptools"]
KERNELS = runpy.run_path("wasm/build.py")


def packages() -> list[str]:
    """Every folder under the package roots but the C sources, so that none needs listing."""
    found = set(SETTINGS["package-dir"])
    for root, folder in SETTINGS["package-dir"].items():
        below = find_namespace_packages(folder, exclude=["*__pycache__"])
        found.update(f"{root}.{name}" for name in below)
    return sorted(found - {"nnapi.wasm.src"})


class BuildWasm(Command):
    """Compiles the binaries: into the wheel, or in place for an editable install."""

    editable_mode = False

    def initialize_options(self) -> None:
        self.build_lib = None

    def finalize_options(self) -> None:
        self.set_undefined_options("build_py", ("build_lib", "build_lib"))

    def run(self) -> None:
        folder = Path("wasm") if self.editable_mode else Path(self.build_lib, "nnapi", "wasm")
        KERNELS["build"](folder)

    def get_outputs(self) -> list[str]:
        return list(self._binaries())

    def get_output_mapping(self) -> dict[str, str]:
        return self._binaries() if self.editable_mode else {}

    def _binaries(self) -> dict[str, str]:
        names = [f"{variant}.wasm" for variant in KERNELS["VARIANT_FLAGS"]]
        return {str(Path(self.build_lib, "nnapi", "wasm", name)): f"wasm/{name}" for name in names}


class Build(build):
    sub_commands = [*build.sub_commands, ("build_wasm", None)]  # noqa: RUF012


setup(packages=packages(), cmdclass={"build": Build, "build_wasm": BuildWasm})
