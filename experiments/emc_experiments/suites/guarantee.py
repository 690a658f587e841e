"""Does the promise of `max_accuracy_loss` hold? Over many draws of the evidence task, and on ICU."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed

from emc_agents import EarlyClassifier
from emc_experiments.tables import markdown_table
from emc_gym import Dataset, load
from emc_gym.models import Paths

_LIMIT, _CONFIDENCE = 0.02, 0.9
_DRAWS_PER_SEED, _TRAINING, _FRESH, _CERTIFYING = 40, 1000, 20_000, (200, 2000)


def run(seeds: Sequence[int], workers: int, out: Path) -> str:
    icu, draws = load("icu"), range(_DRAWS_PER_SEED * len(seeds))
    cases = {f"evidence, {n:,} certify": [delayed(_on_evidence)(n, draw) for draw in draws] for n in _CERTIFYING}
    cases["ICU, the validation split certifies"] = [delayed(_measure)(None, seed, *icu.split(seed)) for seed in seeds]
    body = []
    for title, tasks in cases.items():
        loss, *others = np.transpose(Parallel(workers)(tasks))
        broken = f"{np.count_nonzero(loss > _LIMIT)} of {len(loss)}"
        body.append([title, f"{loss.mean():.4f}", broken, *(f"{values.mean():.3f}" for values in others)])
    return markdown_table(["Data", "Loss", f"Above {_LIMIT}", "Earliness", "Hamming loss", "At the end"], body)


def _on_evidence(n_certifying: int, draw: int) -> tuple[float, ...]:
    task, seeds = load("evidence", n_series=1).task, np.random.SeedSequence(draw).spawn(3)
    assert task is not None
    return _measure("bayes", draw, *map(task.sample, (_TRAINING, n_certifying, _FRESH), seeds))


def _measure(model: str | None, seed: int, train: Dataset, certifying: Dataset, test: Dataset) -> tuple[float, ...]:
    classifier = EarlyClassifier(model=model, max_accuracy_loss=_LIMIT, confidence=_CONFIDENCE, random_state=seed)
    early = classifier.fit(train, validation=certifying).decide(test)
    paths = Paths(classifier.agent_.model_, test)
    wrong, wrong_at_end = early.labels != test.Y, (paths.proba[paths.starts + paths.lengths - 1] > 0.5) != test.Y
    return (wrong & ~wrong_at_end).mean(), early.earliness, wrong.mean(), wrong_at_end.mean()
