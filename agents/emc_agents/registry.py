"""Agents by name."""

from collections.abc import Callable
from functools import partial
from pkgutil import resolve_name
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm

from emc_agents.base import Agent
from emc_agents.baselines import ELSTM, LSTMBD, LSTMCC, Earliest
from emc_agents.foreign import Foreign
from emc_agents.optimal import Optimal
from emc_agents.rhc import RHC
from emc_agents.rules import Fixed, Threshold, ThresholdPerLabel
from emc_agents.sb3 import ALGORITHMS, SB3Agent
from emc_agents.stopping import ELECTS, TEASER, Auto, BackwardInduction, Economy, Hindsight, Mori

AGENTS: dict[str, Callable[..., Agent]] = {
    "auto": Auto,
    "fixed": Fixed,
    "threshold": Threshold,
    "threshold-per-label": ThresholdPerLabel,
    "backward-induction": BackwardInduction,
    "economy": Economy,
    "mori": Mori,
    "teaser": TEASER,
    "elects": ELECTS,
    "hindsight": Hindsight,
    "optimal": Optimal,
    "rhc": RHC,
    "lstm-bd": LSTMBD,
    "e-lstm": ELSTM,
    "earliest": Earliest,
    "lstm-cc": LSTMCC,
    **{name: partial(SB3Agent, algorithm=name) for name in ALGORITHMS},
}


def make_agent(name: str, **settings: Any) -> Agent:
    """An unfitted agent, by name or by import path, `"my_module:MyAgent"`.

    `settings` are its class's fields, such as `cost`, `budget` and `seed`.
    """
    if isinstance(name, str) and ":" in name:
        try:
            maker = resolve_name(name)
        except (ImportError, AttributeError, ValueError) as error:
            raise ValueError(f"Cannot import the agent {name!r}: {error}.") from None
        return _own_agent(maker, settings)
    if not isinstance(name, str) or name not in AGENTS:
        raise ValueError(f"Unknown agent {name!r}; choose from: {', '.join(AGENTS)}; or give module:Class.")
    return AGENTS[name](**settings)


def _own_agent(maker: Any, settings: dict[str, Any]) -> Agent:
    if isinstance(maker, type) and issubclass(maker, Agent):
        return maker(**settings)
    if isinstance(maker, type) and issubclass(maker, BaseAlgorithm):
        return SB3Agent(algorithm=maker, **settings)
    if not isinstance(maker, type) or not hasattr(maker, "predict"):
        raise ValueError(f"An agent must be a class with a predict method; got {maker!r}.")
    ours = {name: settings.pop(name) for name in ("model", "cost", "budget", "seed") if name in settings}
    return Foreign(maker=maker, settings=settings, **ours)
