import re
from pathlib import Path

import pandas as pd
import pytest
from matplotlib.figure import Figure


@pytest.fixture
def tables_in():
    """Reads the Markdown tables of a text, as DataFrames of strings."""

    def read(text):
        tables = []
        for block in re.findall(r"(?:^\|.*\n?)+", text, re.MULTILINE):
            header, _, *body = ([cell.strip() for cell in line[2:-2].split(" | ")] for line in block.splitlines())
            tables.append(pd.DataFrame(body, columns=header))
        return tables

    return read


@pytest.fixture
def drawn(monkeypatch):
    """Gives the axes of the figure that a PNG file, written during the test, shows."""
    figures = {}
    savefig = Figure.savefig

    def save_and_remember(figure, buffer, **options):
        savefig(figure, buffer, **options)
        figures[buffer.getvalue()] = figure

    monkeypatch.setattr(Figure, "savefig", save_and_remember)
    return lambda path: figures[Path(path).read_bytes()].axes
