"""Only an override lifts a refusal, and none is lost silently."""

import shutil
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from allred.flags import Flag
from allred.overrides import OwnScore
from allred.report.evidence import Evidence
from allred.report.files import read_summary
from allred.report.statement import cap_statement
from allred.scoring import Allred, Counts
from allred.settings import Marker

IN_DOUBT = [Flag("uncertain_nuclei", "Stroma decides.", declines=True, from_image=True)]


def stored(folder):
    return read_summary(folder / "result.json")


def said(folder, code):
    return " ".join(flag.message for flag in stored(folder).flags if flag.code == code)


def edit(folder, old, new, count):
    table = folder / "cells.csv"
    table.write_text(table.read_text().replace(old, new, count))
    return table


def test_a_lifted_refusal_keeps_who_when_and_what_was_said_and_can_be_undone(allred, scored):
    folder = scored(IN_DOUBT)
    before, table = stored(folder), (folder / "cells.csv").read_bytes()
    run = allred("override", folder, "--lift", "--by", "Dr <i>Ö", "--reason", "Dots checked")
    result = stored(folder)
    assert (result.status, result.allred, result.regions[0].allred) == ("negative", *[Allred(1, 1, 2)] * 2)
    assert (result.override.by, result.override.automatic.flags) == ("Dr <i>Ö", before.flags)
    assert "Declined at first: Stroma decides." in run.text
    page = (folder / "report.html").read_text()
    assert all(words in page for words in ("Dr &lt;i&gt;Ö", "Dots checked", result.override.at[:10]))
    assert (folder / "cells.csv").read_bytes() == table

    allred("override", folder / "result.json", "--undo", "--by", "Second")
    result = stored(folder)
    assert (result.status, result.override, result.regions) == ("indeterminate", None, before.regions)
    assert "undone by Second. It said: The refusal to score was lifted by Dr" in said(
        folder, "override_withdrawn"
    )


@pytest.mark.parametrize(
    ("marker", "words", "status", "score"),
    [
        ("ER", ["80%", "--intensity", "Strong"], "positive", Allred(5, 3, 8)),
        ("ER", ["10", "--intensity", "2+"], "low_positive", Allred(2, 2, 4)),
        ("PR", ["1", "--intensity", "1"], "positive", Allred(2, 1, 3)),
        ("ER", ["0,05", "--intensity", "weak"], "negative", Allred(1, 1, 2)),
        ("ER", ["0"], "negative", Allred(0, 0, 0)),
    ],
)
def test_an_own_score_follows_the_scoring_rules(allred, scored, marker, words, status, score):
    folder = scored(IN_DOUBT, marker=Marker(marker))
    assert not allred("override", folder, "--by", "Me", "--percent", *words).error
    result = stored(folder)
    assert (result.status, result.allred, result.h_score) == (status, score, None)
    assert (result.override.kind, result.override.automatic.status) == ("own_score", "indeterminate")


@given(st.integers(1, 10**6))
def test_the_nuclei_that_stand_for_an_own_score_give_its_percentage(steps):
    counts = OwnScore.parse(f"{steps / 10**4:.4f}", "moderate").counts()
    assert (counts.moderate * 10**6, counts.positive) == (steps * counts.total, counts.moderate)


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        ([], "Choose one of"),
        (["--lift", "--percent", "5"], "Choose one of"),
        (["--lift"], "was not declined"),
        (["--undo"], "no override"),
        (["--percent", "<1", "--intensity", "weak"], "such as 0.5"),
        (["--percent", "101", "--intensity", "weak"], "0 to 100"),
        (["--percent", "50"], "it is missing"),
        (["--percent", "0", "--intensity", "strong"], "must be none"),
        (["--percent", "0", "--by", " "], "name of whoever"),
    ],
)
def test_an_unclear_override_changes_nothing(allred, scored, words, problem):
    folder = scored()
    assert problem in allred("override", folder, "--by", "Me", *words).error
    assert stored(folder).override is None


def test_no_edit_lifts_a_doubt_and_unscored_edits_are_not_passed_over(allred, scored):
    folder = scored(IN_DOUBT)
    table = edit(folder, ",1,N,", ",0,N,", 300)
    assert "allred rescore" in allred("override", folder, "--lift", "--by", "Me").error
    allred("rescore", table, "--out", folder)
    assert stored(folder).status == "indeterminate"
    allred("override", folder, "--lift", "--by", "Me")
    assert (stored(folder).status, stored(folder).counts) == ("low_positive", Counts(295, 5, 0, 0))


@pytest.mark.parametrize(
    ("breaking", "mending", "code"),
    [
        ((",1,N,", ",0,N,", 501), (",0,N,", ",1,N,", 1), "too_few_cells"),
        ((",0,S,", ",0,N,", 31), ('N,0.250,"Duct"', 'S,0.250,"Duct"', 1), "control_unstained"),
    ],
)
def test_one_dot_does_not_lift_a_refusal_that_follows_from_the_counts(
    allred, scored, breaking, mending, code
):
    folder = scored()
    allred("rescore", edit(folder, *breaking), "--out", folder)
    allred("override", folder, "--lift", "--by", "Me")
    assert stored(folder).allred
    for change in mending, ("", "", 0):
        allred("rescore", edit(folder, *change), "--out", folder)
        assert stored(folder).status == stored(folder).regions[0].status == "indeterminate"
        assert said(folder, code).count("Only an override") == 1


@pytest.mark.parametrize("name", ["cells.csv", "cells.geojson", "resaved.csv"])
def test_a_table_that_leaves_its_record_stays_declined(allred, scored, tmp_path, name):
    folder = scored(IN_DOUBT)
    allred("override", folder, "--lift", "--by", "Me")
    header, *rows = (folder / "cells.csv").read_text().splitlines()
    (folder / "resaved.csv").write_text(
        "\n".join(["Mine", "", header.upper(), *rows[:0:-1]]).replace(",", "\t")
    )
    shutil.copy(folder / name, tmp_path)
    assert not allred("rescore", name, "--out", "new").error
    result = stored(tmp_path / "new")
    assert {reading.status for reading in (result, *result.regions)} == {"indeterminate"}
    assert [flag.code for flag in result.flags] == ["uncertain_nuclei", "no_record"]
    assert "No record of an analysis" in (tmp_path / "new/report.html").read_text()
    allred("override", "new", "--lift", "--by", "Me")
    assert stored(tmp_path / "new").status == "negative"

    other = shutil.copy(folder / name, scored(image="b.svs") / f"other-{name}")
    assert "folder of its own result" in allred("rescore", other, "--out", "mixed").error


@pytest.mark.parametrize("words", [["--lift"], ["--percent", "33.34", "--intensity", "weak"]])
@pytest.mark.parametrize("in_place", [True, False])
def test_an_override_stands_until_the_result_changes(allred, scored, tmp_path, words, in_place):
    folder = scored(IN_DOUBT)
    out = folder if in_place else tmp_path / "new"
    allred("rescore", folder / "cells.csv", "--out", out)
    allred("override", out, "--by", "Me", *words)
    before = stored(out)
    allred("rescore", folder / "cells.csv", "--out", out)
    assert stored(out) == before

    run = allred("rescore", edit(folder, ",1,N,", ",1,S,", 1), "--out", out)
    assert "An override no longer holds" in run.text
    allred("rescore", folder / "cells.csv", "--out", out)
    assert (stored(out).status, stored(out).override) == ("indeterminate", None)
    assert said(out, "override_withdrawn").count("by Me") == 1


def test_a_moved_table_stays_declined_beside_its_new_record_without_the_column(allred, scored, tmp_path):
    table = shutil.copy(scored(IN_DOUBT) / "cells.csv", tmp_path)
    allred("rescore", table, "--out", tmp_path)
    rows = (tmp_path / "cells.csv").read_text().splitlines()
    (tmp_path / "cells.csv").write_text("\n".join(row.rpartition(",")[0] for row in rows))
    assert "Indeterminate" in allred("rescore", table, "--out", tmp_path).text


def test_what_no_longer_holds_is_not_told_as_if_it_did(allred, scored):
    doubt = (
        "0.4% to 2.4% are positive. If you have checked the dots, lift the refusal or enter your own score."
    )
    folder = scored([Flag("uncertain_nuclei", doubt, declines=True, from_image=True)])
    allred("override", folder, "--by", "Me", "--percent", "77", "--intensity", "weak")
    assert "lift the refusal" not in (folder / "report.html").read_text()
    allred("rescore", edit(folder, ",1,N,", ",1,S,", 300), "--out", folder)
    assert "77" not in cap_statement(stored(folder), Evidence.of(stored(folder)), date(2020, 1, 1))
    allred("override", folder, "--by", "Me", "--lift")
    assert said(folder, "uncertain_nuclei").endswith("before the corrections: 0.4% to 2.4% are positive.")


def test_edits_in_another_table_are_not_passed_over_silently(allred, scored):
    folder = scored()
    edit(folder, ",1,N,", ",1,S,", 3)
    assert "cells.csv had edits too" in allred("rescore", folder / "cells.geojson", "--out", "new").text
    assert "had edits too" not in allred("rescore", folder / "cells.csv", "--out", "new").text
