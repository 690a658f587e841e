"""Finds the problem inside any kind of env, and the wrappers around it."""

from typing import Any

from emc_gym.envs.problem import Problem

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


def unwrap(env: Any) -> tuple[Problem, list[str]]:
    """The problem of an Env, VectorEnv or SB3 VecEnv, and the wrappers that may change how it plays."""
    wrappers = []
    while True:
        parts = getattr(env, "__dict__", {})  # Not its attributes, which a wrapper may forward from inside.
        problem = parts.get("problem")
        if isinstance(problem, Problem):
            break
        if "envs" in parts:
            env = env.envs[0]
        elif "env" in parts or "venv" in parts:
            wrappers.append(type(env).__name__)
            env = parts.get("env", parts.get("venv"))
        elif hasattr(env, "get_attr"):  # The envs live in other processes.
            problem = env.get_attr("problem")[0]
            spec = env.get_attr("spec")[0]
            if spec is not None:
                wrappers += [wrapper.name for wrapper in spec.additional_wrappers]
                if spec.max_episode_steps:
                    wrappers.append("TimeLimit")
            break
        else:
            raise TypeError(f"Expected an emc-gym environment, such as gym.make('EMC-v0'); got {env!r}.")
    return problem, [name for name in wrappers if name not in _PASSIVE]
