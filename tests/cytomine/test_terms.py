"""Terms mean what the classes of a region file mean, with the form left alone."""

import shapely

from tests.cytomine.lab import OUTLINE, synthetic

GLAND, ISLAND = shapely.box(100, 60, 260, 200), shapely.box(140, 90, 220, 170)


def roles(lab, image):
    return sorted(region["role"] for region in lab.result(image)["regions"])


def dots_in(lab, image, area):
    return sum(area.contains(shapely.Point(x, y)) for x, y, _ in lab.tumor_nuclei(image))


def test_the_terms_tumor_normal_and_control_need_no_choice(lab):
    image, tumor = lab.add_image(synthetic()), lab.add_term("Tumor")
    lab.draw(image, OUTLINE, tumor)
    lab.draw(image, GLAND, lab.add_term("Normal"), user=lab.add_user("colleague"))
    lab.draw(image, ISLAND, tumor)
    lab.draw(image, shapely.box(300, 300, 448, 352), lab.add_term("Control"))
    assert "changed" not in lab.launch(image).succeeded().output
    assert roles(lab, image) == ["control", "exclude", "include", "include"]
    assert dots_in(lab, image, GLAND) == dots_in(lab, image, ISLAND) > 0


def test_a_colleagues_tumour_is_scored_only_when_one_has_outlined_none(lab):
    image = lab.add_image(synthetic())
    theirs = lab.draw(image, OUTLINE, lab.add_term("Tumour"), user=lab.add_user("colleague"))
    lab.score(image).succeeded()
    assert [region["name"] for region in lab.result(image)["regions"]] == [f"Tumour {theirs.id}"]
    own = lab.draw(image, GLAND)
    lab.score(image).succeeded()
    assert [region["name"] for region in lab.result(image)["regions"]] == [f"Region {own.id}"]


def test_an_unknown_term_stops_a_run_only_where_it_would_be_counted(lab):
    (image, _), term = lab.add_outlined(), lab.add_term("Drüse")
    lab.draw(image, shapely.box(300, 300, 448, 352), term)
    lab.draw(image, shapely.box(0, 0, 448, 352), lab.add_term("Coupe"))
    lab.draw(image, ISLAND, lab.add_term("Counted as tumor"))
    lab.draw(image, ISLAND, lab.add_term("Stroma example"))
    lab.score(image).succeeded()
    assert roles(lab, image) == ["include", "stroma_example"]

    gland = lab.draw(image, GLAND, term)
    lab.score(image).failed(str(gland.id), "'Drüse'", '--meaning "Drüse=Exclude"')
    lab.score(image, "--meaning", "Drüse=Normal").succeeded()
    assert dots_in(lab, image, GLAND) == 0
    lab.score(image, "--meaning", "Drüse=Note").succeeded()
    assert dots_in(lab, image, GLAND) > 0


def test_a_bare_outline_around_the_tumour_is_refused(lab):
    image, _ = lab.add_outlined()
    lab.draw(image, GLAND, lab.add_term("Tumor"))
    lab.launch(image).failed("around another")
