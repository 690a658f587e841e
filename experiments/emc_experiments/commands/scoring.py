"""`emc-gym evaluate`, and the scores that it shares with `train`."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from emc_agents import EarlyClassifier
from emc_agents.estimator.report import Report
from emc_agents.estimator.report_tables import Part, prices
from emc_experiments.commands.opening import open_model
from emc_experiments.tables import to_markdown


def evaluate(
    model: Path, sources: Sequence[str], reading: dict[str, Any], page: Path | None, module: str | None
) -> Iterator[str]:
    report = open_model(model, module).report(sources, **reading)
    schema = report.problem.data.schema
    if schema is not None and schema.left_out:
        yield f"Left out: {', '.join(schema.left_out)}"
    yield from show(report, "series", model, page)


def show(report: Report, what: str, model: Path, page: Path | None) -> Iterator[str]:
    """The scores as text; and on a `page`, if one is wanted. `what` names the series."""
    introduction = f"Scores on {len(report.problem.data):,} {what}, with 95% intervals."
    yield _text([introduction, *report.parts()])
    if page is not None:
        from emc_experiments.commands.score_page import write_page  # Only it needs matplotlib.

        write_page(report, page, f"Scores of {model.name}", introduction)
        yield f"The page is {page}"


def settings(classifier: EarlyClassifier) -> str:
    """The lead and the prices, for where there are no scores to show them."""
    lead = [] if classifier.lead_ is None else [f"The lead is {classifier.lead_:,} steps."]
    return _text([*lead, *prices(classifier.cost_, classifier.label_names_, classifier.agent_.budget)])


def promise(classifier: EarlyClassifier) -> Iterator[str]:
    certificate = classifier.certificate_
    if certificate is not None:
        yield (
            f"With {certificate.confidence:.0%} confidence, deciding early loses at most "
            f"{certificate.max_accuracy_loss:.1%} of the labels (certified on {certificate.units:,} series or groups)."
        )


def _text(parts: Iterable[Part]) -> str:
    return "\n\n".join(part if isinstance(part, str) else to_markdown(part, escape=False) for part in parts)
