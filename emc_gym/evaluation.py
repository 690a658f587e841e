"""Score an agent on every series of an env, once each."""

from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np

from emc_gym import metrics
from emc_gym.decisions import Decisions
from emc_gym.envs.env import EMCEnv
from emc_gym.envs.playing import Predictor, play
from emc_gym.envs.problem import Problem
from emc_gym.envs.unwrapping import layers
from emc_gym.envs.views import View, frozen_statistics, has_batched_form
from emc_gym.envs.wrappers import PerLabel
from emc_gym.label_scores import LabelScores, in_time, peaks_before, score_labels
from emc_gym.models import Model


@dataclass(frozen=True)
class Result:
    """An agent's scores. `cost` and `metrics` cover the known labels, `earliness` all of them.

    With onsets, an alarm after the onset is a miss, and AUCs rank series by their highest probability until then.

    Attributes:
        one_class_labels: The labels left out of macro-AUC because these series hold one class of them.
        notes: What was left out of a metric, in words.
        labels: Each label's own scores, by its name.
    """

    cost: float
    earliness: float
    metrics: dict[str, float]
    decisions: Decisions
    one_class_labels: tuple[str, ...]
    notes: tuple[str, ...]
    labels: dict[str, LabelScores] = field(default_factory=dict, repr=False)


def evaluate(agent: Predictor, env: Any, *, deterministic: bool = True) -> Result:
    """Play each of the env's series once, in order, and score the decisions with the env's cost.

    The model is always as it would be deployed, even on its own training series.

    Args:
        agent: Has SB3's `predict`, which is given batches of observations. If it carries a model
            (`agent.model_`), that one is used in place of the env's.
        env: An Env, VectorEnv or SB3 VecEnv of emc-gym, whose own episodes are left undisturbed.
            The agent sees it through `emc_gym.wrappers` and through normalisation, whose statistics stay
            as they are. Other wrappers that change observations or actions need a single env, and are slower.
        deterministic: Passed to `predict`.
    """
    found = layers(env)
    problem = found.problem
    carried = getattr(agent, "model_", None)
    model = carried if isinstance(carried, Model) else problem.model
    in_the_way = [name for name, each in zip(found.names, found.wrappers, strict=True) if not has_batched_form(each)]
    if not in_the_way:
        problem = problem.deployed(model, getattr(agent, "action_format", problem.actions.format))
        view = View(found, getattr(agent, "observation_space", None))
        return score(play(view.around(agent), problem, deterministic), problem)
    names = ", ".join(in_the_way)
    if not isinstance(env, gym.Env):
        raise ValueError(
            f"evaluate cannot play a vector env through {names}. "
            "Pass a single env with the same wrappers, or apply them in the agent's predict."
        )
    if any(isinstance(wrapper, PerLabel) for wrapper in found.wrappers):
        raise ValueError(f"evaluate cannot play PerLabel together with {names}. Apply that in the agent's predict.")
    if model is not problem.model:
        raise ValueError(
            f"The agent carries its own model, but the env under {names} steps another. "
            "Make the env with model=agent.model_."
        )
    return score(_play_wrapped(agent, env, deterministic), problem)


def score(decisions: Decisions, problem: Problem, ranking: np.ndarray | None = None) -> Result:
    """`ranking [N, L]` replaces what AUCs order the series by."""
    if ranking is None:
        ranking = ranking_of(decisions, problem)
    Y = problem.data.Y
    one_class_labels = np.flatnonzero(~metrics.has_both_classes(Y, axis=0))
    one_class = tuple(problem.data.label_names[label] for label in one_class_labels)
    one_class_series = np.count_nonzero(~metrics.has_both_classes(Y, axis=1))
    notes = []
    if one_class:
        notes.append(f"Macro-AUC leaves out labels with only one class: {', '.join(one_class)}.")
    if one_class_series:
        notes.append(f"Instance-AUC leaves out {one_class_series} of {len(Y)} series with only one class.")
    return Result(
        cost=mean_cost(decisions, problem),
        earliness=decisions.earliness,
        metrics=metrics.score(Y, ranking, in_time(decisions, problem.data)),
        decisions=decisions,
        one_class_labels=one_class,
        notes=tuple(notes),
        labels=score_labels(decisions, problem.data, ranking, problem.model.lead),
    )


def ranking_of(decisions: Decisions, problem: Problem) -> np.ndarray:
    """An alarm locks a probability just above its level, which says little; the highest one in time says more."""
    onsets = problem.data.onsets
    return decisions.proba if onsets is None else peaks_before(problem.paths, onsets)


def mean_cost(decisions: Decisions, problem: Problem) -> float:
    return metrics.mean_of_known(problem.costs(decisions))


def _play_wrapped(agent: Predictor, env: gym.Env, deterministic: bool) -> Decisions:
    inner = env.unwrapped
    assert isinstance(inner, EMCEnv)
    parts = []
    with inner.scoring() as simulation, frozen_statistics(env):
        for index in range(len(inner.dataset)):
            observation, _ = env.reset(options={"index": index})
            state = None
            first = True
            while not simulation.runner.episode.done:
                action, state = agent.predict(
                    observation[None], state=state, episode_start=np.array([first]), deterministic=deterministic
                )
                observation, _, terminated, truncated, _ = env.step(np.asarray(action)[0])
                first = False
                if (terminated or truncated) and not simulation.runner.episode.done:
                    raise ValueError("A wrapper ended an episode with labels still open, so it has no score.")
            parts.append(simulation.runner.decisions())
    return Decisions.stacked(parts, inner.dataset.ids)
