"""The report of a benchmark's rows. `emc-gym benchmark` prints it, and `emc-gym report` writes it in every format."""

from emc_experiments.report.documents import markdown, write_frontier, write_report

__all__ = ["markdown", "write_frontier", "write_report"]
