"""`Drift`, the table that `Explainer.drift` returns."""

import os
from collections.abc import Hashable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...common.formatting import NumberFormat, list_in_words
from ...display import html
from ...files import writing
from . import drift_page
from .column_shift import ColumnShift

MAX_NAMED_COLUMNS = 24
COLUMN_DTYPES = {
    "feature": object,
    "psi": float,
    "worth_shift": float,
    "missing": float,
    "unseen": float,
    "out_of_range": float,
    "drifted": bool,
    "rows": np.int64,
    "target": object,
    "description": object,
    "is_judged": bool,
}
TOTAL_DTYPES = {
    "expected_before": float,
    "expected_after": float,
    "outcome_moved": bool,
    "fit_holds": object,
    "summary": object,
}


class ColumnFinding(NamedTuple):
    """The shift of one column in one group."""

    shift: ColumnShift
    effect: str | None  # a sentence on what it does to the expected target; None if it has not drifted

    def in_words(self) -> str:
        """Return the finding for a reader who has its chart at hand."""
        if self.effect is None:
            return "It has not drifted." if self.shift.has_enough_rows else "The new rows are too few to tell."
        return f"It has drifted: {self.shift.in_words()}. {self.effect}"


class DriftContext(NamedTuple):
    """What the page and the charts of drift need besides its table."""

    subject: str  # the expected target, in words
    number_format: NumberFormat
    usual_distance: float  # of a row's worth from the base value
    by: Hashable | None
    are_periods: bool
    columns: dict[tuple[Hashable, Hashable], ColumnFinding]  # by group and by name
    fit_id: str


class Drift(pd.DataFrame):
    """A pandas DataFrame with a row for each column that was compared. It prints its findings above the table.

    Read `sentence` for the result in words, or `totals` for the figures of the expected target, or write its page with
    `report`. A table that you derive from this one, as by selecting rows, is a plain DataFrame.
    """

    _metadata = ["context"]  # noqa: RUF012  # pandas' list of the attributes that are no columns
    context: DriftContext

    @property
    def totals(self) -> pd.DataFrame:
        """A table with one row, or one for each `group`, on the new rows as a whole.

        Its columns are `rows`, `target`, the mean expected target as `expected_before` and `expected_after`, whether
        the `outcome_moved`, whether the `fit_holds` (None without a target), and the `summary` of all that in words.
        """
        keys = ["group"] if "group" in self else []
        firsts = self.drop_duplicates(keys) if keys else self.head(1)
        return firsts[[*keys, "rows", "target", *TOTAL_DTYPES]].reset_index(drop=True)

    @property
    def sentences(self) -> list[str]:
        """The findings as short passages: the change in the expected target, and then each column that has drifted."""
        drifted = self[self["drifted"] & self["psi"].notna()]
        if "group" in self:
            names = drifted.groupby("group", sort=False, dropna=False)["feature"].agg(list_in_words).to_dict()
            return [
                f"{'missing' if group is None else group}: {summary}"
                + (f" Drifted: {names[group]}." if group in names else "")
                for group, summary in self.totals[["group", "summary"]].itertuples(index=False)
            ]
        judged = self["feature"][self["is_judged"] & self["psi"].notna()]
        if judged.empty:
            return ["The new rows are too few to tell."]
        no_drift = f"No column has drifted. Checked: {list_in_words(judged, MAX_NAMED_COLUMNS)}."
        return [self["summary"].iloc[0], *(drifted["description"].tolist() or [no_drift])]

    @property
    def sentence(self) -> str:
        """The whole result in words: `sentences` as one paragraph."""
        return " ".join(self.sentences)

    @property
    def _is_whole(self) -> bool:
        """Whether the table still has all its columns. The caller may have changed it."""
        return bool(len(self)) and {*COLUMN_DTYPES, *TOTAL_DTYPES} <= set(self.columns)

    def __repr__(self) -> str:
        return "\n".join([*(self.sentences if self._is_whole else []), super().__repr__()])

    def _repr_html_(self) -> str | None:
        if not self._is_whole:
            return super()._repr_html_()  # type: ignore[misc]
        table = pd.DataFrame(self).drop(columns=[*TOTAL_DTYPES, "rows", "target"])._repr_html_() or ""  # type: ignore[operator]
        return html.in_notebook(drift_page.TITLE, drift_page.drift_opening(self)) + table

    def report(self, path: str | os.PathLike, *, source: str | None = None) -> None:
        """Write the result as one HTML page that works offline, and holds no figure for under 5 rows.

        Args:
            path: The file to write.
            source: A name for the new rows, which the page records.
        """
        writing.check_file(Path(path), [], "`report`")
        drift_page.write_drift(Path(path), self, {"New rows": source, "Fit": self.context.fit_id})
