"""Released names and signatures never go away. After adding one, run this file to record it."""

import argparse
import dataclasses
import importlib
import inspect
from pathlib import Path

import nnapi
from nnapi._cli import _COMMANDS

RECORD = Path(__file__).with_name("public_surface.txt")
MODULES = ("nnapi", "nnapi.backends", "nnapi.image", "nnapi.testing")
CONSTRUCTED_BY_USERS = ("MLGraphBuilder", "ImageModel", "BackendOptions", "StepTime")


def signature(function):
    found = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in found.parameters.values()]
    return str(inspect.Signature(bare))


def members(name, thing):
    if inspect.isfunction(thing):
        yield name + signature(thing)
        return
    yield name + (signature(thing) if thing.__name__ in CONSTRUCTED_BY_USERS else "")
    if inspect.isclass(thing):
        own = {key for base in thing.__mro__ if "nnapi" in base.__module__ for key in vars(base)}
        if dataclasses.is_dataclass(thing):
            own |= {field.name for field in dataclasses.fields(thing)}
        for key in sorted(key for key in own if not key.startswith("_")):
            member = getattr(thing, key, None)
            yield f"{name}.{key}" + (signature(member) if inspect.isfunction(member) else "")


def surface():
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            yield from members(f"{module.__name__}.{name}", getattr(module, name))
    for command in _COMMANDS:
        parser = argparse.ArgumentParser(add_help=False)
        importlib.import_module(f"nnapi._cli.{command}").configure(parser)
        yield from (f"nnapi {command} {flag}" for flag in sorted(parser._option_string_actions))


def test_the_public_surface_is_the_recorded_one():
    assert list(surface()) == RECORD.read_text().splitlines()


def test_the_package_is_marked_as_typed():
    assert Path(nnapi.__file__).with_name("py.typed").exists()


if __name__ == "__main__":
    RECORD.write_text("\n".join(surface()) + "\n")
