"""Saves and loads anything made of emc-gym's own types."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from emc_agents.saving import format1
from emc_gym.saving import objects, types

_RECURRENT = "emc_agents.recurrent"
_RULES = "emc_agents.rules"

TYPES = types.TYPES | {
    "early-classifier": "emc_agents.estimator.saved:SavedClassifier",
    "certificate": "emc_agents.guarantee:Certificate",
    "recording": "emc_agents.recording:Recording",
    "training-ranges": "emc_agents.estimator.drift:TrainingRanges",
    # Agents.
    "agent": "emc_agents.frozen:PolicyAgent",
    "auto": f"{_RULES}.auto:Auto",
    "e-lstm": f"{_RECURRENT}.per_label:ELSTM",
    "earliest": f"{_RECURRENT}.per_label:Earliest",
    "fixed": f"{_RULES}.levels:Fixed",
    "hindsight": f"{_RULES}.hindsight:Hindsight",
    "lstm-bd": f"{_RECURRENT}.per_label:LSTMBD",
    "lstm-cc": f"{_RECURRENT}.lstm_cc:LSTMCC",
    "optimal": f"{_RULES}.optimal:Optimal",
    "rhc": f"{_RECURRENT}.rhc:RHC",
    "sb3": "emc_agents.sb3.agent:SB3Agent",
    "threshold": f"{_RULES}.levels:Threshold",
    "threshold-per-label": f"{_RULES}.levels:ThresholdPerLabel",
    # Their models.
    "encoder-decoder": f"{_RECURRENT}.lstm_cc:EncoderDecoder",
    "one-per-label": f"{_RECURRENT}.per_label:OnePerLabel",
    # Policies.
    "action-table": f"{_RULES}.optimal_binary:ActionTable",
    "alarm-level": f"{_RULES}.alarm:AlarmLevel",
    "backward-induction": f"{_RULES}.backward_induction:BackwardInduction",
    "confidence-threshold": f"{_RULES}.levels:ConfidenceThreshold",
    "economy": f"{_RULES}.economy:Economy",
    "elects": f"{_RULES}.elects:ELECTS",
    "exported-actor": "emc_agents.sb3.export:ExportedActor",
    "exported-policy": "emc_agents.sb3.export:ExportedPolicy",
    "fixed-step": f"{_RULES}.levels:FixedStep",
    "halting-network": f"{_RECURRENT}.halting_network:HaltingNetwork",
    "halting-network-per-label": f"{_RECURRENT}.halting_network:HaltingNetworkPerLabel",
    "line-per-label": f"{_RULES}.lines:LinePerLabel",
    "look-ahead": f"{_RULES}.look_ahead:LookAhead",
    "mori": f"{_RULES}.mori:Mori",
    "record": f"{_RULES}.record:Record",
    "teaser": f"{_RULES}.teaser:TEASER",
    "together": f"{_RULES}.together:Together",
    "waiting-band": f"{_RULES}.optimal_gaussian:WaitingBand",
}


def save(root: object, path: Path) -> None:
    objects.save(root, path, TYPES)


def load(path: Path, modules: Iterable[type] = ()) -> Any:
    return objects.load(path, TYPES, {1: format1.MIGRATION}, modules)
