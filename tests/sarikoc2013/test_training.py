import csv
import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy import stats
from scipy.spatial import KDTree
from sklearn.datasets import load_wine
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC

import allred
from allred.methods.model_folder import ModelFolder
from allred.methods.sarikoc2013.segmentation import Parameters, otsu_threshold, segment
from allred.slides.synthetic import draw_slide
from allred.training.examples import UNGRADED
from allred.training.sarikoc2013 import fit
from allred.training.sarikoc2013.graded_nuclei import GradedNuclei
from allred.training.sarikoc2013.rivals import KERNELS, svm_votes
from allred.training.sarikoc2013.study import TREE, Study, Trial, paired_test
from allred.training.sarikoc2013.study_report import study_files
from tests.sarikoc2013.drawn import drawn_example

# A laboratory that calls our moderate strong and the reverse: only a model that learned from it agrees.
THEIR_GRADE = np.array([0, 1, 3, 2], np.int8)


@pytest.fixture(scope="module")
def example():
    return drawn_example()


@pytest.fixture(scope="module")
def fitted(example):
    return fit([replace(example, grade=THEIR_GRADE[example.grade])], None, seed=0)


def table_rows(page):
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in page.decode().splitlines()]
    return [row for row in rows if row]


def test_a_trained_model_grades_a_new_slide_as_its_teacher_would(fitted, tmp_path):
    ModelFolder.write(tmp_path, "sarikoc2013", fitted.parameters, fitted.files)
    slide = draw_slide(800, 800, pixel_size_um=0.25, percent_positive=75, stroma_share=0, seed=5)
    cells = allred.analyze(slide, settings=allred.Settings(method="sarikoc2013", model=tmp_path)).cells
    _, nearest = KDTree(np.c_[slide.truth.x_px, slide.truth.y_px]).query(np.c_[cells.x_px, cells.y_px])
    assert len(cells) > 100
    assert np.mean(cells.grade == THEIR_GRADE[slide.truth.grade[nearest]]) > 0.85


def test_the_study_covers_the_papers_groups_and_classifiers(fitted):
    names, *accuracies = csv.reader(fitted.reports["study-folds.csv"].decode().splitlines())
    assert np.shape(accuracies) == (100, 8 + 3 + 5)
    folds = dict(zip(names, np.array(accuracies, float).T, strict=True))
    rows = table_rows(fitted.reports["study.md"])
    assert [int(row[1]) for row in rows[2:10]] == [6, 8, 8, 14, 18, 24, 24, 42]
    reported = {row[0]: row for row in rows}
    for name in TREE, "C4.5 tree", "SVM linear", "SVM quadratic", "SVM RBF":
        assert float(reported[name][1]) == pytest.approx(100 * folds[name].mean(), abs=0.01)
    assert folds["first-order colour"].mean() > folds["Laws grey"].mean()
    assert Image.open(io.BytesIO(fitted.reports["study-roc.png"])).format == "PNG"
    assert b"Class W weights and variables" in fitted.reports["tree.txt"]


def test_sensitivity_and_specificity_follow_from_the_confusion_matrix():
    """The paper's Table 7, with a faultless weak class added."""
    matrix = np.array([[127, 0, 1, 0], [0, 128, 0, 0], [2, 0, 123, 3], [0, 0, 6, 122]])
    actual, called = np.repeat(np.indices((4, 4)).reshape(2, -1), 10 * matrix.ravel(), axis=1)
    trial = Trial(("R-AvInt",), np.ones(100), actual, np.eye(4)[called])
    rows = table_rows(study_files(Study([128] * 4, {}, {TREE: trial}))["study.md"])
    assert ["M", f"{123 / 128:.3f}", f"{377 / 384:.3f}", f"{(123 / 128 + 377 / 384) / 2:.3f}"] in rows
    assert ["M", "2.0", "0.0", "123.0", "3.0"] in rows


@pytest.mark.parametrize("name", KERNELS)
def test_the_support_vector_machines_vote_as_libsvm_does(name):
    values, labels = load_wine(return_X_y=True)
    theirs = make_pipeline(MinMaxScaler(), SVC(kernel=KERNELS[name])).fit(values[::2], labels[::2])
    ours = svm_votes(KERNELS[name], values[::2], labels[::2], values[1::2]).argmax(axis=1)
    assert ours.tolist() == theirs.predict(values[1::2]).tolist()


def test_paired_tests():
    first, second = np.random.default_rng(0).normal([[0.91], [0.9]], 0.03, (2, 100))
    mean, variance = np.mean(first - second), np.var(first - second, ddof=1)
    expected = [2 * stats.t.sf(abs(mean) / np.sqrt(variance * k), 99) for k in (1 / 100, 1 / 100 + 1 / 9)]
    assert list(paired_test(first, second)) == pytest.approx(expected)
    assert paired_test(first, first) == (1, 1)


def test_nuclei_that_the_images_threshold_misses_are_still_learned():
    example = drawn_example(percent_positive=80, grade_shares=(0, 0, 1))
    found = segment(example.rgb, otsu_threshold([example.rgb], example.colour), Parameters())
    is_found = found.labels[example.y_px.astype(int), example.x_px.astype(int)][example.grade == 0] > 0
    assert is_found.mean() < 0.75
    assert GradedNuclei.of([example], Parameters()).counts()[0] > 0.85 * len(is_found)


def test_ungraded_dots_and_objects_with_two_dots_teach_nothing(example):
    doubled = replace(
        example, **{name: np.tile(getattr(example, name), 2) for name in ("x_px", "y_px", "grade")}
    )
    ungraded = replace(example, grade=np.full_like(example.grade, UNGRADED))
    assert GradedNuclei.of([doubled, ungraded], Parameters()).counts() == [0, 0, 0, 0]


def test_too_few_nuclei_of_a_grade_is_a_clear_error():
    with pytest.raises(allred.AllredError, match=r"needs 15 nuclei of each grade.* 0 weak"):
        fit([drawn_example(grade_shares=(0, 1, 1))], None, seed=0)


def test_grades_that_no_feature_explains_are_a_clear_error(example):
    rgb = np.full_like(example.rgb, 200)
    rows, columns = np.mgrid[20:640:40, 20:640:40].reshape(2, -1)
    for row, column in zip(rows, columns, strict=True):
        rgb[row - 10 : row + 10, column - 10 : column + 10] = 100
    alike = replace(example, rgb=rgb, x_px=columns, y_px=rows, grade=np.arange(len(rows)) % 4)
    with pytest.raises(allred.AllredError, match="tells their grades apart"):
        fit([alike], None, seed=0)
