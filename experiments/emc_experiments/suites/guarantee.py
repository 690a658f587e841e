"""Does the promise of `max_accuracy_loss` hold? Over many draws of the evidence task, and on ICU."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from emc_agents import EarlyClassifier
from emc_experiments.tables import to_markdown
from emc_gym import Dataset, load

MAX_LOSS = 0.02
_CONFIDENCE = 0.9
_TRAINING_SERIES = 1000
_FRESH_SERIES = 20_000


class Outcome(NamedTuple):
    """One classifier on its test series."""

    loss: float  # The share of decisions that are wrong, but would have been right at the end.
    earliness: float
    hamming_loss: float
    hamming_loss_at_end: float


def run(
    seeds: Sequence[int], workers: int, out: Path, draws_per_seed: int = 40, certifying: Sequence[int] = (200, 2000)
) -> str:
    """`certifying` has the numbers of series that certify on the evidence task."""
    icu = load("icu")
    parallel = Parallel(workers)
    draws = range(draws_per_seed * len(seeds))
    cases = {}
    for count in certifying:
        cases[f"evidence, {count:,} certify"] = parallel(delayed(_on_evidence)(count, draw) for draw in draws)
    cases["ICU, the validation split certifies"] = parallel(
        delayed(_certify_and_measure)(None, seed, *icu.split(seed)) for seed in seeds
    )
    return table(cases)


def table(cases: Mapping[str, Sequence[Outcome]]) -> str:
    """For each case, the means of its outcomes, and how many broke the promise."""
    lines = []
    for title, outcomes in cases.items():
        means = Outcome(*np.mean(outcomes, axis=0))
        n_broken = sum(outcome.loss > MAX_LOSS for outcome in outcomes)
        line = {
            "Data": title,
            "Loss": f"{means.loss:.4f}",
            f"Above {MAX_LOSS}": f"{n_broken} of {len(outcomes)}",
            "Earliness": f"{means.earliness:.3f}",
            "Hamming loss": f"{means.hamming_loss:.3f}",
            "At the end": f"{means.hamming_loss_at_end:.3f}",
        }
        lines.append(line)
    return to_markdown(pd.DataFrame(lines))


def measure(classifier: EarlyClassifier, test: Dataset) -> Outcome:
    early = classifier.decide(test)
    agent = classifier.agent_
    at_end = agent.model_.paths(test).at(np.arange(len(test)), test.last_steps(classifier.horizon_))
    labels_at_end = agent.cost.decide(at_end)
    wrong = early.labels != test.Y
    wrong_at_end = labels_at_end != test.Y
    return Outcome((wrong & ~wrong_at_end).mean(), early.earliness, wrong.mean(), wrong_at_end.mean())


def _on_evidence(n_certifying: int, draw: int) -> Outcome:
    task = load("evidence", n_series=1).task
    assert task is not None
    train_seed, certifying_seed, test_seed = np.random.SeedSequence(draw).spawn(3)
    train = task.sample(_TRAINING_SERIES, train_seed)
    certifying = task.sample(n_certifying, certifying_seed)
    test = task.sample(_FRESH_SERIES, test_seed)
    return _certify_and_measure("bayes", draw, train, certifying, test)


def _certify_and_measure(model: str | None, seed: int, train: Dataset, certifying: Dataset, test: Dataset) -> Outcome:
    classifier = EarlyClassifier(model=model, max_accuracy_loss=MAX_LOSS, confidence=_CONFIDENCE, random_state=seed)
    return measure(classifier.fit(train, validation=certifying), test)
