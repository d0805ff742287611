"""Explained rows as the package holds them: results per pattern, and each row's pattern."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ..backends import PLAIN, Backend, Hardware, Runner
from ..common.forking import cached_property
from ..counting.coded_rows import CodedRows
from ..encoding.codebook import Coding
from ..encoding.cycles import CYCLES
from ..encoding.target_form import TargetForm
from ..engine.fitted_engine import NO_FIT_INFO, FitInfo, FittedEngine, PatternResults
from ..tables.columns import objects
from ..text.labels import label_text
from .input_rows import InputRows, as_texts


def names_index(names: Sequence[Hashable]) -> pd.Index:
    """Column names as a flat index, to be repeated in a table."""
    return pd.Index(list(names), tupleize_cols=False)


def standings(values: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
    """For each of values[line, feature]: how many of its line are larger, and how many equal it, itself included."""
    ahead, tied = np.zeros((2, *values.shape), np.int64)
    for j in range(values.shape[1]):
        lead = values[:, j, None] - values
        ahead += lead > tolerance
        tied += np.abs(lead) <= tolerance
    return ahead, tied


def positions_of(known: pd.Index, ids: Sequence[Hashable]) -> np.ndarray:
    """The places of the rows with these ids, in the order asked for."""
    if known.size:
        positions, lacking = known.get_indexer_non_unique(names_index(ids))
    else:  # pandas 2.2 would divide by zero.
        positions = lacking = np.arange(len(ids))
    if lacking.size:
        examples = known[:3].tolist()
        hint = f"They look like {examples}." if examples else "Check its type: 7 is not '7'."
        raise ValueError(f"No explained row has the id {ids[lacking[0]]!r}. {hint}")
    return positions


@dataclass(frozen=True)
class ExplainedRows:
    """Its arrays may be the fit's own, so nothing may write to them. Its methods return new ones."""

    patterns: PatternResults
    rows: CodedRows
    codebook: list[Coding]
    labels: list[np.ndarray]  # per feature: the fit's, then those of values never seen
    target: TargetForm
    base_values: np.ndarray
    amounts: Sequence[np.ndarray | None] | None = None  # for a model's values: per feature, each row's own number
    fit_info: FitInfo = NO_FIT_INFO
    input_rows: InputRows | None = None  # of new rows

    @classmethod
    def of(
        cls,
        engine: FittedEngine,
        patterns: PatternResults,
        rows: CodedRows,
        labels: list[np.ndarray] | None = None,
        input_rows: InputRows | None = None,
    ) -> "ExplainedRows":
        """Rows that a history explains."""
        labels = labels or [coding.labels for coding in engine.codebook]
        return cls(
            patterns,
            rows,
            engine.codebook,
            labels,
            engine.target,
            engine.base_values,
            None,
            engine.fit_info,
            input_rows,
        )

    @classmethod
    def of_fitted(cls, engine: FittedEngine, rows: CodedRows, backend: Backend = PLAIN) -> "ExplainedRows":
        """Some or all of the history's own rows."""
        patterns, rows = engine.explain_fitted(rows, backend)
        return cls.of(engine, patterns, replace(rows, inputs=None))

    @property
    def feature_names(self) -> list[Hashable]:
        """Best first."""
        return [coding.name for coding in self.codebook]

    @property
    def columns(self) -> Sequence[Hashable]:
        """All that wording and exclusions may name: those of the fitted table, or a model's."""
        return self.fit_info.columns or self.feature_names

    @property
    def ids(self) -> pd.Index:
        """Raises ValueError if the fit's id column is lost, since the index would name other rows."""
        if self.input_rows and self.input_rows.lost_id is not None:
            raise ValueError(
                f"The fit's id column {self.input_rows.lost_id!r} is not among the new rows. Add it, name another with "
                "id_col=, or pass id_col=False to name the rows by their index."
            )
        return self.rows.ids

    @property
    def is_used(self) -> np.ndarray:
        """[feature]: whether it can have a value other than 0."""
        return self.fit_info.tables.is_used if self.fit_info.tables else np.ones(len(self.codebook), bool)

    def cycle_words(self, feature: int) -> np.ndarray | None:
        """[pattern]: a timestamp's hour, weekday or month in words, if that pushes more than its date; else None."""
        tables, inputs, leading = self.fit_info.tables, self.patterns.inputs, self.patterns.leading
        if tables is None or feature not in tables.cycles:
            return None
        assert inputs is not None
        assert leading is not None
        words = np.full(len(inputs), None)
        for source in tables.cycles[feature]:
            leads = leading[:, list(tables.cycles).index(feature)] == source
            cycle = CYCLES[str(tables.inputs[source - tables.width].cycle)]
            words[leads] = objects([*cycle.words, None])[inputs[leads, source]]
        return words

    def has_own_values(self, feature: int) -> bool:
        """Whether more is known of a feature's values than their labels."""
        if self.amounts:
            return self.amounts[feature] is not None
        return self.input_rows is not None and self.codebook[feature].blurs and bool(self.is_used[feature])

    def own_values(self, feature: int, rows: np.ndarray) -> np.ndarray:
        """A feature's values in these rows as text: as they came if that is known, and else their labels."""
        if not self.has_own_values(feature):
            return objects([*map(label_text, self.labels[feature])])[
                self.patterns.codes[self.rows.pattern[rows], feature]
            ]
        if self.input_rows:
            return self.input_rows.own_values(self.codebook[feature], rows)
        return as_texts(pd.Series(self.amounts[feature][rows]))  # type: ignore[index]

    def take(self, positions: np.ndarray) -> "ExplainedRows":
        """Some of the rows, with just the patterns that they have."""
        used, rows = self.rows.take(positions).compacted()
        amounts = self.amounts and [None if numbers is None else numbers[positions] for numbers in self.amounts]
        input_rows = self.input_rows and self.input_rows.take(positions)
        return replace(self, patterns=self.patterns.take(used), rows=rows, amounts=amounts, input_rows=input_rows)

    @cached_property
    def rows_per_pattern(self) -> np.ndarray:
        """With each line counted by its count."""
        return np.bincount(self.rows.pattern, self.rows.counts, len(self.patterns.codes)).astype(np.int64)

    @cached_property
    def weight_sum_per_pattern(self) -> np.ndarray:
        """With each row counted by its weight, too."""
        if self.rows.weights is None:
            return self.rows_per_pattern
        return np.bincount(self.rows.pattern, self.rows.weight_sum(), len(self.patterns.codes))

    def mean(self, by_pattern: np.ndarray) -> np.ndarray:
        """The mean over the rows of by_pattern[pattern, feature]."""
        weight_sum = self.weight_sum_per_pattern
        return (by_pattern * weight_sum[:, None]).sum(axis=0) / (weight_sum.sum() or 1)

    def values(self) -> np.ndarray:
        """[row, feature, target]."""
        return self.patterns.values.take(self.rows.pattern, axis=0)

    def worth(self) -> np.ndarray:
        """[row, target]."""
        return self.patterns.low + self.patterns.worths.take(self.rows.pattern, axis=0)

    def by_row(self, look_up: Callable[[np.ndarray, Backend], np.ndarray]) -> np.ndarray:
        """Return [row, output, target], given what finds [output, solved target, pattern] for some inputs."""
        assert self.patterns.inputs is not None
        with Runner(Hardware()) as runner:
            found = look_up(self.patterns.inputs.T, runner.host_for(steps=100 * self.patterns.inputs.size))
        by_pattern = np.concatenate([found, 0.0 - found], axis=1) if self.target.mirrored else found
        return by_pattern.transpose(2, 0, 1)[self.rows.pattern]

    def residual(self) -> np.ndarray | None:
        """[row, target], or None without a target."""
        if self.rows.targets is None:
            return None
        worths = self.patterns.worths.take(self.rows.pattern, axis=0)
        return np.stack(self.rows.targets, axis=1) - float(self.patterns.low) - worths

    def codes(self) -> np.ndarray:
        """[row, feature]: places in `labels`."""
        return self.patterns.codes[self.rows.pattern]

    def row_labels(self) -> np.ndarray:
        """[row, feature], as objects."""
        by_pattern = np.stack([known[self.patterns.codes[:, j]] for j, known in enumerate(self.labels)], axis=1)
        return by_pattern[self.rows.pattern]

    def classes(self) -> np.ndarray:
        """Each row's winner if it has a target, else its most likely class."""
        likeliest = self.patterns.worths.argmax(axis=1)[self.rows.pattern]
        winner = self.rows.winner
        return likeliest if winner is None else np.where(winner < 0, likeliest, winner)

    def kinds(self, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Rows of one pattern and one class are of one kind. Return each row's kind, and each kind's two parts."""
        n_classes = len(self.target.names)
        kind_of_row, kinds = pd.factorize(self.rows.pattern.astype(np.int64) * n_classes + classes)
        return kind_of_row, kinds // n_classes, kinds % n_classes
