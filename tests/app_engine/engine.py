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


def y_up(geometry, height_px):
    return affinity.affine_transform(geometry, [1, 0, 0, -1, 0, height_px])


def provide(folder, **values):
    """The form sends the default of each input that was not changed. An image is given as a path."""
    folder.mkdir(exist_ok=True)
    declared = DESCRIPTOR["inputs"]
    assert values.keys() <= declared.keys()
    defaults = {key: each["default"] for key, each in declared.items() if "default" in each}
    for key, value in (defaults | values).items():
        if isinstance(value, Path):
            (folder / key).write_bytes(value.read_bytes())
        elif isinstance(value, shapely.Geometry):
            (folder / key).write_text(_geojson(value))
        elif value is not None:
            (folder / key).write_text(value if isinstance(value, str) else json.dumps(value))


def provide_crop(folder, slide, annotation):
    """An annotation (y up) as the image. Returns the offset that Cytomine adds to the output."""
    left, top, right, bottom = y_up(annotation, slide.height_px).bounds
    box = Box(math.floor(left), math.floor(top), math.ceil(right), math.ceil(bottom))
    folder.mkdir(exist_ok=True)
    Image.fromarray(slide.read(box, 1)).save(folder / "image", "PNG", compress_level=1)
    offset = int(annotation.bounds[0]), int(annotation.bounds[1])
    (folder / "image.geojson").write_text(_geojson(affinity.translate(annotation, -offset[0], -offset[1])))
    return offset


def collect(folder):
    """Every declared output, and nothing else."""
    declared = DESCRIPTOR["outputs"]
    assert {path.name for path in folder.iterdir()} == declared.keys()
    return {key: _value(folder / key, each["type"]) for key, each in declared.items()}


def _value(path, kind):
    if kind["id"] == "array":
        size = yaml.safe_load((path / "array.yml").read_text())["size"]
        assert size > 0
        assert {item.name for item in path.iterdir()} == {"array.yml", *map(str, range(size))}
        return [_value(path / str(index), kind["subtype"]) for index in range(size)]
    text = path.read_text("utf-8")
    assert text.strip()
    if kind["id"] == "geometry":
        geometry = shapely.from_geojson(text)
        assert geometry.is_valid and geometry.geom_type in GEOMETRY_TYPES
        assert json.loads(text).keys() == {"type", "coordinates"}
        return geometry
    assert kind["id"] != "enumeration" or text in kind["values"]
    assert kind["id"] != "string" or len(text) <= 255
    return text


def _geojson(geometry):
    # Cytomine's library for geometry adds this member.
    crs = {"type": "name", "properties": {"name": "EPSG:0"}}
    return json.dumps(shapely.geometry.mapping(geometry) | {"crs": crs})
