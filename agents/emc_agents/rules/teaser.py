"""TEASER (Schäfer and Leser, 2020)."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from emc_agents.policy import Observation
from emc_agents.rules.base import RefittedRule, cheapest_form
from emc_agents.rules.record import Record
from emc_agents.tuning import CostGoal
from emc_gym.saving.fields import TRANSIENT, Count, Limits

_OVERSHOOT = 1.02  # So that the dial's ends reject none and all.
_JUST_ABOVE = 1e-5  # A model can dwell on one value, and rounding must not decide.


@dataclass(eq=False)
class TEASER(RefittedRule):
    """Halts after a `streak` of accepted, equal predictions.

    A one-class model of the right predictions accepts a probability. For a binary label its input is one number,
    so the model is a quantile: at each step, for each label, it rejects the least sure share of the right ones.

    Attributes:
        streaks: The lengths to try.
        least_margin: `[K, L]`, the log-odds beyond the decision threshold that are accepted.
    """

    streaks: Sequence[int] = (1, 2, 3, 4, 5)

    streak: Count = field(init=False, repr=False)
    least_margin: Limits = field(init=False, repr=False)
    _right_margins: np.ndarray | None = field(init=False, repr=False, default=None, metadata=TRANSIENT)

    memoryless = False

    def learn(self, record: Record, goal: CostGoal) -> None:
        self.keep(record)
        self.only_at_checkpoints = True  # A streak counts those.
        self.streak = self.streaks[cheapest_form([TEASER([streak]) for streak in self.streaks], record, goal)]
        self._right_margins = None
        self.turn(0.0)

    def refit(self, record: Record, dial: float) -> None:
        if self._right_margins is None:  # In rising order, and then infinite for the wrong predictions.
            right = (record.error == 0) & ~np.isnan(record.cost.per_decision(record.Y))
            self._right_margins = np.sort(np.where(right, np.abs(record.margin), np.inf), axis=1)
        n_right = np.isfinite(self._right_margins).sum(1)
        rejected = np.floor((1 - _OVERSHOOT * dial) / 2 * n_right).astype(int)
        rank = rejected.clip(0, len(record.Y) - 1)
        least = np.take_along_axis(self._right_margins, rank[:, None], axis=1)[:, 0] + _JUST_ABOVE
        self.least_margin = np.select([rejected >= n_right, rejected <= 0], [np.inf, 0], least)

    def stops(self, seen: Observation, k: np.ndarray, state: Any) -> tuple[np.ndarray, Any]:
        accepted = np.abs(seen.margin) >= self.least_margin[k[:, 0]]
        vote = np.where(seen.cost.decide(seen.proba), 1, -1) * accepted
        run = vote  # Signed by its prediction.
        if state is not None:
            continues = (state[0] * vote > 0) & (k > 0)
            run = vote + state[0] * continues
        return np.abs(run) >= self.streak, (run,)
