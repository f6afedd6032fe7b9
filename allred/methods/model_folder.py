"""A trained model on disk: model.json and the weight files that it lists. Nothing in it is a pickle."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, TypeVar

import msgspec

from allred.errors import AllredError
from allred.settings import MethodName

FORMAT_VERSION = 1
MANIFEST = "model.json"

Parameters = TypeVar("Parameters")


class Manifest(msgspec.Struct, frozen=True):
    format_version: int
    method: MethodName
    parameters: dict[str, Any]
    sha256: dict[str, str]
    """Of each weight file, by name."""


@dataclass(frozen=True)
class ModelFolder:
    path: Path
    manifest: Manifest
    elsewhere: Mapping[str, Path] = field(default_factory=dict)
    """The folder of each file that is borrowed from another model."""

    @classmethod
    def open(cls, path: Path, method: MethodName | None = None) -> Self:
        try:
            manifest = msgspec.json.decode((path / MANIFEST).read_bytes(), type=Manifest)
        except (OSError, msgspec.DecodeError) as error:
            raise AllredError(f"{path} is not a model folder ({error}). Use one made by training.") from error
        if manifest.format_version > FORMAT_VERSION:
            raise AllredError(f"The model {path} was made by a newer release. Upgrade allred to use it.")
        if method not in (None, manifest.method):
            raise AllredError(
                f"The model {path} is for the method {manifest.method}, not {method}. Choose that method."
            )
        return cls(path, manifest)

    @classmethod
    def write(cls, path: Path, method: MethodName, parameters: object, files: Mapping[str, bytes]) -> Self:
        path.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (path / name).write_bytes(content)
        digests = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
        manifest = Manifest(FORMAT_VERSION, method, msgspec.to_builtins(parameters), digests)
        (path / MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")
        return cls.open(path)

    @property
    def hash(self) -> str:
        return hashlib.sha256(msgspec.json.encode(self.manifest, order="sorted")).hexdigest()[:16]

    def parameters(self, kind: type[Parameters]) -> Parameters:
        try:
            return msgspec.convert(self.manifest.parameters, kind)
        except msgspec.ValidationError as error:
            raise AllredError(f"{self.path / MANIFEST} is not valid: {error}. Correct that value.") from error

    def read(self, name: str) -> bytes:
        file = self.elsewhere.get(name, self.path) / Path(name).name
        content = file.read_bytes() if file.is_file() else b""
        if hashlib.sha256(content).hexdigest() != self.manifest.sha256.get(name):
            raise AllredError(f"{file} is missing or damaged. Copy the whole model folder again.")
        return content

    def files(self) -> dict[str, bytes]:
        return {name: self.read(name) for name in self.manifest.sha256}
