"""Which labels and features each link relies on."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from scipy import sparse
from scipy.special import expit

from emc_gym.chains.links import Affine, Chain, Matrix, as_affine, join
from emc_gym.chains.search import greedy

Output = Literal["probability", "label", "value"]

_MAX_ROWS = 256
_CELL_INCHES = 0.35
_MARGIN_INCHES = (3.5, 2.2)
_MAX_INCHES = 30
_UNREAD_GREY = "0.85"


def reliance(chain: Chain, X: Matrix, output: Output) -> np.ndarray:
    """`[L, M + L]`: the mean change of a link's output when one input is shuffled, with the parents as predicted.

    A value's change is in units of its standard deviation.
    """
    X = X[np.random.default_rng(0).permutation(X.shape[0])[:_MAX_ROWS]]
    if sparse.issparse(X):
        X = X.toarray()
    n_features = X.shape[1]
    predicted = greedy(chain, X, float if output == "value" else bool).T
    table = np.zeros((len(chain), n_features + len(chain)))
    for link in chain:
        inputs = join(X, predicted[link.parents])
        shuffled = np.roll(inputs, 1, axis=0)  # The rows are in random order already.
        if affine := as_affine(link.model):
            outputs = _affine_outputs(affine, inputs, shuffled, output)
        else:
            outputs = _model_outputs(link.model, inputs, shuffled, output)
        change = np.abs(outputs[1:] - outputs[0]).mean(axis=1)
        if output == "value" and outputs[0].std() > 0:
            change /= outputs[0].std()
        table[link.label, :n_features] = change[:n_features]
        table[link.label, n_features + link.parents] = change[n_features:]
    return table


def _model_outputs(model: Any, inputs: np.ndarray, shuffled: np.ndarray, output: Output) -> np.ndarray:
    """`[1 + inputs, rows]`: the model's output as it is, and with each input shuffled in turn."""

    def predict(table: np.ndarray) -> np.ndarray:
        return model.predict_proba(table)[:, 1] if output == "probability" else model.predict(table)

    outputs = [predict(inputs)]
    for column in range(inputs.shape[1]):
        changed = inputs.copy()
        changed[:, column] = shuffled[:, column]
        outputs.append(predict(changed))
    return np.array(outputs)


def _affine_outputs(affine: Affine, inputs: np.ndarray, shuffled: np.ndarray, output: Output) -> np.ndarray:
    """The same from a linear model's weights. Only a constant label's inputs can hold NaN, and it ignores them."""
    shifts = np.vstack((np.zeros(len(inputs)), ((shuffled - inputs) * affine.weights).T))
    totals = np.nan_to_num(shifts) + np.nan_to_num(inputs) @ affine.weights + affine.bias
    if output == "probability":
        return expit(totals)
    if output == "label":
        return (totals > 0).astype(float)
    return totals


def draw_reliance(
    table: np.ndarray, chain: Chain, features: Sequence[str], labels: Sequence[str], max_features: int, ax: Any
) -> Any:
    """A row for each link, in the order of the chain. Labels that a link does not read are left grey."""
    from matplotlib import pyplot

    order = [link.label for link in chain]
    on_features = table[order, : len(features)]
    on_labels = table[order, len(features) :][:, order]
    shown = np.argsort(-on_features.max(axis=0), kind="stable")[:max_features]
    unread = [[label not in link.parents for label in order] for link in chain]
    cells = np.hstack((np.where(unread, np.nan, on_labels), on_features[:, shown]))

    if ax is None:
        n_rows, n_columns = cells.shape
        size = _CELL_INCHES * np.array([n_columns, n_rows]) + _MARGIN_INCHES
        _, ax = pyplot.subplots(figsize=np.minimum(size, _MAX_INCHES), layout="constrained")
    image = ax.imshow(cells, cmap="Blues", vmin=0, aspect="auto")
    ax.axvline(len(order) - 0.5, color="black")
    names = [labels[label] for label in order]
    columns = names + [features[feature] for feature in shown]
    # Names are the user's text, never formulas.
    ax.set_xticks(range(len(columns)), columns, rotation=45, ha="right", rotation_mode="anchor", parse_math=False)
    ax.set_yticks(range(len(names)), names, parse_math=False)
    ax.set_xlabel("Input: labels, then the most used features")
    ax.set_ylabel("Link, in chain order")
    ax.set_facecolor(_UNREAD_GREY)
    ax.figure.colorbar(image, ax=ax, label="Change when shuffled")
    return ax
