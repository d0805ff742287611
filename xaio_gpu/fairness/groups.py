"""The table with a line for each group: its rates, and how they stand to those of a reference group."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from ..prepare.labels import MISSING
from ..sources.table import nearest_name
from .audit import Audit, Crosstab
from .coding import find_label
from .rates import NAMES, Rate, rates_of, share

FOUR_FIFTHS = 0.8
PASSES, FAILS, TOO_SMALL, NOT_MEASURABLE = "passes", "fails", "too small", "not measurable"


def _reference(table: Crosstab, selection: Rate, is_large: np.ndarray, asked: Hashable | None) -> int:
    """By default the most often selected of the groups that are large enough, leaving aside that of missing values."""
    names = [MISSING if group is None else group for group in table.groups]
    if asked is not None:
        place = find_label(asked, names)
        if place is None:
            hint = nearest_name(asked, names, "groups")
            raise ValueError(f"reference names {asked!r}, which is no group of {table.name!r}. {hint}")
        return place
    is_named = np.array([MISSING not in str(name) for name in names])
    return int(np.lexsort([selection.evidence, selection.value * is_large, is_named, is_large & is_named])[-1])


def _four_fifths(selection: Rate, reference: Rate, is_large: np.ndarray) -> np.ndarray:
    """A small group fails all the same if no luck would bring it to four fifths."""
    ratio = share(selection.value, reference.value)
    surely_fails = selection.interval[1] < FOUR_FIFTHS * reference.interval[0]
    cases = [np.isnan(ratio), surely_fails, ~is_large, ratio < FOUR_FIFTHS - 1e-12]
    return np.select(cases, [NOT_MEASURABLE, FAILS, TOO_SMALL, FAILS], PASSES)


def _of_class(audit: Audit, table: Crosstab, place: int, fewest_rows: int, asked: Hashable | None) -> pd.DataFrame:
    rates = rates_of(audit, table.sums, place)
    selection = rates["selection_rate"]
    is_large = selection.evidence >= fewest_rows
    reference = _reference(table, selection, is_large, asked)
    names = pd.Series([MISSING if group is None else group for group in table.groups], dtype=object)
    gap_low, gap_high = selection.gap_interval(selection.of(reference))
    is_other = np.arange(names.size) != reference
    columns = {
        "attribute": [table.name] * names.size,
        "group": names,
        "target_label": pd.Series([audit.classes.names[place]] * names.size, dtype=object),
        "rows": table.sums[0].sum(axis=(1, 2)),
        "too_small": ~is_large,
        "reference": pd.Series([names[reference]] * names.size, dtype=object),
        "four_fifths": _four_fifths(selection, selection.of(reference), is_large & is_large[reference]),
    }
    for name in NAMES if audit.request.truth is not None else NAMES[:1]:
        rate = rates[name]
        base = rate.of(reference).value
        columns[name] = rate.value
        columns[f"{name}_low"], columns[f"{name}_high"] = rate.interval
        columns[f"{name}_gap"] = rate.value - base
        if rate is selection:
            columns |= {f"{name}_gap_low": gap_low * is_other, f"{name}_gap_high": gap_high * is_other}
        columns[f"{name}_ratio"] = share(rate.value, base)
    return pd.DataFrame(columns)


def group_table(audit: Audit, table: Crosstab, fewest_rows: int, reference: Hashable | None) -> pd.DataFrame:
    """For the favourable class or, if none is known, for each."""
    favourable = audit.classes.favourable
    places = range(len(audit.classes.names)) if favourable is None else [favourable]
    return pd.concat([_of_class(audit, table, place, fewest_rows, reference) for place in places], ignore_index=True)
