"""What an outline means, wherever its label is, and which of two outlines wins."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from shapely.geometry import mapping

from allred import AllredError
from allred.regions.areas import Membership
from allred.regions.region_file import read_region_file

SLIDE = SimpleNamespace(
    name="a.svs", width_px=1000, height_px=800, bounds_origin_px=(0, 0), notes={}, pixel_size=None
)
LEFT, RIGHT = shapely.box(0, 0, 400, 800), shapely.box(500, 0, 900, 800)


def feature(geometry=LEFT, **properties):
    return {"type": "Feature", "geometry": mapping(geometry), "properties": properties}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("labels") / "roi.top-left.txt"

    def read(content, *meanings):
        path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
        return read_region_file(path, SLIDE, meanings=meanings)

    return read


def roles(file):
    return [region.role for region in file.regions]


PLACES = {
    "group": lambda label: feature(type="polyline", lineWidth=2, group=label),
    "label.value": lambda label: feature(label={"value": label, "fontSize": 12, "color": "#000"}),
    "name": lambda label: feature(objectType="annotation", name=label, isLocked=True),
    "any key": lambda label: feature(Gewebe=label, author="Ann", createdAt="2026-01-02T10:00:00Z"),
    "key beside bookkeeping": lambda label: feature(pathologist_diagnosis=label),
    "deep": lambda label: feature(metadata={"findings": [{"text": label}]}),
    "HistomicsUI's user": lambda label: feature(normal=[0, 0, 1], user={"tissue": label, "name": "Ann"}),
    "object type": lambda label: feature(object_type=label),
    "list": lambda label: feature(tags=[label]),
    "flag": lambda label: feature(**{label: True}),
    "feature": lambda label: feature() | {"title": label},
    "id": lambda label: feature() | {"id": label},
    "geometry": lambda label: mapping(LEFT) | {"label": label},
    "collection": lambda label: {"type": "FeatureCollection", "name": label, "features": [feature()]},
    "column": lambda label: f'id,label,WKT,area\n1,{label},"{LEFT.wkt}",3.2E+05\n',
    "any column": lambda label: f"WKT;Befund;user\n{LEFT.wkt};{label};ann\n",
    "term": lambda label: f"ID;Term;WKT\n4;['{label}'];{LEFT.wkt}\n",
    "comment": lambda label: f"# {label}\n{LEFT.wkt}\n",
}


@pytest.mark.parametrize("place", PLACES)
def test_a_label_is_found_anywhere_and_is_understood_mapped_or_refused(read, place):
    for label, role in ("Tumour", "include"), ("DCIS", "exclude"), ("Control", "control"):
        assert roles(read(PLACES[place](label))) == [role]
    for label in "ctrl", "témoin", "対照":
        with pytest.raises(AllredError, match=f"'{label}'.*--meaning \"{label}=Exclude\""):
            read(PLACES[place](label))
        assert roles(read(PLACES[place](label), f"Nerf=Note; {label.upper()} = control")) == ["control"]


@given(st.text("bdfgjkqvwzéж", min_size=2), st.text("bdfgjkqvwzéж_", min_size=3), st.integers(0, 3))
def test_no_unknown_word_under_any_key_is_scored(read, word, key, depth):
    for _ in range(depth):
        word = {"x1": [word]}
    with pytest.raises(AllredError, match="not clear whether"):
        read(feature(**{f"q{key}": word}))


@pytest.mark.parametrize(
    "properties",
    [
        {"name": "Annotation 3", "id": "0b6f1a52-7c1e-4f4e-9d55-0d3c5d1f7a11", "color": [255, 0, 0]},
        {"name": "12", "measurements": [{"name": "Area µm^2", "value": 3}], "exclude": False},
        {"name": "Left core B", "group": "default"},
        {"classification": {"name": "Tumor", "id": 3, "colorRGB": -3670016}, "name": "Dr Weiß, second look"},
        {"group": "Tumor", "annotation": {"name": "review"}},
        {"class": "Tumor: 2+"},
        {"is_tumor": 1},
        {"type": "rectangle", "center": [9, 9, 0], "height": 4, "rotation": 0, "normal": [0, 0, 1]},
        {"name": "Region of interest", "source": "manual", "valid": True},
        {"name": "Invasive breast carcinoma (NST)"},
        {"name": "TumorCells"},
        {"class": "Tumor", "name": "Biopsy no. 2", "reviewed": False},
    ],
)
def test_what_programs_write_and_names_beside_a_class_are_no_obstacle(read, properties):
    assert roles(read(feature(**properties))) == ["include"]


@pytest.mark.parametrize(
    "properties",
    [
        *({"tumor": False}, {"isTumor": 0}, {"exclude": "yes"}, {"class": "Tumor", "label": "DCIS"}),
        *({"score": False}, {"necrosis": 1}, {"dcis": 1.0}, {"reader_2": "DCIS"}),
    ],
)
def test_other_ways_to_leave_out(read, properties):
    assert roles(read(feature(**properties))) == ["exclude"]


@pytest.mark.parametrize(
    ("properties", "cause"),
    [
        ({"class_id": 2}, "label '2'"),
        ({"name": "N"}, "label 'N'"),
        ({"code": "8500/2"}, "label '8500/2'"),
        ({"tumeur": False}, "label 'tumeur false'"),
        ({"Kontrolle": 1}, "label 'kontrolle'"),
        ({"name": "Ductal carcinoma"}, "label 'Ductal carcinoma'"),
        ({"name": "(-) control"}, "not clear"),
        ({"name": "Tumor ✗"}, "not clear"),
        ({"class": "Tumor", "diagnosis": "CCIS"}, "label 'CCIS'"),
        ({"class": "Tumor", "name": "kein Tumor"}, "both"),
        ({"class": "Tumor?"}, r"label 'Tumor\?'"),
        ({"class": "Tumor: CCIS"}, "label 'Tumor: CCIS'"),
        ({"group": "Tumor", "label": "CCIS"}, "label 'CCIS'"),
        ({"class": "Region*", "name": "Nerf"}, "label 'Nerf'"),
        ({"class": "Tumor", "name": "DCIS"}, "both 'Tumor' and 'DCIS'"),
        ({"class": "Tumor", "comment": "externe Kontrolle"}, "both 'Tumor' and 'externe Kontrolle'"),
    ],
)
def test_doubtful_labels_are_refused(read, properties, cause):
    with pytest.raises(AllredError, match=cause):
        read(feature(**properties))


def test_a_colour_or_code_is_a_label_when_nothing_else_tells_outlines_apart(read):
    assert roles(read([feature(color="red"), feature(RIGHT, color="red")])) == ["include"] * 2
    assert roles(read([feature(color="red"), feature(RIGHT, color="blue", name="Fat")]))[1] == "exclude"
    with pytest.raises(AllredError, match="only by 'colour red'"):
        read([feature(color="red"), feature(RIGHT, color="blue")])
    coded = [feature(Klasse=1), feature(RIGHT, Klasse=2)]
    with pytest.raises(AllredError, match="only by 'Klasse 2'"):
        read(coded, "Klasse 1=Tumor")
    assert roles(read(coded, "Klasse 1=Tumor", "Klasse 2=Stroma")) == ["include", "exclude"]


def test_a_users_meaning_outranks_the_table_and_can_pass_an_outline_over(read):
    features = [feature(name="Normal"), feature(RIGHT, name="Mitose 3")]
    assert roles(read(features, "normal=Control", "Mitose=Note")) == ["control"]


@pytest.mark.parametrize("entry", ["Nerf", "=Tumor", "Nerf=Nerve", "a=Tumor;A=Exclude"])
def test_a_bad_meaning_is_named(read, entry):
    with pytest.raises(AllredError, match="--meaning cannot be"):
        read(feature(), entry)


def scored_at(file, *x_px):
    return Membership(file.regions, np.array(x_px, float), np.full(len(x_px), 400.0)).scored.tolist()


@given(st.lists(st.sampled_from(["Tumor", "Stroma", "Control"]), min_size=2, max_size=5), st.randoms())
def test_the_innermost_outline_wins_in_any_order(read, classes, random):
    rings = [feature(LEFT.buffer(-30 * depth), label=name) for depth, name in enumerate(classes)]
    random.shuffle(rings)
    file = read([*rings, feature(RIGHT, label="Tumor")])
    x_px = 30.0 * np.arange(len(classes)) + 15
    assert scored_at(file, *x_px) == [name == "Tumor" for name in classes]
    in_control = Membership(file.regions, x_px, np.full(len(x_px), 400.0)).in_control
    assert in_control.tolist() == [name == "Control" for name in classes]


def test_a_hand_may_slip_but_an_overlap_or_a_second_tracing_stays_left_out(read):
    def with_tumor(*bounds):
        return read([feature(label="Stroma"), feature(shapely.box(*bounds), label="Tumor")])

    assert scored_at(with_tumor(200, 300, 410, 500), 100, 300) == [False, True]
    assert scored_at(with_tumor(200, 300, 600, 500), 300, 500) == [False, True]
    assert scored_at(with_tumor(0, 0, 400, 800), 300) == [False]
    assert scored_at(with_tumor(3, 0, 402, 800), 300) == [False]


def test_the_children_in_qupaths_hierarchy_keep_their_own_labels(read):
    child = feature(LEFT.buffer(-100), objectType="annotation", classification={"name": "DCIS"})
    file = read(feature(objectType="annotation", classification={"name": "Tumor"}, childObjects=[child]))
    assert scored_at(file, 50, 200, 600) == [True, False, False]


def test_labels_on_the_parts_of_a_geometry_are_refused(read):
    with pytest.raises(AllredError, match="labels on the parts"):
        read({"type": "GeometryCollection", "geometries": [mapping(LEFT) | {"label": "DCIS"}]})


def test_a_class_added_to_cytomines_json_is_not_taken_for_the_servers(read):
    records = [
        {"image": 3, "location": LEFT.wkt, "class": "be.cytomine.domain.ontology.UserAnnotation"},
        {"image": 3, "location": RIGHT.wkt, "class": "DCIS"},
    ]
    assert roles(read(records)) == ["include", "exclude"]


def test_a_microarray_grid(read):
    def core(geometry, name, is_missing):
        return feature(
            geometry, objectType="tmaCore", name=name, isMissing=is_missing, metadata={"Case ID": "pX"}
        )

    grid = [core(LEFT, "A-1", True), core(RIGHT, "A-2", False)]
    file = read(grid)
    assert [(c.name, c.is_missing, c.case_id) for c in file.cores] == [
        ("A-1", True, "pX"),
        ("A-2", False, "pX"),
    ]
    assert scored_at(file, 100, 600) == [False, True]
    tumors = [feature(shapely.box(x, 300, x + 100, 500), label="Tumor") for x in (50, 550)]
    assert scored_at(read(grid + tumors), 100, 600, 800) == [False, True, False]
