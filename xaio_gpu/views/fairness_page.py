"""The one-file HTML page of a fairness audit. It has no script, and every text in it is escaped."""

import math
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path

import pandas as pd

from ..files.writing import whole_file
from ..prepare.bounds import FEWEST_ROWS
from ..version import __version__

MOST_PROXIES = 5  # of each attribute
_RATES = {
    "selection_rate": "Selected",
    "true_positive_rate": "True positive rate",
    "false_positive_rate": "False positive rate",
    "precision": "Precision",
}
_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<link rel="icon" href="data:,">
<title>Fairness</title>
<style>
:root { color-scheme: light dark; }
body { font: 16px/1.5 system-ui, sans-serif; max-width: 68rem; margin: 0 auto; padding: 1.5rem 1rem; }
p, h2 { overflow-wrap: anywhere; }
.wide { overflow-x: auto; }
table { border-collapse: collapse; font-size: .9rem; }
th, td { text-align: left; padding: .3rem .6rem; border-bottom: 1px solid #8886; }
</style>
<h1>How the prediction treats each group</h1>
"""


def _table(heads: Sequence[str], lines: Iterable[Sequence[object]]) -> str:
    def row(tag: str, cells: Sequence[object]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(str(cell))}</{tag}>' for cell in cells)}</tr>"

    body = "\n".join(row("td", cells) for cells in lines)
    return f'<div class="wide" tabindex="0"><table><thead>{row("th", heads)}</thead>\n{body}</table></div>'


def _rate(line: dict, name: str) -> str:
    if math.isnan(line[name]):
        return "not measurable"
    return f"{line[name]:.1%} ({line[f'{name}_low']:.1%} to {line[f'{name}_high']:.1%})"


def _group_cells(line: dict, rates: Sequence[str]) -> list[object]:
    """The rates of a few people would be their own outcomes."""
    if line["rows"] < FEWEST_ROWS:
        return [line["group"], f"under {FEWEST_ROWS}", *[""] * (len(rates) + 1), "too small"]
    ratio = line["selection_rate_ratio"]
    against = "reference" if line["group"] == line["reference"] else "" if math.isnan(ratio) else f"{ratio:.2f}"
    return [line["group"], f"{line['rows']:,}", *(_rate(line, name) for name in rates), against, line["four_fifths"]]


def _groups(groups: pd.DataFrame) -> Iterable[str]:
    rates = [name for name in _RATES if name in groups]
    heads = ["Group", "Rows", *map(_RATES.__getitem__, rates), "Ratio of selection", "Four-fifths rule"]
    for (attribute, label), lines in groups.groupby(["attribute", "target_label"], sort=False):
        yield f"<h2>{escape(f'{attribute}: who is predicted {label}')}</h2>"
        yield _table(heads, (_group_cells(line, rates) for line in lines.to_dict("records")))


def _grades(overall: pd.DataFrame) -> str:
    lines = [
        [
            line["sensitive_feature"],
            name,
            *(line[f"{name}_{part}"] for part in ("category", "worst_group", "worst_category")),
        ]
        for line in overall.to_dict("records")
        for name in ("independence", "separation", "sufficiency")
        if line[f"{name}_worst_group"] is not None
    ]
    return _table(["Attribute", "Criterion", "Weighted grade", "Worst group", "Its grade"], lines)


def write(
    path: Path, summary: Sequence[str], groups: pd.DataFrame, overall: pd.DataFrame, proxies: pd.DataFrame
) -> None:
    """Write the page, in one step."""
    strongest = proxies.dropna().groupby("attribute", sort=False).head(MOST_PROXIES)
    parts = [
        *(f"<p>{escape(paragraph)}</p>" for paragraph in summary),
        *_groups(groups),
        "<p>The ranges are 95% intervals.</p>",
        "<h2>Grades</h2><p>A grade goes by the gap between a group and all other rows, from A+ (up to 2 points) to E "
        "(over 25).</p>",
        _grades(overall),
        "<h2>Proxies</h2><p>How much of the doubt about an attribute another column removes.</p>",
        _table(["Attribute", "Column", "Strength"], ([*names, f"{size:.0%}"] for *names, size in strongest.to_numpy())),
        f"<p>Made by xaio_gpu {__version__}.</p>",
    ]
    with whole_file(path) as staged:
        staged.write_bytes((_HEAD + "\n".join(parts) + "\n</html>\n").encode(errors="replace"))
