"""The Recurrent Halting Chain of Hartvigsen, Sen, Kong and Rundensteiner (KDD 2020).

Equation numbers are the paper's; docs/rhc.md lists where this departs from it, and why.
Tensors are `[member, feature or label, series]`, with a step axis before the series once an episode is
over. A member is one independent RHC.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from emc_agents.budget import DelayPrice
from emc_gym import Cost
from emc_gym.envs import Episode
from emc_gym.envs.rewards import Rewards
from emc_gym.models import LSTM
from emc_gym.models.feed import Batch
from emc_gym.models.stack import Recurrence, affine, stacked
from emc_gym.models.supervised import cross_entropy
from emc_gym.models.training import Learner

# Adam moves every weight at one pace, so an input's scale sets how fast the policy learns to use it.
_STATE_SCALE, _TIME_SCALE, _MARGIN_SCALE, _BASELINE_SCALE = 0.3, 3.0, 3.0, 0.05
_MAX_MARGIN = 6.0
_NO_EXPLORATION = 1e-3  # Below this, ε counts as 0.
_PATIENCE = 5.0  # How far below 1 / horizon an unsure label's halting log-odds start.


def policy_inputs(hidden: Tensor, proba: Tensor, time: Tensor, margin: Tensor) -> tuple[Tensor, Tensor]:
    """What all labels see, `[H_t, ŷ_t, t]`, and each label's own distance from its decision threshold."""
    return torch.cat((hidden, proba, time), dim=1), margin.abs().clamp_(max=_MAX_MARGIN)


def linear_network(weights: Tensor) -> Callable[[Tensor, Tensor], Tensor]:
    """Eq. 12 before its sigmoid, as a function of `policy_inputs`. The baseline network has the same form."""
    scales = [_STATE_SCALE] * (weights.shape[-1] - 3) + [_TIME_SCALE, 1, _MARGIN_SCALE]
    shared_weights, own_weights = (weights * weights.new_tensor(scales)).tensor_split([-1], dim=-1)
    from_shared = affine(shared_weights)
    return lambda shared, own: from_shared(shared).addcmul_(own_weights, own)


def decision_logits(cost: Cost, n_labels: int) -> Tensor:
    return torch.tensor(cost.thresholds(n_labels)).logit()[:, None]


class Rollout(NamedTuple):
    episode: Episode
    recurrence: Recurrence
    proba: list[np.ndarray]
    inputs: list[tuple[Tensor, Tensor]]

    def run(self, *weights: Tensor) -> list[Tensor]:
        """Each `linear_network` on the inputs of every step, `[K, L, t, B]`."""
        inputs = [torch.cat(steps, dim=2) for steps in zip(*self.inputs, strict=True)]
        return [linear_network(each)(*inputs).unflatten(2, (len(self.inputs), -1)) for each in weights]

    @property
    def t(self) -> np.ndarray:
        return np.arange(1, len(self.inputs) + 1, dtype=np.int32)[:, None]

    @property
    def tau(self) -> np.ndarray:
        return self.episode.steps.swapaxes(0, 1)[:, :, None]

    def choices(self, batch: Batch) -> Tensor:
        """1 / B where the action mattered: the label was open and known, and the series had another step."""
        last = np.minimum(self.tau, batch.last_step[:, None, None] - 1, dtype=np.int32)
        last *= ~np.isnan(batch.Y.swapaxes(1, 2))[:, :, None]
        return batch.tensor((self.t <= last) * np.float32(1 / last.shape[-1]))


class HaltingChain(Learner):
    """The networks and the joint loss. Members differ in seed, λ and budget."""

    def __init__(
        self,
        models: Sequence[LSTM],
        seeds: Sequence[int],
        lams: Sequence[float],
        budgets: Sequence[float | None],
        cost: Cost,
        exploration_decay: float,
    ) -> None:
        super().__init__(models, seeds)  # The Transition Model and the Discriminator.
        self.horizon, self.n_labels = models[0].horizon, models[0].n_labels
        weights = np.zeros((self.n_labels, models[0].state_size + self.n_labels + 3))
        self.baseline = stacked([weights] * len(models))
        weights[:, -2:] = -np.log(self.horizon) - _PATIENCE, 1
        self.policy = stacked([weights] * len(models))

        self.lam = nn.Buffer(torch.tensor(lams, dtype=torch.float32))
        self.has_lam = any(lams)
        self.decision_logits = nn.Buffer(decision_logits(cost, self.n_labels))
        self.exploration_decay, self.updates = exploration_decay, 0
        self.price = None if budgets[0] is None else DelayPrice(np.array(budgets), cost)
        self.cost = cost if self.price is None else replace(cost, delay=1.0)
        self.rewards = Rewards(self.cost, self.n_labels, self.horizon, batch_axes=2)

    def hazard(self, halting_logits: Tensor, t: Any, epsilon: float) -> Tensor:
        """Eq. 14. The random action halts at a rate that makes every halting step equally likely."""
        proba = halting_logits.sigmoid()
        return proba * (1 - epsilon) + epsilon / (self.horizon - t + 1) if epsilon > _NO_EXPLORATION else proba

    @torch.inference_mode()
    def play(self, batch: Batch, luck: np.ndarray, epsilon: float) -> Rollout:
        """Figure 7. A label halts once its chance of having waited so far falls to its `luck [K, L, B]`.

        Uniform luck samples the Bernoulli actions; a luck of ½ is the rule used at test time.
        """
        rollout = Rollout(Episode(self.n_labels, batch.last_step), Recurrence(self.lstm, batch), [], [])
        episode, survival = rollout.episode, np.ones_like(luck)
        discriminator, policy = self.lstm.discriminator(), linear_network(self.policy)
        time = self.lam.new_empty(len(luck), 1, luck.shape[2])
        while not episode.done.all():
            t = len(rollout.proba) + 1
            hidden = rollout.recurrence.step(~episode.open.swapaxes(0, 1))  # Eqs. 6-10
            logits = discriminator(hidden)
            if logits.shape[1] > self.n_labels:  # A deep head's hidden units matter to the loss alone.
                logits = logits[:, : self.n_labels]
            proba = logits.sigmoid()  # Eq. 11
            inputs = policy_inputs(hidden, proba, time.fill_(t / self.horizon), logits - self.decision_logits)
            hazard = self.hazard(policy(*inputs), t, epsilon)  # Eqs. 12 and 14
            survival *= 1 - hazard.cpu().numpy()
            rollout.proba.append(proba.cpu().numpy().swapaxes(0, 1))
            rollout.inputs.append(inputs)
            episode.advance((survival <= luck).swapaxes(0, 1), rollout.proba[-1])  # Eq. 13
        return rollout

    def loss(self, batch: Batch) -> Tensor:
        epsilon = float(np.exp(-self.exploration_decay * self.updates))
        self.updates += 1
        luck = np.array([rng.random(batch.Y.shape[:0:-1], np.float32) for rng in self.rngs])
        rollout = self.play(batch, luck, epsilon)
        price = np.ones(len(luck))
        if self.price is not None:
            price = self.price.update(rollout.episode.steps.mean((0, 2)) / self.horizon, pace=1 - epsilon)
        return self.joint_loss(batch, rollout, epsilon, price)

    def joint_loss(self, batch: Batch, rollout: Rollout, epsilon: float, price: np.ndarray) -> Tensor:
        """Eq. 19, for each member. `price [K]` multiplies the cost's delay."""
        # Eq. 15: the cross-entropy of each label's prediction at its halting step.
        logits, labels = self.lstm.discriminate(rollout.recurrence.hidden_states()), self.lstm.supervised
        at_halt = logits.gather(2, batch.tensor(rollout.tau[:, labels] - 1).long())
        supervised = cross_entropy(at_halt, batch, labels=labels)

        # Eqs. 16-18: REINFORCE, crediting each label with its own return, and the baseline's squared error.
        halting_logits, baseline = rollout.run(self.policy, _BASELINE_SCALE * self.baseline)
        hazard = self.hazard(halting_logits, batch.tensor(rollout.t), epsilon)
        waited, choices = batch.tensor(rollout.t < rollout.tau), rollout.choices(batch)
        log_policy = (hazard - waited).abs().clamp(min=1e-8).log()  # log(1 − hazard) where it waited.
        advantage = batch.tensor(self.gain_over_halting(batch, rollout, price)) - baseline
        credit = advantage.detach() * choices
        reinforce = ((2 * advantage - log_policy) * credit).sum((1, 2, 3))  # The first term has a²'s gradient.

        loss = supervised + reinforce / self.n_labels
        return loss + self.waiting_penalty(halting_logits, choices) if self.has_lam else loss

    def waiting_penalty(self, halting_logits: Tensor, choices: Tensor) -> Tensor:
        """Eq. 19's last term. The paper prints it with a plus, which would reward waiting."""
        return -self.lam * (nn.functional.logsigmoid(halting_logits) * choices).sum((1, 2, 3))

    def gain_over_halting(self, batch: Batch, rollout: Rollout, price: np.ndarray) -> np.ndarray:
        """Each label's return from step t on, less the pay for halting at t, `[K, L, t, B]`.

        That pay does not depend on the action, so it is a baseline: it adds no bias and cancels
        the noise of all labels whose prediction did not change.
        """
        episode, stakes = rollout.episode, self.rewards.stakes(batch.Y).astype(np.float32)
        delay = (self.rewards.step_price.cumsum()[:, None] * price).astype(np.float32)
        member = np.arange(len(price))[:, None]
        earned = self.rewards.outcome(stakes, episode.proba) - delay[episode.steps, member]
        on_offer = self.rewards.outcome(stakes, np.array(rollout.proba))
        on_offer -= delay[1 : len(on_offer) + 1, None, :, None]
        return (earned - on_offer).transpose(2, 1, 0, 3)

    def validate(self, batches: list[Batch]) -> np.ndarray:
        """The objective in units of cost, under the rule used at test time."""
        error, delay, earliness, penalty = sum(map(self._validation_sums, batches), np.zeros((4, 1)))
        known = np.maximum(sum((~np.isnan(batch.Y)).sum((1, 2)) for batch in batches), 1)
        n_series = sum(batch.Y.shape[1] for batch in batches)
        if self.price is None:
            return (error + delay) / known + penalty / n_series / 2
        return self.price.score(error / known, earliness / n_series)

    def _validation_sums(self, batch: Batch) -> np.ndarray:
        rollout = self.play(batch, np.full(batch.Y.swapaxes(1, 2).shape, 0.5, np.float32), epsilon=0.0)
        steps, proba = (np.moveaxis(record, 0, -1) for record in (rollout.episode.steps, rollout.episode.proba))
        penalty: Tensor = self.lam
        if self.has_lam:
            penalty = self.waiting_penalty(rollout.run(self.policy)[0], rollout.choices(batch))
        return np.array(
            [
                np.nansum(self.cost.error(self.cost.decide(proba), batch.Y), (1, 2)),
                (self.cost.delay_prices(self.horizon)[steps] * ~np.isnan(batch.Y)).sum((1, 2)),
                steps.mean(2).sum(1) / self.horizon,
                penalty.cpu().numpy() * steps.shape[1],
            ]
        )
