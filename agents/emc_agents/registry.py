"""Agents by name."""

from collections.abc import Callable
from functools import partial
from pkgutil import resolve_name
from typing import Any

from emc_agents.base import Agent
from emc_agents.baselines import ELSTM, LSTMBD, LSTMCC, Earliest
from emc_agents.optimal import Optimal
from emc_agents.rhc import RHC
from emc_agents.rules import Fixed, Threshold, ThresholdPerLabel
from emc_agents.sb3 import ALGORITHMS, SB3Agent
from emc_agents.stopping import ELECTS, TEASER, Auto, BackwardInduction, Economy, Hindsight, Mori
from emc_gym.models.training import Training
from emc_gym.storage import storable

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
storable("training")(Training)
for _name, _maker in AGENTS.items():
    if isinstance(_maker, type):
        storable(f"agent:{_name}")(_maker)


def make_agent(name: str, **settings: Any) -> Agent:
    """An unfitted agent, by name or by import path, `"my_module:MyAgent"`.

    `settings` are its class's fields, such as `cost`, `budget` and `seed`.
    """
    if isinstance(name, str) and ":" in name:
        try:
            maker = resolve_name(name)
        except (ImportError, AttributeError, ValueError) as error:
            raise ValueError(f"Cannot import the agent {name!r}: {error}.") from None
        return maker(**settings)
    if not isinstance(name, str) or name not in AGENTS:
        raise ValueError(f"Unknown agent {name!r}; choose from: {', '.join(AGENTS)}; or give module:Class.")
    return AGENTS[name](**settings)
