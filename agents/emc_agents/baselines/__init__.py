"""The four methods that the RHC paper compares with (its section 4.2)."""

from emc_agents.baselines.lstm_cc import LSTMCC
from emc_agents.baselines.per_label import ELSTM, LSTMBD, Earliest

__all__ = ["ELSTM", "LSTMBD", "LSTMCC", "Earliest"]
