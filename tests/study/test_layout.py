"""Finding, naming and mapping cores, on coarse drawings in which a core is a plain disc."""

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from allred.errors import AllredError
from allred.slides.array_grid import array_cores
from allred.slides.tissue import Tissue
from allred.study.arrays.core_map import Orientation
from allred.study.arrays.layout import find_cores
from allred.study.arrays.map_file import read_core_map
from allred.study.arrays.names import name_at
from allred.study.arrays.placing import with_map
from tests.study.arrays import build_array, in_fragments, round_cut

DISC = round_cut(np.full((75, 75, 3), (150, 160, 200), np.uint8))


def places(picture):
    return [(r, c) for r, row in enumerate(picture.split()) for c, mark in enumerate(row) if mark == "o"]


def found(cores, **building):
    cores = dict.fromkeys(places(cores), DISC) if isinstance(cores, str) else cores
    slide, centres = build_array(cores, pixel_um=8, **building)
    layout = find_cores(Tissue.of(slide, slide.pixel_size), slide.pixel_size, "array")
    return layout, centres


def names_at(layout, centres):
    def name(centre):
        [core] = [c for c in layout.cores if c.outline and c.outline.contains(shapely.Point(centre))]
        return core.name

    return {place: name(centre) for place, centre in centres.items()}


def codes(layout):
    return {flag.code for flag in layout.flags}


def mapped(picture, text, orientation=None):
    layout = with_map(found(picture, tilt=2)[0], read_core_map(text.encode()), "array", orientation)
    return {core.name: core.patient or core.control for core in layout.cores if core.outline}, layout


@settings(max_examples=20)
@given(st.integers(0, 10**6), st.floats(-7, 7), st.sampled_from([1.0, 1.2, 1.7]))
def test_names_hold_through_tilt_gaps_touching_and_fragments(seed, tilt, pitch):
    rng = np.random.default_rng(seed)
    kept = [(r, c) for r in range(4) for c in range(5) if (r + c) % 2 == 0 or rng.random() > 0.25]
    cores = {place: in_fragments(DISC, rng) if rng.random() < 0.2 else DISC for place in kept}
    layout, centres = found(cores, tilt=tilt, pitch=pitch, jitter=0.04, seed=seed)
    assert names_at(layout, centres) == {place: name_at(*place) for place in kept}
    outlines = [core.outline for core in layout.cores]
    assert len(outlines) == len(kept)
    assert shapely.union_all(outlines).area == pytest.approx(shapely.area(outlines).sum())


def test_bowed_rows_and_blocks_set_apart_keep_their_names():
    cores = {(r, c + 0.5 * (c > 5)): DISC for r in range(5) for c in range(12)}
    layout, centres = found(cores, bow=0.7, tilt=-3)
    assert list(names_at(layout, centres).values()) == [name_at(r, c) for r in range(5) for c in range(12)]
    assert not layout.flags


def test_a_remnant_is_a_core_and_touching_is_said():
    remnant = np.full_like(DISC, DISC[0, 0])
    remnant[25:50, 25:50] = DISC[37, 37]
    layout, _ = found(dict.fromkeys(places("ooo o.o ooo"), DISC) | {(1, 1): remnant, (0, 1.2): DISC[:1, :1]})
    assert len(layout.cores) == 9
    assert not any(core.flags for core in layout.cores)
    assert all(core.flags[0].code == "core_touching" for core in found("ooo ooo", pitch=0.97)[0].cores)


def test_cores_are_found_through_a_haze_on_the_glass():
    hazy = np.minimum(np.pad(DISC, [(4, 4), (4, 4), (0, 0)], constant_values=255), 222)
    assert len(found(dict.fromkeys(places("oooo oo.o oooo"), hazy), pitch=0.95, tilt=2)[0].cores) == 11


def test_doubtful_names_are_flagged():
    layout, _ = found("oooo .... oooo oooo")
    assert (layout.cores[4].name, codes(layout)) == ("C1", {"grid_empty_line"})
    assert codes(found("o... oooo oooo")[0]) == {"grid_lone_edge"}
    layout, _ = found(dict.fromkeys([*places("oooo oooo oooo"), (0.5, 3.9)], DISC), pitch=1.6)
    assert (layout.cores[-1].name, codes(layout)) == ("extra-1", {"grid_irregular"})


def test_a_steep_tilt_or_a_single_piece_is_refused():
    with pytest.raises(AllredError, match="rows cannot be told from columns"):
        found("oooo oooo oooo", tilt=25)
    with pytest.raises(AllredError, match="No grid"):
        found("o")


def test_only_an_array_looks_like_one():
    def count(cores):
        slide, _ = build_array(cores, pixel_um=8)
        return len(array_cores(Tissue.of(slide, slide.pixel_size), slide.pixel_size))

    needle = np.full((300, 300, 3), DISC[0, 0])
    needle[10:290, 120:180] = DISC[37, 37]
    specimen = np.full((300, 300, 3), DISC[37, 37])
    assert count(dict.fromkeys(places("ooo o.o"), DISC)) == 5
    assert count(dict.fromkeys(places("ooo ooo"), needle)) == 0
    assert count({(0, 0): specimen} | {(r / 4, 1 + c / 4): DISC for r, c in places("oo oo")}) == 0


@pytest.mark.parametrize(
    "text",
    [
        "P1,P2,P3\nP4,,Tonsil\n",
        "TMA 7 layout\n\n;1;2;3\nA;P1;P2;P3\n;;;\nB;P4;empty;Tonsil\n",
        "A\tP1\tP2\tP3\nB\tP4\t-\tTonsil\n",
        "1,2,3\nP1,P2,P3\nP4,x,Tonsil\n",
        "1,2,3\nA,P1,P2,P3\nB,P4,(empty),Tonsil\nMade by:,JS\n",
        "TMA7,,,\n1,P1,P2,P3\n2,P4,--,Tonsil\n",
        "A1;P1\nA2;P2\nA3;P3\nB1;P4\nB3;Tonsil\n",
        "core,patient age,case\nA1,50,P1\nA2,50,P2\nA3,61,P3\nB1,70,P4\nB3,,Tonsil\n",
        "core,patient\nA1,P1\na-2,P2\nA03,P3\nB1,P4\nB3,Tonsil\n",
        "Block 7\nCase ID;Row;Column\nP1;1;1\nP2;1;2\nP3;1;3\nP4;2;1\nTonsil;2;3\n",
    ],
)
def test_maps_as_people_write_them(text):
    patients, layout = mapped("ooo o.o", text)
    assert patients == {"A1": "P1", "A2": "P2", "A3": "P3", "B1": "P4", "B3": "Tonsil"}
    assert not layout.cores[-1].patient


def test_numbered_patients_are_no_labels_and_a_patient_may_list_cores():
    assert "".join(mapped("ooo ooo", "1,2,3\n4,5,6")[0].values()) == "123456"
    assert "".join(mapped("ooo ooo", 'patient,cores\nq,"A1, A2 A3"\nr,B1+B2+B3')[0].values()) == "qqqrrr"


def test_lettered_patients_are_no_labels():
    assert "".join(mapped("ooo ooo ooo", "A,A,B\nB,C,C\nC,D,D")[0].values()) == "AABBCCCDD"


def test_a_list_with_lettered_columns_is_not_transposed():
    layout, centres = found("oo oo")
    core_map = read_core_map(b"row,column,patient\n1,A,p1\n1,B,p2\n2,A,p3\n2,B,p4")
    layout = with_map(layout, core_map, "array")
    patients = {core.name: core.patient for core in layout.cores}
    assert [patients[name] for name in names_at(layout, centres).values()] == ["p1", "p2", "p3", "p4"]


def test_a_patients_normal_core_is_not_pooled_but_their_metastasis_is():
    text = "core,patient,diagnosis\nA1,p1,IDC\nA2,p1,normal\nB1,p2,liver metastasis\nB2,p3,liver"
    assert [core.patient for core in mapped("oo oo", text)[1].cores] == ["p1", "", "p2", ""]


def test_a_small_sparse_array_keeps_its_rows():
    layout, centres = found("o..o .o.. o.oo", tilt=-3)
    assert names_at(layout, centres) == {place: name_at(*place) for place in centres}


def test_a_map_settles_spacers_markers_and_lost_rows():
    two_rows = "p1,p2,p3\np4,p5,p6"
    patients, layout = mapped("ooo ... ooo", two_rows)
    assert (patients["B1"], codes(layout)) == ("p4", {"orientation_assumed"})
    patients, _ = mapped("o.. ooo ooo", two_rows)
    assert (patients["A1"], patients["extra-1"]) == ("p1", "")
    patients, layout = mapped("ooo ... ooo", two_rows + "\np7,p8,p9")
    assert (patients["C1"], "grid_empty_line" in codes(layout)) == ("p7", True)
    assert [core.patient for core in layout.cores if not core.outline] == ["p4", "p5", "p6"]
    assert mapped("ooo ooo", ",1,2,3\nB,p4,p5,p6\nC,p7,p8,p9")[0]["B1"] == "p4"


@pytest.mark.parametrize(
    ("picture", "text", "cause"),
    [
        ("ooo ooo", "p1,p2,p3\np4,p5,p6\np7,p8,p9", "3 rows and 3 columns, and the slide has 2 and 3"),
        ("oo oo oo", "p1,p2,p3\np4,p5,p6", "turned-90"),
        (".oo ooo", "p1,p2,p3\np4,p5,-", "fits better as turned-180"),
        ("oo oo", "core,patient\nA1,p1\nA1,p2", "listed twice"),
        ("oo oo", "core,patient\nfirst,p1", "is no core"),
        ("oo oo", "", "names no patient"),
    ],
)
def test_a_map_that_could_misname_is_refused(picture, text, cause):
    with pytest.raises(AllredError, match=cause):
        mapped(picture, text)


def test_a_stated_orientation_turns_the_map():
    layout, centres = found("oo oo .o")
    layout = with_map(layout, read_core_map(b"p1,p2,p3\np4,p5,-"), "array", Orientation.TURNED_90)
    assert names_at(layout, centres) == {(0, 0): "B1", (0, 1): "A1", (1, 0): "B2", (1, 1): "A2", (2, 1): "A3"}
    assert not layout.flags
