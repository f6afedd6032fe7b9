"""The outlines that ImageScope, NDP.view and ASAP save."""

import math
from types import SimpleNamespace

import pytest
import shapely

from allred import AllredError
from allred.regions.region_file import read_region_file
from allred.slides.opening import open_slide
from allred.slides.slide import CENTRE_NM, PixelSize

CORNERS = [(100, 100), (500, 120), (120, 400)]
TRIANGLE = shapely.Polygon(CORNERS)
SCAN = {"name": "a.ndpi", "width_px": 1000, "height_px": 800, "bounds_origin_px": (30, 40)}
NDPI = SimpleNamespace(**SCAN, notes={CENTRE_NM: "4000000, -900000"}, pixel_size=PixelSize(0.25, 0.5, ""))


@pytest.fixture
def read(tmp_path):
    def read(text, on=NDPI, **options):
        (tmp_path / "a.xml").write_text(f'<?xml version="1.0" encoding="utf-8"?>\n{text}', "utf-8-sig")
        file = read_region_file(tmp_path / "a.xml", on, **options)
        assert not file.rivals
        return file.regions

    return read


def region(corners=CORNERS, kind=0, text="", negative=0):
    vertices = "".join(f'<Vertex X="{x}" Y="{y}" Z="0"/>' for x, y in corners)
    return (
        f'<Region Id="1" Type="{kind}" Text="{text}" NegativeROA="{negative}" InputRegionId="0" Analyze="1">'
        f"<Attributes/><Vertices>{vertices}</Vertices></Region>"
    )


def imagescope(*layers):
    written = (
        f'<Annotation Id="{number}" Name="{name}" Type="4"><Attributes>'
        '<Attribute Name="Description" Value=""/>'
        f"</Attributes><Regions><RegionAttributeHeaders/>{''.join(regions)}</Regions><Plots/></Annotation>"
        for number, (name, *regions) in enumerate(layers, 1)
    )
    return f'<Annotations MicronsPerPixel="0.25">{"".join(written)}</Annotations>'


def test_imagescope(read):
    two = [(600, 500), (800, 600)]
    text = imagescope(
        ("", region(), region([(150, 150), (200, 200)], 1, negative=1), region(two, 3), region(two, 4)),
        ("Control", region(two, 2)),
    )
    tumor, hole, control = read(text, frame="cytomine")
    assert [tumor.role, hole.role, control.role] == ["include", "exclude", "control"]
    assert tumor.geometry.equals(TRIANGLE)
    assert hole.geometry.equals(shapely.box(150, 150, 200, 200))
    assert control.geometry.bounds == (600, 500, 800, 600)
    assert control.geometry.area == pytest.approx(math.pi * 100 * 50, rel=0.01)


def test_imagescopes_labels(read):
    assert read(imagescope(("Tumor", region(text="DCIS"))))[0].role == "exclude"
    assert read(imagescope(("", region())).replace('Value=""', 'Value="Stroma"'))[0].role == "exclude"
    with pytest.raises(AllredError, match="'Nerf'"):
        read(imagescope(("Tumor", region(text="Nerf"))))
    two_layers = imagescope(("", region()), ("", region([(600, 500), (800, 600)], 1)))
    with pytest.raises(AllredError, match="only by 'Layer 1'"):
        read(two_layers)
    assert [r.role for r in read(two_layers, meanings=["Layer 1=Tumor;Layer 2=Fat"])] == [
        "include",
        "exclude",
    ]


def asap(*annotations, groups=""):
    written = (
        f'<Annotation Name="Annotation {number}" Type="{kind}" PartOfGroup="{group}" Color="#F4FA58">'
        "<Coordinates>"
        + "".join(f'<Coordinate Order="{i}" X="{x},0" Y="{y}"/>' for i, (x, y) in enumerate(corners))
        + "</Coordinates></Annotation>"
        for number, (kind, group, corners) in enumerate(annotations)
    )
    return (
        f"<ASAP_Annotations><Annotations>{''.join(written)}</Annotations>"
        f"<AnnotationGroups>{groups}</AnnotationGroups></ASAP_Annotations>"
    )


def test_asap(read):
    square = [(600, 500), (700, 500), (700, 600), (600, 600)]
    groups = '<Group Name="Group 1" PartOfGroup="Normal"/><Group Name="Normal" PartOfGroup="None"/>'
    others = ("PointSet", "None", square), ("Dot", "None", [(1, 1)])
    tumor, normal = read(
        asap(("Polygon", "None", CORNERS), ("Spline", "Group 1", square), *others, groups=groups)
    )
    assert tumor.geometry.equals(TRIANGLE)
    assert normal.role == "exclude"
    assert normal.geometry.bounds == pytest.approx((587.5, 487.5, 712.5, 612.5))
    with pytest.raises(AllredError, match="'_2'"):
        read(asap(("Polygon", "_2", CORNERS)))


def at(x_px, y_px):
    return f"<x>{(x_px - 500) * 250 + 4_000_000}</x><y>{(y_px - 400) * 500 - 900_000}</y>"


def ndpa(*views):
    written = (
        f'<ndpviewstate id="1"><title>{title}</title><details/><coordformat>nanometers</coordformat>'
        f'<x>1</x><y>2</y><annotation type="{kind}" color="#000000">{body}</annotation></ndpviewstate>'
        for title, kind, body in views
    )
    return f"<annotations>{''.join(written)}</annotations>"


FREEHAND = (
    f"<closed>1</closed><pointlist>{''.join(f'<point>{at(*xy)}</point>' for xy in CORNERS)}</pointlist>"
)


def test_ndpa(read):
    circle = f"{at(700, 600)}<radius>25000</radius>"
    tumor, dcis = read(
        ndpa(("", "freehand", FREEHAND), ("DCIS", "circle", circle), ("Look", "pin", at(1, 1)))
    )
    assert tumor.geometry.equals(TRIANGLE)
    assert (dcis.role, dcis.geometry.bounds) == ("exclude", (600, 550, 800, 650))
    with pytest.raises(AllredError, match="only the NDPI file"):
        read(ndpa(("", "freehand", FREEHAND)), SimpleNamespace(**SCAN, notes={}, pixel_size=NDPI.pixel_size))


def test_ndpa_on_a_real_scan(read, data):
    with open_slide(data / "formats/test3-DAPI-2-(387).ndpi") as slide:
        x_nm, y_nm = slide.notes[CENTRE_NM].split(",")
        [circle] = read(ndpa(("", "circle", f"<x>{x_nm}</x><y>{y_nm}</y><radius>50000</radius>")), slide)
    assert circle.geometry.centroid.coords[0] == pytest.approx((slide.width_px / 2, slide.height_px / 2))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (imagescope(("", region()))[:-20], "not valid XML"),
        (imagescope(("", region([("a", 1), (2, 3), (4, 9)]))), "not valid XML"),
        (imagescope(("", region(kind=9))), "unknown type '9'"),
        ("<svg/>", "not that of ImageScope"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><Annotations/>', "entities"),
    ],
)
def test_bad_xml(read, text, cause):
    with pytest.raises(AllredError, match=rf"a\.xml .*{cause}"):
        read(text)
