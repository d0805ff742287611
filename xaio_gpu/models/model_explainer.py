"""The explaining of rows by one model: from its attribution to an `Explanation`."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from ..backends import Hardware, Runner
from ..common.deferred import DeferredList
from ..common.errors import Option, OptionError
from ..common.forking import cached_property
from ..counting.coded_rows import CodedRows
from ..encoding.target_form import TargetForm
from ..engine.fitted_engine import NO_FIT_INFO
from ..explanation.explanation import Explanation
from ..results.explained import ExplainedRows
from ..results.input_rows import InputRows, RowStates
from ..tables.table import Table
from .aliases import Model, ModelInput
from .attribution import Attribution, ColumnPair, ShapRequest
from .described_columns import DescribedColumn, describe_columns
from .explained_trees import ShapContext
from .known_labels import flagged_states, known_labels
from .model_input import CheckedInput
from .model_results import ModelResults
from .model_rows import is_sparse, mixed_rows
from .tree_attribution import ExplainedModel

MAX_SPARSE_FEATURES = 1000  # Of a wider sparse matrix, only the columns that the trees split on are features.


def _target_form(attribution: Attribution, *, has_background: bool) -> TargetForm:
    """Return the description of the model's outputs as a target. Its range is 0 to 1, or that of its values."""
    low, high = 0.0, 1.0
    if attribution.kind != "probability":
        low = float(min(attribution.totals.min(), attribution.base.min()))
        high = float(max(attribution.totals.max(), attribution.base.max()))
    return TargetForm(
        kind=attribution.kind,
        columns=[],
        names=[*attribution.output_names],
        low=low,
        high=high if high > low else low + 1,
        # The trees' own mean is no mean of any rows if they weigh them, or if it is turned into a probability.
        base_words="in the background" if has_background else "at the model's baseline",
    )


class ModelExplainer:
    """A fitted model that has been read for tree SHAP. The arguments are those of `TreeExplainer`.

    Args:
        width: The number of columns that the model takes.
    """

    def __init__(
        self,
        model: Model,
        width: int,
        hardware: Hardware,
        background: ModelInput | None = None,
        units: str | None = None,
        feature_names: Sequence[Hashable] | None = None,
    ) -> None:
        if units is not None and str(units).casefold() != "probability":
            raise OptionError(
                Option("units"), f" is {units!r}. Give 'probability', or leave it out for the model's own."
            )
        self.in_probabilities = units is not None
        self.model = model
        self.hardware = hardware
        self.feature_names = None if feature_names is None else list(feature_names)
        rows = None if background is None else CheckedInput.of(model, background, "background").X
        self.background_rows = 0 if rows is None else rows.shape[0]
        self._is_background_sparse = is_sparse(rows)
        sources = [frozenset([column]) for column in range(width)]
        self.explained_model = ExplainedModel(model, ShapContext(sources, rows, hardware))

    @cached_property
    def used_columns(self) -> list[int]:
        """The positions of the columns that some tree splits on."""
        return sorted(set().union(*(trees.used_columns() for trees in self.explained_model.estimators())))

    @cached_property
    def meeting_columns(self) -> set[ColumnPair]:
        """The pairs of columns that are on one path of some tree."""
        return set().union(*(trees.meeting_columns() for trees in self.explained_model.estimators()))

    def attribute(
        self, X: ModelInput, columns: Sequence[int], pairs: Sequence[ColumnPair] = (), *, in_probabilities: bool = False
    ) -> Attribution:
        """Return the values of some columns, followed by the interactions of some pairs."""
        with Runner(self.hardware) as runner:
            return self.explained_model.attribute(X, ShapRequest(runner, columns, pairs, in_probabilities))

    def explain(self, X: ModelInput, *, like: Explanation | None = None) -> Explanation:
        """Return the explanation of rows in memory, with the most important column first.

        Args:
            like: An explanation whose order of the features and whose range of the target to keep.
        """
        return self.explain_checked(CheckedInput.of(self.model, X, "X", self.feature_names), like)

    def explain_checked(self, checked: CheckedInput, like: Explanation | None = None) -> Explanation:
        """Return what `explain` does, for rows that have been checked."""
        X, names = checked.X, checked.names
        if self.background_rows and is_sparse(X) != self._is_background_sparse:
            raise ValueError(
                "Of X and the background, only one is a sparse matrix, and a model may tell an absent cell from 0. "
                "Give both in the form that the model was fitted on."
            )
        if like is not None:
            columns = [names.index(name) for name in like.feature_names]
        else:
            is_too_wide = is_sparse(X) and len(names) > MAX_SPARSE_FEATURES
            columns = (self.used_columns or [0]) if is_too_wide else [*range(len(names))]
        attribution = self.attribute(X, columns, in_probabilities=self.in_probabilities)
        values = attribution.values
        if like is None:
            order = np.argsort([-np.abs(by_target).sum() for by_target in values], kind="stable")
            columns = [columns[position] for position in order]
            values = values[order]
        rows = _ExplainedInput(self, checked, columns, [names[column] for column in columns])
        results = ModelResults(values, attribution.totals.T, self.hardware, rows, attribution.was_converted)
        explained = ExplainedRows(
            patterns=results,
            rows=CodedRows(None, rows.table.ids(None), winner=attribution.decisions),
            codebook=DeferredList(lambda: [column.coding for column in rows.described]),
            labels=DeferredList(lambda: [column.coding.labels for column in rows.described]),
            target=_target_form(attribution, has_background=self.background_rows > 0) if like is None else like.target,
            base_values=attribution.base,
            amounts=DeferredList(lambda: [column.amounts for column in rows.described]),
            fit_info=NO_FIT_INFO._replace(columns=names),
            input_rows=rows.input_rows(),
            names=rows.names,
        )
        return Explanation(explained)


@dataclass
class _ExplainedInput:
    """A copy of some explained rows. Their columns are described only when words or plots need that."""

    explainer: ModelExplainer
    checked: CheckedInput
    columns: list[int]  # each feature's position in X
    names: list[Hashable]

    @cached_property
    def table(self) -> Table:
        return self.checked.table(self.columns)

    @cached_property
    def described(self) -> list[DescribedColumn]:
        return describe_columns(self.table, self.names)

    def codes(self) -> np.ndarray:
        return np.stack([column.codes for column in self.described], axis=1)

    def _states(self) -> list[RowStates]:
        """Return the states of the used columns that have a row to flag, in the order of the columns."""
        names = self.checked.names
        text_columns = {column for column in self.columns if self.table.holds_text(names[column])}
        labels = known_labels(self.explainer.model, range(len(names)), text_columns)
        described = dict(zip(self.columns, self.described, strict=True))
        states = (
            flagged_states(self.table, described[column], labels.get(column)) for column in self.explainer.used_columns
        )
        return [column for column in states if column.states.host().any()]

    def input_rows(self) -> InputRows:
        """Return the rows as reason codes quote and flag them."""
        features = {name: name for name in self.names}
        return InputRows(self.table, features, self.names, DeferredList(self._states), None, [])

    def meeting_features(self) -> list[ColumnPair]:
        feature_of = {column: feature for feature, column in enumerate(self.columns)}
        pairs = ((feature_of[first], feature_of[second]) for first, second in self.explainer.meeting_columns)
        return sorted((min(pair), max(pair)) for pair in pairs)

    def solve(self, positions: np.ndarray | None, pairs: Sequence[ColumnPair] | None) -> Attribution:
        X = self.checked.X if positions is None else mixed_rows(self.checked.X, positions)
        if pairs is None:
            return self.explainer.attribute(X, self.columns)
        return self.explainer.attribute(X, [], [(self.columns[one], self.columns[other]) for one, other in pairs])
