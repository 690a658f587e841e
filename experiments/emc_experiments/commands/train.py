"""`emc-gym train`: from a user's files to a saved model, scored on series that it never saw."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from emc_experiments.benchmark.results import SCORE_TITLES
from emc_experiments.commands.describing import describe
from emc_experiments.tables import markdown_table
from emc_gym import Dataset, load
from emc_gym.envs import Problem
from emc_gym.evaluation import play, score

if TYPE_CHECKING:
    from emc_agents import EarlyClassifier

_FITTED_SHARE = 0.8
_SCORES = ("earliness", "hamming_loss", "micro_f1", "macro_f1", "micro_auc", "macro_auc", "cost")


def train(sources: Sequence[str], reading: dict[str, Any], out: Path, seed: int, **settings: Any) -> Iterator[str]:
    """The report, each part as soon as it is known. `settings` are `EarlyClassifier`'s."""
    data = load(sources, **reading)
    yield describe(data)
    if not (data.Y == 0).any() and np.isnan(data.Y).any():
        raise ValueError("Every label is yes or blank, so there is nothing to learn. Does blank mean no? --blank-is-no")
    fitted, held_out = _split(data, seed)

    from emc_agents import EarlyClassifier  # It loads torch, which a faulty file need not wait for.

    yield f"Fitting on {len(fitted):,} series."
    classifier = EarlyClassifier(random_state=seed, **settings).fit(fitted)
    if held_out is None:
        report = "There are no held-out scores: fitting takes two groups or series, and scoring needs a third."
    else:
        report = _scores(classifier, held_out)
    classifier.save(out)
    yield report
    if promise := classifier.certificate_:
        yield (
            f"With {promise.confidence:.0%} confidence, deciding early loses at most {promise.max_accuracy_loss:.1%} "
            f"of the labels (certified on {promise.units:,} series or groups)."
        )
    yield f"The model is in {out}"


def _split(data: Dataset, seed: int) -> tuple[Dataset, Dataset | None]:
    kind = "series" if data.groups is None else "recordings or groups"
    units = len(data) if data.groups is None else len(set(data.groups))
    if units == 1:
        raise ValueError(f"Training needs at least 2 {kind}, since no split may cut one in two. There is only 1.")
    if units == 2:
        return data, None
    if data.groups is None:
        fitted, held_out = data.divide([_FITTED_SHARE], seed, keep_horizon=False)
        return fitted, held_out
    # Two cuts leave at least two groups to fit on, however unequal they are.
    held_out = data.divide([_FITTED_SHARE / 2, _FITTED_SHARE], seed, keep_horizon=False)[-1]
    return data.subset(~np.isin(data.groups, np.asarray(held_out.groups))), held_out


def _scores(classifier: "EarlyClassifier", test: Dataset) -> str:
    """The classifier beside its own model halted at one step: the step that is equally early, and the last."""
    from emc_agents import Fixed

    agent, horizon = classifier.agent_, classifier.horizon_
    problem = Problem(test, agent.model_, agent.cost)
    results = {"Early decisions": score(classifier.decide(test), problem)}
    running = len(test) - np.searchsorted(np.sort(test.lengths), np.arange(horizon), side="right")
    equally_early = np.abs(running.cumsum() / len(test) / horizon - results["Early decisions"].earliness).argmin() + 1
    for title, step in ((f"Fixed step {equally_early}", equally_early), ("Whole series", horizon)):
        results[title] = score(play(Fixed.at(int(step), agent.model_, agent.cost), problem), problem)
    body = []
    for title, result in results.items():
        scores = {"earliness": result.earliness, "cost": result.cost} | result.metrics
        body.append([title, *("–" if np.isnan(scores[name]) else f"{scores[name]:.3f}" for name in _SCORES)])
    table = markdown_table(["", *(SCORE_TITLES[name] for name in _SCORES)], body)
    return f"Scores on {len(test):,} held-out series. Earliness is the share of the {horizon:,} steps read.\n\n{table}"
