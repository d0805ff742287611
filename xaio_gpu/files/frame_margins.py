"""Finds the totals, units and notes that a frame has kept from its file, by the rules for the file."""

import re
from collections.abc import Collection, Hashable, Sequence

import numpy as np
import pandas as pd

from ..prepare.labels import FEW_LEVELS
from ..prepare.shapes import TEXT
from ..sources.ends import ReadEnds
from ..sources.table import Table
from .layout import repeats_header
from .margins import REACH, TOTAL_ENDINGS, TRAILER, find_margins

GLANCE = 100  # rows at each end, that show what the outermost should be like
LOOK = 5000  # rows at each end, among which such rows are found


def _whole_length(cell: str) -> int:
    return len(cell.partition(".")[0])


def _has_odd_target(cells: np.ndarray) -> bool:
    """Whether one at an edge is new among a few classes, or is a word or a sum among amounts."""
    known = list(filter(None, cells))
    reach = min(REACH, len(known) // 4)
    outer = known[:reach] + known[len(known) - reach :]
    inner = known[reach : len(known) - reach]
    usual = set(inner)
    is_of_classes = len(usual) <= min(FEW_LEVELS, len(inner) / 2)
    longest = max(map(_whole_length, usual), default=0)
    return any(
        is_of_classes or _whole_length(cell) > longest or not any(map(str.isdigit, cell))
        for cell in outer
        if cell not in usual
    )


def _has_odd_label(cells: np.ndarray, names: Sequence[Hashable]) -> bool:
    """Whether a row is named like a subtotal or a header, or an outermost one like a trailer."""
    labels = set(cells.flat)
    outermost = {*cells[:REACH].flat, *cells[-REACH:].flat} - set(cells[REACH:-REACH][:GLANCE].flat)
    return (
        not labels.isdisjoint(map(str, names))
        or any(label.endswith(TOTAL_ENDINGS) for label in labels)
        or any(re.fullmatch(TRAILER, label.strip()) for label in outermost)
    )


def _encodable(cell: str) -> str:
    return cell.encode(errors="replace").decode()


def _are_margins(cells: np.ndarray, names: list[str], has_target: np.ndarray) -> np.ndarray:
    is_filled = cells != ""
    in_use = is_filled.any(axis=0)
    grid = pd.DataFrame(cells[:, in_use], dtype=object).map(_encodable).astype(TEXT)
    found = repeats_header(grid, [name for name, is_used in zip(names, in_use, strict=True) if is_used])
    is_gap = found | ~is_filled.any(axis=1)
    starts = np.append(True, is_gap[:-1])
    stops = np.append(is_gap[1:], True)
    is_short = ~has_target & ~is_filled[:, in_use][:, (grid.shape[1] + 1) // 2 :].any(axis=1)
    kept = ~is_gap
    if kept.any():
        found[kept], _ = find_margins(grid[kept], starts[kept], stops[kept], is_short[kept])
    return found


def margin_places(read_ends: ReadEnds, table: Table, in_use: Collection[Hashable], target: Hashable) -> np.ndarray:
    """The places of the rows that are not data. The table may have just its columns' types, and no rows."""
    first, *others = table.names
    has_labels = first not in others and table.holds_text(first)
    used = [name for name in table.names if name in in_use or (name == first and has_labels)]
    texts = [name for name in dict.fromkeys([*used[:2], target]) if table.holds_text(name)]
    is_suspect = _has_odd_target(read_ends([target], GLANCE).cells[:, -1])
    if not is_suspect and (texts or table.has_text_index):
        is_suspect = _has_odd_label(read_ends(texts or [target], LOOK).cells, texts)
    if not is_suspect:
        return np.zeros(0, np.int64)
    ends = read_ends(used, LOOK)
    has_target = ends.cells[:, 1 + used.index(target)] != ""
    return ends.places[_are_margins(ends.cells, ["", *map(str, used)], has_target)]
