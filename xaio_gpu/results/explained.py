"""The internal form of an explanation: the results of each pattern, and the pattern of each row."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ..backends import Backend, Hardware, Runner, cuda
from ..backends.arrays import Array
from ..backends.runner import is_input_error
from ..common.errors import BackendError
from ..common.forking import cached_property
from ..counting.coded_rows import CodedRows
from ..encoding.codebook import Coding
from ..encoding.cycles import CYCLES
from ..encoding.target_form import TargetForm
from ..engine.fitted_engine import NO_FIT_INFO, FitInfo, FittedEngine
from ..engine.pattern_results import PatternResults
from ..engine.table_results import FLOAT64, TableResults
from ..tables.column_forms import object_array
from ..text.labels import label_text
from .input_rows import InputRows
from .own_values import OwnValues

NamedArrays = dict[str, Array]
PLAIN_NUMPY = Hardware("numpy")  # for a few rows


def names_index(names: Sequence[Hashable]) -> pd.Index:
    """Return names as a flat pandas Index, even if they are tuples."""
    return pd.Index(list(names), tupleize_cols=False)


def count_ahead_and_tied(values: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
    """Return two counts for each of values[row, feature]: the larger values in its row, and the equal ones.

    A value counts as equal to itself, and to any that is within `tolerance` of it.
    """
    ahead, tied = np.zeros((2, *values.shape), np.int64)
    for j in range(values.shape[1]):
        lead = values[:, j, None] - values
        ahead += lead > tolerance
        tied += np.abs(lead) <= tolerance
    return ahead, tied


def positions_of(known: pd.Index, ids: Sequence[Hashable]) -> np.ndarray:
    """Return the positions in `known` of the rows with these ids, in the order of `ids`.

    Raises ValueError for an id that no row has.
    """
    if known.size:
        positions, not_found = known.get_indexer_non_unique(names_index(ids))
    else:  # pandas 2.2 would divide by zero.
        positions = not_found = np.arange(len(ids))
    if not_found.size:
        examples = known[:3].tolist()
        hint = f"The ids look like {examples}." if examples else "Check its type: 7 is not '7'."
        raise ValueError(f"No explained row has the id {ids[not_found[0]]!r}. {hint}")
    return positions


@dataclass(frozen=True)
class ExplainedRows:
    """Some explained rows: the results of each pattern, and the pattern of each row.

    The arrays may be the fit's own, so nothing may write to them. The methods return new arrays.
    """

    patterns: PatternResults
    rows: CodedRows
    codebook: Sequence[Coding]
    labels: Sequence[np.ndarray]  # per feature: the fitted labels, followed by those of values that the fit never saw
    target: TargetForm
    base_values: np.ndarray
    amounts: Sequence[np.ndarray | None] | None = None  # for tree SHAP: per numeric feature, each row's number
    fit_info: FitInfo = NO_FIT_INFO
    input_rows: InputRows | None = None  # only for new rows
    names: Sequence[Hashable] | None = None  # the codebook's, if that is built only when it is needed
    own_values: OwnValues | None = None  # only for fitted rows

    @classmethod
    def of(
        cls,
        engine: FittedEngine,
        patterns: PatternResults,
        rows: CodedRows,
        labels: list[np.ndarray] | None = None,
        input_rows: InputRows | None = None,
    ) -> "ExplainedRows":
        """Return rows that an engine has explained. The labels are by default those of its codebook."""
        return cls(
            patterns=patterns,
            rows=rows,
            codebook=engine.codebook,
            labels=labels or [coding.labels for coding in engine.codebook],
            target=engine.target,
            base_values=engine.base_values,
            fit_info=engine.fit_info,
            input_rows=input_rows,
        )

    @classmethod
    def of_fitted(cls, engine: FittedEngine, rows: CodedRows, hardware: Hardware = PLAIN_NUMPY) -> "ExplainedRows":
        """Explain some or all of the rows that an engine was fitted to."""
        patterns, rows = engine.explain_fitted(rows, hardware)
        return cls.of(engine, patterns, rows.replace(inputs=None))

    @property
    def feature_names(self) -> list[Hashable]:
        """The names of the explained features, best first."""
        return [*(self.names or (coding.name for coding in self.codebook))]

    @property
    def columns(self) -> Sequence[Hashable]:
        """The names that wording and exclusions may use: the fitted table's columns, or a model's features."""
        return self.fit_info.columns or self.feature_names

    @property
    def ids(self) -> pd.Index:
        """The rows' ids.

        Reading them raises ValueError if new rows lack the fit's id column, since their index could name other rows.
        """
        if self.input_rows and self.input_rows.lost_id is not None:
            raise ValueError(
                f"The fit's id column {self.input_rows.lost_id!r} is not among the new rows. Add it, name another with "
                "id_col=, or pass id_col=False to name the rows by their index."
            )
        return self.rows.ids

    @property
    def is_used(self) -> np.ndarray:
        """A mask of the features that can have a value other than 0."""
        return self.fit_info.tables.is_used if self.fit_info.tables else np.ones(len(self.codebook), bool)

    @property
    def has_support(self) -> bool:
        """Whether the values rest on fitted rows, as those of tree SHAP do not."""
        return self.fit_info.rows > 0

    @property
    def is_on_device(self) -> bool:
        """Whether the rows are in GPU memory."""
        patterns = self.patterns
        return self.rows.is_on_device or (isinstance(patterns, TableResults) and patterns.inputs.is_on_device)

    def cycle_words(self, feature: int) -> np.ndarray | None:
        """Return a timestamp's hour, weekday or month in words, for each pattern in which that part pushes most.

        A pattern in which the date pushes most has None. The whole result is None for a feature that has no such parts.
        """
        patterns = self.patterns
        if not isinstance(patterns, TableResults) or feature not in patterns.tables.cycles:
            return None
        tables = patterns.tables
        leading = patterns.leading_inputs(feature)
        words = np.full(leading.size, None)
        for cycle_input in tables.cycles[feature]:
            leads = leading == cycle_input
            cycle = CYCLES[str(tables.inputs[cycle_input - tables.width].cycle)]
            words[leads] = object_array([*cycle.phrases, None])[patterns.inputs.host()[cycle_input, leads]]
        return words

    def has_raw_values(self, feature: int) -> bool:
        """Return whether a feature's raw values are known, and may say more than their labels."""
        if self.amounts and self.amounts[feature] is not None:
            return True
        return self.input_rows is not None and self.codebook[feature].merges_values and bool(self.is_used[feature])

    def raw_values(self, feature: int, rows: np.ndarray) -> np.ndarray:
        """Return a feature's values in these rows as text: the raw values if they are known, and else the labels."""
        if not self.has_raw_values(feature):
            texts = object_array([*map(label_text, self.labels[feature])])
            return texts[self.patterns.codes[self.rows.pattern[rows], feature]]
        assert self.input_rows is not None
        return self.input_rows.raw_values(self.codebook[feature], rows)

    def own_texts(self, feature: int) -> list[str | None]:
        """Return each row's own value of a binned or pooled feature as text, or None where it is not known."""
        texts = self.own_values.texts(self.codebook[feature], self.rows.ids) if self.own_values else None
        if self.input_rows and self.has_raw_values(feature):
            texts = self.raw_values(feature, np.arange(self.rows.records))
        return [None] * self.rows.records if texts is None else texts.tolist()

    def take(self, positions: np.ndarray) -> "ExplainedRows":
        """Return the rows at these positions, with just the patterns that they have."""
        used, rows = self.rows.take(positions).compacted()
        amounts = self.amounts and [None if numbers is None else numbers[positions] for numbers in self.amounts]
        input_rows = self.input_rows and self.input_rows.take(positions)
        return replace(self, patterns=self.patterns.take(used), rows=rows, amounts=amounts, input_rows=input_rows)

    @cached_property
    def rows_per_pattern(self) -> np.ndarray:
        """The number of rows with each pattern. A record stands for as many rows as its count says."""
        return np.bincount(self.rows.pattern, self.rows.counts, len(self.patterns.codes)).astype(np.int64)

    @cached_property
    def weight_sum_per_pattern(self) -> np.ndarray:
        """The sum of the weights of the rows with each pattern."""
        if self.rows.weights is None:
            return self.rows_per_pattern
        return np.bincount(self.rows.pattern, self.rows.record_weights(), len(self.patterns.codes))

    def mean(self, by_pattern: np.ndarray) -> np.ndarray:
        """Return the weighted mean over the rows of by_pattern[pattern, feature]."""
        weight_sum = self.weight_sum_per_pattern
        return (by_pattern * weight_sum[:, None]).sum(axis=0) / (weight_sum.sum() or 1)

    def values(self, target: int | None = None, dtype: np.dtype = FLOAT64) -> np.ndarray:
        """Return the Shapley values as [row, feature, target], or those of the target at one position."""
        with Runner(self.patterns.hardware) as runner:
            return self.patterns.row_values(self.rows, target, dtype, runner.host_for(self.patterns.numpy_cost()))

    def values_on_device(self, target: int | None, dtype: np.dtype) -> Array:
        """Return `values` as a CuPy array."""
        on_device = self.on_device(
            lambda backend: {"values": self.patterns.row_values(self.rows, target, dtype, backend)},
            lambda: {"values": self.values(target, dtype)},
            "call to_numpy()",
        )
        return on_device["values"]

    def on_device(
        self, step: Callable[[Backend], NamedArrays], on_host: Callable[[], NamedArrays], remedy: str
    ) -> NamedArrays:
        """Return a step's results as CuPy arrays. If the user chose another back end, `on_host` computes them.

        Raises BackendError if the GPU fails. `remedy` says how to get the results without one.
        """
        hardware = self.patterns.hardware
        results = on_host() if hardware.backend in ("cpu", "numpy") else None
        try:
            device = cuda.open_device()
            if results is not None:
                return {name: device.upload(array) for name, array in results.items()}
            with cuda.CudaBackend(device, hardware.memory_budget, hardware.tasks_per_gpu) as backend:
                return step(backend)
        except Exception as error:  # CuPy's and the compiler's errors have no common base class.
            if is_input_error(error):
                raise
            raise BackendError(
                f"The values cannot be put on a GPU. {cuda.diagnose(error)} Or {remedy}, for the same values."
            ) from error

    def by_row(self, by_pattern: Array, backend: Backend) -> Array:
        """Return each row's element of a flat array on a back end. That may be the array itself."""
        pattern = self.rows.kept.pattern
        return backend.take(by_pattern, pattern.on(backend)) if pattern else by_pattern

    def worth(self) -> np.ndarray:
        """Return the worths as [row, target]."""
        return self.patterns.low + self.patterns.worths.take(self.rows.pattern, axis=0)

    def residual(self) -> np.ndarray | None:
        """Return the targets minus the worths as [row, target], or None if the rows have no target."""
        if self.rows.targets is None:
            return None
        worths = self.patterns.worths.take(self.rows.pattern, axis=0)
        return np.stack(self.rows.targets, axis=1) - float(self.patterns.low) - worths

    def codes(self) -> np.ndarray:
        """Return each value's position in its feature's `labels`, as [row, feature]."""
        return self.patterns.codes[self.rows.pattern]

    def row_labels(self) -> np.ndarray:
        """Return each value's label, as an object array [row, feature]."""
        by_pattern = np.stack([labels[self.patterns.codes[:, j]] for j, labels in enumerate(self.labels)], axis=1)
        return by_pattern[self.rows.pattern]

    def row_data(self) -> np.ndarray:
        """Return `row_labels`, but for tree SHAP with the rows' own values in place of bins and pools."""
        data = self.row_labels()
        for feature, amounts in enumerate(self.amounts or []):
            is_present = pd.notna(data[:, feature])
            if amounts is not None:
                data[is_present, feature] = amounts[is_present]
            elif self.has_raw_values(feature):
                data[is_present, feature] = self.raw_values(feature, np.flatnonzero(is_present))
        return data

    def classes(self) -> np.ndarray:
        """Return the position of each row's winner if it has a target, and else of its likeliest class."""
        likeliest = self.patterns.worths.argmax(axis=1)[self.rows.pattern]
        winner = self.rows.winner
        return likeliest if winner is None else np.where(winner < 0, likeliest, winner)

    def pattern_class_pairs(self, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Number the distinct pairs of a row's pattern and its class in `classes`.

        Returns the pair of each row, the pattern of each pair, and the class of each pair.
        """
        n_classes = len(self.target.names)
        pair_of_row, pairs = pd.factorize(self.rows.pattern.astype(np.int64) * n_classes + classes)
        return pair_of_row, pairs // n_classes, pairs % n_classes
