"""What a frozen model said about series that it never trained on: all that a stopping rule learns from."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from emc_agents.frozen import MIN_SERIES
from emc_agents.policy import Observation, Policy
from emc_gym import Cost, Decisions
from emc_gym.data.splitting import units
from emc_gym.envs import Episode, Layout, Problem
from emc_gym.envs.conditioning import conditioning, dependence_under
from emc_gym.models.dependence import Dependence
from emc_gym.models.paths import checkpoints
from emc_gym.saving.fields import Indices, Shares, Steps, require, require_shape


@dataclass(frozen=True, eq=False)
class Record:
    """N series at K checkpoints. After its end a series repeats its last step, so waiting changes nothing.

    Attributes:
        checkpoints: `[K]`, ending at the horizon.
        last_steps: `[N]`.
        proba: `[K, N, L]`.
        Y: `[N, L]`.
        unit: `[N]`, each series' group, or else itself.
        calibrated: Whether the model is, so that its risk can stand in for its errors.
        dependence: The model's.
    """

    checkpoints: Steps
    last_steps: Indices
    proba: Shares
    Y: np.ndarray
    unit: Indices
    cost: Cost
    calibrated: bool
    dependence: Dependence | None

    @classmethod
    def of(cls, problem: Problem, at: np.ndarray | None = None) -> Self:
        """At these steps, or else at all up to a horizon of 64, and at no more than 65 beyond."""
        data = problem.data
        horizon = problem.model.horizon
        if at is None:
            at = checkpoints(data, horizon)
        last_steps = data.last_steps(horizon)
        proba = problem.paths.at(np.arange(len(data)), np.minimum(at[:, None], last_steps))
        unit = units(len(data), data.groups)
        cost = problem.cost.tabulated(horizon)  # A function could not be saved.
        return cls(
            at, last_steps, proba, data.Y, unit, cost, problem.model.calibrated, dependence_under(cost, problem.model)
        )

    def check_loaded(self) -> None:
        require_shape(self.proba, len(self.checkpoints), *self.Y.shape)
        require_shape(self.last_steps, len(self.Y))
        require(((self.last_steps >= 1) & (self.last_steps <= self.horizon)).all(), "a series' length is out of range")

    def subset(self, series: np.ndarray) -> Self:
        return replace(
            self,
            last_steps=self.last_steps[series],
            proba=self.proba[:, series],
            Y=self.Y[series],
            unit=self.unit[series],
        )

    def sample(self, max_values: int) -> Self:
        """Random series with about that many probabilities in all, or at least 500 series."""
        count = max(max_values // self.proba[:, 0].size, MIN_SERIES)
        if count >= len(self.Y):
            return self
        return self.subset(np.random.default_rng(0).permutation(len(self.Y))[:count])

    @property
    def horizon(self) -> int:
        return int(self.checkpoints[-1])

    @property
    def n_labels(self) -> int:
        return self.Y.shape[1]

    @cached_property
    def steps(self) -> np.ndarray:
        """`[K, N]`, the steps read by each checkpoint."""
        return np.minimum(self.checkpoints[:, None], self.last_steps)

    @cached_property
    def running(self) -> np.ndarray:
        """`[K, N]`, True where a series has a later step."""
        return self.steps < self.last_steps

    @cached_property
    def observations(self) -> list[Observation]:
        """What a rule sees at each checkpoint. They keep what it derives from them, which makes replaying cheap."""
        layout = Layout.sized(0, self.n_labels)
        arrays = np.zeros((*self.steps.shape, layout.size), np.float32)
        arrays[:, :, layout.proba] = self.proba
        arrays[:, :, layout.time] = self.steps[:, :, None] / self.horizon
        return [Observation(array, layout, self.horizon, self.cost) for array in arrays]

    @cached_property
    def margin(self) -> np.ndarray:
        """`[K, N, L]`."""
        return np.array([seen.margin for seen in self.observations])

    @cached_property
    def error(self) -> np.ndarray:
        """Each label's own error if decided alone at each checkpoint, `[K, N, L]`; its risk if it is unknown."""
        error = self.cost.own_error(self.cost.decide(self.proba), self.Y)
        return np.where(np.isnan(self.Y), self.cost.risk(self.proba), error).astype(np.float32)

    @cached_property
    def expected_error(self) -> np.ndarray:
        """The least noisy estimate of `error` that can be believed."""
        return self.cost.risk(self.proba).astype(np.float32) if self.calibrated else self.error

    def joint_error(self) -> np.ndarray:
        """`[K, N]`, the least noisy estimate of a series' error cost if all its labels halt at each checkpoint."""
        chain = conditioning(self.cost, self.dependence)
        if chain is None:
            return self.expected_error.mean(2)
        unlocked = Episode.begin(self.n_labels, self.last_steps)
        errors = []
        for proba in self._proba_by_label:
            labels = chain.decided(unlocked, unlocked.open, proba)
            if self.calibrated and self.dependence is not None:
                errors.append(self.cost.largest_price() * (1 - chain.chance(proba, labels, ~np.isnan(self.Y.T))))
            else:
                errors.append(np.fmax.reduce(self.cost.own_error(labels.T, self.Y), axis=1, initial=0))
        return np.array(errors)

    def delay(self, price: float | None = None) -> np.ndarray:
        """The delay paid by halting every label at each checkpoint, `[K, N, L or 1]`.

        It is the cost's own; or the whole horizon has that mean `price`, with the labels' prices in proportion.
        """
        if price is None:
            return self.cost.delays(self.steps[:, :, None], self.horizon)
        whole = self.cost.delays(np.array([self.horizon]), self.horizon)
        proportions = whole / whole.mean() if whole.any() else 1.0
        return price * proportions * self.steps[:, :, None] / self.horizon

    @property
    def price(self) -> float:
        """The cost's own mean price for the whole horizon."""
        return float(self.cost.delays(np.array([self.horizon]), self.horizon).mean())

    def play(self, policy: Policy) -> Decisions:
        """The decisions of a policy that is asked only at the checkpoints."""
        episode = Episode.begin(self.n_labels, self.running.sum(0) + 1)  # Its steps are checkpoints.
        decide = self.cost.decision_rule(self.n_labels, batch_axes=1)
        chain = conditioning(self.cost, self.dependence)
        state = None
        for seen, proba in zip(self.observations, self._proba_by_label, strict=True):
            episode.next_step()
            if chain is None:
                halt, state = policy.halts(seen, state)
                episode.halt(np.ascontiguousarray(halt.T), proba, decide)
            else:
                conditioned = replace(seen, array=seen.array.copy())
                conditioned.proba[:] = chain.shown(episode, proba).T
                halt, state = policy.halts(conditioned, state)
                chain.halt(episode, np.ascontiguousarray(halt.T), proba)
            if episode.done.all():
                break
        steps = np.minimum(self.checkpoints[episode.steps - 1], self.last_steps)
        decisions = Decisions(episode.labels.T.view(np.int8), episode.proba.T, steps.T, self.horizon, episode.forced.T)
        if chain is None:
            return decisions
        last_proba = self.proba[episode.t - 1, np.arange(len(self.Y))].T
        return replace(decisions, set_proba=chain.chance(last_proba, episode.labels, ~episode.open))

    @cached_property
    def _proba_by_label(self) -> np.ndarray:
        return np.ascontiguousarray(self.proba.swapaxes(1, 2))
