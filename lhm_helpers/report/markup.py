"""Text, tables and figures as HTML, in which a user's words stay words."""

import base64
import re
from html import escape
from math import floor, isfinite, log10

import pandas as pd

from lhm_helpers.cohort.privacy import WITHHELD, withheld_rows

MOST_ROWS = 80
# The last two classes keep MathJax away from a label such as "$ per day".
_CLASSES = "lhm tex2jax_ignore mathjax_ignore"


def figures(value: object, digits: int = 3) -> str:
    """A value as a table shows it: significant figures for a float, commas for a count."""
    if value is None or value is pd.NA or value != value:
        return ""
    if isinstance(value, float):
        if value == 0 or not isfinite(value):
            return f"{abs(value) if value == 0 else value:g}"
        if not 1e-4 <= abs(value) < 1e7:
            return f"{value:.1e}"
        return f"{value:,.{max(digits - 1 - floor(log10(abs(value))), 0)}f}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def with_interval(estimate: float, lower: float, upper: float) -> str:
    """Such as "1.52 (1.31 to 1.76)", rounded to the second figure of the interval's width."""
    if pd.isna(estimate) or pd.isna(lower):
        return figures(float(estimate))
    values, width = [float(value) for value in (estimate, lower, upper)], upper - lower
    shown = [figures(value, 2) for value in values]
    if 1e-6 < width < 1e6 and not 0 < 10 * lower < upper:
        places = max(1 - floor(log10(width)), 0)
        shown = [f"{round(value, places) + 0.0:,.{places}f}" for value in values]
    return "{} ({} to {})".format(*shown)


def intervals(table: pd.DataFrame, *columns: str) -> list[str]:
    """Each row's estimate with its interval, by default from `estimate`, `lower` and `upper`."""
    numbers = table[list(columns or ["estimate", "lower", "upper"])]
    rows = zip(numbers.itertuples(index=False), withheld_rows(table), strict=True)
    return [WITHHELD if withheld else with_interval(*row) for row, withheld in rows]


def marked(table: pd.DataFrame) -> pd.DataFrame:
    """A table whose withheld rows say so in each emptied cell, and not in a column of their own."""
    withheld = withheld_rows(table)
    if not withheld.any():
        return table
    if table["status"].isin(["ok", WITHHELD]).all():
        table = table.drop(columns="status")
    return table.astype(object).mask(table.isna().to_numpy() & withheld[:, None], WITHHELD)


def p_value(p: float) -> str:
    """A p value to two places, or three where it is small."""
    if pd.isna(p):
        return ""
    if p < 0.001:
        return "< 0.001"
    return f"{p:.3f}" if p < 0.1 else f"{p:.2f}"


def paragraph(text: str) -> str:
    """Plain text, in which an option's name in backticks is set as code."""
    marked = re.sub(r"`([a-z_]+)`", r"<code>\1</code>", escape(text))
    return f'<p class="{_CLASSES}">{marked}</p>'


def notice(text: str) -> str:
    return f'<p class="{_CLASSES} lhm-notice">{escape(text)}</p>'


def _cell(value: object) -> str:
    text = figures(value)
    wraps = len(text) > (30 if text.endswith(")") else 22)
    opening = "<td class=lhm-long>" if wraps else "<td>"
    return f"{opening}{escape(text)}</td>"


def table(frame: pd.DataFrame, caption: str) -> str:
    if len(frame) > MOST_ROWS:
        caption += f" The first {MOST_ROWS} of {len(frame):,} rows are shown."
    head = "".join(f'<th scope="col">{escape(str(name))}</th>' for name in frame)
    rows = "".join(
        f"<tr>{''.join(map(_cell, row))}</tr>"
        for row in frame.head(MOST_ROWS).astype(object).itertuples(index=False)
    )
    return (
        f'<figure class="{_CLASSES}"><figcaption>{escape(caption)}</figcaption>'
        f'<div class="lhm-scroll"><table><thead><tr>{head}</tr></thead><tbody>{rows}</tbody>'
        "</table></div></figure>"
    )


def image(png: bytes, caption: str, alt: str) -> str:
    source = f"data:image/png;base64,{base64.b64encode(png).decode()}"
    return (
        f'<figure class="{_CLASSES}"><img src="{source}" alt="{escape(alt)}">'
        f"<figcaption>{escape(caption)}</figcaption></figure>"
    )
