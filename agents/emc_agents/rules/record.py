"""What a frozen model said about series that it never trained on: all that a stopping rule learns from."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from emc_agents.policy import Observation, Policy
from emc_agents.tuning import blended
from emc_gym import Cost, Decisions
from emc_gym.envs import Episode, Layout, Problem
from emc_gym.envs.conditioning import as_classes, conditioning, dependence_under
from emc_gym.models.dependence import Dependence
from emc_gym.models.paths import MIN_SERIES, checkpoints
from emc_gym.saving.fields import Indices, Share, Shares, Steps, require, require_shape


@dataclass(frozen=True, eq=False)
class Record:
    """N series at K checkpoints. After its end a series repeats its last step, so waiting changes nothing.

    Attributes:
        checkpoints: `[K]`, ending at the horizon.
        last_steps: `[N]`.
        proba: `[K, N, L]`.
        Y: `[N, L]`.
        unit: `[N]`, each series' group, or else itself and its copies.
        trust: The weight of the model's risk beside its errors; 0 if it is not calibrated.
        dependence: The model's.
    """

    checkpoints: Steps
    last_steps: Indices
    proba: Shares
    Y: np.ndarray
    unit: Indices
    cost: Cost
    trust: Share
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
        if problem.cost.loss == "class":
            proba = np.ascontiguousarray(as_classes(proba.T).T)
        cost = problem.cost.tabulated(horizon)  # A function could not be saved.
        model = problem.model
        trust = model.trust * model.calibrated
        return cls(at, last_steps, proba, data.Y, data.units, cost, trust, dependence_under(cost, model))

    def check_loaded(self) -> None:
        require_shape(self.proba, len(self.checkpoints), *self.Y.shape)
        require_shape(self.last_steps, len(self.Y))
        require(((self.last_steps >= 1) & (self.last_steps <= self.horizon)).all(), "a series' length is out of range")

    def subset(self, series: np.ndarray) -> Self:
        return replace(
            self,
            last_steps=self.last_steps[series],
            proba=self.proba.take(series, axis=1),
            Y=self.Y[series],
            unit=self.unit[series],
        )

    def sample(self, max_values: int) -> Self:
        """Random series with about that many probabilities in all, or at least 500 series."""
        count = max(max_values // self.cost.per_decision(self.proba[:, 0]).size, MIN_SERIES)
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
    def seen(self) -> Observation:
        """What a rule sees at all checkpoints, `K · N` rows. It keeps what they derive, which makes replaying cheap."""
        layout = Layout.sized(0, self.n_labels)
        arrays = np.zeros((*self.steps.shape, layout.size), np.float32)
        arrays[:, :, layout.proba] = self.proba
        arrays[:, :, layout.time] = self.steps[:, :, None] / self.horizon
        return Observation(arrays.reshape(-1, layout.size), layout, self.horizon, self.cost)

    @cached_property
    def observations(self) -> list[Observation]:
        """The same for each checkpoint."""
        return [replace(self.seen, array=array) for array in np.split(self.seen.array, len(self.checkpoints))]

    @property
    def margin(self) -> np.ndarray:
        """`[K, N, L]`. Here and in the risks and errors, classes share one column."""
        return self.seen.margin.reshape(*self.steps.shape, -1)

    @property
    def risk(self) -> np.ndarray:
        """`[K, N, L]`."""
        return self.seen.risk.reshape(*self.steps.shape, -1)

    @cached_property
    def decided(self) -> np.ndarray:
        """Each label's value if decided alone at each checkpoint, `[K, N, L]`."""
        return self.cost.decide(self.proba)

    @cached_property
    def error(self) -> np.ndarray:
        """Each label's own error if decided alone at each checkpoint, `[K, N, L]`; its risk if it is unknown."""
        error_of = self.cost.error if self.cost.loss == "class" else self.cost.own_error
        return blended(self.risk, self.cost.per_decision(error_of(self.decided, self.Y)), trust=0).astype(np.float32)

    @cached_property
    def expected_error(self) -> np.ndarray:
        """The least noisy estimate of `error` that can be believed."""
        return blended(self.risk, self.error, self.trust).astype(np.float32)

    def joint_error(self) -> np.ndarray:
        """`[K, N]`, the least noisy estimate of a series' error cost if all its labels halt at each checkpoint."""
        chain = conditioning(self.cost, self.dependence)
        if chain is None or self.cost.loss == "class":
            return self.expected_error.mean(2)
        unlocked = Episode.begin(self.n_labels, self.last_steps)
        errors = []
        for proba in self._proba_by_label:
            labels = chain.decided(unlocked, unlocked.open, proba)
            error = np.fmax.reduce(self.cost.own_error(labels.T, self.Y), axis=1, initial=0)
            if self.trust and self.dependence is not None:
                risk = self.cost.largest_price() * (1 - chain.chance(proba, labels, ~np.isnan(self.Y.T)))
                error = blended(risk, error, self.trust)
            errors.append(error)
        return np.array(errors)

    def delay(self, price: float | None = None) -> np.ndarray:
        """The delay paid by halting every label at each checkpoint, `[K, N, L or 1]`.

        It is the cost's own; or the whole horizon has that mean `price`, with the labels' prices in proportion.
        """
        if price is None:
            return self.cost.per_decision(self.cost.delays(self.steps[:, :, None], self.horizon))
        whole = self.cost.delays(np.array([self.horizon]), self.horizon)
        proportions = whole / whole.mean() if whole.any() else 1.0
        return self.cost.per_decision(price / self.horizon * proportions * self.steps[:, :, None])

    @property
    def price(self) -> float:
        """The cost's own mean price for the whole horizon."""
        return float(self.cost.delays(np.array([self.horizon]), self.horizon).mean())

    def play(self, policy: Policy) -> Decisions:
        """The decisions of a policy that is asked only at the checkpoints."""
        if policy.memoryless and self.cost.loss != "subset":
            return self._at_first_halts(policy.halts(self.seen, None)[0].reshape(*self.steps.shape, -1))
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
        decisions = self._decisions(episode.labels.T.view(np.int8), episode.proba.T, steps.T, episode.forced.T)
        if chain is None or self.cost.loss == "class":
            return decisions
        last_proba = self.proba[episode.t - 1, np.arange(len(self.Y))].T
        return replace(decisions, set_proba=chain.chance(last_proba, episode.labels, ~episode.open))

    def _at_first_halts(self, halt: np.ndarray) -> Decisions:
        """From `halt [K, N, L]`. Where no halt changes what is seen later, that gives what stepping would."""
        n_checkpoints, n_series, n_labels = self.proba.shape
        if self.cost.loss == "class" and halt.shape == self.proba.shape:
            halt = halt.ravel()[self._places_of_decided].reshape(n_checkpoints, n_series, 1)
        countdown = np.arange(n_checkpoints, 0, -1, dtype=np.min_scalar_type(n_checkpoints))
        wanted = n_checkpoints - (halt * countdown[:, None, None]).max(0).astype(int)
        last = self._last_checkpoints[:, None]
        k = np.minimum(wanted, last)
        places = (k * n_series + np.arange(n_series)[:, None]) * n_labels + np.arange(n_labels)
        forced = np.broadcast_to(wanted > last, places.shape)
        steps = self.steps.take(places // n_labels)
        return self._decisions(self.decided.take(places), self.proba.take(places), steps, forced)

    def _decisions(self, labels: np.ndarray, proba: np.ndarray, steps: np.ndarray, forced: np.ndarray) -> Decisions:
        return Decisions(labels, proba, steps, self.horizon, forced, lengths=self.last_steps)

    @cached_property
    def _last_checkpoints(self) -> np.ndarray:
        return self.running.sum(0)

    @cached_property
    def _places_of_decided(self) -> np.ndarray:
        return np.flatnonzero(self.decided)

    @cached_property
    def _proba_by_label(self) -> np.ndarray:
        return np.ascontiguousarray(self.proba.swapaxes(1, 2))
