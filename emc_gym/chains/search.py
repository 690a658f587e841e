"""Inference as a search of a chain's probability tree, over all samples and paths at once. Results are `[N, ...]`."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_expit
from scipy.stats import qmc
from sklearn.utils import gen_batches

from emc_gym.chains.links import ALL, Chain, Link, Matrix, Rows

# The longest full chains that get an exact answer. Only a label with children makes the tree branch,
# so a sparser chain may be longer.
MAX_EXACT_MODE = 20
MAX_EXACT_MARGINALS = 12

_PATHS_PER_BATCH = 2**16  # About how many are held at once, to stay within the CPU's cache.
_MIN_UNIFORM = 1e-12  # Keeps its logarithm finite.


class _Nodes(NamedTuple):
    """P nodes at one depth of the tree: each one's row of X `[P]`, path `[L, P, 1]` and log-probability `[P]`."""

    depth: int
    rows: np.ndarray
    paths: np.ndarray
    scores: np.ndarray


def in_batches(function: Callable[[Matrix], np.ndarray], X: Matrix, paths_per_row: int) -> np.ndarray:
    """Apply `function` to a few rows of X at a time."""
    batches = gen_batches(X.shape[0], 1 + _PATHS_PER_BATCH // paths_per_row)
    return np.concatenate([function(X[rows]) for rows in batches])


def parent_labels(parents: Iterable[np.ndarray]) -> set[int]:
    """The labels that some link reads, given each link's parents. The tree branches at these."""
    return set(np.concatenate(list(parents)).tolist())


def select_paths(paths: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """From `paths [L, N, W]`, the one that `chosen [N]` names for each row, as `[N, L]`."""
    return paths[:, np.arange(len(chosen)), chosen].T


def greedy(chain: Chain, X: Matrix, dtype: type = bool) -> np.ndarray:
    """Each link's own prediction, given those before it."""
    paths: np.ndarray = np.zeros((len(chain), X.shape[0], 1), dtype)
    for link in chain:
        paths[link.label] = link.predict(X, paths)
    return paths[..., 0].T


def log_proba(chain: Chain, X: Matrix, Y: np.ndarray) -> np.ndarray:
    """log P(y | x) for boolean `Y [N, L]`."""
    paths = Y.T[..., None]
    terms = [_log_likelihood(link.log_odds(X, paths), paths[link.label]) for link in chain]
    return np.sum(terms, axis=0)[:, 0]


def beam(chain: Chain, X: Matrix, width: int) -> np.ndarray:
    """The best path, if only the `width` likeliest are kept at each level."""
    branching = parent_labels(link.parents for link in chain)

    def search(X: Matrix) -> np.ndarray:
        rows = np.arange(X.shape[0])[:, None]
        paths = np.zeros((len(chain), len(rows), 1), bool)
        scores = np.zeros((len(rows), 1))
        for link in chain:
            n_paths = scores.shape[1]
            if_zero, if_one = scores + _branch_log_proba(link, X, paths, ALL, branching)
            children = np.hstack((if_zero, if_one))
            kept = np.argsort(-children, axis=1, kind="stable")[:, :width]
            values, origins = np.divmod(kept, n_paths)
            paths = paths.reshape(len(chain), -1).take(rows * n_paths + origins, axis=1)
            paths[link.label] = values
            scores = children[rows, kept]
        return paths[..., 0].T

    return in_batches(search, X, width)


def exact(chain: Chain, X: Matrix) -> np.ndarray:
    """The joint mode, by branch and bound: a path only loses probability, so it is cut once it trails a whole one."""
    branching = parent_labels(link.parents for link in chain)
    best = greedy(chain, X)
    best_scores = log_proba(chain, X, best)
    unsure = np.flatnonzero(best_scores < np.log(0.5))  # Nothing beats a path that holds half of the probability.
    if len(unsure) == 0:
        return best

    stack = [_Nodes(0, unsure, np.zeros((len(chain), len(unsure), 1), bool), np.zeros(len(unsure)))]
    while stack:
        depth, rows, paths, scores = stack.pop()
        if depth == len(chain):
            np.maximum.at(best_scores, rows, scores)
            winners = scores == best_scores[rows]
            best[rows[winners]] = paths[:, winners, 0].T
            continue
        link = chain[depth]
        children = scores + _branch_log_proba(link, X, paths, rows, branching)[..., 0]
        kept_values, kept_origins = np.nonzero(children > best_scores[rows])
        for start in range(0, len(kept_values), _PATHS_PER_BATCH):
            values = kept_values[start : start + _PATHS_PER_BATCH]
            origins = kept_origins[start : start + _PATHS_PER_BATCH]
            extended = paths.take(origins, axis=1)
            extended[link.label, :, 0] = values
            stack.append(_Nodes(depth + 1, rows[origins], extended, children[values, origins]))
    return best


def monte_carlo(chain: Chain, X: Matrix, uniforms: np.ndarray) -> np.ndarray:
    """The likeliest of the greedy path and those drawn with `uniforms [L, 1, W]`."""
    greedy_uniforms = np.full((len(chain), 1, 1), 0.5)  # At ½, a draw takes the likelier value.
    uniforms = np.dstack((greedy_uniforms, uniforms))

    def search(X: Matrix) -> np.ndarray:
        paths, log_odds = draw(chain, X, uniforms)
        scores = _log_likelihood(log_odds, paths).sum(axis=0)
        return select_paths(paths, scores.argmax(axis=1))

    return in_batches(search, X, uniforms.size)


def draw(
    chain: Chain, X: Matrix, uniforms: np.ndarray, start: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Sample each link in turn, by `uniforms [L, N or 1, W]`. Returns the paths and the log-odds on the way.

    From `start` paths, over links that also read later labels, this is a sweep of Gibbs sampling.
    """
    shape = (len(uniforms), X.shape[0], uniforms.shape[2])
    paths = np.zeros(shape, bool) if start is None else start.copy()
    log_odds = np.empty(shape)
    thresholds = np.log(uniforms) - np.log1p(-uniforms)
    for link in chain:
        log_odds[link.label] = link.log_odds(X, paths)
        paths[link.label] = log_odds[link.label] > thresholds[link.label]
    return paths, log_odds


def marginals(chain: Chain, X: Matrix, n_paths: int, seed: int) -> np.ndarray:
    """P(y_l | x): each link's probability, averaged over all paths to it or, if they are too many, over drawn ones."""
    branching = parent_labels(link.parents for link in chain)
    if len(branching) < MAX_EXACT_MARGINALS:
        return in_batches(lambda batch: _exact_marginals(chain, batch, branching), X, 2 ** len(branching))
    uniforms = sobol_uniforms(seed, len(chain), n_paths)
    return in_batches(lambda batch: _sampled_marginals(chain, batch, uniforms), X, uniforms.size)


@lru_cache(maxsize=64)
def sobol_uniforms(seed: int, n_labels: int, n_paths: int) -> np.ndarray:
    """Evenly spread uniform numbers `[L, 1, W]`. All rows share them, so that no answer depends on its batch."""
    rng = np.random.default_rng(seed)
    exponent = (int(n_paths) - 1).bit_length()  # Sobol points come in powers of two.
    points = qmc.Sobol(n_labels, seed=rng).random_base2(exponent)[:n_paths]
    return rng.permutation(points).T[:, None].clip(_MIN_UNIFORM)


def _exact_marginals(chain: Chain, X: Matrix, branching: set[int]) -> np.ndarray:
    paths = np.zeros((len(chain), 1, 1), bool)
    path_proba = np.ones((X.shape[0], 1))
    result = np.empty((X.shape[0], len(chain)))
    for link in chain:
        positive = path_proba * expit(link.log_odds(X, paths))
        result[:, link.label] = positive.sum(axis=1) / path_proba.sum(axis=1)
        if link.label in branching:  # Each path splits into one where the label is 0 and one where it is 1.
            n_paths = paths.shape[2]
            paths = np.dstack((paths, paths))
            paths[link.label, :, n_paths:] = True
            path_proba = np.hstack((path_proba - positive, positive))
    return result


def _sampled_marginals(chain: Chain, X: Matrix, uniforms: np.ndarray) -> np.ndarray:
    _, log_odds = draw(chain, X, uniforms)
    return expit(log_odds).mean(axis=2).T


def _log_likelihood(log_odds: np.ndarray, values: np.ndarray) -> np.ndarray:
    return log_expit(np.where(values, log_odds, -log_odds))


def _branch_log_proba(link: Link, X: Matrix, paths: np.ndarray, rows: Rows, branching: set[int]) -> np.ndarray:
    """log P(0) and log P(1), `[2, P, W]`. A label that nothing reads needs only its likelier value."""
    log_odds = link.log_odds(X, paths, rows)
    likelier = log_expit(np.abs(log_odds))
    other = likelier - np.abs(log_odds) if link.label in branching else -np.inf
    return np.array([np.where(log_odds > 0, other, likelier), np.where(log_odds > 0, likelier, other)])
