"""Allred scoring of ER and PR slides. `analyze` is the entry point."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from allred.errors import AllredError
    from allred.pipeline import analyze
    from allred.regions.areas import Region, Role
    from allred.result import Result
    from allred.settings import Settings

# ONNX Runtime sends usage reports to its maker unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__version__ = "0.3.0"
__all__ = ["AllredError", "Region", "Result", "Role", "Settings", "analyze"]

_MODULE_OF = {
    "AllredError": "errors",
    "Region": "regions.areas",
    "Result": "result",
    "Role": "regions.areas",
    "Settings": "settings",
    "analyze": "pipeline",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `allred --help` loads no numerical library.
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'allred' has no attribute {name!r}")
    return getattr(import_module(f"allred.{_MODULE_OF[name]}"), name)
