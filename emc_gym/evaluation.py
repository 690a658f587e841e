"""Score an agent on every series of an env, once each."""

from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Protocol

import gymnasium as gym
import numpy as np

from emc_gym import metrics
from emc_gym.envs.problem import Problem
from emc_gym.envs.simulation import Simulation
from emc_gym.envs.unwrapping import unwrap
from emc_gym.models import Model

_BATCH = 2048


class Policy(Protocol):
    """Anything with Stable-Baselines3's `predict`."""

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = ...
    ) -> tuple[np.ndarray, Any]: ...


@dataclass(frozen=True, repr=False)
class Decisions:
    """The hard `labels`, the locked `proba` and the halting `steps` (from 1), each `[N, L]`.

    In a series that is still going, an open label has the label −1, the step 0 and its latest probability.

    Attributes:
        forced: From `EarlyClassifier`: True where the series' end or the horizon halted a label, not the policy.
        ids: `[N]`, which series each row is, if they came from a table.
    """

    labels: np.ndarray
    proba: np.ndarray
    steps: np.ndarray
    horizon: int
    forced: np.ndarray | None = None
    ids: np.ndarray | None = None

    @property
    def halted(self) -> np.ndarray:
        return self.steps > 0

    @property
    def earliness(self) -> float:
        """The mean of `τ / horizon` over the halted labels; lower is earlier."""
        halted = np.count_nonzero(self.steps)
        return float(self.steps.sum() / halted / self.horizon) if halted else np.nan

    def __repr__(self) -> str:
        return f"Decisions(shape={self.steps.shape}, earliness={self.earliness:.3f})"


@dataclass(frozen=True)
class Result:
    """An agent's scores. `cost` and `metrics` cover the known labels, `earliness` all of them.

    Attributes:
        one_class_labels: The labels left out of macro-AUC because these series hold one class of them.
        notes: What was left out of a metric, in words.
    """

    cost: float
    earliness: float
    metrics: dict[str, float]
    decisions: Decisions
    one_class_labels: tuple[str, ...]
    notes: tuple[str, ...]


def evaluate(agent: Policy, env: Any, *, deterministic: bool = True) -> Result:
    """Play each of the env's series once, in order, and score the decisions with the env's cost.

    Args:
        agent: Has SB3's `predict`, which is given batches of observations. If it carries a model
            (`agent.model_`), that one is used in place of the env's.
        env: An Env, VectorEnv or SB3 VecEnv of emc-gym, whose own episodes are left undisturbed.
            A single env with wrappers that change observations or actions is played through them.
        deterministic: Passed to `predict`.
    """
    problem, wrappers = unwrap(env)
    carried = getattr(agent, "model_", None)
    model = carried if isinstance(carried, Model) else problem.model
    if not wrappers:
        action_format = getattr(agent, "action_format", problem.actions.format)
        if model is not problem.model or action_format != problem.actions.format:
            problem = Problem(problem.data, model, problem.cost, action_format)
        return score(play(agent, problem, deterministic), problem)
    if not isinstance(env, gym.Env):
        raise ValueError(
            f"evaluate cannot play a vector env through {', '.join(wrappers)}. "
            "Pass a single env with the same wrappers, or apply them in the agent's predict."
        )
    if model is not problem.model:
        raise ValueError(
            f"The agent carries its own model, but the env under {', '.join(wrappers)} steps another. "
            "Make the env with model=agent.model_."
        )
    return score(_play_wrapped(agent, env, problem, deterministic), problem)


def play(agent: Policy, problem: Problem, deterministic: bool = True) -> Decisions:
    """The agent's decisions on every series of `problem`."""
    if decide_all := getattr(agent, "decide_all", None):  # It needs more than observations, as a bound does.
        steps, proba = decide_all(problem)
        return _decisions(steps, proba, problem)
    steps, proba = np.empty(problem.data.Y.shape, np.int64), np.empty(problem.data.Y.shape, np.float32)
    by_length = np.argsort(problem.last_steps, kind="stable")
    simulation_of = cache(partial(Simulation, problem))
    for start in range(0, len(by_length), _BATCH):
        index = by_length[start : start + _BATCH]
        simulation = simulation_of(index.shape)
        simulation.start(index)
        episode, state, first = simulation.episode, None, True
        while not episode.done.all():
            if not first:
                simulation.read(resting=episode.done.nonzero()[0])
            action, state = agent.predict(
                simulation.observation(),
                state=state,
                episode_start=np.full(index.shape, first),
                deterministic=deterministic,
            )
            simulation.act(problem.actions.decode(action, index.shape))
            first = False
        steps[index], proba[index] = episode.steps.T, episode.proba.T
    return _decisions(steps, proba, problem)


def score(decisions: Decisions, problem: Problem) -> Result:
    Y, names = problem.data.Y, problem.data.label_names
    one_class = tuple(names[label] for label in np.flatnonzero(~metrics.has_both_classes(Y, axis=0)))
    one_class_series = np.count_nonzero(~metrics.has_both_classes(Y, axis=1))
    notes = []
    if one_class:
        notes.append(f"Macro-AUC leaves out labels with only one class: {', '.join(one_class)}.")
    if one_class_series:
        notes.append(f"Instance-AUC leaves out {one_class_series} of {len(Y)} series with only one class.")
    return Result(
        cost=mean_cost(decisions, problem),
        earliness=decisions.earliness,
        metrics=metrics.score(Y, decisions.proba, decisions.labels),
        decisions=decisions,
        one_class_labels=one_class,
        notes=tuple(notes),
    )


def mean_cost(decisions: Decisions, problem: Problem) -> float:
    costs = problem.cost.total(decisions.labels, problem.data.Y, decisions.steps, decisions.horizon)
    return metrics.mean_of_known(costs)


def _play_wrapped(agent: Policy, env: gym.Env, problem: Problem, deterministic: bool) -> Decisions:
    outcomes = []
    for index in range(len(problem.data)):
        observation, info = env.reset(options={"index": index})
        state, first = None, True
        while "steps" not in info:
            action, state = agent.predict(
                observation[None], state=state, episode_start=np.array([first]), deterministic=deterministic
            )
            observation, _, terminated, truncated, info = env.step(np.asarray(action)[0])
            first = False
            if (terminated or truncated) and "steps" not in info:
                raise ValueError("A wrapper ended an episode with labels still open, so it has no score.")
        outcomes.append((info["steps"], info["proba"]))
    steps, proba = map(np.array, zip(*outcomes, strict=True))
    return _decisions(steps, proba, problem)


def _decisions(steps: np.ndarray, proba: np.ndarray, problem: Problem) -> Decisions:
    invalid = ~((proba >= 0) & (proba <= 1))
    if invalid.any():
        raise ValueError(f"{problem.model!r} gave {proba[invalid][0]} as a probability.")
    return Decisions(problem.cost.decide(proba), proba, steps, problem.model.horizon)
