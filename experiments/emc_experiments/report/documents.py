"""The report as Markdown and LaTeX, and the files that hold it."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from emc_experiments.output import write_text
from emc_experiments.report import page, plots
from emc_experiments.report.sections import Section, legend, sections
from emc_experiments.rows import read_rows, split_by, to_frame
from emc_experiments.tables import escape_markdown, to_csv, to_latex, to_markdown

_FRONTIER_INCHES = (7.5, 4.5)


def write_report(folder: Path) -> str:
    """Write `summary.csv`, `summary.md`, `summary.tex` and `report.html` into `folder`, and return the Markdown."""
    results = folder / "results.json"
    if not results.is_file():
        raise FileNotFoundError(f"{folder} holds no results.json. Give the --out folder of emc-gym benchmark.")
    rows = read_rows(results)
    if not rows:
        raise ValueError(f"{results} holds no rows.")
    report = sections(to_frame(rows))
    text = _markdown(report)
    write_text(folder / "summary.csv", to_csv(pd.concat(section.standings for section in report)))
    write_text(folder / "summary.md", text + "\n")
    write_text(folder / "summary.tex", _latex(report) + "\n")
    write_text(folder / "report.html", page.html(report) + "\n")
    return text


def markdown(rows: pd.DataFrame) -> str:
    return _markdown(sections(rows))


def write_frontier(rows: pd.DataFrame, folder: Path) -> None:
    """Write `frontier.png`, with a panel for each problem."""
    problems = split_by(rows, "problem")
    with plots.figure(folder / "frontier.png", rows=len(problems), size=_FRONTIER_INCHES) as panels:
        for axes, problem in zip(panels, problems, strict=True):
            plots.draw_frontier(axes, problem, problem["problem"].iloc[0])


def _markdown(report: Sequence[Section]) -> str:
    parts = []
    for section in report:
        parts.append(f"### {escape_markdown(section.title)}")
        parts.append(to_markdown(section.scores))
        if section.notes:
            parts.append(_bullets(section.notes))
        parts.append(to_markdown(section.ranking))
    parts.append(_bullets(legend(report)))
    return "\n\n".join(parts)


def _bullets(sentences: Sequence[str]) -> str:
    return "\n".join(f"- {escape_markdown(sentence)}" for sentence in sentences)


def _latex(report: Sequence[Section]) -> str:
    comments = [r"Needs \usepackage{booktabs} and \usepackage{graphicx}.", *legend(report)]
    parts = ["\n".join(f"% {comment}" for comment in comments)]
    for section in report:
        parts.append(to_latex(section.scores, f"{section.title}: scores"))
        parts.append(to_latex(section.ranking, f"{section.title}: ranking"))
    return "\n\n".join(parts)
