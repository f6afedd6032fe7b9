import json
import shutil
from pathlib import Path

import pytest
import shapely

from allred.errors import AllredError
from allred.methods import shipped_model
from allred.methods.model_folder import ModelFolder
from allred.regions.areas import Region
from allred.tables.points import Points
from allred.training import trainer
from allred.training.labelled import LabelledSlide
from allred.training.options import TrainingOptions
from allred.training.sets import read_sets
from tests.training.sets import drawn, run, write_set


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def content(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_test_split_has_no_influence_on_the_model(own_set, tmp_path):
    run("train", own_set, "--out", tmp_path / "first")
    rows = (own_set / "points.csv").read_text().splitlines()
    (own_set / "points.csv").write_text("\n".join(r[:-1] + "S" if r.startswith("2.png") else r for r in rows))

    run("train", own_set, "--out", tmp_path / "second")

    first, second = (
        json.loads((tmp_path / name / "training.json").read_text()) for name in ("first", "second")
    )
    assert first["validation_images"] == ["set/2.png"]
    assert first["after"]["model_hash"] == second["after"]["model_hash"]
    assert first["after"]["grade_agreement"] > second["after"]["grade_agreement"]


def test_slides_in_memory_and_only_their_annotated_regions(tmp_path):
    left = [Region(shapely.box(0, 0, 200, 320))]
    slides = [
        LabelledSlide(str(n), slide := drawn(n), Points.from_cells(slide.truth), left) for n in range(4)
    ]
    steps = []

    record = trainer.train(slides, tmp_path / "model", progress=steps.append)

    assert record.after.dots == sum((each.dots.x_px <= 200).sum() for each in slides)
    assert record.after.detection_f1 > 0.7
    assert "outside the annotated regions" in record.text()
    assert {"Measuring 2 (3 of 4)", "Validating, round 4 of 4"} <= set(steps)


def test_an_image_given_twice_stays_on_one_side(own_set):
    slides = read_sets([own_set, own_set / ".." / own_set.name])

    assert len({labelled.name for labelled in slides}) == 3


def test_sets_of_one_name_keep_their_images_apart(own_set, drawn_set):
    assert len({labelled.name for labelled in read_sets([own_set, drawn_set])}) == 6


def test_a_region_file_is_found_by_its_images_name(own_set):
    (own_set / "regions").mkdir()
    (own_set / "regions" / "1.top-left.wkt").write_text(shapely.box(0, 0, 100, 100).wkt)

    assert [len(labelled.regions) for labelled in read_sets([own_set])] == [0, 1, 0]

    (own_set / "regions" / "one.wkt").write_text(shapely.box(0, 0, 100, 100).wkt)
    with pytest.raises(AllredError, match=r"one\.wkt is not the one region file"):
        read_sets([own_set])


def test_the_regions_of_an_unlisted_image_are_not_given_to_one_of_a_shorter_name(own_set):
    (own_set / "regions").mkdir()
    (own_set / "regions" / "1.2.wkt").write_text(shapely.box(0, 0, 100, 100).wkt)

    with pytest.raises(AllredError, match=r"1\.2\.wkt is not the one region file"):
        read_sets([own_set])


def test_a_spreadsheets_tables_read_the_same(own_set, drawn_set):
    for table in own_set.glob("*.csv"):
        header, *rows = table.read_text().replace(",", ";").replace("0.5;t", "0,5;T").splitlines()
        table.write_text("\r\n".join(["\ufeffOur dots", header.title(), "", *rows]))

    for saved, clean in zip(read_sets([own_set]), read_sets([drawn_set]), strict=True):
        assert (saved.is_test, saved.pixel_size_um) == (clean.is_test, clean.pixel_size_um)
        assert saved.dots.grade.tolist() == clean.dots.grade.tolist()


@pytest.mark.parametrize(
    ("table", "old", "new", "message"),
    [
        ("points.csv", "1.png", "9.png", "'9.png', which is not in images.csv"),
        ("points.csv", "grade\n", "grade\n0.png,900,4,N\n", "1 dots lie outside set/0.png"),
        ("points.csv", "grade", "remark", "too few to learn from"),
        ("images.csv", "test", "tset", "row 4.*neither train nor test"),
        ("images.csv", "train", "test", "never fitted on"),
        ("images.csv", "0.5,test", ",test", "2.png does not state its pixel size.*mpp column"),
        ("images.csv", "1.png", "0.png", "listed twice"),
        ("images.csv", "1.png", "gone.png", "gone.png does not exist"),
    ],
)
def test_a_faulty_set_is_refused_and_leaves_nothing(own_set, tmp_path, table, old, new, message):
    edit(own_set / table, old, new)

    with pytest.raises(AllredError, match=message):
        run("train", own_set, "--out", tmp_path / "model")

    assert list(tmp_path.iterdir()) == [own_set]


@pytest.mark.full
@pytest.mark.parametrize("options", [["--fine-tune"], ["--method", "sarikoc2013"]])
def test_the_other_trainers_make_a_model_that_scores(tmp_path, options):
    labelled = write_set(tmp_path / "set", ["train"] * 4 + ["test"], side_px=480)

    run("train", labelled, *options, "--out", tmp_path / "model")

    record = json.loads((tmp_path / "model" / "training.json").read_text())
    assert record["after"]["grade_agreement"] > 0.8
    assert all((tmp_path / "model" / report).is_file() for report in record["reports"])
    start = ModelFolder.open(shipped_model(record["method"]))
    assert ModelFolder.open(tmp_path / "model").files() != start.files()


def test_a_papers_method_needs_every_grade(own_set, tmp_path):
    edit(own_set / "points.csv", ",M", ",S")

    with pytest.raises(AllredError, match=r"Too few examples: 0 moderate \(M\).*--grades-from-dab"):
        run("train", own_set, "--method", "sarikoc2013", "--out", tmp_path / "model")


def test_a_patients_images_are_held_out_together(own_set, tmp_path):
    (own_set / "images.csv").write_text("image,mpp,patient\n0.png,0.5,A\n1.png,0.5,B\n2.png,0.5,a")

    record = trainer.train(read_sets([own_set]), tmp_path / "model")

    assert sorted(record.folds) == [["set/0.png", "set/2.png"], ["set/1.png"]]


def test_dots_in_another_frame_are_refused(tmp_path):
    slides = [drawn(n) for n in range(2)]
    flipped = [
        LabelledSlide(str(n), s, Points.of(s.truth.x_px, 320 - s.truth.y_px, 0)) for n, s in enumerate(slides)
    ]

    with pytest.raises(AllredError, match="lie on a nucleus"):
        trainer.train(flipped, tmp_path / "model")


def test_one_image_cannot_be_validated(tmp_path):
    with pytest.raises(AllredError, match="Annotate another image"):
        run("train", write_set(tmp_path / "set", ["train"]), "--out", tmp_path / "model")


def test_a_few_dots_on_a_whole_image_do_not_train_a_detector(tmp_path):
    slides = [LabelledSlide(str(n), s := drawn(n, 480), Points.from_cells(s.truth)[::8]) for n in range(4)]

    with pytest.raises(AllredError, match="would learn to miss the rest"):
        trainer.train(slides, tmp_path / "model", TrainingOptions(fine_tune=True))


@pytest.mark.parametrize(
    "options", [["--grades-from-dab"], ["--from-scratch"], ["--method", "fauzi2022", "--fine-tune"]]
)
def test_options_that_make_no_sense_are_refused_before_any_work(tmp_path, options):
    with pytest.raises(AllredError, match="default"):
        run("train", tmp_path / "absent", "--out", tmp_path / "model", *options)


def test_limits_alone_do_not_pass_for_a_fine_tuning(tmp_path):
    with pytest.raises(AllredError, match="No image has a dot"):
        run("train", "--grade-limits", "0.1,0.4,0.6", "--fine-tune", "--out", tmp_path / "model")


def test_the_folder_itself_is_not_replaced(tmp_path, monkeypatch):
    """It may be the working folder, or a container's volume."""
    monkeypatch.chdir(tmp_path)

    run("train", "--grade-limits", "0.1,0.4,0.6", "--out", ".")

    assert ModelFolder.open(Path()).manifest.parameters["grade_limits_od"] == [0.1, 0.4, 0.6]


def test_another_methods_files_leave_with_its_model(tmp_path):
    model = shutil.copytree(shipped_model("sarikoc2013"), tmp_path / "model")

    run("train", "--grade-limits", "0.1,0.4,0.6", "--out", model, "--overwrite")

    assert content(model).keys() - ModelFolder.open(model).files().keys() == {
        "README.md",
        "model.json",
        "training.json",
    }


def test_a_moved_image_is_found_with_images_and_another_is_refused(tmp_path):
    image = drawn(0).save(tmp_path / "a.tif")
    run("score", image, "--out", tmp_path / "results")
    (moved := tmp_path / "moved").mkdir()
    shutil.move(image, moved)
    result = [tmp_path / "results" / "a.tif"]

    with pytest.raises(AllredError, match="--images"):
        read_sets(result)
    assert read_sets(result, images=moved)[0].slide == moved / "a.tif"
    drawn(1).save(moved / "a.tif")
    with pytest.raises(AllredError, match="is not the image scored"):
        read_sets(result, images=moved)


class TestAnExistingFolder:
    @pytest.fixture
    def model(self, drawn_set, tmp_path):
        run("train", drawn_set, "--out", tmp_path / "model")
        (tmp_path / "model" / "README.md").write_text("Our notes")
        return tmp_path / "model"

    def test_is_kept_unless_overwriting_is_asked_for(self, drawn_set, model):
        with pytest.raises(AllredError, match="--overwrite"):
            run("train", drawn_set, "--out", model)

    def test_of_other_things_is_never_replaced(self, own_set):
        with pytest.raises(AllredError, match="not a model folder"):
            run("train", own_set, "--out", own_set, "--overwrite")

    def test_is_replaced_whole_but_for_peoples_files(self, own_set, model):
        old = ModelFolder.open(model)

        run(
            "train", own_set, "--grade-limits", "0.2,0.4,0.6", "--model", model, "--out", model, "--overwrite"
        )

        new = ModelFolder.open(model)
        assert new.hash != old.hash
        assert new.files() == old.files()
        assert (model / "README.md").read_text() == "Our notes"
        assert sorted(path.name for path in model.parent.iterdir()) == ["model", "set"]

    def test_survives_an_interruption_after_the_fitting(self, drawn_set, model):
        before = content(model)

        def interrupt(step):
            if step == "Validating the new model":
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            trainer.train(read_sets([drawn_set]), model, TrainingOptions(overwrite=True), interrupt)

        assert content(model) == before
        assert list(model.parent.iterdir()) == [model]
