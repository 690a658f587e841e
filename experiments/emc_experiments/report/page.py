"""The report as one HTML page that needs no other file, no network and no script."""

from collections.abc import Iterator, Sequence
from html import escape

import numpy as np
import pandas as pd

from emc_experiments import pages
from emc_experiments.report.figures import figures
from emc_experiments.report.sections import Section, legend
from emc_experiments.report.standings import BEST, WITHIN_NOISE
from emc_experiments.rows import over_seeds
from emc_experiments.tables import number


def html(report: Sequence[Section]) -> str:
    links = [f'<a href="#p{place}">{escape(section.title)}</a>' for place, section in enumerate(report)]
    parts = [
        pages.head("emc-gym benchmark"),
        f"<nav>{' · '.join(links)}</nav>",
        pages.bullets([*legend(report), "Green rows are the best, or within noise of it."]),
    ]
    for place, section in enumerate(report):
        parts.append(f'<h2 id="p{place}">{escape(section.title)}</h2>')
        parts.extend(_body(section))
    parts.append(pages.END)
    return "\n".join(parts)


def _body(section: Section) -> Iterator[str]:
    yield pages.table(section.scores)
    if section.notes:
        yield pages.bullets(section.notes)
    leading = section.standings["against_the_best"].isin([BEST, WITHIN_NOISE])
    yield pages.table(section.ranking, marked=np.flatnonzero(leading).tolist())
    for caption, picture in figures(section):
        yield pages.picture(caption, picture)
    if all(section.rows["halting"]):
        medians = pages.table(_median_halting_times(section.rows))
        yield f"<details><summary>Median halting time by label</summary>{medians}</details>"
    yield f"<p><small>{escape(_provenance(section.rows))}</small></p>"


def _median_halting_times(rows: pd.DataFrame) -> pd.DataFrame:
    """As a share of the horizon, averaged over seeds."""
    labels = list(rows["halting"].iloc[0])
    lines = []
    for seeds in over_seeds(rows):
        first = seeds.iloc[0]
        line = [first["method"], number(first["budget"], "g")]
        for label in labels:
            medians = [_median_time(halting[label]) for halting in seeds["halting"]]
            line.append(f"{np.mean(medians):.2f}")
        lines.append(line)
    return pd.DataFrame(lines, columns=["Agent", "Budget", *labels])


def _median_time(shares: list[float]) -> float:
    """The end of the first part of the horizon by which half of the series have halted."""
    parts_before = np.count_nonzero(np.cumsum(shares) < 0.5)
    return (int(parts_before) + 1) / len(shares)


def _provenance(rows: pd.DataFrame) -> str:
    facts = [f"data SHA-256 {digest}" for digest in rows["data_sha256"] if digest]
    facts += [f"{name} {version}" for versions in rows["versions"] for name, version in versions.items()]
    return ", ".join(dict.fromkeys(facts))
