"""The Shapley values of a set of rows."""

import html
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .. import options
from ..engine.history import PerPattern
from ..prepare.codebook import Coding
from ..prepare.features import MISSING
from ..prepare.targets import TargetForm
from . import reasons


class Rows(NamedTuple):
    """The explained rows, in main memory."""

    pattern: np.ndarray
    ids: pd.Index
    targets: Any  # a column per target, or None if the rows came without
    winner: Any  # −1 where the target is missing; None likewise
    amounts: Any = None  # for a model's values: per feature, its numbers, or None


def names_index(names: list[Hashable]) -> pd.Index:
    """Column names as a flat index, to be repeated in a table."""
    return pd.Index(names, tupleize_cols=False)


def places(values: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
    """For each of values[line, feature]: how many of its line are larger, and how many equal it, itself included."""
    ahead, tied = np.zeros((2, *values.shape), np.int64)
    for j in range(values.shape[1]):
        lead = values[:, j, None] - values
        ahead += lead > tolerance
        tied += np.abs(lead) <= tolerance
    return ahead, tied


class Explanation:
    """Exact Shapley values, with what is needed to read them.

    For every row and target, `base_values + values.sum(axis=1) + residual` is the row's own target. Results are held
    per pattern, and each per-row array is built when first read.

    Attributes:
        feature_names: The explained features, best first.
        target_names: The targets, in the order given.
        base_values: (targets,) The mean target over all fitted rows.
        units: Of the values: "probability", "target" (its own units), or for a model "log-odds" or "raw score".
    """

    def __init__(
        self,
        patterns: PerPattern,
        rows: Rows,
        codebook: list[Coding],
        labels: list[np.ndarray],
        target: TargetForm,
        base_values: np.ndarray,
    ) -> None:
        self._patterns, self._rows, self._codebook, self._labels, self._target = (
            patterns,
            rows,
            codebook,
            labels,
            target,
        )
        self.feature_names = [coding.name for coding in codebook]
        self.target_names = list(target.names)
        self.base_values = base_values
        self.units = target.units

    def __len__(self) -> int:
        return self._rows.pattern.size

    def __repr__(self) -> str:
        return f"<Explanation of {len(self):,} rows: features {self.feature_names}, targets {self.target_names}>"

    def _repr_html_(self) -> str:
        table = self.global_importance().head(10).to_html(index=False)
        return f"<p><b>Explanation</b> of {len(self):,} rows for {html.escape(self._target.title(None))}</p>{table}"

    @cached_property
    def _rows_per_pattern(self) -> np.ndarray:
        return np.bincount(self._rows.pattern, minlength=len(self._patterns.codes))

    def _classes(self) -> np.ndarray:
        """Each row's winner if it has a target, else its most likely class."""
        likeliest, winner = self._patterns.worths.argmax(axis=1)[self._rows.pattern], self._rows.winner
        return likeliest if winner is None else np.where(winner < 0, likeliest, winner)

    def _places(self, ids: Sequence[Any]) -> np.ndarray:
        """The places of the rows with these ids, in the order asked for."""
        ids = [ids] if isinstance(ids, str) else ids
        places, lacking = self._rows.ids.get_indexer_non_unique(names_index(list(ids)))
        if lacking.size:
            raise ValueError(
                f"No explained row has the id {list(ids)[lacking[0]]!r}. They look like {self._rows.ids[:3].tolist()}."
            )
        return places

    def _take(self, places: np.ndarray) -> "Explanation":
        """The explanation of some rows, in which row r has pattern r."""
        rows, patterns, chosen = self._rows, self._patterns, self._rows.pattern[places]

        def some(array: Any, at: np.ndarray = places) -> Any:
            return None if array is None else [some(part) for part in array] if isinstance(array, list) else array[at]

        parts = (some(part, chosen) for part in (patterns.codes, patterns.values, patterns.worths))
        taken = PerPattern(*parts, low=patterns.low, support=some(patterns.support, chosen))  # type: ignore[misc]
        rows = Rows(np.arange(places.size), *map(some, rows[1:]))
        return Explanation(taken, rows, self._codebook, self._labels, self._target, self.base_values)

    @cached_property
    def values(self) -> np.ndarray:
        """(rows, features, targets) How much each feature moved each row from the base value."""
        return self._patterns.values.take(self._rows.pattern, axis=0)

    @cached_property
    def residual(self) -> Any:
        """(rows, targets) The row's target minus the worth of all features: what they cannot explain.

        None if the rows came without a target, and NaN in a row whose target is missing or a new class.
        """
        if self._rows.targets is None:
            return None
        return (
            np.stack(self._rows.targets, axis=1)
            - float(self._patterns.low)
            - self._patterns.worths.take(self._rows.pattern, axis=0)
        )

    @cached_property
    def support(self) -> Any:
        """(rows,) How many fitted rows equal the row on every explained feature. None for tree SHAP."""
        return None if self._patterns.support is None else self._patterns.support.take(self._rows.pattern)

    @cached_property
    def ids(self) -> np.ndarray:
        """(rows,) The id column if there is one, else the index."""
        return self._rows.ids.to_numpy(copy=True)

    def to_frame(self) -> pd.DataFrame:
        """One line per row, feature and target: id, feature, value (None if missing), target, shapley_value."""
        _, width, targets = self._patterns.values.shape
        labels = np.stack([known[self._patterns.codes[:, j]] for j, known in enumerate(self._labels)], axis=1)
        return pd.DataFrame(
            {
                "id": self._rows.ids.repeat(width * targets),
                "feature": names_index(self.feature_names).take(np.tile(np.arange(width).repeat(targets), len(self))),
                "value": pd.Series(labels[self._rows.pattern].repeat(targets), dtype=object),
                "target": names_index(self.target_names).take(np.tile(np.arange(targets), len(self) * width)),
                "shapley_value": self._patterns.values.take(self._rows.pattern, axis=0).ravel(),
            },
            copy=False,
        )

    def to_shap(self, target: Hashable | None = None) -> Any:
        """One class's values as a `shap.Explanation`, for shap's own plots. The default class is as in `plot`.

        Its `data` is each value's place in its feature's order (or a model's own numbers); `display_data` has labels.
        """
        shap, place = options.require("shap", "models"), self._target.place(target)
        codes = self._patterns.codes[self._rows.pattern]
        labels = np.stack([known[codes[:, j]] for j, known in enumerate(self._labels)], axis=1)
        data = np.where(pd.isna(labels), np.nan, codes)
        labels[pd.isna(labels)] = MISSING
        for j, amounts in enumerate(self._rows.amounts or []):
            if amounts is not None:
                data[:, j] = labels[:, j] = amounts
        return shap.Explanation(
            self._patterns.values[self._rows.pattern, :, place],
            np.full(len(self), self.base_values[place]),
            data,
            display_data=labels,
            feature_names=list(map(str, self.feature_names)),
        )

    def reason_codes(self, top_k: int = 10, *, wording: Mapping[Any, str] | None = None) -> pd.DataFrame:
        """One line per row, saying what drove its class: the row's winner if it has a target, else the most likely.

        Args:
            top_k: How many features each REASON_CODE lists.
            wording: Your own words for feature-values in the sentences, by `(feature, value)` or `"<feature>_<value>"`.

        Returns:
            id, target, worth, REASON_CODE, sentence. REASON_CODE is a JSON list of `{"attr", "val", "pct"}`, largest
            |val| first: the feature, its Shapley value, and its percentage of Σ|val| over all features.
        """
        top_k, words = options.positive("top_k", top_k), reasons.phrases(self._codebook, self._labels, wording or {})
        patterns, rows, classes = self._patterns, self._rows, len(self.target_names)
        target = self._classes()
        kind, kinds = pd.factorize(rows.pattern.astype(np.int64) * classes + target)
        pattern, explained = np.divmod(kinds, classes)
        values, worths = patterns.values[pattern, :, explained], patterns.low + patterns.worths[pattern, explained]
        texts = {
            "REASON_CODE": reasons.reason_lists(values, self.feature_names, top_k),
            "sentence": reasons.sentences(
                values, patterns.codes[pattern], explained, worths, self.base_values, self._target, words
            ),
        }
        return pd.DataFrame(
            {
                "id": rows.ids.copy(deep=True),
                "target": names_index(self.target_names).take(target),
                "worth": worths[kind],
                # As objects, the rows of one pattern share their text instead of each holding a copy.
                **{name: pd.Series(np.array(text, object)[kind], dtype=object) for name, text in texts.items()},
            },
            copy=False,
        )

    def global_importance(self, method: str = "mean_abs", *, top_k: int = 3) -> pd.DataFrame:
        """Sum up the rows. A feature's size in a row is its |Shapley value|, averaged over the targets.

        Args:
            method: "mean_abs" for its mean size; "top_k" for the share of rows in which it is among the `top_k`
                largest; "mean_rank" for its mean rank, where lower is better. Tied features share their places.
            top_k: For the method "top_k".

        Returns:
            feature, importance, rank; best first.
        """
        method = options.one_of("method", method, ("mean_abs", "top_k", "mean_rank"))
        top_k, scores = options.positive("top_k", top_k), np.abs(self._patterns.values).mean(axis=2)
        if method != "mean_abs":
            ahead, tied = places(scores, 0.0)
            scores = ahead + (tied + 1) / 2 if method == "mean_rank" else np.clip((top_k - ahead) / tied, 0, 1)
        importance = pd.Series((scores * self._rows_per_pattern[:, None]).sum(axis=0) / max(1, len(self)))
        rank = importance.rank(method="min", ascending=method == "mean_rank").astype(np.int64)
        table = pd.DataFrame({"feature": names_index(self.feature_names), "importance": importance, "rank": rank})
        return table.sort_values("rank", kind="stable", ignore_index=True).head(len(table) if len(self) else 0)
