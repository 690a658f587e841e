"""Fitted Q-iteration for the look-ahead rule, on episodes that the env's own engine plays.

Under the shaped rewards, halting every open label earns 0. So a return is the gain from waiting.
"""

from math import ceil
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from emc_agents.policy import Observation
from emc_agents.rules.gain_network import N_INPUTS, Choice, choose, network_gains, network_inputs
from emc_agents.rules.pricing import as_least_cost
from emc_agents.rules.record import Record
from emc_agents.tuning import CostGoal
from emc_gym.envs import Problem
from emc_gym.envs.simulation import Simulation
from emc_gym.models.training import Learner, Trainer
from emc_gym.threads import one_thread

_WIDTH = 48
_ROUNDS = 12
_VALUES_PER_ROUND = 900_000  # Steps times labels.
_MIN_EPISODES = 256
_MAX_REPEATS = 4  # Of each series in a round, under other random choices.
_PASSES_PER_ROUND = 2
_MAX_UPDATES_PER_ROUND = 400
_BATCH_VALUES = 1536
_LEARNING_RATE = 0.01
_WEIGHT_DECAY = 400.0  # Divided by the number of series, as a prior's weight would be.
_TRACE = 0.5  # λ of Watkins' Q(λ).
_LATE_STARTS = 0.4  # The share of episodes in which all labels wait until a random step.
_RANDOM_CHOICES = 0.2
_CHANCE_TO_WAIT = 0.7  # Of each open label, in a random choice.


class _Step(NamedTuple):
    """Of all the episodes in a round. Arrays are `[B, L]`, and False or 0 where an episode is over."""

    observations: np.ndarray
    waited: np.ndarray
    greedy: Choice
    rewards: np.ndarray


class _Gains(Learner):
    """A batch is the network's inputs, the model's state, the target gains, and which labels waited."""

    def __init__(self, n_labels: int, state_size: int, rng: np.random.Generator) -> None:
        super().__init__()
        self.weights = nn.ParameterDict(
            {
                "first": rng.normal(0, N_INPUTS**-0.5, (N_INPUTS, _WIDTH)),
                "state": np.zeros((state_size, n_labels * _WIDTH)),
                "bias": np.tile(rng.uniform(-1, 1, _WIDTH), (n_labels, 1)),
                "second": rng.normal(0, _WIDTH**-0.5, (_WIDTH, _WIDTH)),
                "second_bias": np.zeros(_WIDTH),
                "last": np.zeros(_WIDTH),
            }
        )
        for name, values in self.weights.items():
            self.weights[name] = torch.tensor(values, dtype=torch.float32)

    def loss(self, batch: list[Tensor]) -> Tensor:
        inputs, state, targets, waited = batch
        return ((network_gains(self.weights, inputs, state) - targets).square() * waited).mean()

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: weights.detach().numpy().copy() for name, weights in self.weights.items()}


@one_thread()
def fit_gains(problem: Problem, goal: CostGoal, seed: int) -> dict[str, np.ndarray]:
    """The network's weights. Each round plays episodes by the present gains, and regresses on their returns."""
    rng = np.random.default_rng(seed)
    model = problem.model
    n_series = len(problem.data)
    problem = problem.with_cost(as_least_cost(Record.of(problem), goal).cost)
    episodes = int(_VALUES_PER_ROUND / model.n_labels / problem.data.last_steps(model.horizon).max())
    episodes = min(max(episodes, _MIN_EPISODES), _MAX_REPEATS * n_series)
    simulation = Simulation(problem, (episodes,), "risk" if goal.trust else "shaped")

    learner = _Gains(model.n_labels, model.state_size, rng)
    batch_size = ceil(_BATCH_VALUES / model.n_labels)
    steps = problem.data.last_steps(model.horizon).sum()
    updates_per_round = min(ceil(_PASSES_PER_ROUND * steps / batch_size), _MAX_UPDATES_PER_ROUND)
    updates = _ROUNDS * updates_per_round
    weight_decay = _WEIGHT_DECAY / max(n_series, _MIN_EPISODES)
    trainer = Trainer(learner, lambda update: _LEARNING_RATE * (1 - update / updates), weight_decay)
    for _ in range(_ROUNDS):
        simulation.start(np.resize(rng.permutation(n_series), episodes))
        examples = _examples(_play(learner.arrays(), simulation, rng), problem)
        if len(examples[0]):  # There are none if every series has one step.
            rows = rng.integers(len(examples[0]), size=(updates_per_round, batch_size))
            trainer.run([part[chosen] for part in examples] for chosen in torch.from_numpy(rows))
    return learner.arrays()


def _seen(observations: np.ndarray, problem: Problem) -> Observation:
    return Observation(observations, problem.layout, problem.model.horizon, problem.cost)


def _play(weights: dict[str, np.ndarray], simulation: Simulation, rng: np.random.Generator) -> list[_Step]:
    """Play the episodes that have been started, mostly by the best choice under these weights."""
    runner = simulation.runner
    episode = runner.episode
    n_episodes = len(episode.t)
    first_choice = rng.integers(1, episode.last_step + 1) * (rng.random(n_episodes) < _LATE_STARTS)
    steps = []
    while not episode.done.all():
        seen = _seen(runner.observation(), simulation.problem)
        is_open = episode.open.T
        choosing = np.flatnonzero(~episode.done & (episode.t < episode.last_step))
        greedy = Choice(np.zeros(is_open.shape, bool), np.zeros(is_open.shape, np.float32))
        greedy.waiting[choosing], greedy.gains[choosing] = choose(weights, seen.rows(choosing))

        at_random = rng.random((n_episodes, 1)) < _RANDOM_CHOICES
        waiting = np.where(at_random, rng.random(is_open.shape) < _CHANCE_TO_WAIT, greedy.waiting)
        waiting[episode.t < first_choice] = True
        simulation.act(~waiting.T)
        runner.read_next(finished=np.flatnonzero(episode.done))
        _, rewards = simulation.rewards()
        steps.append(_Step(seen.array, episode.open.T, greedy, rewards.T))
    return steps


def _examples(steps: list[_Step], problem: Problem) -> list[Tensor]:
    """One for each step at which a label waited, as `_Gains` takes them."""
    parts = []
    ahead: np.ndarray | float = 0.0
    for step in reversed(steps):
        # What the halting labels earned, beyond halting with the rest, is owed to those that waited.
        of_halting = (step.rewards * ~step.waited).sum(1, keepdims=True)
        rewards = step.rewards + of_halting / np.maximum(step.waited.sum(1, keepdims=True), 1)
        targets = (rewards / problem.cost.largest_price() + ahead) * step.waited
        was_greedy = (step.waited == step.greedy.waiting).all(1, keepdims=True)
        ahead = step.greedy.gains + _TRACE * was_greedy * (targets - step.greedy.gains)

        rows = np.flatnonzero(step.waited.any(1))
        seen = _seen(step.observations[rows], problem)
        parts.append((network_inputs(seen, step.waited[rows]), seen.features, targets[rows], step.waited[rows]))
    return [torch.from_numpy(np.concatenate(part, dtype=np.float32)) for part in zip(*parts, strict=True)]
