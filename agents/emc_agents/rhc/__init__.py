"""The Recurrent Halting Chain, the reference agent."""

from emc_agents.rhc.agent import RHC

__all__ = ["RHC"]
