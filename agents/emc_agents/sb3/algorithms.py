"""The algorithms by name, and their settings."""

from dataclasses import dataclass, field, replace
from pkgutil import resolve_name
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.utils import LinearSchedule
from torch import nn

from emc_agents.sb3.box_critic import SignTD3Policy
from emc_agents.sb3.kinds import KINDS, PolicyKind

_SHARED = "emc_agents.sb3.policies:HaltingPolicy"
_MASKABLE = "emc_agents.sb3.contrib_policies:MaskableHaltingPolicy"
_RECURRENT = "emc_agents.sb3.contrib_policies:RecurrentHaltingPolicy"
_LAST_RATE = 0.05  # As a share of the first.
_EXPLORING = 0.5  # The share of exploring starts, for a policy that explores only by its own actions.


@dataclass(frozen=True)
class Algorithm:
    """How to run an SB3 class on the env.

    Attributes:
        cls: The class, or its import path.
        policy: The import path of a policy for the joint action. None means SB3's `MlpPolicy`
            on the per-label view.
        action_format: Of the env, or of a slot in the per-label view.
        episodes: Training lasts `episodes · horizon` steps. A step is one series advancing once.
        n_envs: The series that run side by side.
        settings: Keyword arguments for the class. `learning_starts` and DQN's `target_update_interval`
            count the same steps, on the per-label view too.
        kind: What kind of policy the class has, as a key of `KINDS`. By default, that of its nearest ancestor
            in the table.
        exploring_starts: The share of the `n_envs` series that reach the policy at a random step in training.
            It needs the per-label view.
        if_coupled: Settings that replace some of the others if the cost couples labels.
    """

    cls: str | type[BaseAlgorithm]
    policy: str | None
    action_format: str
    episodes: int
    n_envs: int
    settings: dict[str, Any] = field(default_factory=dict)
    kind: str | None = None
    exploring_starts: float = 0.0
    if_coupled: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.exploring_starts and self.policy is not None:
            raise ValueError("exploring_starts needs the per-label view, which is policy=None.")

    @property
    def policy_kind(self) -> PolicyKind:
        return KINDS[self.kind] if self.kind else find_algorithm(self.load()).policy_kind

    def load(self) -> type[BaseAlgorithm]:
        try:
            return resolve_name(self.cls) if isinstance(self.cls, str) else self.cls
        except ModuleNotFoundError as error:
            if error.name != "sb3_contrib":
                raise
            raise ImportError(f"{self.cls} needs sb3-contrib. Install it with: pip install sb3-contrib") from None


def _fading(learning_rate: float) -> LinearSchedule:
    return LinearSchedule(learning_rate, _LAST_RATE * learning_rate, end_fraction=1.0)


_MLP = {"net_arch": [32, 32], "activation_fn": nn.ReLU}
_ON_POLICY = {"gamma": 1.0, "gae_lambda": 0.8, "n_steps": 16}
_PPO = _ON_POLICY | {"learning_rate": _fading(5e-3), "n_epochs": 2, "batch_size": 2048}
# A joint action has more local optima than one label's, and its return is noisier.
_PPO_COUPLED = {"batch_size": 1024, "n_epochs": 3, "gae_lambda": 0.3, "ent_coef": 0.01}
_A2C = _ON_POLICY | {
    "learning_rate": _fading(3e-3),
    "n_steps": 8,
    "normalize_advantage": True,
    "use_rms_prop": False,
}
_TRPO = _ON_POLICY | {
    "learning_rate": _fading(5e-3),
    "batch_size": 2048,
    "n_critic_updates": 2,
    "cg_max_steps": 5,
    "target_kl": 0.003,  # Longer steps make the policy nearly deterministic before it has found its thresholds.
}
_PPO_PER_LABEL = _PPO | {"learning_rate": _fading(1e-3), "ent_coef": 0.03, "batch_size": 4096, "policy_kwargs": _MLP}
_RECURRENT_PPO = _PPO | {"policy_kwargs": {"lstm_hidden_size": 16}}
_OFF_POLICY = {
    "gamma": 1.0,
    "learning_rate": _fading(2e-3),
    "batch_size": 512,
    "buffer_size": 300_000,
    "learning_starts": 5000,
    "train_freq": 1,
    "gradient_steps": 2,
    "policy_kwargs": _MLP,
}
_DQN = _OFF_POLICY | {"target_update_interval": 1536, "exploration_final_eps": 0.5}
_QRDQN = _DQN | {"policy_kwargs": _MLP | {"n_quantiles": 8}}
_SAC = _OFF_POLICY | {"ent_coef": 0.002, "tau": 0.05}
# With 3-step returns the critic learns what waiting is worth before the actor's tanh saturates.
_TD3 = _OFF_POLICY | {"policy": SignTD3Policy, "tau": 0.1, "n_steps": 3}

_SB3 = "stable_baselines3"
_CONTRIB = "sb3_contrib"

ALGORITHMS = {
    # The class, the policy, the action format, episodes, n_envs, settings, the kind of policy and exploring starts.
    "ppo": Algorithm(
        f"{_SB3}:PPO", _SHARED, "multi-binary", 50_000, 512, _PPO, "actor-critic", if_coupled=_PPO_COUPLED
    ),
    "ppo-per-label": Algorithm(
        f"{_SB3}:PPO", None, "discrete", 50_000, 512, _PPO_PER_LABEL, "actor-critic", _EXPLORING
    ),
    "a2c": Algorithm(f"{_SB3}:A2C", _SHARED, "multi-binary", 50_000, 256, _A2C, "actor-critic"),
    "dqn": Algorithm(f"{_SB3}:DQN", None, "discrete", 25_000, 256, _DQN, "q-network"),
    "sac": Algorithm(f"{_SB3}:SAC", None, "box", 25_000, 256, _SAC, "squashed-gaussian", _EXPLORING),
    "td3": Algorithm(f"{_SB3}:TD3", None, "box", 20_000, 256, _TD3, "deterministic", _EXPLORING),
    "trpo": Algorithm(f"{_CONTRIB}:TRPO", _SHARED, "multi-binary", 25_000, 512, _TRPO, "actor-critic"),
    "maskable-ppo": Algorithm(f"{_CONTRIB}:MaskablePPO", _MASKABLE, "multi-binary", 40_000, 512, _PPO, "actor-critic"),
    "recurrent-ppo": Algorithm(
        f"{_CONTRIB}:RecurrentPPO", _RECURRENT, "multi-discrete", 25_000, 512, _RECURRENT_PPO, "recurrent"
    ),
    "qrdqn": Algorithm(f"{_CONTRIB}:QRDQN", None, "discrete", 25_000, 256, _QRDQN, "quantile-network"),
}


def find_algorithm(algorithm: str | type[BaseAlgorithm] | Algorithm) -> Algorithm:
    """A row by name. A class of the user's own takes the row of its nearest ancestor."""
    if isinstance(algorithm, Algorithm):
        return algorithm
    if isinstance(algorithm, str) and algorithm in ALGORITHMS:
        return ALGORITHMS[algorithm]
    if not (isinstance(algorithm, type) and issubclass(algorithm, BaseAlgorithm)):
        raise ValueError(f"algorithm must be an SB3 class or one of: {', '.join(ALGORITHMS)}; got {algorithm!r}.")
    for ancestor in algorithm.__mro__:
        for row in ALGORITHMS.values():
            if row.cls == f"{ancestor.__module__.partition('.')[0]}:{ancestor.__name__}":
                return replace(row, cls=algorithm)
    like = ALGORITHMS["sac" if issubclass(algorithm, OffPolicyAlgorithm) else "ppo"]
    return replace(like, cls=algorithm, settings={"gamma": 1.0}, if_coupled={})
