import copy
import pickle

import numpy as np
import pytest

from emc_gym import Dataset, Series, load
from emc_gym.data.splitting import folds

X, Y = np.zeros((4, 3, 2)), np.zeros((4, 2))


def changed(array, index, value):
    array = array.copy()
    array[index] = value
    return array


def numbered(n, **options):
    return Dataset(np.arange(n).reshape(n, 1, 1), np.zeros((n, 1)), **options)


def numbers(data):
    return data.X[:, 0, 0].astype(int)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": changed(X, (2, 1, 0), np.inf)}, r"X\[2\]\[1, 0\] is infinite"),
        ({"X": changed(X, (3, 0, 1), 1e300)}, "too large for float32"),
        ({"X": X[:, :, 0]}, r"shape \[series, steps, variables\]"),
        ({"X": X[:0], "Y": Y[:0]}, "no series"),
        ({"X": X[:, :0]}, "at least 1 × 1"),
        ({"X": [X[0], X[1, :, :1], X[2], X[3]]}, "Series 1 of X has 1 variables but series 0 has 2"),
        ({"X": np.full(X.shape, "high")}, "real numbers"),
        ({"X": X + 1j}, "complex"),
        ({"Y": changed(Y, (1, 1), 2)}, r"Y\[1, 1\] is 2"),
        ({"Y": changed(Y, (0, 1), -1)}, "NaN for unknown"),
        ({"Y": Y[:3]}, "X has 4 series but Y has 3"),
        ({"lengths": [1, 2, 3]}, "4 series but lengths"),
        ({"lengths": [1, 2, 4, 3]}, r"lengths\[2\] is 4"),
        ({"lengths": [0, 2, 3, 3]}, r"lengths\[0\] is 0"),
        ({"lengths": [1, 2.5, 3, 3]}, r"lengths\[1\] is 2.5"),
        ({"groups": [1, 2]}, "4 series but groups"),
        ({"groups": ["a", np.nan, "b", "c"]}, r"groups\[1\] is missing"),
        ({"horizon": 0}, "horizon must be a whole number"),
        ({"label_names": ["a"]}, "1 names but the data has 2 labels"),
        ({"feature_names": ["a", "a"]}, "'a' 2 times"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        Dataset(**{"X": X, "Y": Y} | arguments)


def test_list_padded_and_masked_forms_agree(ragged):
    padded = np.where(np.arange(7)[:, None] < ragged.lengths[:, None, None], ragged.X, np.inf)
    masked = np.ma.array(np.nan_to_num(ragged.X, nan=99), mask=np.isnan(ragged.X))
    for form in (padded, masked):
        assert Dataset(form, ragged.Y, lengths=ragged.lengths).fingerprint == ragged.fingerprint


def test_it_keeps_one_read_only_copy():
    source = np.ones((10, 3, 2), np.float32)
    data = Dataset(source, np.ones((10, 1)))
    source[:] = 5
    assert (data.X == 1).all()
    assert np.shares_memory(data.X, data.readings)
    assert data.split().test.readings is data.readings
    assert copy.deepcopy(data) is data
    with pytest.raises(ValueError, match="read-only"):
        data.X[0] = 0


def test_subset_picks_series_and_labels(ragged):
    part = pickle.loads(pickle.dumps(ragged.subset([5, 2], labels=[2])))
    np.testing.assert_array_equal(part.series(1), ragged.series(2))
    np.testing.assert_array_equal(part.Y, ragged.Y[[5, 2]][:, [2]])
    assert part.label_names == ("label 2",)


@pytest.mark.parametrize("n", [6, 10, 49, 490, 1001])
def test_split_is_the_documented_permutation(n):
    expected = np.split(np.random.default_rng(3).permutation(n), [int(0.8 * n), int(0.9 * n)])
    for data, options in ((numbered(n), {}), (numbered(n, groups=np.arange(n) % 3), {"grouped": False})):
        for part, series in zip(data.split(3, **options), expected, strict=True):
            np.testing.assert_array_equal(numbers(part), series)


@pytest.mark.parametrize("seed", range(20))
def test_groups_stay_whole_and_no_part_is_empty(seed):
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.repeat(np.arange(3 + seed), rng.geometric(0.1, 3 + seed)))
    parts = numbered(len(groups), groups=groups.astype(str)).split(seed)
    assert sorted(np.concatenate([numbers(part) for part in parts])) == list(range(len(groups)))
    assert sum(len(set(groups[numbers(part)])) for part in parts) == 3 + seed
    assert min(map(len, parts)) > 0


def test_too_few_to_split():
    with pytest.raises(ValueError, match="at least 3 groups"):
        numbered(10, groups=[0, 1] * 5).split()
    with pytest.raises(ValueError, match="at least 3 series"):
        numbered(2).split()


def test_horizon_comes_from_the_training_series_unless_given():
    lengths = changed(np.full(10, 3), numbers(numbered(10).split().test), 9)
    series = [np.zeros((length, 1)) for length in lengths]
    assert [part.horizon for part in Dataset(series, np.zeros(10)).split()] == [3, 3, 3]
    assert [part.horizon for part in Dataset(series, np.zeros(10), horizon=5).split()] == [5, 5, 5]


def test_npz_round_trip(tmp_path, ragged):
    names, groups = ["é", "b", "=c"], np.arange(60) // 7
    np.savez(
        tmp_path / "d.npz",
        X=ragged.X,
        Y=ragged.Y,
        lengths=ragged.lengths,
        horizon=7,
        groups=groups,
        label_names=names,
    )
    data = load(tmp_path / "d.npz")
    assert (data.fingerprint, data.label_names) == (ragged.fingerprint, tuple(names))
    np.testing.assert_array_equal(data.groups, groups)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: np.savez(path, data=X, Y=Y), "needs arrays named X and Y, but holds: data, Y"),
        (lambda path: np.savez(path, X=X, Y=Y, label_names=np.array(["a", "b"], object)), "Python objects"),
        (lambda path: np.savez(path, X=X, Y=Y + 2), r"d.npz: Y\[0, 0\] is 2"),
        (lambda path: path.write_text("id,time\n"), "not a .npz file"),
        (lambda path: path.touch(), "not a .npz file"),
    ],
)
def test_bad_files_are_named(tmp_path, write, message):
    write(tmp_path / "d.npz")
    with pytest.raises(ValueError, match=message):
        load(tmp_path / "d.npz")


def test_unknown_name_lists_the_known():
    with pytest.raises(FileNotFoundError, match="evidence, cascade, cue, shared, chain, har"):
        load("evidenc")


def test_nan_after_the_last_reading_is_padding_unless_the_lengths_are_known():
    padded = np.array([[1, np.nan, 2, np.nan], [1, 2, 3, 4], [np.nan] * 4])[:, :, None]
    for rectangle in (padded, list(padded), padded.tolist(), np.ma.masked_invalid(padded)):
        assert Series(rectangle).lengths.tolist() == [3, 4, 1]
    assert Series(padded, lengths=[4, 4, 4]).lengths.tolist() == [4, 4, 4]
    assert Series([padded[0], padded[1, :2]]).lengths.tolist() == [4, 2]


def test_the_layout_agrees_with_plain_lists(ragged):
    part = ragged.subset([9, 3, 3, 40])
    lists = [part.series(i)[:4] for i in range(4)]
    np.testing.assert_array_equal(part.readings[part.rows(4)], np.concatenate(lists))
    assert list(zip(*part.places(4), strict=True)) == [(i, t + 1) for i in range(4) for t in range(len(lists[i]))]
    for t, running, x in part.walk(4):
        assert sorted(running) == [i for i in range(4) if len(lists[i]) >= t]
        np.testing.assert_array_equal(x, [lists[i][t - 1] for i in running])


@pytest.mark.parametrize("n_groups", [2, 3, 5, 40])
def test_folds_keep_groups_whole_and_none_is_empty(n_groups):
    groups = np.random.default_rng(0).permutation(np.arange(200) % n_groups)
    fold = folds(200, groups, 5, seed=0)
    assert len(set(zip(groups, fold, strict=True))) == n_groups
    assert np.bincount(fold).tolist() == pytest.approx([200 / min(n_groups, 5)] * min(n_groups, 5), abs=1)


def test_an_ungrouped_split_leaves_no_groups_for_later_splits():
    assert numbered(30, groups=np.arange(30) % 3).split(grouped=False).train.groups is None
