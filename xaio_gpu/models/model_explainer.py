"""The explaining of rows by one model: from its attribution to an `Explanation`."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..backends import Hardware, Runner
from ..common.deferred import DeferredList
from ..common.forking import cached_property
from ..common.options import check_choice
from ..counting.coded_rows import CodedRows
from ..encoding.codebook import Coding
from ..encoding.target_form import TargetForm
from ..engine.fitted_engine import NO_FIT_INFO
from ..explanation.explanation import Explanation
from ..results.explained import ExplainedRows
from ..results.input_rows import InputRows, RowStates
from ..tables.table import Table
from .aliases import Model, ModelInput
from .attribution import Attribution, ColumnPair, ShapRequest
from .column_tracing import final_estimator
from .described_columns import DescribedColumn, describe_columns, missing_states, reference_codings, states_against
from .explained_trees import ShapContext
from .inspection import checked_names
from .model_results import ModelResults
from .model_rows import is_sparse, mixed_rows, numbers_of, own_copy
from .refusals import check_fitted
from .tree_attribution import ExplainedModel

MAX_SPARSE_FEATURES = 1000  # Of a wider sparse matrix, only the columns that the trees split on are features.


def _table_of(X: ModelInput, columns: Sequence[int]) -> Table:
    """Return the rows as a table. Of a sparse matrix it has only these columns, under their positions."""
    if not is_sparse(X):
        return Table(X)
    return Table(dict(zip(columns, numbers_of(X, np.array(columns), np.float64), strict=True)))


def _target_form(attribution: Attribution, *, has_background: bool) -> TargetForm:
    """Return the description of the model's outputs as a target. Its range is 0 to 1, or that of its values."""
    low, high = 0.0, 1.0
    if attribution.kind != "probability":
        low = float(min(attribution.totals.min(), attribution.base.min()))
        high = float(max(attribution.totals.max(), attribution.base.max()))
    form = TargetForm(attribution.kind, [], [*attribution.output_names], low=low, high=high if high > low else low + 1)
    if has_background:
        return replace(form, base_words="in the background")
    # The probability of the mean log-odds is not the mean probability.
    return replace(form, base_words="for a typical row") if attribution.was_converted else form


class ModelExplainer:
    """A model that has been read for tree SHAP. The arguments are those of `TreeExplainer`.

    Args:
        width: The number of columns that the model takes.
    """

    def __init__(
        self, model: Model, width: int, background: ModelInput | None, units: str | None, hardware: Hardware
    ) -> None:
        check_fitted(final_estimator(model))
        self.in_probabilities = units is not None and bool(check_choice("units", units, ("probability",)))
        self.model = model
        self.hardware = hardware
        self.background = None
        if background is not None:
            checked_names(model, background, "background")
            self.background = own_copy(background)
        sources = [frozenset([column]) for column in range(width)]
        self.explained_model = ExplainedModel(model, ShapContext(sources, self.background, hardware))
        self._background_codings: dict[int, Coding] = {}

    @cached_property
    def used_columns(self) -> list[int]:
        """The positions of the columns that some tree splits on."""
        return sorted(set().union(*(trees.used_columns() for trees in self.explained_model.estimators())))

    @cached_property
    def meeting_columns(self) -> set[ColumnPair]:
        """The pairs of columns that are on one path of some tree."""
        return set().union(*(trees.meeting_columns() for trees in self.explained_model.estimators()))

    def background_codings(self, columns: Sequence[int]) -> list[Coding]:
        """Return the codings of some of the background's columns."""
        known = self._background_codings
        if new := [column for column in columns if column not in known]:
            table = _table_of(self.background, new)
            names = new if is_sparse(self.background) else [table.names[column] for column in new]
            known.update(zip(new, reference_codings(table, names), strict=True))
        return [known[column] for column in columns]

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
        names = checked_names(self.model, X)
        X = own_copy(X)
        if like:
            columns = [names.index(name) for name in like.feature_names]
        else:
            is_too_wide = is_sparse(X) and len(names) > MAX_SPARSE_FEATURES
            columns = (self.used_columns or [0]) if is_too_wide else [*range(len(names))]
        attribution = self.attribute(X, columns, in_probabilities=self.in_probabilities)
        values = attribution.values
        if not like:
            order = np.argsort([-np.abs(by_target).sum() for by_target in values], kind="stable")
            columns = [columns[position] for position in order]
            values = values[order]
        rows = _ExplainedInput(self, X, columns, [names[column] for column in columns])
        results = ModelResults(values, attribution.totals.T, self.hardware, rows.codes, rows, attribution.was_converted)
        explained = ExplainedRows(
            patterns=results,
            rows=CodedRows(None, rows.table.ids(None), winner=attribution.decisions),
            codebook=DeferredList(lambda: [column.coding for column in rows.described]),
            labels=DeferredList(lambda: [column.coding.labels for column in rows.described]),
            target=like.target if like else _target_form(attribution, has_background=self.background is not None),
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
    X: ModelInput
    columns: list[int]  # each feature's position in X
    names: list[Hashable]

    @cached_property
    def table(self) -> Table:
        return _table_of(self.X, self.columns)

    @cached_property
    def described(self) -> list[DescribedColumn]:
        return describe_columns(self.table, self.names)

    def codes(self) -> np.ndarray:
        """Return each value's level, as [row, feature]."""
        return np.stack([column.codes for column in self.described], axis=1)

    def _states(self) -> list[RowStates]:
        """Return the states of the used columns: against the background, or else only what is missing."""
        explainer = self.explainer
        used = set(explainer.used_columns)
        features = [feature for feature, column in enumerate(self.columns) if column in used]
        if explainer.background is None:
            states = [missing_states(self.described[feature]) for feature in features]
        else:
            codings = explainer.background_codings([self.columns[feature] for feature in features])
            names = [self.names[feature] for feature in features]
            states = [states_against(self.table, *named) for named in zip(names, codings, strict=True)]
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
        X = self.X if positions is None else mixed_rows(self.X, positions)
        if pairs is None:
            return self.explainer.attribute(X, self.columns)
        return self.explainer.attribute(X, [], [(self.columns[one], self.columns[other]) for one, other in pairs])
