"""`emc-gym report`: a benchmark's results as tables and as one page."""

from pathlib import Path

from emc_experiments.benchmark.results import read_rows, write_csv, write_text
from emc_experiments.report import formats, page
from emc_experiments.report.standings import standings_table
from emc_experiments.tables import by_problem


def write_report(folder: Path) -> str:
    """Write `summary.csv`, `summary.md`, `summary.tex` and `report.html` into `folder`, and return the Markdown."""
    if not (folder / "results.json").is_file():
        raise FileNotFoundError(f"{folder} holds no results.json. Give the --out folder of emc-gym benchmark.")
    problems = by_problem(read_rows(folder / "results.json"))
    tables = {title: standings_table(rows) for title, rows in problems.items()}
    markdown = formats.markdown(tables)
    write_csv(folder / "summary.csv", formats.csv_lines(problems))
    write_text(folder / "summary.md", markdown + "\n")
    write_text(folder / "summary.tex", formats.latex(tables))
    write_text(folder / "report.html", page.html(problems, tables))
    return markdown
