"""OME-Zarr, versions 0.1 to 0.5, as one image or in the layout that bioformats2raw writes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from allred.slides.readers.pixel_formats import PixelFormat, Samples, Space, bits_in_use, colour_order
from allred.slides.readers.pyramid import PlainLevel, Pyramid
from allred.slides.readers.resolution import in_um, stated_size
from allred.slides.readers.scenes import is_overview, is_side_image, middle_plane_note
from allred.slides.readers.unreadable import needing_extra, not_brightfield, several_images, unsupported
from allred.slides.slide import Box, PixelSize

_SAMPLED = Box(0, 0, 2048, 2048)


def is_zarr(folder: Path) -> bool:
    return any((folder / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))


def open_ome_zarr(folder: Path) -> Pyramid:
    with needing_extra(folder.name, "OME-Zarr", "zarr"):
        import zarr

    name = folder.name
    image = _the_scan(zarr.open(folder, mode="r"), folder)
    axes, arrays = image.axes, image.arrays
    sizes = dict(zip(axes, arrays[0].shape, strict=True))
    if sizes.get("c", 1) != 3:
        raise not_brightfield(name, f"{sizes.get('c', 1)} channels")
    if (count := max((size for axis, size in sizes.items() if axis not in "czyx"), default=1)) > 1:
        raise several_images(name, count)
    if (dtype := arrays[0].dtype).kind != "u" or dtype.itemsize > 2:
        raise unsupported(name, f"pixels of type {dtype}")

    channels = _metadata(image.group).get("omero", {}).get("channels", [])
    labels = [str(channel.get("label", "")) for channel in channels]
    order = colour_order(labels, [int(channel.get("color", "0").lstrip("#")[:6], 16) for channel in channels])

    def samples_in(array: Any, box: Box) -> Samples:
        """Of the middle focal plane."""
        wanted = {"y": slice(box.top, box.bottom), "x": slice(box.left, box.right), "c": slice(None)}
        stored = array[tuple(wanted.get(a, size // 2) for a, size in zip(axes, array.shape, strict=True))]
        kept = [axis for axis in axes if axis in wanted]
        return np.ascontiguousarray(stored.transpose([kept.index(axis) for axis in "yxc"])[..., order])

    def level(array: Any) -> PlainLevel:
        width_px, height_px = (array.shape[axes.index(axis)] for axis in "xy")
        return PlainLevel(width_px, height_px, lambda box: pixel_format.to_rgb(samples_in(array, box)))

    bits = bits_in_use([samples_in(arrays[-1], _SAMPLED)]) if dtype.itemsize > 1 else 8
    pixel_format = PixelFormat(Space.RGB, bits)
    notes = {"reader": "OME-Zarr", **pixel_format.notes, **middle_plane_note(sizes.get("z", 1))}
    return Pyramid(name, list(map(level, arrays)), image.pixel_size, notes)


def _metadata(group: Any) -> dict[str, Any]:
    return group.attrs.get("ome") or dict(group.attrs)


@dataclass(frozen=True)
class _Image:
    group: Any
    multiscale: dict[str, Any]

    @property
    def arrays(self) -> list[Any]:
        return [self.group[dataset["path"]] for dataset in self.multiscale["datasets"]]

    @property
    def axes(self) -> list[str]:
        described = self.multiscale.get("axes", "tczyx")
        kinds = {"channel": "c", "time": "t"}
        return [a if isinstance(a, str) else kinds.get(a.get("type"), a["name"].lower()) for a in described]

    @property
    def pixel_size(self) -> PixelSize | None:
        owners = self.multiscale, self.multiscale["datasets"][0]
        steps = [step for owner in owners for step in owner.get("coordinateTransformations") or ()]
        if not (scales := [step["scale"] for step in steps if step["type"] == "scale"]):
            return None
        scale, described = np.prod(scales, axis=0), self.multiscale["axes"]
        x_um, y_um = (in_um(scale[i], described[i].get("unit") or "") for i in map(self.axes.index, "xy"))
        return stated_size(x_um, y_um, "OME-Zarr metadata")


def _the_scan(root: Any, folder: Path) -> _Image:
    groups = [root]
    if "bioformats2raw.layout" in _metadata(root):
        groups = [root[key] for key in sorted(filter(str.isdigit, root.group_keys()), key=int)]
    images = [_Image(group, each) for group in groups for each in _metadata(group).get("multiscales", ())]
    if not images:
        raise unsupported(folder.name, "a Zarr folder that is not one OME-Zarr image")
    titles = [str(image.multiscale.get("name") or "") for image in images]
    if (described := folder / "OME/METADATA.ome.xml").is_file():
        named = [each.get("Name", "") for each in ElementTree.parse(described).iterfind("{*}Image")]
        titles = named if len(named) == len(titles) else titles
    scans = [image for image, title in zip(images, titles, strict=True) if not is_side_image(title)] or images
    scan = max(scans, key=lambda image: image.arrays[0].size)
    if (count := sum(not is_overview(image.pixel_size, scan.pixel_size) for image in scans)) > 1:
        raise several_images(folder.name, count)
    return scan
