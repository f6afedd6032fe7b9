"""The App Engine's side of a run: the files that it provides, and the rules that it holds outputs to."""

import json
import math
from pathlib import Path

import shapely
import yaml
from PIL import Image
from shapely import affinity

from allred.slides.slide import Box

ROOT = Path(__file__).resolve().parents[2]
DESCRIPTOR = yaml.safe_load((ROOT / "descriptor.yml").read_bytes())
GEOMETRY_TYPES = {"Point", "MultiPoint", "LineString", "MultiLineString", "Polygon", "MultiPolygon"}
MODES = "local", "cluster"
COLUMN_CHARACTERS = 255


def y_up(geometry, height_px):
    return affinity.affine_transform(geometry, [1, 0, 0, -1, 0, height_px])


def provide(folder, **values):
    """The form sends every input: its default if it was not changed, and `null` if it is empty.

    An image is given as a path, or was left by `provide_crop`.
    """
    declared = DESCRIPTOR["inputs"]
    assert values.keys() <= declared.keys()
    defaults = {key: each.get("default") for key, each in declared.items() if key != "image"}
    assert all(declared[key].get("optional") for key, value in (defaults | values).items() if value is None)
    write(folder, **defaults | values)


def write(folder, **values):
    """Only these files, as when the task is run by hand."""
    folder.mkdir(exist_ok=True)
    for key, value in values.items():
        if isinstance(value, Path):
            # The image server keeps the end of the upload's request with the file.
            (folder / key).write_bytes(value.read_bytes() + b"\r\n--" + b"0" * 32 + b"--\r\n")
        elif isinstance(value, shapely.Geometry):
            (folder / key).write_text(_geojson(value))
        else:
            (folder / key).write_text(value if isinstance(value, str) else json.dumps(value))


def provide_crop(folder, slide, annotation, mode, pixel_size_um=None):
    """An annotation (y up) as the image. Returns the offset that Cytomine adds to the output.

    The picture is the unmasked bounding box. It has the slide's pixel size for some formats only.
    """
    left, top, right, bottom = y_up(annotation, slide.height_px).bounds
    x, y = int(left), int(top)
    box = Box(x, y, x + math.ceil(right - left), y + math.ceil(bottom - top))
    folder.mkdir(exist_ok=True)
    dpi = 25_400 / (pixel_size_um or 1000)
    Image.fromarray(slide.read(box, 1)).save(folder / "image", "PNG", compress_level=1, dpi=(dpi, dpi))
    offset = int(annotation.bounds[0]), int(annotation.bounds[1])
    if mode == "local":
        write(folder, **{"image.geojson": affinity.translate(annotation, -offset[0], -offset[1])})
    return offset


def collect(folder, declared=DESCRIPTOR["outputs"]):
    """Every declared output, and nothing else; only what reaches the reader in both modes."""
    assert {path.name for path in folder.iterdir()} == declared.keys()
    merged = [key for key in declared for other in declared if key != other and key.startswith(other)]
    assert not merged, "cluster mode takes a name that begins with another for a part of it"
    return {key: _value(folder / key, each["type"]) for key, each in declared.items()}


def _value(path, kind):
    assert kind["id"] not in ("file", "image"), "core answers 500 for all the outputs"
    assert kind["id"] != "array", "cluster mode refuses the outputs, and the run never ends"
    text = path.read_text("utf-8").strip()
    assert text
    if kind["id"] == "geometry":
        geometry = shapely.from_geojson(text)
        assert geometry.is_valid and geometry.geom_type in GEOMETRY_TYPES
        assert json.loads(text).keys() == {"type", "coordinates"}
        return geometry
    assert kind["id"] != "enumeration" or text in kind["values"]
    assert len(text) <= COLUMN_CHARACTERS, "the run never ends"
    return text


def _geojson(geometry):
    # Cytomine's library for geometry adds this member.
    crs = {"type": "name", "properties": {"name": "EPSG:0"}}
    return json.dumps(shapely.geometry.mapping(geometry) | {"crs": crs})
