import gzip
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from allred.errors import AllredError
from allred.tables import source
from allred.tables.points import UNKNOWN, Frame, read_points, read_points_by_image
from allred.tables.scores import read_scores

CLEAN = 'x,y,tumor,grade,dab_od,region\n1.5,2000.25,1,W,0.125,"Süd"\n3,4,0,N,,""\n'
OFFSET = Frame(0.5, None, (100, 200))


def rows(points):
    return list(zip(points.x_px, points.y_px, points.tumor, points.grade, strict=True))


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace(",", ";").replace(".", ",").replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace("2000.25", '"2,000.25"').encode(),
        CLEAN.replace(",", ";").replace(".", ",").replace("2000", "2.000").encode(),
        CLEAN.replace("x,y,tumor,grade", " X , Y ,Tumour,GRADE").replace("W", " weak ").encode(),
        CLEAN.replace(",1,", ",TRUE,").replace(",0,", ",no,").encode(),
        CLEAN.replace(",", ", ").encode(),
        ("Case 7, second reader\n\n" + CLEAN.replace("\n", "\n,,,,,\n\n")).encode(),
        ("sep=;\n" + CLEAN.replace(",", ";")).encode(),
        CLEAN.replace("\n3", "\nx,y,tumor,grade,dab_od,region\n3").encode(),
        (CLEAN + "Total,2004.25,1,,,\n").encode(),
        gzip.compress(CLEAN.encode()),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(saved):
    points = read_points(saved)
    assert rows(points) == [(1.5, 2000.25, 1, 1), (3, 4, 0, 0)]
    assert points.region.tolist() == ["Süd", ""]
    np.testing.assert_equal(points.dab_od, [0.125, np.nan])


@pytest.mark.parametrize(
    ("spelling", "grade", "positive", "tumor"),
    [
        ("negative", 0, 0, UNKNOWN),
        ("0", 0, 0, UNKNOWN),
        ("1+", 1, 1, UNKNOWN),
        ("Weak", 1, 1, UNKNOWN),
        ("Tumor: 2+", 2, 1, 1),
        ("ER strongly positive", 3, 1, UNKNOWN),
        ("Non-tumour: Positive", UNKNOWN, 1, 0),
        ("Stroma: Negative", 0, 0, 0),
        ("", UNKNOWN, UNKNOWN, UNKNOWN),
    ],
)
def test_spellings_of_a_grade(spelling, grade, positive, tumor):
    points = read_points(f"x,y,grade\n1,2,{spelling}".encode())
    assert (points.grade[0], points.positive[0], points.tumor[0]) == (grade, positive, tumor)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"1,2\n3,4", "no header row"),
        (b"x,y\n1,2\n\n3,oops", "row 4, column 'y': 'oops' is not a number"),
        (b"x,y\n1,inf", "not a number"),
        (b"x,y\n1,5,2,5", "more cells than the header"),
        (b"x;y\n1.234;5", "thousands separator"),
        (b"x\ty\n1,234\t5", "thousands separator"),
        (b"x;y\n1,5;5\n1.5;5", "not a number"),
        (b"x,X,y\n1,2,3", "Keep one"),
        (b"x,y,grade\n1,2,brown", "'brown' is not a grade"),
        (b"x,y,grade\n1,2,-1", "'-1' is not a grade"),
        (b"x,y,grade\n1,2,weak/moderate", "is not a grade"),
        (b"x,y,grade\n1,2,not positive", "is not a grade"),
        (b"x,y,class\n1,2,1", "not a known class"),
        (b"x,y,grade,stain\n1,2,S,negative", "contradicts"),
        (b"x,y,tumor\n1,2,", "an empty cell is neither 1 nor 0"),
        (b'x,y,region\n1,2,"a\n3,4,b\n5,6,c', "quotation mark"),
        (b"x,y,region\n1,2,S\xfcd", "CSV UTF-8"),
        (b"image,x,y\na,1,2\nb,1,2", "2 images"),
        (b"image,x,y\na,1,2\n,1,2", "names no image"),
        ("Centroid X µm\tCentroid Y µm\n1\t2".encode(), "pixel size is unknown"),
        (b"Object type,Centroid X px,Centroid Y px\nAnnotation,1,2", "is not a nucleus"),
        (b"PK\x03\x04", "Save the sheet as CSV"),
        (gzip.compress(CLEAN.encode())[:-9], "damaged"),
        (b'{"type": "Point", "coordinates": [1]}', "not valid GeoJSON"),
        (b'{"type": "Polygon", "coordinates": [[[0,0],[0,9],[9,9],[0,0]]]}', "no points"),
    ],
)
def test_what_is_unclear_is_refused_with_its_cause(content, message):
    with pytest.raises(AllredError, match=message):
        read_points(content)


def test_a_column_that_is_not_used_may_be_in_any_encoding():
    assert len(read_points(b"x,y,note\n1,2,gr\xfcn")) == 1


def test_limits_hold_for_packed_files_too(monkeypatch):
    monkeypatch.setattr(source, "MAX_BYTES", 1000)
    monkeypatch.setattr(source, "MAX_ROWS", 10)
    with pytest.raises(AllredError, match="larger than"):
        read_points(gzip.compress(b"x,y\n" + b"1,2\n" * 1000))
    with pytest.raises(AllredError, match="more than 10 rows"):
        read_points(b"x,y\n" + b"1,2\n" * 11)
    assert len(read_points(b"x,y\n" + b"1,2\n" * 10)) == 10


def test_a_labelled_set_is_split_by_image():
    sets = read_points_by_image(b"image,x,y,cell_type,stain\n07,1,2,tumor,negative\nb,3,4,,\n07,5,6,stroma,")
    assert {name: rows(points) for name, points in sets.items()} == {
        "07": [(1, 2, 1, 0), (5, 6, 0, UNKNOWN)],
        "b": [(3, 4, UNKNOWN, UNKNOWN)],
    }


@pytest.mark.parametrize(
    "text",
    [
        "x\ty\tclass\tname\tcolor\n10.0\t20.0\tTumor: 2+\t\t-3670016\n",
        "Image\tClassification\tParent\tCentroid X µm\tCentroid Y µm\na.mrxs\tTumor: 2+\tTumor\t5\t10\n",
        "Class\tCentroid X px\tCentroid Y px\nTumor: 2+\t10\t20\n",
        "x\ty\tclass\t\n10.0\t20.0\tTumor: 2+\n",
        "x,y,class\n110,220,Tumor: 2+\n",
    ],
)
def test_only_qupath_tables_count_from_the_scanned_area(text):
    assert rows(read_points(text.encode(), frame=OFFSET)) == [(110, 220, 1, 2)]


def test_qupath_geojson_gives_points_multipoints_and_the_centres_of_nuclei():
    def feature(kind, coordinates, object_type, classification, **more):
        properties = {"objectType": object_type, "classification": classification}
        return {
            "type": "Feature",
            "geometry": {"type": kind, "coordinates": coordinates},
            "properties": properties,
            **more,
        }

    def square(side):
        return [[[0, 0], [side, 0], [side, side], [0, side], [0, 0]]]

    nucleus = {"type": "Polygon", "coordinates": square(10)}
    features = [
        feature("Polygon", square(900), "annotation", {"name": "Region*"}),
        feature("Point", [1, 2], "annotation", None),
        feature("MultiPoint", [[3, 4], [5, 6]], "annotation", {"names": ["Tumor", "3+"]}),
        feature("Polygon", square(40), "cell", {"name": "Stroma: Negative"}, nucleusGeometry=nucleus),
        feature("MultiPolygon", [square(8)], "detection", {"name": "1+"}),
    ]
    for document in features, {"type": "FeatureCollection", "features": features}:
        assert rows(read_points(json.dumps(document).encode(), frame=OFFSET)) == [
            (101, 202, UNKNOWN, UNKNOWN),
            (103, 204, 1, 3),
            (105, 206, 1, 3),
            (105, 205, 0, 0),
            (104, 204, UNKNOWN, 1),
        ]


@given(st.lists(st.integers(0, 10**8), min_size=1, max_size=9), st.sampled_from(";\t"), st.integers(0, 5))
def test_decimal_commas_are_never_misread(thousandths, separator, decimals):
    texts = [f"{value / 1000:.{decimals}f}" for value in thousandths]
    table = "\n".join([f"x{separator}y", *(f"{text.replace('.', ',')}{separator}1" for text in texts)])
    try:
        assert read_points(table.encode()).x_px.tolist() == list(map(float, texts))
    except AllredError:
        assert decimals == 3


@given(
    st.text('xy,;\t"\n\r 1.-+N\0{[]é', max_size=40), st.sampled_from(["", "x,y,grade\n", "a,b,c\n2,2,2\n"])
)
def test_no_text_ends_in_a_traceback(text, start):
    for read in read_points, read_scores:
        try:
            read((start + text).encode())
        except AllredError as error:
            assert str(error).startswith("The table")


def test_numbers_with_an_exponent_are_numbers():
    assert rows(read_points(b"x,y,tumor,grade\n1.5E+00,2e3,1E+00,2E+00\n")) == [(1.5, 2000, 1, 2)]
    with pytest.raises(AllredError, match="is not a grade"):
        read_points(b"x,y,grade\n1,2,2.5E+00\n")


def point(x, **properties):
    return {
        "type": "Feature",
        "geometry": {"type": "Point", "coordinates": [x, 10]},
        "properties": properties,
    }


def test_qupaths_hierarchy_gives_the_cells_inside_annotations_whatever_their_measurements():
    spot = point(3, objectType="detection")
    cell = point(2, objectType="cell", classification="2+", measurements={"a": np.nan}, childObjects=[spot])
    area = point(0, objectType="annotation", childObjects=[cell])
    area["geometry"] = {"type": "Polygon", "coordinates": [[[0, 0], [9, 0], [9, 19], [0, 0]]]}
    points = read_points(json.dumps([point(1, classification="Negative"), area]).encode())
    assert (points.x_px.tolist(), points.grade.tolist()) == ([1, 2], [0, 2])


def test_cytomines_geojson_is_refused_since_it_pools_images():
    export = json.dumps([point(1, path_class_name="Strong"), point(2)]).encode()
    with pytest.raises(AllredError, match="which image"):
        read_points(export, frame=Frame(height_px=100))


def test_cytomines_download_counts_y_upwards():
    download = b"Id;X;Y;Image Id;Image Filename;User;Term\n5;286.0;631.0;7;a.jpg;reader;positive\n"
    [(image, points)] = read_points_by_image(download, frame_of=lambda _: Frame(height_px=640)).items()
    assert (image, points.xy_px.tolist(), points.positive.tolist()) == ("a.jpg", [[286, 9]], [1])
    with pytest.raises(AllredError, match="height is not known"):
        read_points(download)
