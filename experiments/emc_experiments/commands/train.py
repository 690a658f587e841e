"""`emc-gym train`: from a user's files to a saved model, scored on series that it never saw."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from emc_experiments.commands.describing import describe
from emc_experiments.rows import SCORE_TITLES
from emc_experiments.tables import markdown_table
from emc_gym import Dataset, Result, load
from emc_gym.envs import Problem
from emc_gym.envs.playing import play
from emc_gym.evaluation import score

if TYPE_CHECKING:
    from emc_agents import EarlyClassifier

_FITTED_SHARE = 0.8
_UNITS_TO_FIT = 2  # Series, or groups if there are any: one to learn from and one to tune on.
_SCORES = ("earliness", "hamming_loss", "micro_f1", "macro_f1", "micro_auc", "macro_auc", "cost")
_CLASS_SCORES = {
    "earliness": "Earliness",
    "subset_accuracy": "Accuracy",
    "macro_f1": "Macro-F1",
    "macro_auc": "Macro-AUC",
    "cost": "Cost",
}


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
    promise = classifier.certificate_
    if promise is not None:
        yield (
            f"With {promise.confidence:.0%} confidence, deciding early loses at most {promise.max_accuracy_loss:.1%} "
            f"of the labels (certified on {promise.units:,} series or groups)."
        )
    yield f"The model is in {out}"


def _split(data: Dataset, seed: int) -> tuple[Dataset, Dataset | None]:
    """The series to fit on, and those to score if any can be spared."""
    if _count_units(data) < _UNITS_TO_FIT:
        kind = "series" if data.groups is None else "recordings or groups"
        raise ValueError(f"Training needs at least 2 {kind}, since no split may cut one in two. There is only 1.")
    if _count_units(data) == _UNITS_TO_FIT:
        return data, None
    fitted, held_out = data.divide([_FITTED_SHARE], seed, keep_horizon=False)
    if _count_units(fitted) < _UNITS_TO_FIT:
        # One large group has filled the share. No part is ever empty, so a cut at the very end holds out one group.
        fitted, held_out = data.divide([1.0], seed, keep_horizon=False)
    return fitted, held_out


def _count_units(data: Dataset) -> int:
    return len(data) if data.groups is None else len(set(data.groups))


def _scores(classifier: "EarlyClassifier", test: Dataset) -> str:
    """The classifier beside its own model halted at one step: the step that is equally early, and the last."""
    from emc_agents.rules.levels import Fixed, FixedStep
    from emc_agents.tuning import Budget

    agent = classifier.agent_
    horizon = classifier.horizon_
    test = test.with_horizon(horizon)
    problem = Problem(test, agent.model_, agent.cost)
    early = score(classifier.decide_labels(test), problem)
    step = FixedStep.meeting(Budget(agent.cost, False, early.earliness), test, horizon).step
    equally_early = Fixed.at(step, agent.model_, agent.cost)
    at_the_end = Fixed.at(horizon, agent.model_, agent.cost)
    results = {
        "Early decisions": early,
        f"Fixed step {step}": score(play(equally_early, problem), problem),
        "Whole series": score(play(at_the_end, problem), problem),
    }
    titles = _CLASS_SCORES if test.exclusive else {name: SCORE_TITLES[name] for name in _SCORES}
    table = markdown_table(
        ["", *titles.values()], [[title, *_cells(result, titles)] for title, result in results.items()]
    )
    return f"Scores on {len(test):,} held-out series. Earliness is the share of the {horizon:,} steps read.\n\n{table}"


def _cells(result: Result, names: Iterable[str]) -> list[str]:
    scores = {"earliness": result.earliness, "cost": result.cost} | result.metrics
    return ["–" if np.isnan(scores[name]) else f"{scores[name]:.3f}" for name in names]
