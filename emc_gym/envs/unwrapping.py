"""Finds the problem inside any kind of env, and the wrappers around it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from emc_gym.envs.problem import Problem, ProblemView

# Wrappers that change neither observations, actions nor the end of an episode.
_PASSIVE = frozenset(
    {
        "ClipReward",
        "DictInfoToList",
        "Monitor",
        "NormalizeReward",
        "OrderEnforcing",
        "PassiveEnvChecker",
        "RecordEpisodeStatistics",
        "RecordVideo",
        "RenderCollection",
        "TransformReward",
        "VecCheckNan",
        "VecMonitor",
        "VecVideoRecorder",
    }
)


class Layers(NamedTuple):
    """An env, taken apart.

    Attributes:
        wrappers: Those that may change how it plays, outermost first. A wrapper that is in another
            process, or that learns statistics in each of several envs, is there only as its name.
        core: What they wrap.
    """

    problem: Problem
    wrappers: list[Any]
    core: Any

    @property
    def names(self) -> list[str]:
        return [_name(wrapper) for wrapper in self.wrappers]


def unwrap(env: Any) -> tuple[Problem, list[str]]:
    """The problem of an Env, VectorEnv or SB3 VecEnv, and the wrappers that may change how it plays."""
    found = layers(env)
    return found.problem, found.names


def layers(env: Any) -> Layers:
    parts = getattr(env, "__dict__", {})  # Not its attributes, which a wrapper may forward from inside.
    if "envs" in parts:
        return _of_several([layers(each) for each in env.envs])
    if "env" in parts or "venv" in parts:
        inner = layers(parts.get("env", parts.get("venv")))
        return inner if _name(env) in _PASSIVE else inner._replace(wrappers=[env, *inner.wrappers])
    if isinstance(env, ProblemView):
        return Layers(env.problem, [], env)
    if hasattr(env, "get_attr"):
        return _in_other_processes(env)
    raise TypeError(f"Expected an emc-gym environment, such as gym.make('EMC-v0'); got {env!r}.")


def _of_several(envs: list[Layers]) -> Layers:
    _check_one_model([env.problem for env in envs])
    first = envs[0]
    if len(envs) == 1:
        return first
    return first._replace(wrappers=[_name(each) if hasattr(each, "obs_rms") else each for each in first.wrappers])


def _in_other_processes(env: Any) -> Layers:
    problems = env.get_attr("problem")
    _check_one_model(problems)
    spec = env.get_attr("spec")[0]
    names = []
    if spec is not None:
        names = [wrapper.name for wrapper in reversed(spec.additional_wrappers) if wrapper.name not in _PASSIVE]
        if spec.max_episode_steps:
            names.append("TimeLimit")
    return Layers(problems[0], names, env)


def _check_one_model(problems: Sequence[Problem]) -> None:
    if problems[0].co_train and any(problem.model is not problems[0].model for problem in problems):
        raise ValueError(
            "Each of these envs co-trains its own copy of the model, so there is no one model to use. "
            "Use the native gym.make_vec or EMCVecEnv, or give envs in one process the same model object."
        )


def _name(wrapper: Any) -> str:
    return wrapper if isinstance(wrapper, str) else type(wrapper).__name__
