"""Training the Recurrent Halting Chain of Hartvigsen, Sen, Kong and Rundensteiner (KDD 2020).

Equation numbers are the paper's; docs/rhc.md lists where this departs from it, and why.
Arrays are `[member, series, label]`, after a leading axis of steps once an episode is over.
A member is one independent RHC.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from emc_agents.delay_price import DelayPrice
from emc_agents.hazard import MEDIAN
from emc_agents.recurrent.halting_network import MAX_MARGIN, linear_network, policy_inputs, with_other_labels
from emc_gym import Cost
from emc_gym.envs import Episode
from emc_gym.envs.conditioning import conditioning
from emc_gym.envs.label_features import N_OTHER_FEATURES
from emc_gym.logistic import margin, sigmoid
from emc_gym.models.dependence import Dependence
from emc_gym.models.recurrent.batches import Batch
from emc_gym.models.recurrent.learner import SeriesLearner
from emc_gym.models.recurrent.network import Network, as_array
from emc_gym.models.recurrent.supervised import cross_entropy

# Adam moves every weight at one pace, so an input's scale sets how fast the policy learns to use it.
_STATE_SCALE = 0.3
_TIME_SCALE = 3.0
_MARGIN_SCALE = 3.0
_OTHERS_SCALE = 5.0
_BASELINE_SCALE = 0.05
_EVERY_STEP = 2.0  # Under a cost that couples labels, the weight of a whole horizon's steps beside the halting one.
_PATIENCE = 5.0  # How far below 1 / horizon an unsure label's halting log-odds start.
_NO_EXPLORATION = 1e-3  # Below this, ε counts as 0.
_LEAST_PROBABILITY = 1e-8

Act = Callable[[int, np.ndarray], np.ndarray]
"""From the step t and the halting probabilities to the labels to halt."""


class Objective(NamedTuple):
    """What one member minimises. Under subset loss its `dependence` lets it read its own decisions."""

    cost: Cost
    budget: float | None
    lam: float
    exploration_decay: float
    dependence: Dependence | None = None


class Losses(NamedTuple):
    """The terms of Eq. 19, and the baseline's own. Each is `[member]`."""

    classification: Tensor  # Eq. 15
    policy: Tensor  # Eqs. 17 and 18, whose gradient is that of Eq. 16
    baseline: Tensor  # The squared error in the text after Eq. 17
    waiting: Tensor  # The last term of Eq. 19

    @property
    def total(self) -> Tensor:
        return self.classification + self.policy + self.baseline + self.waiting


@dataclass(frozen=True)
class Rollout:
    """The episodes of one batch.

    Attributes:
        logits: `[t, K, B, ...]`, the Discriminator's, with their gradient.
        on_offer: `[t, K, B, L]`, each label's error cost if all that were open had halted at each step.
        shared, own: The policy's inputs at each step.
        counted: `[K, B, L]`, the labels whose halt can change the cost.
    """

    batch: Batch
    episode: Episode
    logits: Tensor
    on_offer: np.ndarray
    shared: Tensor
    own: Tensor
    counted: np.ndarray

    @property
    def t(self) -> np.ndarray:
        return np.arange(1, len(self.on_offer) + 1).reshape(-1, 1, 1, 1)

    @property
    def tau(self) -> np.ndarray:
        return _labels_last(self.episode.steps)

    @property
    def choices(self) -> Tensor:
        """1 / B where the action mattered: the label was open and counted, and the series had another step."""
        last_choice = np.minimum(self.tau, self.batch.last_step[:, :, None] - 1)
        mattered = (self.t <= last_choice) & self.counted
        return self.batch.tensor(mattered) / len(self.batch)


def by_survival(levels: np.ndarray | float) -> Act:
    """Halt a label once its chance of having waited so far falls to its level.

    Uniformly random levels sample the Bernoulli actions of Eq. 13; a level of ½ is the rule used at test time.
    """
    survival: Any = 1.0

    def act(t: int, hazard: np.ndarray) -> np.ndarray:
        nonlocal survival
        survival = survival * (1 - hazard)
        return survival <= levels

    return act


class HaltingChain(SeriesLearner):
    """The Transition Model and Discriminator (`network`), the Halting Policy Network and its baseline."""

    def __init__(self, network: Network, seeds: Sequence[int], objectives: Sequence[Objective]) -> None:
        super().__init__(network, seeds)
        n_labels = network.n_labels
        scales = [_STATE_SCALE] * (network.state_size + n_labels) + [_TIME_SCALE, 1, _MARGIN_SCALE]
        margin_input = len(scales) - 1
        self.cost = objectives[0].cost
        if self.cost.couples_labels:
            scales += [_OTHERS_SCALE] * N_OTHER_FEATURES
        self.input_scales = nn.Buffer(torch.tensor(scales))
        self.baseline = nn.Parameter(torch.zeros(self.members, n_labels, len(scales)))
        self.policy = nn.Parameter(torch.zeros(self.members, n_labels, len(scales)))
        # The policy starts as a patient soft threshold on the margin.
        self.policy.data[:, :, margin_input - 1] = -np.log(network.horizon) - _PATIENCE
        self.policy.data[:, :, margin_input] = 1

        self.lam = nn.Buffer(torch.tensor([objective.lam for objective in objectives], dtype=torch.float32))
        self.exploration_decay = objectives[0].exploration_decay
        self.updates = 0
        self.price = None
        if objectives[0].budget is not None:
            self.price = DelayPrice(np.array([objective.budget for objective in objectives]), self.cost)
            self.cost = replace(self.cost, delay=1.0)
        self.conditioning = conditioning(self.cost, objectives[0].dependence)
        self.thresholds = self.cost.thresholds(n_labels)
        self.decide = self.cost.decision_rule(n_labels, batch_axes=2)

    def extra_weights(self, member: int) -> dict[str, np.ndarray]:
        return {"policy": self._policy_weights()[member]}

    def play(self, batch: Batch, act: Act, epsilon: float) -> Rollout:
        """Figure 7."""
        episode = Episode.begin(self.network.n_labels, batch.last_step)
        weights = self._policy_weights()
        state = None
        steps = []
        for t, x in enumerate(batch.inputs, start=1):
            episode.next_step()
            halted = batch.tensor(_labels_last(~episode.open))
            hidden, logits, state = self.network(x, halted, state)  # Eqs. 6-10
            marginals = _labels_first(sigmoid(as_array(logits)[:, :, : self.network.n_labels]))  # Eq. 11
            proba = _labels_last(
                marginals if self.conditioning is None else self.conditioning.shown(episode, marginals)
            )
            on_offer = self._errors_on_offer(episode, marginals, batch.Y)
            time = np.full((*batch.last_step.shape, 1), t / self.network.horizon, np.float32)
            shared, own = policy_inputs(as_array(hidden), proba, time, margin(proba, self.thresholds), MAX_MARGIN)
            own = with_other_labels(own, proba, _labels_last(episode.open), self.cost)
            hazard = self._exploring(sigmoid(linear_network(weights, shared, own)), t, epsilon)  # Eqs. 12 and 14
            self._halt(episode, _labels_first(act(t, hazard)), marginals)  # Eq. 13
            steps.append((logits, on_offer, shared, own))
            if episode.done.all():
                break
        all_logits, all_on_offer, all_shared, all_own = zip(*steps, strict=True)
        inputs = batch.tensor(np.array(all_shared)), batch.tensor(np.array(all_own))
        counted = ~np.isnan(batch.Y) | self.cost.couples_labels
        return Rollout(batch, episode, torch.stack(all_logits), np.array(all_on_offer), *inputs, counted)

    def batch_loss(self, batch: Batch) -> Tensor:
        epsilon = float(np.exp(-self.exploration_decay * self.updates))
        self.updates += 1
        uniforms = np.array([rng.random(batch.Y.shape[1:], np.float32) for rng in self.rngs])
        rollout = self.play(batch, by_survival(uniforms), epsilon)
        price = np.ones(self.members)
        if self.price is not None:
            earliness = rollout.tau.mean((1, 2)) / batch.last_step.mean(1)
            price = self.price.update(earliness, pace=1 - epsilon)
        return self.losses(rollout, epsilon, price).total

    def losses(self, rollout: Rollout, epsilon: float, price: np.ndarray) -> Losses:
        """`price [K]` multiplies the cost's delay."""
        batch = rollout.batch
        n_labels = self.network.n_labels
        choices = rollout.choices

        # Eq. 15: the cross-entropy of each label's prediction at its halting step.
        supervised = self.network.supervised
        at_halt = rollout.logits.gather(0, batch.tensor(rollout.tau[None, :, :, supervised] - 1).long())
        classification = cross_entropy(at_halt, batch, supervised)
        if self.cost.couples_labels:  # The credit then rests on the probabilities at every step read.
            read = rollout.t <= rollout.tau.max(2, keepdims=True)
            classification += cross_entropy(
                rollout.logits, batch, supervised, read * _EVERY_STEP / self.network.horizon
            )

        # Eq. 17: REINFORCE, crediting each label with its own return less the baseline. Eq. 18: the mean over labels.
        halting_logits = self._on_rollout(self.policy, rollout)
        hazard = self._exploring(halting_logits.sigmoid(), batch.tensor(rollout.t), epsilon)
        waited = batch.tensor(rollout.t < rollout.tau).bool()
        log_policy = torch.where(waited, 1 - hazard, hazard).clamp(min=_LEAST_PROBABILITY).log()
        returns = batch.tensor(self._gain_over_halting(rollout, price))
        advantage = returns - self._on_rollout(_BASELINE_SCALE * self.baseline, rollout)
        policy = -_per_member(log_policy * advantage.detach() * choices) / n_labels
        baseline = _per_member(advantage.square() * choices) / n_labels

        return Losses(classification, policy, baseline, self._waiting_penalty(halting_logits, choices))

    def validate(self, batches: list[Batch]) -> np.ndarray:
        """The objective in units of cost, under the rule used at test time."""
        rollouts = [self.play(batch, by_survival(MEDIAN), epsilon=0.0) for batch in batches]
        Y = np.concatenate([batch.Y for batch in batches], axis=1)
        tau = np.concatenate([rollout.tau for rollout in rollouts], axis=1)
        decided = np.concatenate([_labels_last(rollout.episode.labels) for rollout in rollouts], axis=1)
        n_known = np.maximum((~np.isnan(Y)).sum((1, 2)), 1)
        horizon = self.network.horizon
        if self.price is not None:
            error = np.nansum(replace(self.cost, delay=0.0).total(decided, Y, tau, horizon), (1, 2)) / n_known
            lengths = np.concatenate([batch.last_step for batch in batches], axis=1)
            return self.price.score(error, tau.mean((1, 2)) / lengths.mean(1))
        cost = np.nansum(self.cost.total(decided, Y, tau, horizon), (1, 2)) / n_known
        for rollout in rollouts:
            penalty = self._waiting_penalty(self._on_rollout(self.policy, rollout), rollout.choices)
            # It is in units of reward, which are twice those of cost.
            cost += as_array(penalty) / 2 * len(rollout.batch) / Y.shape[1]
        return cost

    def _errors_on_offer(self, episode: Episode, marginals: np.ndarray, Y: np.ndarray) -> np.ndarray:
        """`[K, B, L]`, each label's error cost if all that are open halt now; 0 if it is unknown.

        If the cost couples labels, every label's luck would be noise in every other's credit. So these are
        then the errors that the model expects.
        """
        if not self.cost.couples_labels:
            errors = self.cost.error(_labels_last(self.decide(marginals)), Y)
        elif self.conditioning is None:
            errors = self.cost.risk(_labels_last(np.where(episode.open, marginals, episode.proba)))
        else:
            decided = self.conditioning.decided(episode, episode.open, marginals)
            chance = self.conditioning.chance(marginals, decided, _labels_first(~np.isnan(Y)))
            errors = self.cost.largest_price() * (1 - chance[:, :, None])
        return np.where(np.isnan(Y), 0, errors)

    def _halt(self, episode: Episode, wanted: np.ndarray, marginals: np.ndarray) -> None:
        if self.conditioning is None:
            episode.halt(wanted, marginals, self.decide)
        else:
            self.conditioning.halt(episode, wanted, marginals)

    def _policy_weights(self) -> np.ndarray:
        return as_array(self.policy * self.input_scales)

    def _on_rollout(self, weights: Tensor, rollout: Rollout) -> Tensor:
        """The policy's or the baseline's network at every step, `[t, K, B, L]`."""
        return linear_network(weights * self.input_scales, rollout.shared, rollout.own)

    def _exploring(self, hazard: Any, t: Any, epsilon: float) -> Any:
        """Eq. 14. The random action halts at a rate that makes every halting step equally likely."""
        if epsilon <= _NO_EXPLORATION:
            return hazard
        return (1 - epsilon) * hazard + epsilon / (self.network.horizon - t + 1)

    def _waiting_penalty(self, halting_logits: Tensor, choices: Tensor) -> Tensor:
        """Eq. 19's last term. The paper prints it with a plus, which would reward waiting."""
        if not self.lam.any():
            return torch.zeros_like(self.lam)
        return -self.lam * _per_member(nn.functional.logsigmoid(halting_logits) * choices)

    def _gain_over_halting(self, rollout: Rollout, price: np.ndarray) -> np.ndarray:
        """Each label's return from step t on, less the reward for halting at t, `[t, K, B, L]`.

        That reward does not depend on the action, so it is a baseline: it adds no bias and cancels
        the noise of all labels whose prediction did not change. If the cost couples labels, a label's halt
        changes what the others pay, so its return is that of them all.
        """
        tau = rollout.tau
        last_tau = tau.max(2, keepdims=True)
        settled_at = last_tau if self.cost.loss == "subset" else tau
        saved = rollout.on_offer - np.take_along_axis(rollout.on_offer, settled_at[None] - 1, axis=0)

        horizon = self.network.horizon
        own_delays = partial(replace(self.cost, shared_delay=0.0).delays, horizon=horizon)
        further_delay = price[:, None, None] * (own_delays(tau) - own_delays(np.minimum(tau, rollout.t)))
        if not self.cost.couples_labels:
            return 2 * (saved - further_delay)
        further_delay += self.cost.shared_delay * (last_tau - rollout.t) / horizon
        gain = 2 * (saved - further_delay * ~np.isnan(rollout.batch.Y))
        return np.broadcast_to(gain.sum(3, keepdims=True), gain.shape)


def _per_member(values: Tensor) -> Tensor:
    return values.sum((0, 2, 3))


def _labels_first(array: np.ndarray) -> np.ndarray:
    """As `Episode` has them."""
    return array.transpose(2, 0, 1)


def _labels_last(array: np.ndarray) -> np.ndarray:
    return array.transpose(1, 2, 0)
