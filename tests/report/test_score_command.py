import json
import os
import pty
import re
import shutil
import subprocess
import sys
import time

import pytest
import shapely

from allred.methods import shipped_model
from allred.report.files import read_summary
from tests.report.results import allred_command, run_allred


def save_outline(path, *box):
    path.parent.mkdir(exist_ok=True)
    path.write_text(shapely.to_geojson(shapely.box(*box)))
    return path


def test_one_image_gets_its_files_and_a_readable_summary(score, image_at, out, summary_rows):
    done = score(image_at("[bold]é 1.tif", percent_positive=85), "--marker", "pr", "--all-nuclei")
    assert done.exit_code == 0
    assert "[bold]é 1.tif" in done.stdout
    assert re.search(r"PR status +Positive", done.stdout)
    summary, [row] = read_summary(out / "[bold]é 1.tif" / "result.json"), summary_rows()
    assert summary.run.settings["all_nuclei"]
    assert (row["image"], row["marker"], row["status"]) == ("[bold]é 1.tif", "PR", "positive")
    assert (int(row["allred_total"]), int(row["S"])) == (summary.allred.total, summary.counts.strong)


def test_an_indeterminate_result_is_no_failure(score, image_at, tmp_path, summary_rows):
    done = score(image_at("a.tif"), "--roi", save_outline(tmp_path / "small.geojson", 0, 0, 120, 120))
    [row] = summary_rows()
    assert (done.exit_code, row["status"], row["allred_total"]) == (0, "indeterminate", "")
    assert "too_few_cells" in row["flags"]


def test_bad_files_are_listed_and_do_not_stop_the_others(score, image_at, tmp_path, summary_rows):
    (tmp_path / "broken.tif").write_bytes(b"II*\0 not an image")
    done = score(tmp_path / "broken.tif", tmp_path / "absent.svs", image_at("bare.png"), image_at("=1+1.tif"))
    rows = summary_rows()
    assert done.exit_code == 1
    assert [row["status"] for row in rows] == ["failed", "failed", "failed", "positive"]
    for row, cause in zip(rows, ["broken.tif", "does not exist", "--mpp"], strict=False):
        assert cause in row["error"]
        assert cause in done.stderr
    assert rows[3]["image"] == "'=1+1.tif"
    assert "1 scored, 0 already finished, 3 failed" in done.stdout


def test_a_finished_image_is_skipped_until_anything_changes(score, image_at, tmp_path, out):
    image, roi = image_at("a.tif"), save_outline(tmp_path / "roi.geojson", 0, 0, 400, 400)
    model = shutil.copytree(shipped_model("default"), tmp_path / "model")
    arguments = [image, "--roi", roi, "--model", model]

    def is_skipped(*more):
        done = score(*arguments, *more)
        assert done.exit_code == 0
        return "already finished" in done.stdout

    def change_model():
        manifest = json.loads((model / "model.json").read_text())
        manifest["sha256"]["notes"] = "another model"
        (model / "model.json").write_text(json.dumps(manifest))

    assert [is_skipped(), is_skipped(), is_skipped("--workers", 1)] == [False, True, True]
    for change in (
        lambda: image_at("a.tif", seed=1),
        lambda: save_outline(roi, 0, 0, 410, 400),
        lambda: arguments.extend(["--marker", "PR"]),
        change_model,
        (out / "a.tif" / "report.html").unlink,
        lambda: (out / "a.tif" / "result.json").write_text("{"),
    ):
        change()
        assert [is_skipped(), is_skipped()] == [False, True]
    assert not list(out.rglob("edited-*"))


def test_images_with_one_name_keep_their_own_folders(score, image_at, summary_rows):
    first, second = image_at("a/x.tif", percent_positive=90), image_at("b/x.tif", percent_positive=30)
    third = image_at("c/X.tif", seed=2)
    score(first, second, first)
    before = summary_rows()
    assert [(r["image"], r["path"]) for r in before] == [("x.tif", str(first)), ("x.tif (2)", str(second))]
    assert float(before[0]["percent_positive"]) > float(before[1]["percent_positive"]) + 30
    assert "0 scored, 2 already finished" in score(second, first).stdout
    score(third)
    assert summary_rows()[1:] == before


def test_a_moved_image_keeps_its_result(score, image_at, tmp_path, summary_rows):
    score(image_at("a/x.tif"))
    moved = (tmp_path / "a").rename(tmp_path / "b") / "x.tif"
    assert "already finished" in score(moved).stdout
    assert [row["path"] for row in summary_rows()] == [str(moved)]


def test_results_may_go_beside_the_image(score, image_at, out):
    image = image_at("out/x.tif")
    pixels = image.read_bytes()
    assert score(image).exit_code == 0
    assert (out / "x.tif (2)" / "result.json").is_file()
    assert image.read_bytes() == pixels


@pytest.mark.parametrize("name", ["cells.csv", "cells.geojson"])
def test_a_persons_edits_are_never_overwritten(name, score, image_at, out):
    image, table = image_at("a.tif"), out / "a.tif" / name
    score(image)
    edited = table.read_text().replace(",S,", ",N,").replace("3+", "Negative")
    table.write_text(edited)
    assert f"edits to {name} are kept" in score(image).stdout
    assert table.read_text() == edited
    assert "edited-1" in score(image, "--marker", "PR").stdout
    assert (out / "a.tif" / "edited-1" / name).read_text() == edited
    assert read_summary(out / "a.tif" / "edited-1" / "result.json").run.marker == "ER"


def test_a_column_added_to_the_summary_is_kept(score, image_at, out):
    score(image_at("a.tif"))
    header, row = (out / "summary.csv").read_text().splitlines()
    (out / "summary.csv").write_text(f"{header},manual\n{row},7\n")
    assert "had been edited" in score(image_at("b.tif")).stdout
    assert (out / "edited-1" / "summary.csv").read_text().endswith(",7\n")


def test_a_folder_of_regions_gives_each_image_its_own(score, image_at, tmp_path, out, summary_rows):
    save_outline(tmp_path / "rois" / "a.geojson", 0, 0, 400, 300)
    save_outline(tmp_path / "rois" / "b.tif.geojson", 0, 0, 300, 400)
    save_outline(tmp_path / "rois" / "d.geojson", 0, 0, 300, 400)
    score(*map(image_at, ["a.tif", "b.tif", "c.tif", "d.tif", "more/d.tif"]), "--roi", tmp_path / "rois")
    outlines = [read_summary(out / name / "result.json").outlines()[0] for name in ("a.tif", "b.tif")]
    assert [region.geometry.bounds[2:] for region in outlines] == [(400, 300), (300, 400)]
    _, _, unoutlined, *namesakes = summary_rows()
    assert "has no regions" in unoutlined["error"]
    assert all("more than one image" in row["error"] for row in namesakes)


def test_after_a_kill_the_same_command_finishes_the_rest(image_at, out, summary_rows):
    arguments = ["score", *(image_at(f"{n}.tif", seed=n) for n in range(10)), "--out", out, "--workers", 1]
    with subprocess.Popen(allred_command(*arguments), stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and not (out / "2.tif" / "cells.csv").exists():
            time.sleep(0.002)
        process.kill()
    first_written = (out / "0.tif" / "report.html").stat().st_mtime_ns
    done = run_allred(*arguments)
    scored, skipped = map(int, re.search(r"(\d+) scored, (\d+) already finished", done.stdout).groups())
    assert scored > 0 and skipped >= 2 and done.returncode == 0
    assert (out / "0.tif" / "report.html").stat().st_mtime_ns == first_written
    assert [row["status"] for row in summary_rows()] == ["positive"] * 10
    assert {len(list(folder.iterdir())) for folder in out.glob("*/")} == {
        7
    }  # five files, the receipt and the lock


def test_a_terminal_gets_a_progress_bar_and_nothing_heavy_is_imported(image_at, out):
    code = (
        "import atexit, sys; from allred.cli import main; "
        "atexit.register(lambda: print(*sys.modules)); main()"
    )
    command = [sys.executable, "-c", code, "score", image_at("a.tif"), "--out", out]
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=terminal, text=True, env=environment)
    os.close(terminal)
    with os.fdopen(screen, "rb", buffering=0) as shown:
        assert b"Scoring" in shown.read(4096)
    assert "ER status" in done.stdout
    assert not set(done.stdout.split()) & {"scipy", "sklearn", "skimage", "matplotlib", "torch", "cytomine"}


def test_an_unusable_out_is_refused_before_any_work(image_at, out):
    out.write_text("a file")
    done = run_allred("score", image_at("a.tif"), "--out", out)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith(f"Error: Cannot write in {out}")


def test_a_corrected_score_reaches_the_summary_and_survives_a_new_run(score, image_at, out, summary_rows):
    image, table = image_at("a.tif"), out / "a.tif" / "cells.csv"
    score(image)
    table.write_text(re.sub(",[WMS],", ",N,", table.read_text()))
    assert run_allred("rescore", table, "--out", table.parent).returncode == 0
    score(image)
    assert [(row["status"], row["corrected"]) for row in summary_rows()] == [("negative", "yes")]
    score(image, "--marker", "PR")
    assert read_summary(out / "a.tif" / "edited-1" / "result.json").correction
