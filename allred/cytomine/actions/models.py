"""A model folder as one file, attached to a project."""

import io
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from allred.cytomine.server.metadata import Metadata, download
from allred.cytomine.workspace import Workspace
from allred.errors import AllredError
from allred.methods import load_method
from allred.methods.model_folder import MANIFEST, ModelFolder
from allred.result import Run
from allred.settings import MethodName

_MAX_UNPACKED_BYTES = 256 * 2**20


def packed(model: ModelFolder, extras: dict[str, bytes] | None = None) -> bytes:
    files = {MANIFEST: (model.path / MANIFEST).read_bytes(), **model.files(), **(extras or {})}
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, file in files.items():
            archive.writestr(name, file)
    return content.getvalue()


@contextmanager
def unpacked(model: bytes | None) -> Iterator[Path | None]:
    if model is None:
        yield None
        return
    try:
        scratch = tempfile.TemporaryDirectory(prefix="allred-model-")
    except OSError:
        raise AllredError(
            "A model needs a temporary folder, and none is writable. Ask your administrator to set TMPDIR."
        ) from None
    with scratch as folder:
        with zipfile.ZipFile(io.BytesIO(model)) as archive:
            if sum(file.file_size for file in archive.infolist()) > _MAX_UNPACKED_BYTES:
                raise zipfile.BadZipFile("it is too large")
            archive.extractall(folder)
        # A person who zips a model by hand usually zips the folder around it.
        manifest = min(Path(folder).rglob(MANIFEST), key=lambda path: len(path.parts), default=None)
        if manifest is None:
            raise zipfile.BadZipFile(f"it holds no {MANIFEST}")
        yield manifest.parent


def stored_name(method: MethodName, model_hash: str | None) -> str:
    return f"allred-model-{method}-{model_hash}.zip"


def model_of(workspace: Workspace, run: Run) -> tuple[bool, bytes | None]:
    """Whether a run's model is at hand, and that model: the chosen one, the package's or the project's."""
    request = workspace.request
    plain = replace(request, settings=replace(request.settings, model=None), stored_model=None)
    for choice in request, plain, replace(plain, stored_model=stored_name(run.method, run.model_hash)):
        with (
            suppress(AllredError),
            unpacked(model := chosen_model(replace(workspace, request=choice))) as path,
        ):
            if load_method(run.method, path).model.hash == run.model_hash:
                return True, model
    return False, None


def chosen_model(workspace: Workspace) -> bytes | None:
    """The model that the request names, known to load; None for the one in the package."""
    request = workspace.request
    method, choice = request.settings.method, request.stored_model
    if choice is None:
        model = load_method(method, request.settings.model).model
        return packed(model) if request.settings.model else None

    files = Metadata(workspace.gateway, workspace.project).files()
    named = [file for file in files if str(choice) in (str(file.id), file.filename)]
    if not named:
        stored = ", ".join(file.filename for file in files if file.filename.endswith(".zip")) or "none"
        raise AllredError(
            f"The {request.wording.model} {choice} is neither a folder nor a file attached to the project. "
            f"Its stored models: {stored}."
        )
    file = max(named, key=lambda file: file.id)
    content = download(workspace.gateway, file.id)
    try:
        with unpacked(content) as folder:
            try:
                load_method(method, folder)
            except AllredError as error:
                raise AllredError(str(error).replace(str(folder), file.filename)) from None
    except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise AllredError(
            f"{file.filename} is not a model ({error}). For {request.wording.model}, choose one made by "
            "training, or none."
        ) from None
    return content
