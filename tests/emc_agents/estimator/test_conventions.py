"""Inputs as people hold them, and scikit-learn's ways."""

from collections import namedtuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sklearn
from scipy import sparse
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_predict, cross_validate
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from emc_agents import EarlyClassifier
from emc_gym import Dataset, load


def quick(**settings):
    return EarlyClassifier("threshold", model=GaussianNB(), **settings)


@pytest.fixture(scope="module")
def clear():
    """Two labels that the first reading shows plainly."""
    rng = np.random.default_rng(0)
    Y = rng.integers(0, 2, (90, 2))
    return rng.normal(size=(90, 3, 2)) + 12 * Y[:, None], Y


@pytest.mark.parametrize("form", [np.asarray, list])
def test_padding_is_never_read_as_steps(form):
    rng = np.random.default_rng(0)
    y = rng.random(400) < 0.5
    train, test = Dataset([rng.normal(size=(3 if each else 6, 2)) for each in y], y).divide([0.5])
    clf = EarlyClassifier("threshold", model="forest", budget=1).fit(form(train.X), train.Y)
    padded, unpadded = clf.decide(form(test.X)), clf.decide(test)
    assert (padded.steps[:, 0] <= test.lengths).all()
    np.testing.assert_array_equal(padded.proba, unpadded.proba)


def test_a_dataset_is_cross_validated_by_whole_series(clear):
    X, Y = clear
    partly_known = np.where(np.arange(90)[:, None] % 4 == [0, 1], np.nan, Y)
    data = Dataset(X, partly_known)
    expected = [
        quick().fit(X[train], partly_known[train]).score(X[test], partly_known[test])
        for train, test in KFold(3).split(X)
    ]
    assert min(expected) > 0.8
    for arguments, cv in (((data,), 3), ((X, partly_known), KFold(3))):
        assert cross_validate(quick(), *arguments, cv=cv, error_score="raise")["test_score"] == pytest.approx(expected)
    assert cross_validate(quick(), Dataset(X, Y), Y, scoring="accuracy")["test_score"].min() == 1
    assert GridSearchCV(quick(), {"cost": [None]}, cv=3).fit(data).best_score_ == pytest.approx(np.mean(expected))
    with pytest.raises(ValueError, match="y differs from them"):
        quick().fit(data, Y)


def test_with_metadata_routing_groups_reach_fit_and_a_pipeline_scores(clear):
    X, Y = clear
    with sklearn.config_context(enable_metadata_routing=True):
        scores = cross_validate(quick(budget=1), X, Y, cv=GroupKFold(3), params={"groups": np.arange(90) // 5})
        assert scores["test_score"].tolist() == [1, 1, 1]
        # With one group left to fit on, nothing can be held out: so the groups did arrive.
        with pytest.raises(ValueError, match="at least 2 groups"):
            cross_validate(quick(), X, Y, cv=GroupKFold(2), params={"groups": np.arange(90) % 2}, error_score="raise")
        assert make_pipeline(FunctionTransformer(), quick(budget=1)).fit(X, Y).score(X, Y) == 1


def test_the_score_weighs_series(clear):
    X, Y = clear
    flipped = np.r_[1 - Y[:30], Y[30:]]
    assert quick(budget=1).fit(X, Y).score(X, flipped, sample_weight=[2] * 30 + [1] * 60) == pytest.approx(0.5)


@pytest.mark.parametrize("cv", [KFold(3), KFold(3, shuffle=True, random_state=0)])
def test_a_long_table_that_is_split_by_rows_is_refused(cv):
    rng = np.random.default_rng(0)
    ids = pd.DataFrame({"id": range(60), "label": rng.integers(0, 2, 60), "x": rng.normal(size=60)})
    frame = pd.DataFrame({"time": range(9)}).merge(ids, how="cross")
    frame["x"] += rng.normal(0, 0.001, len(frame))
    clf = EarlyClassifier("fixed", model="forest", budget=1)
    with pytest.raises(ValueError, match=r"pass emc_gym\.load\(frame\)"):
        cross_validate(clf, frame, cv=cv, error_score="raise")
    assert cross_validate(clf, load(frame), cv=cv)["test_score"].mean() == pytest.approx(0.5, abs=0.17)

    # Its own table, and another that happens to use the same ids, can be scored.
    other = frame.assign(label=1 - frame["label"], x=frame["x"] + 0.001)
    assert clf.fit(frame).score(frame) >= 0.5 >= clf.score(other)


@pytest.mark.parametrize("classes", [[0, 1], [False, True], [-1, 1], ["ill", "well"]])
def test_a_flat_y_gets_scikit_learns_shapes(classes, clear, tmp_path):
    X, y = clear[0], np.array(classes)[clear[1][:, 0]]
    clf = quick(budget=1).fit(X, y=y)
    clf.save(tmp_path / "model.emc")
    for each in (clf, EarlyClassifier.load(tmp_path / "model.emc")):
        assert each.classes_.tolist() == classes
        np.testing.assert_array_equal(each.predict(X), y, strict=True)
        np.testing.assert_array_equal(each.classes_[each.predict_proba(X).argmax(1)], y)
        assert each.score(X, y) == 1
    np.testing.assert_array_equal(cross_val_predict(clf, X, y), y)
    assert cross_val_predict(clf, X, y, method="predict_proba").sum(1) == pytest.approx(np.ones(90))
    assert cross_validate(clf, X, y, scoring="roc_auc")["test_score"].min() == 1


def records(frame):
    return frame.to_records(index=False)


@pytest.mark.parametrize("table", [pd.DataFrame, pa.table, pa.RecordBatch.from_pandas, records])
def test_columns_go_by_name_in_any_kind_of_table(table, clear):
    X, Y = clear
    frames = [pd.DataFrame(series, columns=["a", "b"]) for series in X]
    labels = pd.DataFrame(Y, columns=["of a", "of b"])
    clf = quick(budget=1).fit([table(frame) for frame in frames], table(labels))
    assert (clf.feature_names_, clf.label_names_) == (("a", "b"), ("of a", "of b"))
    swapped = [table(frame[["b", "a"]]) for frame in frames]
    assert clf.score(swapped, table(labels[["of b", "of a"]])) == 1
    long = pd.concat(frames, keys=range(90), names=["id", "time"]).reset_index()
    np.testing.assert_array_equal(clf.predict(table(long[["b", "time", "a", "id"]])), Y)
    first = pd.DataFrame({"b": X[:, 0, 1], "a": X[:, 0, 0]})
    np.testing.assert_array_equal(clf.stream(90).update(table(first)).proba, clf.stream(90).update(X[:, 0]).proba)


def test_a_reading_goes_by_name_and_may_be_missing_in_any_way(clear):
    clf = quick().fit(Dataset(*clear, feature_names=["a", "b"]))
    expected = clf.stream().update([12, np.nan]).proba
    Reading = namedtuple("Reading", "b a")
    nullable = pd.Series({"b": pd.NA, "a": 12}, dtype="Float64")
    for reading in ({"b": pd.NA, "a": 12}, [12, pd.NA], [12, None], nullable, Reading(None, 12)):
        np.testing.assert_array_equal(clf.stream().update(reading).proba, expected)


def test_labels_may_be_sparse_or_nullable(clear):
    X, Y = clear
    for form in (sparse.csr_matrix, sparse.coo_array):
        assert quick(budget=1).fit(X, form(Y)).score(X, form(Y)) == 1
    nullable = pd.DataFrame(Y).astype("Int64").mask(np.eye(90, 2, dtype=bool))
    expected = quick().fit(X, np.where(np.eye(90, 2), np.nan, Y)).predict_proba(X)
    np.testing.assert_array_equal(quick().fit(X, nullable).predict_proba(X), expected)
    assert quick(budget=1).fit(X, nullable[0].astype("boolean")).predict(X).tolist() == Y[:, 0].tolist()
