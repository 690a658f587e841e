"""The standings as CSV, Markdown and LaTeX. In each, a user's names stay plain text."""

import re
from collections.abc import Iterator
from typing import Any

from emc_experiments.benchmark.results import MORE_SCORE_TITLES, SCORE_TITLES, Row
from emc_experiments.report.standings import LEGEND, Table, standings
from emc_experiments.tables import markdown_table

_LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "–": "--",
    "\n": " ",
}


def csv_lines(problems: dict[str, list[Row]]) -> Iterator[list[Any]]:
    """The header, then a line of unrounded numbers for each contestant and budget."""
    scores, efforts = [*SCORE_TITLES, *MORE_SCORE_TITLES], ["cpu_seconds", "model_cpu_seconds", "env_steps"]
    estimates = [name + end for name in ("iqm", "p_better", "area") for end in ("", "_low", "_high")]
    yield ["problem", "agent", "budget", "seeds", "against_the_best", *estimates, *scores, *efforts]
    for title, rows in problems.items():
        for each in standings(rows):
            numbers = [
                *each.measure,
                *each.improvement,
                *each.area,
                *map(each.summary.mean, scores),
                *map(each.mean, efforts),
            ]
            names = [title, each.summary[0].contestant, each.summary[0].budget, len(each.summary), each.verdict]
            yield names + [float(number) if number == number else None for number in numbers]


def markdown(tables: dict[str, Table]) -> str:
    def plain(text: str) -> str:
        return re.sub(r"[\\`*_<>|&#~$]|\](?=[(\[])", r"\\\g<0>", " ".join(text.splitlines()))

    sections = [
        f"### {plain(title)}\n\n{markdown_table(header, [[*map(plain, line)] for line in body])}"
        for title, (header, *body) in tables.items()
    ]
    return "\n\n".join([*sections, LEGEND])


def latex(tables: dict[str, Table]) -> str:
    escapes = str.maketrans(_LATEX)
    lines = [r"% Needs \usepackage{booktabs} and \usepackage{graphicx}.", f"% {LEGEND}"]
    for title, table in tables.items():
        header, *body = (" & ".join(text.translate(escapes) for text in line) + r" \\" for line in table)
        lines += [r"\begin{table}", rf"\caption{{{title.translate(escapes)}}}", r"\resizebox{\linewidth}{!}{%"]
        lines += [rf"\begin{{tabular}}{{{'l' * len(table[0])}}}", r"\toprule", header, r"\midrule", *body]
        lines += [r"\bottomrule", r"\end{tabular}}", r"\end{table}", ""]
    return "\n".join(lines)
