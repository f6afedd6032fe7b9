"""The zip that an administrator uploads: descriptor.yml and the saved image."""

import json
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

import yaml

from allred.errors import AllredError
from allred.report.atomic import check_writable

_INDEX_TYPES = (
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
)


def write_bundle(descriptor: Path, image: Path, folder: Path, for_core_5: bool = False) -> Path:
    _check_is_saved_image(image)
    try:
        task = yaml.safe_load(descriptor.read_bytes())
        name = f"{task['namespace']}-{task['version']}"
        # Current engines take the image's name from the tar's; the first ones look the tar up here.
        task["configuration"]["image"] = {"file": f"/{name}.tar"}
        if for_core_5:
            _adapt_to_core_5(task)
    except (OSError, yaml.YAMLError, KeyError, TypeError) as error:
        raise AllredError(
            f"{descriptor} cannot be read as the task's descriptor ({error}). "
            "Run this in the project's folder, or name its descriptor.yml with --descriptor."
        ) from error
    check_writable(folder)
    bundle = folder / f"{name}{'-core-5' * for_core_5}.zip"
    with TemporaryDirectory(dir=folder) as scratch:
        partial = Path(scratch) / bundle.name
        with ZipFile(partial, "w", ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive:
            # First, so that the engine refuses a repeated version before it takes in the image.
            archive.writestr("descriptor.yml", yaml.safe_dump(task, sort_keys=False))
            archive.write(image, f"{name}.tar")
        return partial.replace(bundle)


def _check_is_saved_image(image: Path) -> None:
    """Refuse what the engine's registry client cannot push: its own error names no cause."""
    try:
        with tarfile.open(image, "r:") as archive:
            is_tagged = bool(_json_in(archive, "manifest.json")[0].get("RepoTags"))
            index = _json_in(archive, "index.json")["manifests"] if "index.json" in archive.getnames() else []
            is_nested = bool(index) and index[0]["mediaType"] in _INDEX_TYPES
    except (OSError, tarfile.TarError, LookupError, ValueError, TypeError, AttributeError) as error:
        raise AllredError(
            f"{image} cannot be read as a saved Docker image ({error}). "
            f"Write it, uncompressed, with `docker save --output {image} IMAGE`."
        ) from error
    if not is_tagged:
        raise AllredError(
            f"The image in {image} has no tag, and the App Engine needs one. Save it by name, not by id."
        )
    if is_nested:
        raise AllredError(
            f"The image in {image} has attestations or several platforms, which the App Engine cannot take. "
            "Build it with `--platform linux/amd64 --provenance=false --sbom=false`, and save it again."
        )


def _json_in(archive: tarfile.TarFile, name: str) -> Any:
    file = archive.extractfile(name)
    return json.loads(file.read() if file else b"")


def _adapt_to_core_5(task: dict[str, Any]) -> None:
    """Core 5.1 and 5.2 leave no input empty, and pass a crop with neither its outline nor its offset."""
    inputs = task["inputs"]
    inputs["image"] |= {"type": {"id": "wsi"}, "description": "The slide that is open in the viewer."}
    del inputs["include"]["optional"], task["outputs"]["dots"]["dependencies"]
    task["inputs"] = {
        key: each for key, each in inputs.items() if not each.pop("optional", False) or "default" in each
    }
    # Their loader reads this from every author, although the schema makes it optional.
    for author in task["authors"]:
        author.setdefault("is_contact", False)
