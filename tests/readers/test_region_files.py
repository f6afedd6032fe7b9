import gzip
import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from shapely.geometry import mapping

from allred import AllredError, Role
from allred.regions.outlines import MAX_FILE_BYTES, MAX_REGIONS, MAX_VERTICES
from allred.regions.region_file import named_after, read_region_file, read_regions
from allred.result import Run
from allred.slides.opening import open_slide
from allred.slides.slide import TURNED

HOLE = [(150, 150), (200, 150), (150, 220)]
TUMOR = shapely.Polygon([(100, 100), (500, 120), (120, 400)], [HOLE])
TUMOR_Y_UP = shapely.transform(TUMOR, lambda xy: xy * (1, -1) + (0, 800))
SQUARE = shapely.box(600, 500, 700, 600)


def slide(origin_px=(0, 0), notes=()):
    return SimpleNamespace(
        name="a.svs", width_px=1000, height_px=800, bounds_origin_px=origin_px, notes=notes, pixel_size=None
    )


def feature(geometry, class_name=None, **properties):
    classification = {"classification": {"name": class_name, "color": [200, 0, 0]}} if class_name else {}
    properties = {"objectType": "annotation", **classification, **properties}
    return {"type": "Feature", "geometry": mapping(geometry), "properties": properties}


def collection(*features):
    return {"type": "FeatureCollection", "features": features}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("régions")

    def read(content, name="outline.geojson", on=slide()):  # noqa: B008
        content = content if isinstance(content, str | bytes) else json.dumps(content)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_regions(folder / name, on)

    return read


def only(regions):
    (region,) = regions
    return region.geometry


@pytest.mark.parametrize(
    "content",
    [
        collection(feature(TUMOR, "Tumor")),
        [feature(TUMOR)],
        feature(TUMOR),
        feature(TUMOR, measurements={"Area": float("nan")}),
        mapping(TUMOR),
        [mapping(TUMOR)],
        mapping(shapely.force_3d(TUMOR)),
        mapping(shapely.GeometryCollection([TUMOR, shapely.Point(1, 2)])),
        {"type": "Feature", "geometry": mapping(TUMOR) | {"plane": {"z": 0}}, "properties": None},
        json.dumps(feature(TUMOR), indent=2).encode("utf-8-sig"),
        json.dumps(feature(TUMOR)).encode("utf-16"),
        gzip.compress(json.dumps(feature(TUMOR)).encode()),
    ],
)
def test_each_form_of_geojson_keeps_the_outline_and_its_hole(read, content):
    assert only(read(content)).equals(TUMOR)


def test_every_part_of_a_region_is_used(read):
    assert only(read(feature(TUMOR | SQUARE))).area == TUMOR.area + SQUARE.area


@pytest.mark.parametrize(
    ("role", "class_names"),
    [
        (Role.INCLUDE, [None, "Tumor", "TUMOUR 2", "Tumor: Positive", "invasive_carcinoma", "Region*"]),
        (Role.EXCLUDE, ["Ignore*", "ignore", "Stroma", "Necrosis", "DCIS", "Normal", "Immune cells"]),
        (Role.EXCLUDE, ["Non-tumor", "Tumor: Necrosis", "Negative control", "Pen mark*"]),
        (Role.CONTROL, ["Control", "Internal control", "Normal: Control", "Control*"]),
        (Role.TUMOR_EXAMPLE, ["Tumor example", "tumour_example 2"]),
        (Role.STROMA_EXAMPLE, ["Stroma example"]),
    ],
)
def test_classes_give_roles(read, role, class_names):
    for class_name in class_names:
        assert read(feature(TUMOR, class_name))[0].role is role, class_name


def test_other_ways_to_give_a_class(read):
    regions = read(
        [
            feature(TUMOR, classification={"names": ["Tumor", "Necrosis"]}),
            feature(TUMOR, classification="Control"),
            feature(TUMOR, Class="Ignore"),
            feature(TUMOR, name="DCIS 2"),
            feature(TUMOR, name="Left core"),
        ]
    )
    assert [region.role for region in regions] == ["exclude", "control", "exclude", "exclude", "include"]


@pytest.mark.parametrize(
    ("features", "cause"),
    [
        ([feature(TUMOR, "Tumor"), feature(SQUARE, "Nerf")], "label 'Nerf'"),
        ([feature(TUMOR, "Tumor stroma")], "label 'Tumor stroma'"),
        ([feature(TUMOR, name="normal ducts, left")], "label 'normal ducts, left'"),
        ([feature(TUMOR, "Tumor"), feature(TUMOR.buffer(50), "Region*")], "around another"),
        ([feature(TUMOR, "Tumor"), feature(TUMOR.buffer(50))], "around another"),
    ],
)
def test_an_unclear_role_is_refused(read, features, cause):
    with pytest.raises(AllredError, match=rf"outline\.geojson .*{cause}"):
        read(features)


def test_regions_get_distinct_names(read):
    features = [feature(TUMOR, "Tumor"), feature(TUMOR, "Tumor"), feature(TUMOR, "Tumor", name="Cœur")]
    assert [region.name for region in read([*features, feature(SQUARE)])] == [
        "Tumor 1",
        "Tumor 2",
        "Cœur",
        "Region",
    ]


def test_points_lines_and_detections_are_not_regions(read):
    others = [
        feature(shapely.Point(5, 5), "Positive"),
        feature(shapely.MultiPoint([(5, 5), (9, 9)]), "Tumor: 2+"),
        feature(shapely.LineString([(0, 0), (50, 9), (90, 70), (300, 300)]), "Ruler"),
        feature(shapely.Polygon([(1, 1), (2, 2), (3, 3)])),
        feature(SQUARE, "Tumor", objectType="cell"),
        feature(SQUARE, "Counted as tumor"),
        feature(SQUARE, "Positive", objectType="detection"),
        {"type": "Feature", "id": "PathCellObject", "geometry": mapping(SQUARE), "properties": {}},
        {"type": "Feature", "geometry": None, "properties": {}},
    ]
    assert only(read([*others, feature(TUMOR)])).equals(TUMOR)
    with pytest.raises(AllredError, match="no outline that encloses an area"):
        read(others)


def test_a_line_drawn_around_something_is_its_outline(read):
    line = shapely.LineString([(600, 500), (700, 500), (700, 600), (600, 600), (600, 510)])
    assert only(read(feature(line, "Ignore*"))).equals(SQUARE)


def test_a_self_crossing_outline_keeps_both_lobes(read):
    assert only(read(feature(shapely.Polygon([(0, 0), (100, 100), (100, 0), (0, 100)])))).area == 5000


@given(st.lists(st.tuples(st.integers(0, 12), st.integers(0, 12)), min_size=3, max_size=15))
def test_any_scribble_is_a_valid_area_or_an_error(read, vertices):
    try:
        area = only(read({"type": "Polygon", "coordinates": [vertices]}))
    except AllredError as error:
        assert "encloses an area" in str(error)
    else:
        assert area.is_valid
        assert 0 < area.area <= shapely.MultiPoint(vertices).convex_hull.area + 1e-9


def test_regions_off_the_slide(read):
    partly, wholly = shapely.box(-50, 700, 100, 900), shapely.box(2000, 0, 2100, 100)
    assert len(read([feature(partly), feature(wholly)])) == 2
    with pytest.raises(AllredError, match=r"wholly outside a\.svs.* x 2,000 to 2,100"):
        read(feature(wholly))


def cytomine_record(geometry, **fields):
    return {"id": 31, "image": 7, "term": [], "location": geometry.wkt, **fields}


def cytomine_table(*records):
    rows = [f"{r['id']};{r['image']};3;{r['term']};9;1.5;2.5;{r['location']}\n" for r in records]
    return "".join(["ID;Image;Project;Term;User;Area;Perimeter;WKT \n", *rows])


@pytest.mark.parametrize("export", [lambda *records: {"collection": records}, cytomine_table])
def test_cytomine_exports_are_known_and_flipped(read, export):
    outline, dot = cytomine_record(TUMOR_Y_UP), cytomine_record(shapely.Point(4, 4), term=[5])
    assert only(read(export(outline, dot), "export")).equals(TUMOR)
    with pytest.raises(AllredError, match="2 images"):
        read(export(outline, cytomine_record(SQUARE, image=8)))
    with pytest.raises(AllredError, match="label '5'"):
        read(export(outline, cytomine_record(SQUARE, term=[5])))


@pytest.mark.parametrize(
    ("suffix", "export"),
    [
        ("wkt", lambda shape: shape.wkt),
        ("wkt", lambda shape: "# tumour\r\n\r\n" + shape.wkt.lower().replace(", ", ",\r\n") + "\r\n"),
        ("csv", lambda shape: f'name,WKT\nCore,"{shape.wkt}"\n'),
        ("geojson", lambda shape: collection({"type": "Feature", "geometry": mapping(shape)})),
    ],
)
def test_regions_alone_are_given_only_in_a_certain_frame(read, suffix, export):
    with pytest.raises(AllredError, match=rf"does not state its frame.* roi\.cytomine\.{suffix}"):
        read(export(TUMOR_Y_UP), f"roi.{suffix}")
    assert only(read(export(TUMOR_Y_UP), f"roi.cytomine.{suffix}")).equals(TUMOR)
    assert only(read(export(TUMOR), f"roi.top-left.{suffix}")).equals(TUMOR)


def test_the_frame_is_no_part_of_the_name_that_pairs_a_file_with_its_image():
    names = ["a.svs.geojson", "a.Cytomine.wkt", "a.svs.top-left.wkt", "cytomine.geojson"]
    assert [named_after(Path(name)) for name in names] == ["a.svs", "a", "a.svs", "cytomine"]


def test_flipping_needs_the_height_of_a_slide_or_a_run(read):
    run = Run(marker="ER", method="default", software_version="1", width_px=1000, height_px=800)
    assert only(read(TUMOR_Y_UP.wkt, "a.cytomine.wkt", run)).equals(TUMOR)
    assert only(read(feature(TUMOR), on=None)).equals(TUMOR)
    with pytest.raises(AllredError, match="height is not known"):
        read(TUMOR_Y_UP.wkt, "a.cytomine.wkt", None)


def test_qupath_counts_from_the_scanned_area(read):
    cropped, moved = slide((30, 200)), shapely.box(630, 700, 730, 800)
    assert only(read(feature(SQUARE), on=cropped)).equals(moved)
    assert only(read(mapping(SQUARE), "a.qupath.json", cropped)).equals(moved)
    assert only(read(feature(SQUARE), "a.top-left.json", cropped)).equals(SQUARE)


def test_each_kind_of_file_has_a_usual_frame(tmp_path):
    def frames(content, name="roi", origin_px=(0, 0), stated=None):
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        file = read_region_file(tmp_path / name, slide(origin_px), stated)
        return [file.frame, *file.rivals]

    assert frames(TUMOR.wkt) == ["cytomine", "top-left"]
    assert frames(TUMOR.wkt, stated="top-left") == ["top-left"]
    assert frames(TUMOR.wkt, "a.cytomine.wkt", stated="top-left") == ["cytomine"]
    assert frames({"type": "Feature", "geometry": mapping(TUMOR)}) == ["qupath", "cytomine"]
    assert frames(mapping(TUMOR)) == frames(feature(TUMOR), origin_px=(30, 200)) == ["qupath"]
    assert frames(mapping(TUMOR), origin_px=(30, 200)) == ["qupath", "top-left"]


def test_qupath_regions_on_a_real_mrxs(read, data):
    with open_slide(data / "formats/Mirax2-Fluorescence-2.mrxs") as mrxs:
        assert only(read(feature(SQUARE), on=mrxs)).bounds[:2] == (9153 + 600, 102_664 + 500)


def test_regions_on_a_turned_picture_need_their_frame(read):
    with pytest.raises(AllredError, match="orientation tag"):
        read(feature(TUMOR), on=slide(notes=[TURNED]))
    assert only(read(feature(TUMOR), "a.top-left.geojson", slide(notes=[TURNED]))).equals(TUMOR)


@pytest.mark.parametrize(
    "content",
    [
        "",
        "[]",
        "{}",
        "[1, 2]",
        "[" * 100_000,
        '{"features": [' * 5000,
        json.dumps(feature(TUMOR))[:-30],
        {"type": "Polygon", "coordinates": [[1, 2]]},
        {"type": "Polygon", "coordinates": [[[0, 0], [1, "x"], [2, None]]]},
        {"type": "Polygon", "coordinates": [[[0, 0], [1e300, 0], [0, 1e300]]]},
        {"type": "Circle", "coordinates": [1, 2]},
        {"type": "Feature", "geometry": 3, "properties": {}},
        {"type": "Feature", "geometry": mapping(TUMOR), "properties": [1]},
        "POLYGON ((0 0, 9 0, 9 9",
        "POLYGON ((0 0, 9 0, NaN 9, 0 0))",
        "POLYGON EMPTY",
        [cytomine_record(SQUARE), cytomine_record(TUMOR, location=None)],
        "CIRCULARSTRING (0 0, 1 1, 2 0)",
        f"{SQUARE.wkt} {TUMOR.wkt}",
        "<ASAP_Annotations/>",
        b"\xac\xed\x00\x05t\x00\x13Data file version 3",
    ],
    ids=lambda content: repr(content)[:40],
)
def test_a_bad_file_is_named_in_an_error(read, content):
    with pytest.raises(AllredError, match=r"bad\.top-left\.txt"):
        read(content, "bad.top-left.txt")


def test_files_past_a_limit_are_refused(read, tmp_path):
    with (tmp_path / "huge.geojson").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(AllredError, match="limit of 100 MB"):
        read_regions(tmp_path / "huge.geojson")
    with pytest.raises(AllredError, match="1,000,000 vertices"):
        read('{"type": "Polygon", "coordinates": [[' + "[1,1]," * MAX_VERTICES + "[1,1]]]}")
    with pytest.raises(AllredError, match="1,000,000 vertices"):
        read("POLYGON ((" + "1 1," * (MAX_VERTICES + 1) + "1 1))")
    with pytest.raises(AllredError, match="10,000 outlines"):
        read(f"{SQUARE.wkt}\n" * (MAX_REGIONS + 1))
    with pytest.raises(AllredError, match="crosses itself"):
        read(feature(shapely.Polygon(np.random.default_rng(0).uniform(0, 800, (5000, 2)))))


def test_dots_that_lie_everywhere_do_not_settle_an_open_frame(tmp_path):
    x_px, y_px = np.mgrid[5:1000:10, 5:800:10].reshape(2, -1).astype(float)
    (path := tmp_path / "a.wkt").write_text(shapely.box(0, 0, 1000, 300).wkt)
    with pytest.raises(AllredError, match=r"the result depends on it.*--roi-frame top-left"):
        read_region_file(path, slide()).checked_against(x_px, y_px)
    path.write_text(shapely.box(0, 101, 1000, 700).wkt)
    assert [f.code for f in read_region_file(path, slide()).checked_against(x_px, y_px)] == ["frame_assumed"]
