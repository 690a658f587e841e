"""The parts of an HTML page that needs no other file, no network and no script. Each escapes the text that it gets."""

from base64 import b64encode
from collections.abc import Sequence
from html import escape

import pandas as pd

from emc_experiments.tables import to_html

END = "</body></html>"
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; max-width: 88rem; margin: 2rem auto; padding: 0 1rem; color: #222 }
h2 { margin-top: 3rem; border-bottom: 2px solid #ccc; overflow-wrap: anywhere }
.wide { overflow-x: auto; margin: 1.5rem 0 }
table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums; white-space: nowrap }
th, td { padding: .2rem .55rem; text-align: left; border-bottom: 1px solid #ddd }
tr:has(mark), mark { background: #e9f4ea; color: inherit }
figure, details { margin: 1.5rem 0 } img { max-width: 100% } figcaption, small { color: #555; overflow-wrap: anywhere }
"""


def head(title: str) -> str:
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{escape(title)}</title><style>{_STYLE}</style></head><body><h1>{escape(title)}</h1>"""


def paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def table(cells: pd.DataFrame, marked: Sequence[int] = ()) -> str:
    return f'<div class="wide">{to_html(cells, marked)}</div>'


def bullets(sentences: Sequence[str]) -> str:
    items = "".join(f"<li>{escape(sentence)}</li>" for sentence in sentences)
    return f"<ul>{items}</ul>"


def picture(caption: str, png: bytes) -> str:
    image = f'<img alt="{escape(caption)}" src="data:image/png;base64,{b64encode(png).decode()}">'
    return f"<figure><figcaption>{escape(caption)}</figcaption>{image}</figure>"
