"""Each format's writer, read back by a parser of that format."""

import csv
import html
import io
import re

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

from emc_experiments import tables

NAMES = [
    "<b>x</b>",
    "a|b",
    "*a*",
    "_a_",
    "a__b__",
    "`a`",
    "[a](b)",
    "![a](b)",
    "&amp;",
    "~~a~~",
    "a\\",
    "a\\|b",
    "心_a",
]


def cells_of(page):
    return [html.unescape(cell) for cell in re.findall(r"<t[hd]>([^<]*)</t[hd]>", page)]


@pytest.mark.parametrize("name", NAMES)
def test_a_name_is_shown_as_it_is_in_markdown_and_html(name):
    table = pd.DataFrame({name: [name], "next": ["cell"]})
    rendered = MarkdownIt().enable(["table", "strikethrough"]).render(tables.to_markdown(table))
    assert cells_of(rendered) == [name, "next", name, "cell"]
    assert cells_of(tables.to_html(table)) == [name, "next", name, "cell"]


def test_markdown_is_aligned_and_leaves_ordinary_names_alone():
    table = pd.DataFrame({"Agent": ["my_module:A", "two\nlines"], "Interval": ["[0, 1]", "–"]})
    assert tables.to_markdown(table).splitlines() == [
        "| Agent       | Interval |",
        "| ----------- | -------- |",
        "| my_module:A | [0, 1]   |",
        "| two lines   | –        |",
    ]
    assert tables.markdown_table(["`a`"], []) == "| `a` |\n| --- |"


def test_csv_keeps_numbers_whole_and_formulas_inert():
    table = pd.DataFrame({"=name": ["=1+1", 'a,"b"\nc', None], "value": [-1 / 3, np.nan, 2]})
    lines = list(csv.reader(io.StringIO(tables.to_csv(table))))
    assert lines == [["'=name", "value"], ["'=1+1", repr(-1 / 3)], ['a,"b"\nc', ""], ["", "2.0"]]


def test_latex_escapes_cells_headers_and_caption():
    text = tables.to_latex(pd.DataFrame({"a_b": ["[1] 5% ± 1"], "{c}": ["\\x & <y>"]}), "#1")
    assert r"\caption{\#1}" in text
    assert r"a\_b & \{c\} \\" in text
    assert r"{[}1] 5\% $\pm$ 1 & \textbackslash{}x \& \textless{}y\textgreater{} \\" in text


def test_html_marks_the_chosen_rows_and_shortens_nothing():
    long = "x" * 200
    page = tables.to_html(pd.DataFrame({"a": ["first", long]}), marked=[1])
    assert re.findall("<td>(.*)</td>", page) == ["first", f"<mark>{long}</mark>"]
