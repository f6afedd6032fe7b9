"""The tree and the selection against the routines that the paper ran, from Debian's `weka`."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_digits, load_wine

from allred.methods.sarikoc2013.segmentation import Parameters
from allred.training.sarikoc2013.graded_nuclei import GradedNuclei
from allred.training.sarikoc2013.rivals import c45_tree
from allred.training.sarikoc2013.selection import select_features
from tests.sarikoc2013.drawn import drawn_example
from tests.sarikoc2013.tables import blobs, columns, grown, opposite_slopes, predicted

JAR = Path("/usr/share/java/weka.jar")

pytestmark = [
    pytest.mark.full,
    pytest.mark.skipif(not JAR.exists() and "CI" not in os.environ, reason="needs `apt install weka`"),
]


def nuclei():
    """All 144 features, with a fifth of the grades redrawn so that the tree has work to do."""
    table = GradedNuclei.of([drawn_example(1024, seed) for seed in range(2)], Parameters())
    random, count = np.random.default_rng(0), len(table.grades)
    return table.values, np.where(random.random(count) < 0.2, random.integers(0, 4, count), table.grades)


TABLES = {
    "blobs": blobs,
    "opposite_slopes": opposite_slopes,
    "wine": lambda: load_wine(return_X_y=True),
    "breast_cancer": lambda: load_breast_cancer(return_X_y=True),
    "digits": lambda: load_digits(return_X_y=True),
    "nuclei": nuclei,
}


@pytest.fixture(scope="module", params=TABLES)
def table(request):
    return request.param, *TABLES[request.param]()


def arff(path, values, labels):
    classes = ",".join(map(str, range(labels.max() + 1)))
    attributes = [f"@attribute {name} numeric" for name in columns(values)]
    header = "\n".join(["@relation table", *attributes, f"@attribute class {{{classes}}}", "@data"])
    np.savetxt(path, np.column_stack([values, labels]), "%.17g", ",", header=header, comments="")
    return path


def weka(routine, *options):
    command = ["java", "-Duser.language=en", "-cp", JAR, f"weka.{routine}", *options]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_the_same_features_are_selected(table, tmp_path):
    _, values, labels = table
    file = arff(tmp_path / "all.arff", values, labels)
    output = weka("attributeSelection.CfsSubsetEval", "-s", "weka.attributeSelection.BestFirst", "-i", file)
    theirs = re.search(r"Selected attributes: ([\d,]+)", output)[1]
    assert select_features(values, labels) == [int(number) - 1 for number in theirs.split(",")]


def held_out(table, tmp_path, classifier, *options):
    """Training and test rows, then the size of Weka's tree and its predictions."""
    _, values, labels = table
    is_test = np.random.default_rng(0).random(len(labels)) < 1 / 3
    training, test = (values[~is_test], labels[~is_test]), (values[is_test], labels[is_test])
    options += ("-t", arff(tmp_path / "train.arff", *training), "-T", arff(tmp_path / "test.arff", *test))
    size = int(re.search(r"Size of the [Tt]ree :\s+(\d+)", weka(classifier, *options))[1])
    listing = weka(classifier, *options, "-p", "0")
    return training, test, size, np.array(re.findall(r"^\s*\d+\s+\d+:\d+\s+\d+:(\d+)", listing, re.M), int)


def test_the_tree_has_the_same_size_and_accuracy(table, tmp_path):
    options = ["-I", "15", "-F", "0", "-M", "15", "-W", "0.0"]
    training, test, their_size, theirs = held_out(table, tmp_path, "classifiers.trees.FT", *options)
    tree = grown(*training)
    ours = predicted(tree, test[0])
    assert abs(np.mean(ours == test[1]) - np.mean(theirs == test[1])) <= 0.02
    assert np.mean(ours == theirs) >= 0.98
    assert len(list(tree.nodes())) == their_size
    if table[0] == "opposite_slopes":
        assert their_size > 1


def test_the_c45_tree_has_the_size_and_predictions_of_j48(table, tmp_path):
    training, (values, _), size, theirs = held_out(
        table, tmp_path, "classifiers.trees.J48", "-C", "0.25", "-M", "2"
    )
    tree = c45_tree(*training)
    assert len(list(tree.nodes())) == size
    assert (
        tree.predict({str(n): column for n, column in enumerate(values.T)}, len(values)).tolist()
        == theirs.tolist()
    )
