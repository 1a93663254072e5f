import ast
from pathlib import Path

import nnapi

PACKAGE = Path(nnapi.__file__).parent

# A module may import from its own layer and those before it.
LAYERS = [
    ("_errors", "_util"),
    ("_graph",),
    ("_compiler", "_oracle"),
    ("backends", "shaders", "wasm"),
    ("_decoding",),
    ("_api",),
    ("_onnx",),
    ("image", "_diff"),
    ("_export",),
    ("_conform", "_fuzz", "_serve", "testing"),
    ("_cli", "__main__"),
]
LAYER_OF = {name: height for height, names in enumerate(LAYERS) for name in names}


def imports(part):
    """Pairs of a file in that part of the package and a part that the file imports."""
    for path in [*PACKAGE.glob(f"{part}.py"), *(PACKAGE / part).rglob("*.py")]:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{path} has a relative import"
                names = [f"{node.module}.{alias.name}" for alias in node.names]
            else:
                names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            for package, imported, *_ in (f"{name}.".split(".") for name in names):
                if package == "nnapi":
                    yield path.relative_to(PACKAGE), imported if imported in LAYER_OF else "_api"


def test_every_part_has_a_layer():
    parts = {path.stem for path in PACKAGE.iterdir()} - {"__init__", "__pycache__", "py"}
    assert parts == set(LAYER_OF)


def test_imports_point_one_way():
    upward = [
        (path, imported)
        for part, height in LAYER_OF.items()
        for path, imported in imports(part)
        if LAYER_OF[imported] > height
    ]
    assert upward == []


def test_the_reference_backend_shares_no_code_with_the_compiler():
    imported = {imported for _, imported in imports("backends/onnxruntime")}
    assert "_graph" in imported
    assert "_compiler" not in imported
