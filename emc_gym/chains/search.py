"""Inference as a search of a chain's probability tree, over all samples and paths at once. Results are `[N, ...]`."""

from collections.abc import Callable, Iterable
from functools import lru_cache

import numpy as np
from scipy.special import expit, log_expit
from scipy.stats import qmc
from sklearn.utils import gen_batches

from emc_gym.chains.links import ALL, Chain, Link, Matrix, Rows

# The longest full chains that get an exact answer. Only a label with children makes the tree branch,
# so a sparser chain may be longer.
MAX_EXACT_MODE, MAX_EXACT_MARGINALS = 20, 12
_PATHS = 2**16  # About how many paths are held at once, to stay within the CPU's cache.


def in_batches(function: Callable[[slice], np.ndarray], X: Matrix, width: int) -> np.ndarray:
    """Apply `function` to slices of rows that are few enough for `width` paths each."""
    return np.concatenate([function(rows) for rows in gen_batches(X.shape[0], 1 + _PATHS // width)])


def forks(parents: Iterable[np.ndarray]) -> set[int]:
    """The labels that some link reads, given each link's parents."""
    return set(np.concatenate(list(parents)).tolist())


def greedy(chain: Chain, X: Matrix, dtype: type = bool) -> np.ndarray:
    """Each link's own prediction, given those before it."""
    paths: np.ndarray = np.zeros((len(chain), X.shape[0], 1), dtype)
    for link in chain:
        paths[link.label] = link.predict(X, paths)
    return paths[..., 0].T


def log_proba(chain: Chain, X: Matrix, Y: np.ndarray) -> np.ndarray:
    """log P(y | x) for boolean `Y [N, L]`."""
    paths = Y.T[..., None]
    return np.sum([_log_chance(link.log_odds(X, paths), paths[link.label]) for link in chain], axis=0)[:, 0]


def beam(chain: Chain, X: Matrix, width: int) -> np.ndarray:
    """The best path, if only the `width` likeliest are kept at each level."""
    branching = forks(link.parents for link in chain)

    def search(X: Matrix) -> np.ndarray:
        rows = np.arange(X.shape[0])[:, None]
        paths, scores = np.zeros((len(chain), len(rows), 1), bool), np.zeros((len(rows), 1))
        for link in chain:
            children = np.hstack(tuple(scores + _branches(link, X, paths, ALL, branching)))
            kept = np.argsort(-children, axis=1, kind="stable")[:, :width]
            value, parent = np.divmod(kept, scores.shape[1])
            paths = paths.reshape(len(chain), -1).take(rows * scores.shape[1] + parent, axis=1)
            paths[link.label], scores = value, children[rows, kept]
        return paths[..., 0].T

    return in_batches(lambda rows: search(X[rows]), X, width)


def exact(chain: Chain, X: Matrix) -> np.ndarray:
    """The joint mode, by branch and bound: a path only loses probability, so it is cut once it trails a whole one."""
    best, branching = greedy(chain, X), forks(link.parents for link in chain)
    bound = log_proba(chain, X, best)
    rows = np.flatnonzero(bound < np.log(0.5))  # Nothing beats a path that holds half of the probability.
    pending = [(0, rows, np.zeros((len(chain), len(rows), 1), bool), np.zeros(len(rows)))] if len(rows) else []
    while pending:
        depth, rows, paths, scores = pending.pop()
        if depth == len(chain):
            np.maximum.at(bound, rows, scores)
            winners = scores == bound[rows]
            best[rows[winners]] = paths[:, winners, 0].T
            continue
        children = scores + _branches(chain[depth], X, paths, rows, branching)[..., 0]
        values, parents = np.nonzero(children > bound[rows])
        for start in range(0, len(parents), _PATHS):
            value, parent = values[start : start + _PATHS], parents[start : start + _PATHS]
            extended = paths.take(parent, axis=1)
            extended[chain[depth].label, :, 0] = value
            pending.append((depth + 1, rows[parent], extended, children[value, parent]))
    return best


def monte_carlo(chain: Chain, X: Matrix, luck: np.ndarray) -> np.ndarray:
    """The likeliest of the greedy path and those drawn with `luck [L, 1, W]`."""
    luck = np.dstack((np.full((len(chain), 1), 0.5), luck))

    def search(X: Matrix) -> np.ndarray:
        paths, log_odds = draw(chain, X, luck)
        return paths[:, np.arange(X.shape[0]), _log_chance(log_odds, paths).sum(0).argmax(1)].T

    return in_batches(lambda rows: search(X[rows]), X, luck.size)


def draw(chain: Chain, X: Matrix, luck: np.ndarray, start: np.ndarray | bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Sample each link in turn, by uniform `luck [L, N or 1, W]`. Returns the paths and the log-odds on the way.

    From `start` paths, over links that also read later labels, this is a sweep of Gibbs sampling.
    """
    paths = np.full((len(luck), X.shape[0], luck.shape[2]), start)
    log_odds, hurdles = np.empty(paths.shape), np.log(luck) - np.log1p(-luck)
    for link in chain:
        log_odds[link.label] = link.log_odds(X, paths)
        paths[link.label] = log_odds[link.label] > hurdles[link.label]
    return paths, log_odds


def marginals(chain: Chain, X: Matrix, n_paths: int, seed: int) -> np.ndarray:
    """P(y_l | x): each link's probability, averaged over all paths to it or, if they are too many, over drawn ones."""
    branching = forks(link.parents for link in chain)
    if len(branching) >= MAX_EXACT_MARGINALS:
        luck = even_luck(seed, len(chain), n_paths)
        return in_batches(lambda rows: expit(draw(chain, X[rows], luck)[1]).mean(2).T, X, luck.size)

    def total(X: Matrix) -> np.ndarray:
        paths, weights = np.zeros((len(chain), 1, 1), bool), np.ones((X.shape[0], 1))
        result = np.empty((X.shape[0], len(chain)))
        for link in chain:
            positive = weights * expit(link.log_odds(X, paths))
            result[:, link.label] = positive.sum(1) / weights.sum(1)
            if link.label in branching:
                paths, weights = np.dstack((paths, paths)), np.hstack((weights - positive, positive))
                paths[link.label, :, positive.shape[1] :] = True
        return result

    return in_batches(lambda rows: total(X[rows]), X, 2 ** len(branching))


@lru_cache(maxsize=64)
def even_luck(seed: int, n_labels: int, n_paths: int) -> np.ndarray:
    """Evenly spread uniform numbers `[L, 1, W]`. All rows share them, so that no answer depends on its batch."""
    rng = np.random.default_rng(seed)
    points = qmc.Sobol(n_labels, seed=rng).random_base2((int(n_paths) - 1).bit_length())[:n_paths]
    return rng.permutation(points).T[:, None].clip(1e-12)


def _log_chance(log_odds: np.ndarray, values: np.ndarray) -> np.ndarray:
    return log_expit(np.where(values, log_odds, -log_odds))


def _branches(link: Link, X: Matrix, paths: np.ndarray, rows: Rows, branching: set[int]) -> np.ndarray:
    """log P(0) and log P(1), `[2, P, W]`. A label that nothing reads needs only its likelier value."""
    log_odds = link.log_odds(X, paths, rows)
    likelier = log_expit(np.abs(log_odds))
    other = likelier - np.abs(log_odds) if link.label in branching else -np.inf
    return np.array([np.where(log_odds > 0, other, likelier), np.where(log_odds > 0, likelier, other)])
