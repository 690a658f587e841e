"""Our chain beside scikit-learn's, with logistic links, on one thread."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np
from scipy.special import log_expit
from sklearn import multioutput

from emc_experiments.suites.chains_data import LINK, TrainTest, generated
from emc_experiments.suites.timing import Comparison, Timer, comparison_table, time_together
from emc_gym.chains import ClassifierChain

_THEIRS = "scikit-learn's chain"
_EXACT_ROWS = 100
_ROWS_PER_BATCH = 4  # Each row has 2^L paths.
_PARENTS = 3
_PARTS = 8  # A long chain is also compared with this many short ones.
_ROUNDS = 15
_SLOW_ROUNDS = 3  # For calls that take about a second.


def report(
    data: dict[str, TrainTest], exact_labels: int = 14, many_labels: int = 200, timer: Timer = time_together
) -> str:
    comparisons: list[Comparison] = []
    for name, split in data.items():
        comparisons += _fit_and_predict(name, split, timer)
    comparisons += _exact_mode(exact_labels, timer)
    comparisons += _long_chain(many_labels, timer)
    return comparison_table(comparisons)


def enumerate_with_links(chain: multioutput.ClassifierChain, X: np.ndarray) -> np.ndarray:
    """The mode as one would first find it: every link's probability for all 2^L paths of a few rows at a time."""
    label_sets = _label_sets(chain)
    modes = []
    for rows in _batches(X):
        paths = np.tile(label_sets, (len(rows), 1))
        inputs = np.hstack((rows.repeat(len(label_sets), axis=0), paths))
        joint = np.ones(len(paths))
        for place, link in enumerate(chain.estimators_):
            proba = link.predict_proba(inputs[:, : X.shape[1] + place])
            joint *= proba[np.arange(len(paths)), paths[:, place]]
        modes.append(label_sets[joint.reshape(len(rows), -1).argmax(1)])
    return np.concatenate(modes)


def enumerate_with_weights(chain: multioutput.ClassifierChain, X: np.ndarray) -> np.ndarray:
    """A harder baseline: it knows that the links are linear, and scores each node of the tree once."""
    label_sets = _label_sets(chain).astype(float)
    modes = []
    for rows in _batches(X):
        log_joint = np.zeros((len(rows), 1))
        for place, link in enumerate(chain.estimators_):
            feature_weights, parent_weights = np.split(link.coef_[0], [X.shape[1]])
            prefixes = label_sets[:: len(label_sets) // 2**place, :place]  # Each setting of the earlier labels, once.
            log_odds = (rows @ feature_weights + link.intercept_)[:, None] + prefixes @ parent_weights
            positive = log_joint + log_expit(log_odds)
            negative = positive - log_odds
            log_joint = np.dstack((negative, positive)).reshape(len(rows), -1)
        modes.append(label_sets[log_joint.argmax(1)])
    return np.concatenate(modes)


def _label_sets(chain: multioutput.ClassifierChain) -> np.ndarray:
    return np.array(list(product((0, 1), repeat=len(chain.estimators_))))


def _batches(X: np.ndarray) -> list[np.ndarray]:
    return np.array_split(X, math.ceil(len(X) / _ROWS_PER_BATCH))


def _fit_and_predict(name: str, data: TrainTest, timer: Timer) -> Iterator[Comparison]:
    greedy = ClassifierChain(LINK, inference="greedy")
    theirs = multioutput.ClassifierChain(LINK)
    seconds = timer(partial(greedy.fit, data.X, data.Y), partial(theirs.fit, data.X, data.Y), rounds=_ROUNDS)
    yield Comparison(f"Fit, {name}", _THEIRS, *seconds)

    their_predict = partial(theirs.predict, data.X_test)
    seconds = timer(partial(greedy.predict, data.X_test), their_predict, rounds=_ROUNDS)
    yield Comparison(f"Greedy predict, {name}", _THEIRS, *seconds)

    exact = ClassifierChain(LINK, inference="exact").fit(data.X, data.Y)
    seconds = timer(partial(exact.predict, data.X_test), their_predict, rounds=_ROUNDS)
    yield Comparison(f"Exact predict, {name}", "its greedy predict", *seconds)


def _exact_mode(n_labels: int, timer: Timer) -> Iterator[Comparison]:
    data = generated(n_labels)
    rows = data.X_test[:_EXACT_ROWS]
    ours = partial(ClassifierChain(LINK, inference="exact").fit(data.X, data.Y).predict, rows)
    theirs = multioutput.ClassifierChain(LINK).fit(data.X, data.Y)
    what = f"Exact mode, L={n_labels}, {len(rows)} rows"

    seconds = timer(ours, partial(enumerate_with_links, theirs, rows), rounds=_SLOW_ROUNDS)
    yield Comparison(what, "all paths, by its links", *seconds)

    seconds = timer(ours, partial(enumerate_with_weights, theirs, rows), rounds=_ROUNDS)
    yield Comparison(what, "all paths, by their weights", *seconds)


def _long_chain(n_labels: int, timer: Timer) -> Iterator[Comparison]:
    data = generated(n_labels)
    chain = ClassifierChain(LINK, structure=_PARENTS)
    ours = partial(chain.fit, data.X, data.Y)
    what = f"Fit, L={n_labels}, {_PARENTS} parents"

    def fit_in_parts() -> None:
        for part in np.hsplit(data.Y, _PARTS):
            chain.fit(data.X, part)

    seconds = timer(ours, fit_in_parts, rounds=_SLOW_ROUNDS)
    yield Comparison(what, f"{_PARTS} such fits at L={n_labels // _PARTS}", *seconds)

    seconds = timer(ours, partial(multioutput.ClassifierChain(LINK).fit, data.X, data.Y), rounds=_SLOW_ROUNDS)
    yield Comparison(what, _THEIRS, *seconds)
