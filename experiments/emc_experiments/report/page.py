"""One HTML page that needs no other file, no network and no script."""

from base64 import b64encode
from collections.abc import Sequence
from html import escape

import numpy as np

from emc_experiments.benchmark.results import Row, summarise
from emc_experiments.report.figures import figures
from emc_experiments.report.standings import LEGEND, Table

_HEAD = """<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>emc-gym benchmark</title><style>
body { font: 15px/1.45 system-ui, sans-serif; max-width: 88rem; margin: 2rem auto; padding: 0 1rem; color: #222 }
h2 { margin-top: 3rem; border-bottom: 2px solid #ccc; overflow-wrap: anywhere }
.wide { overflow-x: auto }
table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums; white-space: nowrap }
th, td { padding: .2rem .55rem; text-align: left; border-bottom: 1px solid #ddd }
tr.leading { background: #e9f4ea }
figure, details { margin: 1.5rem 0 } img { max-width: 100% } figcaption, small { color: #555; overflow-wrap: anywhere }
</style></head><body><h1>emc-gym benchmark</h1>"""


def html(problems: dict[str, list[Row]], tables: dict[str, Table]) -> str:
    links = (f'<a href="#p{number}">{escape(title)}</a>' for number, title in enumerate(problems))
    parts = [
        _HEAD,
        f"<nav>{' · '.join(links)}</nav><p>{escape(LEGEND)} Green rows are the best, or within noise of it.</p>",
    ]
    for number, (title, rows) in enumerate(problems.items()):
        parts += [f'<h2 id="p{number}">{escape(title)}</h2>', _table(tables[title])]
        for caption, picture in figures(rows):
            image = f'<img alt="{escape(caption)}" src="data:image/png;base64,{b64encode(picture).decode()}">'
            parts.append(f"<figure><figcaption>{escape(caption)}</figcaption>{image}</figure>")
        if any(row.halting for row in rows):
            parts.append(f"<details><summary>Median halting time by label</summary>{_table(_medians(rows))}</details>")
        parts.append(f"<p><small>{escape(_provenance(rows))}</small></p>")
    return "\n".join([*parts, "</body></html>\n"])


def _table(table: Table) -> str:
    def line(cells: list[str], tag: str) -> str:
        leading = ' class="leading"' if {"best", "within noise"} & set(cells) else ""
        return f"<tr{leading}>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

    return (
        f'<div class="wide"><table>{line(table[0], "th")}{"".join(line(row, "td") for row in table[1:])}</table></div>'
    )


def _medians(rows: Sequence[Row]) -> Table:
    """As a share of the horizon, averaged over seeds."""
    labels = list(rows[0].halting)
    table = [["Agent", "Budget", *labels]]
    for summary in summarise(rows):
        shares = (np.array([row.halting[label] for label in labels]) for row in summary)
        medians = np.mean([((each.cumsum(1) < 0.5).sum(1) + 1) / each.shape[1] for each in shares], axis=0)
        table.append([summary[0].contestant, str(summary[0].budget or "–"), *(f"{median:.2f}" for median in medians)])
    return table


def _provenance(rows: Sequence[Row]) -> str:
    facts = [f"data SHA-256 {row.data_sha256}" for row in rows if row.data_sha256]
    facts += [f"{name} {version}" for row in rows for name, version in row.versions.items()]
    return ", ".join(dict.fromkeys(facts))
