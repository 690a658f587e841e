"""Results as Markdown tables, which read well in a terminal too."""

from collections.abc import Iterable, Sequence

from emc_experiments.benchmark.results import SCORE_TITLES, Row, summarise


def markdown_table(header: Sequence[str], body: Iterable[Sequence[str]]) -> str:
    lines = [header, *body]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)


def by_problem(rows: Iterable[Row]) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(row.problem, []).append(row)
    return groups


def scores_table(rows: Sequence[Row]) -> str:
    """One line for each agent and budget, with the earliness asked for beside the one reached."""
    budgets = any(row.budget is not None for row in rows)
    scores = [name for name in SCORE_TITLES if any(name in row.scores for row in rows)]
    header = ["Agent", "Model", *(SCORE_TITLES[name] for name in scores)]
    body = []
    for summary in summarise(rows):
        first = summary[0]
        body.append([first.policy, first.model, *map(summary.text, scores)])
        if budgets:
            body[-1].insert(3, "–" if first.budget is None else f"{first.budget:g}")
    if budgets:
        header.insert(3, "Budget")
    return markdown_table(header, body)


def notes(rows: Sequence[Row]) -> list[str]:
    """What the metrics left out. It depends on the test split alone, so each seed's is said once."""
    several = len({row.seed for row in rows}) > 1
    return list(dict.fromkeys(f"Seed {row.seed}: {note}" if several else note for row in rows for note in row.notes))
