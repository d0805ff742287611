"""`Drift`, the table that `Explainer.drift` returns."""

import html

import numpy as np
import pandas as pd

from ...common.formatting import list_in_words

STABLE_PSI = 0.1  # By lenders' convention, a lower PSI is not drift.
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


class Drift(pd.DataFrame):
    """A pandas DataFrame with a row for each column that was compared. It prints its findings above the table.

    Read `sentence` for the result in words, or `totals` for the figures of the expected target. A table that you
    derive from this one, as by selecting rows, is a plain DataFrame.
    """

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

    def _findings(self) -> list[str]:
        is_whole = len(self) and {*COLUMN_DTYPES, *TOTAL_DTYPES} <= set(self.columns)  # The caller may change it.
        return self.sentences if is_whole else []

    def __repr__(self) -> str:
        return "\n".join([*self._findings(), super().__repr__()])

    def _repr_html_(self) -> str:
        paragraphs = "".join(f"<p>{html.escape(sentence)}</p>" for sentence in self._findings())
        return paragraphs + (super()._repr_html_() or "")  # type: ignore[misc]
