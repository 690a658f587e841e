"""A classifier's scores as one HTML page, with its trade-off curves and calibration."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from emc_agents.estimator import report_curves
from emc_agents.estimator.report import Report
from emc_experiments import pages
from emc_experiments.output import write_text
from emc_experiments.report import plots
from emc_gym.intervals import Estimate

_PANEL_INCHES = (3.6, 3.1)
_WIDE_INCHES = (7.5, 3.8)
_COLUMNS = 4
_MOST_PANELS = 24
_TITLE_WIDTH = 30
_LIMITS = (-0.03, 1.03)
_HEADROOM = 1.05
_OURS = "tab:red"
_BASELINE = "0.45"


def write_page(report: Report, path: Path, title: str, introduction: str) -> None:
    parts = [pages.head(title), pages.paragraph(introduction)]
    parts += [pages.paragraph(part) if isinstance(part, str) else pages.table(part) for part in report.parts()]
    parts.append("<h2>The trade-off</h2>")
    if len(report.labels) > _MOST_PANELS:
        parts.append(pages.paragraph(f"The panels show the first {_MOST_PANELS} labels."))
    if report.lead is None:
        parts.append(_earliness_figure(report))
    parts += [_recall_figure(report), "<h2>Calibration</h2>", _calibration_figure(report), pages.END]
    write_text(path, "\n".join(parts) + "\n")


def _earliness_figure(report: Report) -> str:
    png = BytesIO()
    with plots.figure(png, _WIDE_INCHES) as (axes,):
        if dial := report_curves.along_the_dial(report):
            axes.plot(*dial, marker=".", label="The same rule, later or earlier")
        axes.plot(*report_curves.along_fixed_steps(report), color="tab:orange", label="A fixed step")
        baseline = "Always the commonest" if report.cost.loss == "class" else "Always no"
        constant = report_curves.error_cost(report, report.always_no.decisions)
        axes.axhline(constant, color=_BASELINE, linestyle="--", label=baseline)
        ours = report_curves.error_cost(report, report.result.decisions)
        axes.plot(report.result.earliness, ours, "o", color=_OURS, label="As it is tuned", clip_on=False)
        axes.set(xlabel="Share of the readings read", ylabel="Cost of errors", xlim=(0, 1.02))
        axes.set_ylim(0, _HEADROOM * axes.get_ylim()[1])
        plots.side_legend(axes)
    return pages.picture("What deciding earlier costs in errors, at the prices above.", png.getvalue())


def _recall_figure(report: Report) -> str:
    png = BytesIO()
    curves = report_curves.recall_curves(report)
    with _panels(png, list(report.labels)) as panels:
        for axes, scores, curve in zip(panels, report.labels.values(), curves, strict=False):
            unwanted = scores.false_alarm_rate
            axes.set(xlabel="False-alarm rate", ylabel="Recall" if report.lead is None else "Caught in time")
            if not scores.negatives and scores.too_early is not None and scores.positives:
                unwanted = Estimate(*[scores.too_early / scores.positives] * 3)
                axes.set_xlabel("Share warned too early")
            if not len(curve.x):
                axes.text(0.5, 0.5, "Needs positives\nand negatives", ha="center", backgroundcolor="white")
                continue
            axes.plot(*curve)
            recall = scores.recall
            axes.errorbar(unwanted.value, recall.value, _bars([recall]), _bars([unwanted]), fmt="o", color=_OURS)
    decided = "at the steps at which it decided" if report.lead is None else "at any step up to the onset"
    caption = (
        f"What a higher or lower level for a yes would catch, {decided}. "
        "The red point is the model as it is tuned, with 95% intervals; emc-gym retune moves it."
    )
    return pages.picture(caption, png.getvalue())


def _calibration_figure(report: Report) -> str:
    png = BytesIO()
    with _panels(png, list(report.labels)) as panels:
        for axes, bins in zip(panels, report_curves.calibration(report), strict=False):
            axes.set(xlabel="Probability", ylabel="How often it was true")
            if bins:
                proba, found = zip(*bins, strict=True)
                axes.errorbar(proba, [each.value for each in found], _bars(found), fmt="o-", markersize=4, elinewidth=1)
    meaning = "at each decision" if report.lead is None else f"at each step, of an event within {report.lead:,} steps"
    caption = f"The probability {meaning}, with 95% intervals. It can be taken at its word where it is on the diagonal."
    return pages.picture(caption, png.getvalue())


@contextmanager
def _panels(png: BytesIO, names: Sequence[str]) -> Iterator[list[Axes]]:
    """A unit square with its diagonal for each of the first labels."""
    shown = names[:_MOST_PANELS]
    columns = min(len(shown), _COLUMNS)
    with plots.figure(png, _PANEL_INCHES, columns, math.ceil(len(shown) / columns)) as panels:
        for axes, name in zip(panels, shown, strict=False):
            axes.plot([0, 1], [0, 1], color=_BASELINE, linestyle=":")
            axes.set(title=plots.shortened(name, _TITLE_WIDTH), xlim=_LIMITS, ylim=_LIMITS)
        for axes in panels[len(shown) :]:
            axes.set_visible(False)
        yield panels[: len(shown)]


def _bars(estimates: Sequence[Estimate]) -> np.ndarray:
    return np.array([[each.value - each.low, each.high - each.value] for each in estimates]).T
