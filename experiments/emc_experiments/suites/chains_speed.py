"""Our chain beside scikit-learn's, with logistic links, on one thread."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

import numpy as np
from scipy.special import log_expit
from sklearn import multioutput

from emc_experiments.suites.chains_data import LINK, Table, generated
from emc_experiments.suites.timing import Comparison, time_together
from emc_experiments.tables import markdown_table
from emc_gym.chains import ClassifierChain

_THEIRS = "scikit-learn's chain"
_EXACT_LABELS, _EXACT_ROWS, _BATCH = 14, 100, 4
_FEW_LABELS, _MANY_LABELS = 25, 200


def report(tables: dict[str, Table]) -> str:
    comparisons = [each for name, table in tables.items() for each in _greedy(name, table)]
    body = [
        [
            c.what,
            f"{c.seconds * 1e3:,.2f}",
            c.baseline,
            f"{c.baseline_seconds * 1e3:,.2f}",
            f"{c.speed:,.2f}×",
            f"{c.target:g}×" if c.target else "–",
        ]
        for c in (*comparisons, *_exact(), *_long())
    ]
    return markdown_table(["What", "ms", "Baseline", "Its ms", "Speed", "Target"], body)


def enumerate_with_links(chain: multioutput.ClassifierChain, X: np.ndarray) -> np.ndarray:
    """The mode as one would first find it: every link's probability for all 2^L paths of a few rows at a time."""
    sets, modes = np.array(list(product((0, 1), repeat=len(chain.estimators_)))), []
    for rows in np.array_split(X, -(-len(X) // _BATCH)):
        paths = np.tile(sets, (len(rows), 1))
        inputs, joint = np.hstack((rows.repeat(len(sets), axis=0), paths)), np.ones(len(paths))
        for place, link in enumerate(chain.estimators_):
            joint *= link.predict_proba(inputs[:, : X.shape[1] + place])[np.arange(len(paths)), paths[:, place]]
        modes.append(sets[joint.reshape(len(rows), -1).argmax(1)])
    return np.concatenate(modes)


def enumerate_with_weights(chain: multioutput.ClassifierChain, X: np.ndarray) -> np.ndarray:
    """A harder baseline: it knows that the links are linear, and scores each node of the tree once."""
    sets, modes = np.array(list(product((0.0, 1.0), repeat=len(chain.estimators_)))), []
    for rows in np.array_split(X, -(-len(X) // _BATCH)):
        joint = np.zeros((len(rows), 1))
        for place, link in enumerate(chain.estimators_):
            own, of_parents = np.split(link.coef_[0], [X.shape[1]])
            log_odds = (rows @ own + link.intercept_)[:, None] + sets[:: len(sets) >> place, :place] @ of_parents
            positive = joint + log_expit(log_odds)
            joint = np.dstack((positive - log_odds, positive)).reshape(len(rows), -1)
        modes.append(sets[joint.argmax(1)])
    return np.concatenate(modes)


def _compare(
    what: str, ours: Callable, baseline: str, theirs: Callable, target: float | None, rounds: int = 15
) -> Comparison:
    seconds, baseline_seconds = time_together(ours, theirs, rounds=rounds, seconds=0.05)
    return Comparison(what, baseline, seconds, baseline_seconds, target)


def _greedy(name: str, table: Table) -> Iterator[Comparison]:
    both = ClassifierChain(LINK, inference="greedy"), multioutput.ClassifierChain(LINK)
    ours, theirs = (partial(chain.fit, table.X, table.Y) for chain in both)
    yield _compare(f"Fit, {name}", ours, _THEIRS, theirs, 1)
    ours, theirs = (partial(chain.predict, table.X_test) for chain in both)
    yield _compare(f"Greedy predict, {name}", ours, _THEIRS, theirs, 1)
    exact = ClassifierChain(LINK, inference="exact").fit(table.X, table.Y)
    yield _compare(f"Exact predict, {name}", partial(exact.predict, table.X_test), "its greedy predict", theirs, None)


def _exact() -> Iterator[Comparison]:
    X, Y, X_test, _ = generated(_EXACT_LABELS)
    ours = partial(ClassifierChain(LINK, inference="exact").fit(X, Y).predict, X_test[:_EXACT_ROWS])
    fitted = multioutput.ClassifierChain(LINK).fit(X, Y), X_test[:_EXACT_ROWS]
    what = f"Exact mode, L={_EXACT_LABELS}, {_EXACT_ROWS} rows"
    yield _compare(what, ours, "all paths, by its links", partial(enumerate_with_links, *fitted), 20, rounds=3)
    yield _compare(what, ours, "all paths, by their weights", partial(enumerate_with_weights, *fitted), None)


def _long() -> Iterator[Comparison]:
    X, Y, *_ = generated(_MANY_LABELS)
    chain, repeats = ClassifierChain(LINK, structure=3), _MANY_LABELS // _FEW_LABELS
    what, ours = f"Fit, L={_MANY_LABELS}, 3 parents", partial(chain.fit, X, Y)
    in_parts = f"{repeats} such fits at L={_FEW_LABELS}"
    yield _compare(what, ours, in_parts, lambda: [chain.fit(X, part) for part in np.hsplit(Y, repeats)], None, rounds=5)
    yield _compare(what, ours, _THEIRS, partial(multioutput.ClassifierChain(LINK).fit, X, Y), None, rounds=3)
