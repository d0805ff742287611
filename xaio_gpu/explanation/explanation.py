"""The `Explanation` class: the Shapley values of a set of rows, as users get them."""

import copy
from collections.abc import Hashable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import DTypeLike

from ..backends.arrays import Array
from ..common import options
from ..encoding.codebook import Coding
from ..encoding.roles import Names
from ..encoding.target_form import TargetForm
from ..reasons import reason_codes, top_reasons
from ..reasons.citing import ReasonOptions, Wording
from ..results.explained import ExplainedRows, count_ahead_and_tied, names_index, positions_of
from ..tables.table import suggest_name
from ..text.labels import MISSING
from .levels import FeatureLevels, explained_levels

if TYPE_CHECKING:
    import shap


def as_ids(ids: Sequence[Hashable]) -> list[Hashable]:
    """Return one id, or any sequence of ids, as a list."""
    if np.isscalar(ids):
        return [ids]
    return ids.tolist() if hasattr(ids, "tolist") else list(ids)


def _float_type(dtype: DTypeLike) -> np.dtype:
    """Return the dtype that a user has asked for. Raise ValueError unless it is float32 or float64."""
    try:
        wanted = np.dtype(dtype)
    except TypeError:
        wanted = None
    if wanted is None or wanted not in (np.float32, np.float64):
        raise ValueError(f"dtype is {dtype!r}. Give 'float32' or 'float64'.")
    return wanted


class Explanation:
    """The Shapley values of a set of rows, as `Explainer.explain` and `shap_explain` return them.

    Each row starts from a base value, which is the mean target, and each feature adds its Shapley value. The total is
    the row's *worth*: the target that is expected of a row with those features. What remains of its actual target is
    its *residual*:

        base_values + values.sum(axis=1) == worth
        worth + residual == the rows' targets

    The last axis of these arrays has an entry for each of `target_names`: one for each class, or one for a numeric
    target. Every array is built afresh each time that you read it. You can change it freely, and you should keep a
    large one in a variable. `to_numpy` and `to_cupy` give just one class of `values`, or float32.

    To select rows, index the explanation with a position, a slice, a list of positions or a mask, or call `with_ids`.
    For the reasons of each row in words, call `reason_codes`, and for many rows `top_reasons`.

    Example:
        >>> from xaio_gpu import Explainer
        >>> from xaio_gpu.datasets import load_titanic
        >>> explanation = Explainer().fit(load_titanic(), target_cols="survived").explain()
        >>> explanation[:5].values.shape  # rows, features, classes
        (5, 8, 2)
    """

    def __init__(self, explained: ExplainedRows) -> None:
        self._explained = explained

    def __len__(self) -> int:
        return self._explained.rows.records

    def __getitem__(self, rows: int | slice | Sequence[int] | np.ndarray) -> "Explanation":
        """Return the explanation of some rows, chosen by a position, a slice, a list of positions or a mask."""
        if isinstance(rows, slice):
            return Explanation(self._explained.take(np.arange(*rows.indices(len(self)))))
        positions = np.atleast_1d(rows)
        if isinstance(rows, tuple) or positions.ndim > 1 or (positions.size and positions.dtype.kind not in "biu"):
            raise TypeError(
                "An Explanation is sliced by its rows' positions. For ids use with_ids(); for features or classes, "
                "slice `values`."
            )
        if positions.dtype != bool:
            return Explanation(self._explained.take(positions.astype(int)))
        if positions.size != len(self):
            raise IndexError(f"The mask has {positions.size:,} values, but there are {len(self):,} rows.")
        return Explanation(self._explained.take(np.flatnonzero(positions)))

    def with_ids(self, ids: Sequence[Hashable]) -> "Explanation":
        """Return the explanation of the rows with these ids, in that order. An unknown id raises ValueError."""
        return self[positions_of(self._explained.ids, as_ids(ids))]

    def __repr__(self) -> str:
        return f"<Explanation of {len(self):,} rows: features {self.feature_names}, targets {self.target_names}>"

    def _repr_html_(self) -> str:
        from .explanation_charts import notebook_display  # It is built on this class.

        return notebook_display(self)

    @property
    def shape(self) -> tuple[int, int, int]:
        """The shape of `values`: (rows, features, targets)."""
        return len(self), len(self.feature_names), len(self._explained.target.names)

    @property
    def feature_names(self) -> list[Hashable]:
        """The names of the explained features, best first, in the order of the second axis of `values`."""
        return self._explained.feature_names

    @property
    def target_names(self) -> list[Hashable]:
        """The names of the classes, or of the numeric target, in the order of the last axis of `values`."""
        return list(self._explained.target.names)

    @property
    def units(self) -> str:
        """The units of `values`: "probability", or "target" for those of a numeric target.

        For tree SHAP, they may also be "log-odds" or "raw score".
        """
        return self._explained.target.units

    @property
    def target(self) -> TargetForm:
        """A description of the target: its kind, its columns and its classes."""
        return copy.deepcopy(self._explained.target)

    @property
    def codebook(self) -> list[Coding]:
        """The coding of each explained feature, with its labels and any bin edges."""
        return [coding.copy() for coding in self._explained.codebook]

    @property
    def base_values(self) -> np.ndarray:
        """The mean target of the fitted rows, with shape (targets,)."""
        return self._explained.base_values.copy()

    @property
    def values(self) -> np.ndarray:
        """How far each feature moved each row from the base value, with shape (rows, features, targets).

        The values are in the target's units, such as probabilities. Unless `link` is "identity", they are converted
        from the exact `link_values`.
        """
        return self._explained.values()

    def to_numpy(self, target: Hashable | None = None, dtype: DTypeLike = np.float64) -> np.ndarray:
        """Return `values`, or only those of one class, as a new NumPy array. Nothing else is built on the way.

        Args:
            target: One of `target_names`, for the shape (rows, features). The default is all of them, in the shape of
                `values`.
            dtype: float64 or float32. The values are computed in float64 either way, and then rounded.
        """
        return self._explained.values(self._target_position(target), _float_type(dtype))

    def to_cupy(self, target: Hashable | None = None, dtype: DTypeLike = np.float64) -> Array:
        """Return what `to_numpy` does, as a new CuPy array. Rows that are on the GPU do not leave it.

        Raises:
            RuntimeError: If there is no working GPU, or it has no room for the array.
        """
        return self._explained.values_on_device(self._target_position(target), _float_type(dtype))

    def _target_position(self, target: Hashable | None) -> int | None:
        return None if target is None else self._explained.target.class_position(target)

    @property
    def worth(self) -> np.ndarray:
        """The target that is expected of each row, with shape (rows, targets): the base value plus its values."""
        return self._explained.worth()

    @property
    def link(self) -> str:
        """The scale on which the effects add up, and of `link_values`: "identity", "logit" or "log"."""
        return self._explained.patterns.link

    @property
    def link_values(self) -> np.ndarray:
        """The exact Shapley values on the scale that `link` names, with shape (rows, features, targets)."""
        return self._explained.patterns.link_values(self._explained.rows)

    @property
    def link_base_values(self) -> np.ndarray:
        """The base of `link_values`, with shape (targets,): the fitted rows' mean score on the link's scale."""
        return self.base_values if self.link == "identity" else self._explained.patterns.link_base_values()

    def interactions(self, pairs: Sequence[tuple[Hashable, Hashable]] | None = None) -> pd.DataFrame:
        """Return what pairs of features do only together, as Shapley interaction indices on the link's scale.

        LIDE computes no interactions, and raises ValueError.

        Args:
            pairs: Pairs of feature names. The default is every pair that interacts. Any other pair gets 0.

        Returns:
            A table with a row for each explained row, pair and target: id, feature_1, feature_2, target, interaction.
        """
        patterns = self._explained.patterns
        if pairs is None:
            positions = patterns.interacting_pairs()
        else:
            positions = [(self._feature_position(a), self._feature_position(b)) for a, b in pairs]
        distinct = list(dict.fromkeys((min(pair), max(pair)) for pair in positions))
        values = patterns.interactions(self._explained.rows, distinct)
        first, second = np.array(distinct, int).reshape(-1, 2).T
        rows, count, targets = values.shape
        names = names_index(self.feature_names)
        return pd.DataFrame(
            {
                "id": self._explained.ids.repeat(count * targets),
                "feature_1": names.take(np.tile(first.repeat(targets), rows)),
                "feature_2": names.take(np.tile(second.repeat(targets), rows)),
                "target": names_index(self.target_names).take(np.tile(np.arange(targets), rows * count)),
                "interaction": values.ravel(),
            },
            copy=False,
        )

    @property
    def interaction_values(self) -> np.ndarray:
        """The interactions as shap arranges them, with shape (rows, features, features, targets).

        Each pair's interaction is split evenly between its two cells. The diagonal holds what remains of each feature's
        value, so `interaction_values.sum(axis=2)` is `link_values`.
        """
        patterns = self._explained.patterns
        pairs = patterns.interacting_pairs()
        halves = patterns.interactions(self._explained.rows, pairs) / 2
        rows, features, targets = self.shape
        first, second = np.array(pairs, int).reshape(-1, 2).T
        square = np.zeros((rows, features, features, targets))
        square[:, first, second] = square[:, second, first] = halves
        square[:, range(features), range(features)] = self.link_values - square.sum(axis=2)
        return square

    @property
    def data(self) -> np.ndarray:
        """The feature values as they were explained, as an object array with shape (rows, features).

        A missing value is None, and a binned number appears as its bin's label. For tree SHAP, whose model saw the
        values themselves, nothing is binned or pooled.
        """
        return self._explained.row_data()

    @property
    def codes(self) -> np.ndarray:
        """The position of each value among its feature's labels in `codebook`, with shape (rows, features).

        Values that the fit never saw are numbered after those labels.
        """
        return self._explained.codes().astype(np.int64)

    @property
    def residual(self) -> np.ndarray | None:
        """Each row's target minus its worth, with shape (rows, targets): the part that no feature explains.

        It is None if the rows came without a target, and NaN for a row whose target is missing or is a new class.
        """
        return self._explained.residual()

    @property
    def support(self) -> np.ndarray | None:
        """The number of fitted rows that each row's values rest on, with shape (rows,). None for tree SHAP.

        That is the fewest fitted rows in any cell of the surrogate that the row uses. Under LIDE, it is the number that
        equal the row on every explained feature.
        """
        support = self._explained.patterns.support
        return None if support is None else support.take(self._explained.rows.pattern)

    @property
    def ids(self) -> np.ndarray:
        """Each row's id, with shape (rows,). Ids come from the id column if there is one, and else from the index."""
        ids = self._explained.ids
        has_gaps_among_integers = (
            pd.api.types.is_integer_dtype(ids) and ids.hasnans
        )  # As floats, large ones would merge.
        return ids.to_numpy(object if has_gaps_among_integers else None, copy=True)

    @property
    def fit_id(self) -> str | None:
        """The hash that identifies the explainer's fit. None for tree SHAP."""
        return self._explained.fit_info.fit_id or None

    @property
    def weights(self) -> np.ndarray | None:
        """Each row's count times its weight, with shape (rows,). None if the rows have neither."""
        weights = self._explained.rows.record_weights()
        return None if weights is None else weights.copy()

    @property
    def classes(self) -> np.ndarray:
        """The position in `target_names` of each row's class, with shape (rows,).

        That is the row's winner (the class with the largest target) or, if it has no target, its likeliest class.
        """
        return self._explained.classes()

    def _feature_position(self, feature: Hashable) -> int:
        names = self.feature_names
        if feature not in names:
            raise ValueError(f"{feature!r} is not an explained feature. {suggest_name(feature, names, 'features')}")
        return names.index(feature)

    def amounts(self, feature: Hashable) -> np.ndarray | None:
        """Return a numeric feature's raw numbers, with shape (rows,), for tree SHAP. Otherwise return None."""
        position = self._feature_position(feature)
        amounts = self._explained.amounts[position] if self._explained.amounts else None
        return None if amounts is None else amounts.copy()

    def levels(self, feature: Hashable, target: Hashable | None = None) -> FeatureLevels:
        """Return one feature's values (`labels`), with their numbers of `rows` and their mean Shapley values (`means`).

        Args:
            feature: The feature's name.
            target: If there are more than ten values, those with similar effects on this class are merged. The default
                is the "yes" of two classes, or else the first.
        """
        explained = self._explained
        return explained_levels(explained, self._feature_position(feature), explained.target.class_position(target))

    def to_frame(self) -> pd.DataFrame:
        """Return the values in long form, with a row for each explained row, feature and target.

        The columns are id, feature, value (None if it is missing), target and shapley_value.
        """
        rows, width, targets = self.shape
        return pd.DataFrame(
            {
                "id": self._explained.ids.repeat(width * targets),
                "feature": names_index(self.feature_names).take(np.tile(np.arange(width).repeat(targets), rows)),
                "value": pd.Series(self.data.repeat(targets), dtype=object),
                "target": names_index(self.target_names).take(np.tile(np.arange(targets), rows * width)),
                "shapley_value": self.values.ravel(),
            },
            copy=False,
        )

    def to_shap(self, target: Hashable | None = None) -> "shap.Explanation":
        """Return one class's values as a `shap.Explanation`, for shap's own plots. shap ignores counts and weights.

        The result's `data` holds `codes`, or the raw numbers for tree SHAP, and its `display_data` holds the labels.

        Args:
            target: The class. The default is the "yes" of two classes, or else the first.
        """
        shap = options.import_optional("shap", "models")
        explained = self._explained
        position = explained.target.class_position(target)
        labels = explained.row_labels()
        data = np.where(pd.isna(labels), np.nan, self.codes)
        labels[pd.isna(labels)] = MISSING
        for j, amounts in enumerate(explained.amounts or []):
            if amounts is not None:
                data[:, j] = labels[:, j] = amounts
        return shap.Explanation(
            explained.values(position),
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
        """Return each row's strongest reasons for one class, both as JSON and as a sentence.

        A blank row, of which nothing is known, gets no verdict.

        Args:
            top_k: The most reasons for a row. The default is 10 in REASON_CODE, and 2 in the sentence.
            target: The class to explain for every row, or a column of the new rows that holds each row's decision. The
                default is the row's winner if it has a target, and else its likeliest class.
            direction: "for" or "against", to cite only the features that push that way for the class, or "both".
            exclude: Columns that are never cited. Their proxies still can be.
            wording: Approved wording as a file or a table, in place of `Explainer.wording`. It may also be a dict of
                your own phrases, keyed by `(feature, value)` or `"<feature>_<value>"`.
            strict: Whether to raise ValueError for a reason that has no wording.
            flat: Whether to add each reason as columns: reason_1_feature, _value, _push, _code and _text, and so on.
            keep: Columns of the new rows to copy into the result.

        Returns:
            A table with the columns id, target, worth, REASON_CODE, sentence, support, flags and fit_id. REASON_CODE is
            a JSON list of `{"attr", "val", "pct"}`, with the largest |val| first. These are the feature, its Shapley
            value, and its percentage of Σ|val| over all features. With approved wording, each reason also has a "code"
            and a "text".
        """
        reason_options = ReasonOptions.of(
            top_k,
            target=target,
            direction=direction,
            exclude=exclude,
            wording=wording,
            strict=strict,
            flat=flat,
            keep=keep,
        )
        return reason_codes.reason_codes(self._explained, reason_options)

    def top_reasons(
        self,
        top_k: int = 4,
        *,
        target: Hashable | None = None,
        direction: str = "both",
        exclude: Names | None = None,
        output: str = "arrow",
    ) -> pa.Table | dict[str, Array]:
        """Return the reasons that `reason_codes` lists, as columns of numbers. No text is made for any row.

        The rows are solved a block at a time, on the GPU if they are there, so their other values are never held.

        Args:
            top_k: The most reasons for a row.
            target: As in `reason_codes`.
            direction: As in `reason_codes`.
            exclude: As in `reason_codes`.
            output: "arrow" for a PyArrow Table, or "numpy" or "cupy" for a dict of arrays of that library.

        Returns:
            The columns target and worth, and then reason_1_feature, reason_1_value, reason_1_push and so on. A value is
            the row's label, which for a binned number is its bin. A table starts with the column id, holds the names
            and labels in dictionary columns, and has nulls where a row has no verdict or no more reasons. Arrays hold
            positions in `target_names` and `feature_names`, and the value's entry in `codes`, with −1 or NaN for null.
        """
        output = options.check_choice("output", output, top_reasons.OUTPUTS)
        top_k = options.check_positive_int("top_k", top_k)
        reason_options = ReasonOptions.of(top_k, target=target, direction=direction, exclude=exclude)
        return top_reasons.top_reasons(self._explained, reason_options, output)

    def global_importance(
        self, method: str = "mean_abs", *, top_k: int = 3, target: Hashable | None = None
    ) -> pd.DataFrame:
        """Rank the features by their absolute Shapley values in these rows. Counts and weights are respected.

        Args:
            method: "mean_abs" for the mean absolute value; "top_k" for the share of rows in which the feature is among
                the `top_k` largest; or "mean_rank" for its mean rank, where lower is better. Features that are tied in
                a row share their ranks.
            top_k: The number of leading features that the method "top_k" counts.
            target: One class. By default, the absolute values are averaged over all classes.

        Returns:
            A table with the columns feature, importance and rank, best first.
        """
        method = options.check_choice("method", method, ("mean_abs", "top_k", "mean_rank"))
        top_k = options.check_positive_int("top_k", top_k)
        absolute = np.abs(self._explained.patterns.values)
        form = self._explained.target
        scores = absolute.mean(axis=2) if target is None else absolute[:, :, form.class_position(target)]
        if method != "mean_abs":
            ahead, tied = count_ahead_and_tied(scores, 0.0)
            scores = ahead + (tied + 1) / 2 if method == "mean_rank" else np.clip((top_k - ahead) / tied, 0, 1)
        importance = pd.Series(self._explained.mean(scores))
        rank = importance.rank(method="min", ascending=method == "mean_rank").astype(np.int64)
        table = pd.DataFrame({"feature": names_index(self.feature_names), "importance": importance, "rank": rank})
        table = table.sort_values("rank", kind="stable", ignore_index=True)
        return table if len(self) else table.head(0)


def reasons_to_write(explanation: Explanation, reason_options: ReasonOptions) -> Iterator[pd.DataFrame]:
    """Return an explanation's reason codes as a sequence of tables to be written to a file."""
    return reason_codes.tables_to_write(explanation._explained, reason_options)


def explained_of(explanation: Explanation) -> ExplainedRows:
    """Return the internal form of an explanation, for the other parts of the package."""
    return explanation._explained


def name_of_row(one_row: Explanation) -> Hashable:
    """Return the id of an explanation's first row, for a title. If the fit's id column is absent, return its index."""
    return one_row._explained.rows.ids[0]
