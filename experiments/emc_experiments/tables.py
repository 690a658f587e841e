"""A DataFrame as Markdown, CSV, LaTeX or HTML. Each format has one escaper, so that a user's names stay text."""

import html
import re
from collections.abc import Iterable, Sequence

import pandas as pd

from emc_gym.files import spreadsheet_text

MISSING = "–"

_MARKDOWN_SYNTAX = re.compile(
    r"""
    [\\`*<>|&#~$]
    | \](?=[(\[])                   # The middle of a link.
    | (?<![^\W_])_ | _(?![^\W_])    # An underscore, unless it is inside a word, where it means nothing.
    """,
    re.VERBOSE,
)
_LATEX_SYNTAX = str.maketrans(
    {
        **{character: "\\" + character for character in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",  # At the start of a row, these two would be read as arguments of the \\ before it.
        "*": "{*}",
        "–": "--",
        "±": r"$\pm$",
    }
)


def number(value: float, form: str) -> str:
    """A cell for `value` in the format `form`, such as ".3f"."""
    return MISSING if pd.isna(value) else format(value, form)


def escape_markdown(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", _one_line(text))


def escape_latex(text: str) -> str:
    return _one_line(text).translate(_LATEX_SYNTAX)


def to_markdown(table: pd.DataFrame, escape: bool = True) -> str:
    """A table of strings, aligned so that it reads well in a terminal too."""
    if escape:
        table = table.map(escape_markdown).rename(columns=escape_markdown)
    header = table.columns.tolist()
    body = table.to_numpy().tolist()
    widths = [max(map(len, column)) for column in zip(header, *body, strict=True)]
    rule = ["-" * width for width in widths]
    lines = (" | ".join(map(str.ljust, cells, widths)) for cells in [header, rule, *body])
    return "\n".join(f"| {line} |" for line in lines)


def markdown_table(header: Sequence[str], body: Iterable[Sequence[str]]) -> str:
    """For cells that are Markdown already, or that go only to a terminal. Nothing is escaped."""
    return to_markdown(pd.DataFrame(list(body), columns=list(header)), escape=False)


def to_csv(table: pd.DataFrame) -> str:
    """Numbers are not rounded, and a missing one is blank."""
    safe = table.copy()
    for name in table.select_dtypes(exclude="number"):
        safe[name] = table[name].map(spreadsheet_text, na_action="ignore")
    return safe.rename(columns=spreadsheet_text).to_csv(index=False, lineterminator="\r\n")


def to_latex(table: pd.DataFrame, caption: str) -> str:
    """A floating table of strings, scaled to the line's width. It needs the packages booktabs and graphicx."""
    escaped = table.map(escape_latex).rename(columns=escape_latex)
    lines = [
        r"\begin{table}",
        rf"\caption{{{escape_latex(caption)}}}",
        r"\resizebox{\linewidth}{!}{%",
        escaped.to_latex(index=False, escape=False).strip() + "}",
        r"\end{table}",
    ]
    return "\n".join(lines)


def to_html(table: pd.DataFrame, marked: Sequence[int] = ()) -> str:
    """A table of strings. In the rows at the positions `marked`, the first cell is wrapped in `<mark>`."""
    escaped = table.map(html.escape).rename(columns=html.escape)
    for position in marked:
        escaped.iloc[position, 0] = f"<mark>{escaped.iloc[position, 0]}</mark>"
    return escaped.to_html(index=False, escape=False, border=0, justify="left")


def _one_line(text: str) -> str:
    return " ".join(text.splitlines())
