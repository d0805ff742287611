"""Finds the totals, units and notes that a frame has kept from its file, by the rules for the file."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from ..prepare.labels import FEW_LEVELS
from ..prepare.roles import Roles
from ..prepare.shapes import TEXT
from ..sources.ends import ReadEnds
from .margins import REACH, TRAILER, find_margins

GLANCE = 100  # rows at each end, by which nearly every table is cleared
LOOK = 5000  # rows at each end, of a table that is not


def _whole_length(cell: str) -> int:
    return len(cell.partition(".")[0])


def _has_odd_target(outer: list[str], inner: list[str]) -> bool:
    """Whether one at an edge is new among a few classes, or is a word or a sum among amounts."""
    usual = Counter(filter(None, inner))
    is_of_classes = len(usual) <= min(FEW_LEVELS, usual.total() / 2)
    longest = max(map(_whole_length, usual), default=0)
    return any(
        is_of_classes or _whole_length(cell) > longest or not any(map(str.isdigit, cell))
        for cell in outer
        if cell and cell not in usual
    )


def _is_suspect(cells: np.ndarray) -> bool:
    """From the rows' labels, and last their target."""
    rows = cells[(cells != "").any(axis=1)]
    reach = min(REACH, len(rows) // 4)
    if not reach:
        return False
    outer = np.concatenate([rows[:reach], rows[-reach:]])
    inner = rows[reach:-reach]
    new_labels = {*outer[:, :-1].flat} - {*inner[:, :-1].flat}
    is_named = any(re.fullmatch(TRAILER, label.strip()) for label in new_labels)
    return is_named or _has_odd_target(outer[:, -1].tolist(), inner[:, -1].tolist())


def _are_margins(cells: np.ndarray) -> np.ndarray:
    is_filled = cells != ""
    is_blank = ~is_filled.any(axis=1)
    starts = np.append(True, is_blank[:-1])[~is_blank]
    stops = np.append(is_blank[1:], True)[~is_blank]
    body = pd.DataFrame(cells[~is_blank][:, is_filled.any(axis=0)], dtype=TEXT)
    found = np.zeros(len(cells), bool)
    found[~is_blank], _ = find_margins(body, starts, stops, np.zeros(len(body), bool))
    return found


def margin_places(read_ends: ReadEnds, names: Sequence[Hashable], roles: Roles) -> np.ndarray:
    """The places of the rows that are not data, in a table of these columns."""
    in_use = {*roles.features, *roles.targets, roles.id, roles.count, roles.weight}
    used = [name for name in names if name in in_use or (name == names[0] and name not in names[1:])]
    glanced = list(dict.fromkeys([used[0], roles.targets[0]]))
    if not _is_suspect(read_ends(glanced, GLANCE).cells):
        return np.zeros(0, np.int64)
    ends = read_ends(used, LOOK)
    return ends.places[_are_margins(ends.cells)]
