"""Ways to find and grade nuclei, behind one interface."""

from importlib import import_module
from pathlib import Path

from allred.methods.interface import Method
from allred.methods.model_folder import ModelFolder
from allred.settings import MethodName


def load_method(name: MethodName, model: Path | None = None) -> Method:
    """Each method's package has `load(folder)`, and its shipped model in `model/`."""
    folder = ModelFolder.open(model or shipped_model(name), name)
    return import_module(f"{__name__}.{name}").load(folder)


def shipped_model(name: MethodName) -> Path:
    return Path(__file__).parent / name / "model"
