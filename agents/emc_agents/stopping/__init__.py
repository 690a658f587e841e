"""Stopping rules from the early classification literature, each applied to one label at a time."""

from emc_agents.stopping.auto import Auto
from emc_agents.stopping.elects import ELECTS
from emc_agents.stopping.forecasting import BackwardInduction, Economy
from emc_agents.stopping.heuristics import TEASER, Mori
from emc_agents.stopping.hindsight import Hindsight

__all__ = ["ELECTS", "TEASER", "Auto", "BackwardInduction", "Economy", "Hindsight", "Mori"]
