"""The Shapley values of a set of rows, as users get them."""

import copy
import html
from collections.abc import Hashable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..common import options
from ..encoding.codebook import Coding
from ..encoding.roles import Names
from ..encoding.target_form import TargetForm
from ..reasons import reason_codes
from ..reasons.citing import ReasonOptions, Wording
from ..results.explained import ExplainedRows, names_index, positions_of, standings
from ..tables.table import nearest_name
from ..text.labels import MISSING
from .levels import FeatureLevels, explained_levels

if TYPE_CHECKING:
    import shap

NO_TABLES = "Interactions need a fit by the direct or the smoothed engine of this version. Fit again with one of those."


def as_ids(ids: Sequence[Hashable]) -> list[Hashable]:
    """One id or several, from any sequence, as a list."""
    if np.isscalar(ids):
        return [ids]
    return ids.tolist() if hasattr(ids, "tolist") else list(ids)


class Explanation:
    """Shapley values, with what is needed to read them.

    For every row and target, `base_values + values.sum(axis=1)` is its `worth`, and with `residual` its own target.
    Each array is built anew whenever it is read, so it is yours to change; keep it in a variable.

    `explanation[rows]` is the explanation of some rows, chosen by a position, a slice, positions or a mask.
    """

    def __init__(self, explained: ExplainedRows) -> None:
        self._explained = explained

    def __len__(self) -> int:
        return self._explained.rows.records

    def __getitem__(self, rows: int | slice | Sequence[int] | np.ndarray) -> "Explanation":
        if isinstance(rows, slice):
            return Explanation(self._explained.take(np.arange(*rows.indices(len(self)))))
        positions = np.atleast_1d(rows)
        if isinstance(rows, tuple) or positions.ndim > 1 or (positions.size and positions.dtype.kind not in "biu"):
            raise TypeError(
                "An Explanation is sliced by its rows' positions. For ids use with_ids(); for features or classes, "
                "slice `values`."
            )
        if positions.dtype == bool and positions.size != len(self):
            raise IndexError(f"The mask has {positions.size:,} values, but there are {len(self):,} rows.")
        return Explanation(
            self._explained.take(np.flatnonzero(positions) if positions.dtype == bool else positions.astype(int))
        )

    def with_ids(self, ids: Sequence[Hashable]) -> "Explanation":
        """The explanation of the rows with these ids, in the order asked for."""
        return self[positions_of(self._explained.ids, as_ids(ids))]

    def __repr__(self) -> str:
        return f"<Explanation of {len(self):,} rows: features {self.feature_names}, targets {self.target_names}>"

    def _repr_html_(self) -> str:
        table = self.global_importance().head(10).to_html(index=False)
        return f"<p><b>Explanation</b> of {len(self):,} rows for {html.escape(self.target.title(None))}</p>{table}"

    @property
    def shape(self) -> tuple[int, int, int]:
        """(rows, features, targets): that of `values`."""
        return len(self), len(self._explained.codebook), len(self._explained.target.names)

    @property
    def feature_names(self) -> list[Hashable]:
        """The explained features, best first."""
        return self._explained.feature_names

    @property
    def target_names(self) -> list[Hashable]:
        """The targets, in the order given."""
        return list(self._explained.target.names)

    @property
    def units(self) -> str:
        """Of the values: "probability", "target" (its own units), or for a model "log-odds" or "raw score"."""
        return self._explained.target.units

    @property
    def target(self) -> TargetForm:
        """What is explained: its kind, its classes, and their titles."""
        return copy.deepcopy(self._explained.target)

    @property
    def codebook(self) -> list[Coding]:
        """For each feature, how its values were coded: its labels, and any edges."""
        return [coding.copy() for coding in self._explained.codebook]

    @property
    def base_values(self) -> np.ndarray:
        """(targets,) The mean target over all fitted rows."""
        return self._explained.base_values.copy()

    @property
    def values(self) -> np.ndarray:
        """(rows, features, targets) How much each feature moved each row from the base value."""
        return self._explained.values()

    @property
    def worth(self) -> np.ndarray:
        """(rows, targets) What is expected of each row, given all its features."""
        return self._explained.worth()

    @property
    def link(self) -> str:
        """The scale on which the values are exact: "identity", "logit" or "log"."""
        tables = self._explained.fit_info.tables
        return tables.units.link.name if tables else "identity"

    @property
    def link_values(self) -> np.ndarray:
        """(rows, features, targets) The exact Shapley values, on the link's scale."""
        tables = self._explained.fit_info.tables
        return self._explained.by_row(tables.link_values) if tables else self.values

    @property
    def link_base_values(self) -> np.ndarray:
        """(targets,) What those start from: the mean score of the fitted rows."""
        tables = self._explained.fit_info.tables
        if tables is None or self.link == "identity":
            return self.base_values
        return np.append(tables.link_base, -tables.link_base)[: len(self.target_names)]

    def interactions(self, pairs: Sequence[tuple[Hashable, Hashable]] | None = None) -> pd.DataFrame:
        """What pairs of features do only together, as Shapley interaction indices on the link's scale.

        Args:
            pairs: By default, all that interact. Any other pair has 0.

        Returns:
            One line per row, pair and target: id, feature_1, feature_2, target, interaction.
        """
        tables = self._explained.fit_info.tables
        if tables is None:
            raise ValueError(NO_TABLES)
        positions = (
            tables.pairs
            if pairs is None
            else [(self._feature_position(a), self._feature_position(b)) for a, b in pairs]
        )
        distinct = {(min(pair), max(pair)): None for pair in positions}
        found = self._explained.by_row(lambda codes, backend: tables.interaction_values(codes, list(distinct), backend))
        first, second = np.array(list(distinct), int).reshape(-1, 2).T
        rows, count, targets = found.shape
        names = names_index(self.feature_names)
        return pd.DataFrame(
            {
                "id": self._explained.ids.repeat(count * targets),
                "feature_1": names.take(np.tile(first.repeat(targets), rows)),
                "feature_2": names.take(np.tile(second.repeat(targets), rows)),
                "target": names_index(self.target_names).take(np.tile(np.arange(targets), rows * count)),
                "interaction": found.ravel(),
            },
            copy=False,
        )

    @property
    def data(self) -> np.ndarray:
        """(rows, features) Each row's values as they were explained, as objects, with None for missing.

        A binned number is its bin's label. For tree SHAP, whose model saw the numbers, it is the number.
        """
        data = self._explained.row_labels()
        for j, amounts in enumerate(self._explained.amounts or []):
            if amounts is not None:
                data[:, j] = amounts
                data[amounts != amounts, j] = None
        return data

    @property
    def codes(self) -> np.ndarray:
        """(rows, features) Each value's place in its feature's order. Values never seen come after the others."""
        return self._explained.codes().astype(np.int64)

    @property
    def residual(self) -> np.ndarray | None:
        """(rows, targets) The row's target minus the worth of all features: what they cannot explain.

        None if the rows came without a target, and NaN in a row whose target is missing or a new class.
        """
        return self._explained.residual()

    @property
    def support(self) -> np.ndarray | None:
        """(rows,) The fewest fitted rows in any cell that the row uses. None for tree SHAP.

        Under LIDE, that is how many equal the row on every explained feature.
        """
        support = self._explained.patterns.support
        return None if support is None else support.take(self._explained.rows.pattern)

    @property
    def ids(self) -> np.ndarray:
        """(rows,) The id column if there is one, else the index."""
        return self._explained.ids.to_numpy(copy=True)

    @property
    def fit_id(self) -> str | None:
        """That of the explainer. None for tree SHAP."""
        return self._explained.fit_info.fit_id or None

    @property
    def weights(self) -> np.ndarray | None:
        """(rows,) How much each counts in a mean: its count times its weight. None if all count alike."""
        weight_sum = self._explained.rows.weight_sum()
        return None if weight_sum is None else weight_sum.copy()

    @property
    def classes(self) -> np.ndarray:
        """(rows,) The place in `target_names` of each row's winner if it has a target, else of its likeliest class."""
        return self._explained.classes()

    def _feature_position(self, feature: Hashable) -> int:
        names = self.feature_names
        if feature not in names:
            raise ValueError(f"{feature!r} is not an explained feature. {nearest_name(feature, names, 'features')}")
        return names.index(feature)

    def amounts(self, feature: Hashable) -> np.ndarray | None:
        """(rows,) For tree SHAP, a numeric feature's own numbers. Otherwise None."""
        position = self._feature_position(feature)
        amounts = self._explained.amounts[position] if self._explained.amounts else None
        return None if amounts is None else amounts.copy()

    def levels(self, feature: Hashable, target: Hashable | None = None) -> FeatureLevels:
        """A feature's values, each with its rows and their mean Shapley value.

        Beyond ten, those that push the class `target` alike are merged.
        """
        return explained_levels(
            self._explained, self._feature_position(feature), self._explained.target.position(target)
        )

    def to_frame(self) -> pd.DataFrame:
        """One line per row, feature and target: id, feature, value (None if missing), target, shapley_value."""
        rows, width, targets = self.shape
        return pd.DataFrame(
            {
                "id": self._explained.ids.repeat(width * targets),
                "feature": names_index(self.feature_names).take(np.tile(np.arange(width).repeat(targets), rows)),
                "value": pd.Series(self._explained.row_labels().repeat(targets), dtype=object),
                "target": names_index(self.target_names).take(np.tile(np.arange(targets), rows * width)),
                "shapley_value": self.values.ravel(),
            },
            copy=False,
        )

    def to_shap(self, target: Hashable | None = None) -> "shap.Explanation":
        """One class's values as a `shap.Explanation`, for shap's own plots. The default class is as in `plot`.

        Its `data` is each value's place in its feature's order (or a model's own numbers); `display_data` has labels.
        """
        shap = options.require("shap", "models")
        explained = self._explained
        position = explained.target.position(target)
        labels = explained.row_labels()
        data = np.where(pd.isna(labels), np.nan, self.codes)
        labels[pd.isna(labels)] = MISSING
        for j, amounts in enumerate(explained.amounts or []):
            if amounts is not None:
                data[:, j] = labels[:, j] = amounts
        return shap.Explanation(
            explained.patterns.values[explained.rows.pattern, :, position],
            np.full(len(self), explained.base_values[position]),
            data,
            display_data=labels,
            feature_names=list(map(str, self.feature_names)),
        )

    def reason_codes(
        self,
        top_k: int | None = None,
        *,
        target: Hashable | None = None,
        direction: str = "both",
        exclude: Names | None = None,
        wording: Wording | None = None,
        strict: bool = False,
        flat: bool = False,
        keep: Names | None = None,
    ) -> pd.DataFrame:
        """One line per row, saying what drove its class. A blank row gets no verdict.

        Args:
            top_k: The most reasons for a row. By default 10 in REASON_CODE, and 2 in the sentence.
            target: The class to explain for every row, or a column of the new rows that holds each one's decision. By
                default, the row's winner if it has a target, else its most likely class.
            direction: Cite only the features that push "for" that class, or only those "against" it; or "both".
            exclude: Columns never to cite. Their proxies still can be.
            wording: Approved wording as a file or a table, in place of `Explainer.wording`. Or a dict of your own
                words, by `(feature, value)` or `"<feature>_<value>"`.
            strict: Raise ValueError for a reason that has no wording.
            flat: Add each reason as columns: reason_1_feature, _value, _push, _code and _text, and so on.
            keep: Columns of the new rows to pass through.

        Returns:
            id, target, worth, REASON_CODE, sentence, support, flags, fit_id. REASON_CODE is a JSON list of
            `{"attr", "val", "pct"}`, largest |val| first: the feature, its Shapley value, and its percentage of Σ|val|
            over all features. With approved wording, each also has a "code" and a "text".
        """
        request = ReasonOptions.of(
            top_k,
            target=target,
            direction=direction,
            exclude=exclude,
            wording=wording,
            strict=strict,
            flat=flat,
            keep=keep,
        )
        return reason_codes.reason_codes(self._explained, request)

    def global_importance(
        self, method: str = "mean_abs", *, top_k: int = 3, target: Hashable | None = None
    ) -> pd.DataFrame:
        """Sum up the rows, by their counts and weights. A feature's size in a row is its |Shapley value|.

        Args:
            method: "mean_abs" for its mean size; "top_k" for the share of rows in which it is among the `top_k`
                largest; "mean_rank" for its mean rank, where lower is better. Tied features share their places.
            top_k: For the method "top_k".
            target: One class. By default, sizes are averaged over the targets.

        Returns:
            feature, importance, rank; best first.
        """
        method = options.one_of("method", method, ("mean_abs", "top_k", "mean_rank"))
        top_k = options.positive("top_k", top_k)
        sizes = np.abs(self._explained.patterns.values)
        scores = sizes.mean(axis=2) if target is None else sizes[:, :, self._explained.target.position(target)]
        if method != "mean_abs":
            ahead, tied = standings(scores, 0.0)
            scores = ahead + (tied + 1) / 2 if method == "mean_rank" else np.clip((top_k - ahead) / tied, 0, 1)
        importance = pd.Series(self._explained.mean(scores))
        rank = importance.rank(method="min", ascending=method == "mean_rank").astype(np.int64)
        table = pd.DataFrame({"feature": names_index(self.feature_names), "importance": importance, "rank": rank})
        return table.sort_values("rank", kind="stable", ignore_index=True).head(len(table) if len(self) else 0)


def reasons_to_write(explanation: Explanation, request: ReasonOptions) -> Iterator[pd.DataFrame]:
    """As `reasons.tables_to_write`."""
    return reason_codes.tables_to_write(explanation._explained, request)


def explained_of(explanation: Explanation) -> ExplainedRows:
    """As the package holds it."""
    return explanation._explained


def name_of_row(one_row: Explanation) -> Hashable:
    """Its id or, failing that, its index: good enough for a title."""
    return one_row._explained.rows.ids[0]
