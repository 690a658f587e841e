"""The report as one HTML page that needs no other file, no network and no script."""

from base64 import b64encode
from collections.abc import Iterator, Sequence
from html import escape

import numpy as np
import pandas as pd

from emc_experiments.report.figures import figures
from emc_experiments.report.sections import Section, legend
from emc_experiments.report.standings import BEST, WITHIN_NOISE
from emc_experiments.rows import over_seeds
from emc_experiments.tables import number, to_html

_HEAD = """<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>emc-gym benchmark</title><style>
body { font: 15px/1.45 system-ui, sans-serif; max-width: 88rem; margin: 2rem auto; padding: 0 1rem; color: #222 }
h2 { margin-top: 3rem; border-bottom: 2px solid #ccc; overflow-wrap: anywhere }
.wide { overflow-x: auto; margin: 1.5rem 0 }
table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums; white-space: nowrap }
th, td { padding: .2rem .55rem; text-align: left; border-bottom: 1px solid #ddd }
tr:has(mark), mark { background: #e9f4ea; color: inherit }
figure, details { margin: 1.5rem 0 } img { max-width: 100% } figcaption, small { color: #555; overflow-wrap: anywhere }
</style></head><body><h1>emc-gym benchmark</h1>"""


def html(report: Sequence[Section]) -> str:
    links = [f'<a href="#p{place}">{escape(section.title)}</a>' for place, section in enumerate(report)]
    parts = [
        _HEAD,
        f"<nav>{' · '.join(links)}</nav>",
        _bullets([*legend(report), "Green rows are the best, or within noise of it."]),
    ]
    for place, section in enumerate(report):
        parts.append(f'<h2 id="p{place}">{escape(section.title)}</h2>')
        parts.extend(_body(section))
    parts.append("</body></html>")
    return "\n".join(parts)


def _body(section: Section) -> Iterator[str]:
    yield _table(section.scores)
    if section.notes:
        yield _bullets(section.notes)
    leading = section.standings["against_the_best"].isin([BEST, WITHIN_NOISE])
    yield _table(section.ranking, marked=np.flatnonzero(leading).tolist())
    for caption, picture in figures(section):
        image = f'<img alt="{escape(caption)}" src="data:image/png;base64,{b64encode(picture).decode()}">'
        yield f"<figure><figcaption>{escape(caption)}</figcaption>{image}</figure>"
    if all(section.rows["halting"]):
        medians = _table(_median_halting_times(section.rows))
        yield f"<details><summary>Median halting time by label</summary>{medians}</details>"
    yield f"<p><small>{escape(_provenance(section.rows))}</small></p>"


def _table(table: pd.DataFrame, marked: Sequence[int] = ()) -> str:
    return f'<div class="wide">{to_html(table, marked)}</div>'


def _bullets(sentences: Sequence[str]) -> str:
    items = "".join(f"<li>{escape(sentence)}</li>" for sentence in sentences)
    return f"<ul>{items}</ul>"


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
