"""The layout of the source, as docs/architecture.md draws it."""

import ast
from collections import Counter
from pathlib import Path

import allred

# From the bottom up: each imports only from those before it. So tables/ imports nothing from report/,
# app_engine/ nothing from cytomine/, and the engine nothing from training/.
VALUES = "errors cores flags settings scoring display cells regions.areas result quality assessment overrides"
ENGINE = "slides methods tables regions pipeline"
RESULTS = "report study evaluation corrections review"
SHELLS = "app_engine training cytomine cli __main__"
ORDER = f"{VALUES} {ENGINE} {RESULTS} {SHELLS}".split()
# Only modules that play one part for different methods, or for different shells, share a name.
SHARED_NAMES = "__init__ __main__ method parameters task score rescore compare validate train"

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


def test_modules_have_names_of_their_own():
    counts = Counter(path.stem for path in PACKAGE.rglob("*.py"))
    assert {name for name, count in counts.items() if count > 1} <= set(SHARED_NAMES.split())


def test_only_the_gateway_imports_the_cytomine_client():
    assert {path.as_posix() for path, name in imports() if name[0] == "cytomine"} == {
        "cytomine/server/gateway.py"
    }
