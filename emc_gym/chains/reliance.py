"""Which labels and features each link relies on."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit

from emc_gym.chains.links import Chain, Matrix, as_affine, join
from emc_gym.chains.search import greedy

_ROWS = 256


def reliance(chain: Chain, X: Matrix, binary: bool, probabilistic: bool) -> np.ndarray:
    """`[L, M + L]`: the mean change of a link's output when one input is shuffled, with the parents as predicted.

    The output is a probability, a hard label, or a value in units of its standard deviation.
    """
    X = X[np.random.default_rng(0).permutation(X.shape[0])[:_ROWS]]
    X = X.toarray() if sparse.issparse(X) else X
    labels, table = greedy(chain, X, bool if binary else float).T, np.zeros((len(chain), X.shape[1] + len(chain)))
    for link in chain:
        outputs = _outputs(link.model, join(X, labels[link.parents]), binary, probabilistic)
        change = np.abs(outputs[1:] - outputs[0]).mean(1) / (1 if binary else outputs[0].std() or 1)
        table[link.label, np.r_[: X.shape[1], X.shape[1] + link.parents]] = change
    return table


def _outputs(model: Any, inputs: np.ndarray, binary: bool, probabilistic: bool) -> np.ndarray:
    """`[1 + inputs, rows]`: the model's output as it is, and with each input shuffled in turn."""
    shuffled = np.roll(inputs, 1, axis=0)  # The rows are in random order already.
    if affine := as_affine(model):
        shifts = np.vstack((np.zeros(len(inputs)), ((shuffled - inputs) * affine.weights).T))
        totals = np.nan_to_num(shifts) + np.nan_to_num(inputs) @ affine.weights + affine.bias
        return expit(totals) if probabilistic else 1.0 * (totals > 0) if binary else totals
    columns = np.arange(inputs.shape[1])
    variants = (np.where(columns == column, shuffled, inputs) for column in (-1, *columns))
    return np.array([model.predict_proba(each)[:, 1] if probabilistic else model.predict(each) for each in variants])


def draw_reliance(
    table: np.ndarray, chain: Chain, features: Sequence[str], labels: Sequence[str], max_features: int, ax: Any
) -> Any:
    """A row for each link, in the order of the chain. Labels that a link does not read are left grey."""
    from matplotlib import pyplot

    order, n_features = [link.label for link in chain], len(features)
    shown = np.argsort(-table[:, :n_features].max(0), kind="stable")[:max_features]
    unread = [[label not in link.parents for label in order] for link in chain]
    cells = np.hstack((np.where(unread, np.nan, table[order][:, n_features:][:, order]), table[order][:, shown]))
    if ax is None:
        size = np.minimum(0.35 * np.array(cells.shape[::-1]) + (3.5, 2.2), 30)
        _, ax = pyplot.subplots(figsize=size, layout="constrained")
    image = ax.imshow(cells, cmap="Blues", vmin=0, aspect="auto")
    ax.axvline(len(order) - 0.5, color="black")
    names = [labels[label] for label in order]
    columns = names + [features[feature] for feature in shown]
    # Names are the user's text, never formulas.
    ax.set_xticks(range(len(columns)), columns, rotation=45, ha="right", rotation_mode="anchor", parse_math=False)
    ax.set_yticks(range(len(names)), names, parse_math=False)
    ax.set(xlabel="Input: labels, then the most used features", ylabel="Link, in chain order", facecolor="0.85")
    ax.figure.colorbar(image, ax=ax, label="Change when shuffled")
    return ax
