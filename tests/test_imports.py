"""Imports point one way, as docs/architecture.md draws them."""

import ast
from pathlib import Path

import allred

# From the bottom up. A module imports only from those before it.
ORDER = """
    errors cores settings regions.frame_names stains scoring display cells regions.areas regions.tumor_area
    result quality assessment overrides slides methods demo report tables regions pipeline
    cluster study evaluation corrections reanalysis stored rescoring training cytomine app_engine cli __main__
""".split()  # noqa: SIM905
PACKAGE = Path(allred.__file__).parent


def imports():
    """Each file, and each name that it imports, split at the dots."""
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for alias in node.names:
                    yield path.relative_to(PACKAGE), f"{prefix}{alias.name}".split(".")


def rank(parts):
    module = ".".join(parts[:2])
    return ORDER.index(module if module in ORDER else parts[0])


def test_imports_point_downwards():
    upwards = [
        f"{path} imports {'.'.join(name)}"
        for path, name in imports()
        if name[0] == "allred" and set(name[1:2]) & set(ORDER) and path != Path("__init__.py")
        if rank(name[1:]) > rank(path.with_suffix("").parts)
    ]
    assert not upwards


def test_only_the_gateway_imports_the_cytomine_client():
    assert {path.as_posix() for path, name in imports() if name[0] == "cytomine"} == {
        "cytomine/server/gateway.py"
    }
