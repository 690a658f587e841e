"""Agents by name. An agent's module is imported only when it is asked for."""

import sys
from collections.abc import Callable
from functools import partial
from pkgutil import resolve_name
from typing import Any

from emc_agents.adapter import Adapter
from emc_agents.base import Agent
from emc_agents.frozen import PolicyAgent
from emc_agents.policy import Policy

_AGENT_SETTINGS = ("model", "cost", "budget", "seed")
_SB3_AGENT = "emc_agents.sb3.agent:SB3Agent"
_SB3_ALGORITHMS = (
    "ppo", "ppo-per-label", "a2c", "dqn", "sac", "td3", "trpo", "maskable-ppo", "recurrent-ppo", "qrdqn",
)  # fmt: skip


def _from_location(location: str, /, **settings: Any) -> Agent:
    """From the class at `"module:Class"`."""
    try:
        maker = resolve_name(location)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(f"Cannot import the agent {location!r}: {error}.") from None
    if not isinstance(maker, type) or not (issubclass(maker, Policy) or hasattr(maker, "predict")):
        raise ValueError(f"An agent must be a Policy, or a class with a predict method; got {maker!r}.")
    if issubclass(maker, Agent):
        return maker(**settings)
    if _is_sb3_algorithm(maker):
        return _from_location(_SB3_AGENT, algorithm=maker, **settings)
    ours = {name: settings.pop(name) for name in _AGENT_SETTINGS if name in settings}
    if issubclass(maker, Policy):
        return PolicyAgent(policy=maker(**settings), **ours)
    return Adapter(maker=maker, settings=settings, **ours)


def _is_sb3_algorithm(maker: type) -> bool:
    base = sys.modules.get("stable_baselines3.common.base_class")  # Its subclass would have imported it.
    return base is not None and issubclass(maker, base.BaseAlgorithm)


def _row(location: str, **defaults: Any) -> Callable[..., Agent]:
    return partial(_from_location, location, **defaults)


AGENTS: dict[str, Callable[..., Agent]] = {
    "auto": _row("emc_agents.rules.auto:Auto"),
    "fixed": _row("emc_agents.rules.levels:Fixed"),
    "threshold": _row("emc_agents.rules.levels:Threshold"),
    "threshold-per-label": _row("emc_agents.rules.levels:ThresholdPerLabel"),
    "backward-induction": _row("emc_agents.rules.backward_induction:BackwardInduction", model="ensemble"),
    "economy": _row("emc_agents.rules.economy:Economy", model="ensemble"),
    "mori": _row("emc_agents.rules.mori:Mori", model="ensemble"),
    "line-per-label": _row("emc_agents.rules.lines:LinePerLabel", model="ensemble"),
    "together": _row("emc_agents.rules.together:Together", model="ensemble"),
    "look-ahead": _row("emc_agents.rules.look_ahead:LookAhead", model="ensemble"),
    "teaser": _row("emc_agents.rules.teaser:TEASER", model="ensemble"),
    "elects": _row("emc_agents.rules.elects:ELECTS", model="ensemble"),
    "hindsight": _row("emc_agents.rules.hindsight:Hindsight"),
    "optimal": _row("emc_agents.rules.optimal:Optimal"),
    "rhc": _row("emc_agents.recurrent.rhc:RHC"),
    "lstm-bd": _row("emc_agents.recurrent.per_label:LSTMBD"),
    "e-lstm": _row("emc_agents.recurrent.per_label:ELSTM"),
    "earliest": _row("emc_agents.recurrent.per_label:Earliest"),
    "lstm-cc": _row("emc_agents.recurrent.lstm_cc:LSTMCC"),
    **{name: _row(_SB3_AGENT, algorithm=name) for name in _SB3_ALGORITHMS},
}


def make_agent(name: str | Policy, **settings: Any) -> Agent:
    """An unfitted agent: by name, by import path (`"my_module:MyAgent"`), or around a `Policy`.

    `settings` are `model`, `cost`, `budget` and `seed`, and the fields of the agent's or the policy's class.
    """
    if isinstance(name, Policy):
        return PolicyAgent(policy=name, **settings)
    if isinstance(name, str) and ":" in name:
        return _from_location(name, **settings)
    if not isinstance(name, str) or name not in AGENTS:
        raise ValueError(f"Unknown agent {name!r}; choose from: {', '.join(AGENTS)}; or give module:Class.")
    return AGENTS[name](**settings)
