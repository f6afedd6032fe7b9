import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import normalized_mutual_info_score

from allred.methods.sarikoc2013.tree import FunctionalTree, Logistic, ModelLeaf
from allred.training.sarikoc2013.logitboost import boosted, probabilities
from allred.training.sarikoc2013.selection import discretised, select_features, symmetrical_uncertainty
from tests.sarikoc2013.tables import blobs, columns, grown, opposite_slopes, predicted


def test_logitboost_converges_on_logistic_regression():
    random = np.random.default_rng(0)
    values = random.normal(size=(500, 3))
    labels = (values * 0.7 + random.gumbel(size=(500, 3))).argmax(axis=1)
    coefficients = boosted(np.zeros((3, 4)), values, labels, 300)
    expected = LogisticRegression(C=1e9, tol=1e-8).fit(values, labels).predict_proba(values)
    np.testing.assert_allclose(probabilities(coefficients, values).T, expected, atol=1e-3)


def test_linear_classes_are_pruned_to_one_model():
    tree, (values, labels) = grown(*blobs()), blobs(seed=1)
    assert isinstance(tree.root, ModelLeaf)
    assert np.mean(predicted(tree, values) == labels) > 0.93


def test_splits_solve_what_one_linear_model_cannot():
    training, (values, labels) = opposite_slopes(), opposite_slopes(seed=1)
    assert LogisticRegression().fit(*training).score(values, labels) < 0.8
    assert np.mean(predicted(grown(*training), values) == labels) > 0.9


def test_a_stored_tree_predicts_the_same_from_its_own_features_alone():
    values, labels = opposite_slopes()
    values[:, 3] = 7
    tree = grown(values, labels)
    stored = msgspec.json.decode(msgspec.json.encode(tree), type=FunctionalTree)
    assert stored.features() == ["f0", "f1", "f2"]
    np.testing.assert_array_equal(predicted(stored, values[:, :3]), predicted(tree, values))


def test_it_prints_as_the_papers_table_3():
    weights = {"R-AvInt": (0, 0.01, 0.02), "B-EnDg2": (0.07, 0.01, -0.5)}
    tree = FunctionalTree(("1", "2", "3"), ModelLeaf(384, Logistic((-11.3, -8.24, -12.6), weights)))
    assert [" ".join(line.split()) for line in str(tree).splitlines()] == [
        "model 1 (384 examples)",
        "",
        "Model 1",
        "Class 1 weights and variables Class 2 weights and variables Class 3 weights and variables",
        "0.07 B-EnDg2 0.01 R-AvInt 0.02 R-AvInt",
        "-11.3 bias 0.01 B-EnDg2 -0.5 B-EnDg2",
        "-8.24 bias -12.6 bias",
    ]


@given(
    seed=st.integers(0, 10**6), count=st.integers(1, 150), levels=st.integers(1, 50), scale=st.integers(-6, 9)
)
def test_any_table_gives_probabilities_that_do_not_depend_on_the_batch(seed, count, levels, scale):
    random = np.random.default_rng(seed)
    values = random.integers(0, levels, (count, 3)) * 10.0**scale
    labels = (values[:, 0] > values[:, 1]) + random.integers(0, 2, count)
    tree = grown(values, labels)
    together = tree.probabilities(columns(values), count)
    np.testing.assert_allclose(together.sum(axis=1), 1)
    np.testing.assert_allclose(tree.probabilities(columns(values[-1:]), 1)[0], together[-1], rtol=1e-12)
    assert select_features(values, labels)


def test_selection_drops_the_copy_and_the_noise():
    assert select_features(*blobs()) == [0, 1]


def test_cuts_fall_where_the_class_changes_and_nowhere_in_noise():
    values = np.random.default_rng(0).permutation(90)
    np.testing.assert_array_equal(discretised(values, values // 30 % 2), values // 30)
    assert not discretised(values, values % 2).any()


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 4)), max_size=40))
def test_symmetrical_uncertainty_is_normalised_mutual_information(pairs):
    first, second = np.array([(0, 0), (1, 1), *pairs]).T
    expected = normalized_mutual_info_score(first, second)
    assert symmetrical_uncertainty(first, second) == pytest.approx(expected, abs=2e-6)
