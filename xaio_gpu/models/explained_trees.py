"""Tree SHAP of one estimator, on the user's own columns, checked against the estimator's own scores."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..backends import Hardware, Runner
from ..common.errors import Option, OptionError
from ..shapley.tree_shap import TreeShap, used_inputs
from . import probability_units
from .aliases import Model, ModelInput
from .attribution import Attribution, ColumnPair, ShapRequest
from .booster_trees import LightGBMTrees, XGBoostTrees
from .catboost_trees import CatBoostTrees
from .column_tracing import SourceColumns, check_traced
from .inspection import is_from_package, is_sklearn
from .model_rows import row_range
from .refusals import mismatch_error, unsupported_error
from .shap_units import ScoreUnits, decisions_of, find_units
from .sklearn_trees import HistogramTrees, SklearnTrees
from .tree_model import TreeModel

PROBABILITY_ROUNDING = 1e-6  # of a probability in float32
TRIAL_ROWS = slice(0, 1000)  # on which a model's link is found


class ShapContext(NamedTuple):
    """What a part of a model is given as it is read."""

    sources: SourceColumns  # for each column that the part sees, the user's columns that it is made from
    background: ModelInput | None  # as the part sees it
    hardware: Hardware


def _read_trees(estimator: Model) -> TreeModel:
    if is_from_package(estimator, "xgboost"):
        return XGBoostTrees(estimator)
    if is_from_package(estimator, "lightgbm"):
        return LightGBMTrees(estimator)
    if is_from_package(estimator, "catboost"):
        return CatBoostTrees(estimator)
    return HistogramTrees(estimator) if is_sklearn(estimator, "BaseHistGradientBoosting") else SklearnTrees(estimator)


def _means(by_row: np.ndarray) -> np.ndarray:
    """Return the mean of each line, whatever the order of its elements."""
    return np.array([math.fsum(line) / line.size for line in by_row])


class ExplainedTrees:
    """One estimator's trees, read once.

    Inputs that are made from the same columns of the user's count as one *player*. A player's values are split evenly
    among its columns.
    """

    def __init__(self, estimator: Model, context: ShapContext) -> None:
        self._model = model = _read_trees(estimator)
        if not model.trees:
            raise unsupported_error(estimator, "has no trees. Fit it for one round or more")
        check_traced(context.sources, model.width)
        self._inputs = used_inputs(model.trees)
        numbers: dict[frozenset[int], int] = {}
        players = []
        for input_number in self._inputs.tolist():
            columns = frozenset().union(*(context.sources[seen] for seen in model.columns_of(input_number)))
            players.append(numbers.setdefault(columns, len(numbers)))
        self._columns_of = list(numbers)
        self._players_of: dict[int, list[int]] = {}
        for columns, player in numbers.items():
            for column in columns:
                self._players_of.setdefault(column, []).append(player)

        budget = context.hardware.host_budget
        self._solver = TreeShap(
            model.trees, model.constants, self._inputs, model.precision, np.array(players, int), budget
        )
        self._units: ScoreUnits | None = None
        self._base = self._solver.mean_scores
        self._tolerance = model.rounding * (self._solver.spread + np.abs(self._base)) + 1e-12
        self._background: np.ndarray | None = None
        if context.background is not None:
            model.check_background()
            background = model.prepared(context.background)
            with Runner(context.hardware) as runner:
                self._background_scores = self._checked_values(background, runner).totals
            self._background = model.read_inputs(background, self._inputs)
            self._base = _means(self._background_scores)

    def used_columns(self) -> set[int]:
        """Return the user's columns that some tree splits on."""
        return set(self._players_of)

    def meeting_columns(self) -> set[ColumnPair]:
        """Return the pairs of the user's columns that are on one path, each in ascending order."""
        meeting = zip(*np.nonzero(self._solver.meeting_pairs()), strict=True)
        crossed = (itertools.product(self._columns_of[one], self._columns_of[other]) for one, other in meeting)
        return {(first, second) for first, second in itertools.chain(*crossed) if first < second}

    def _solve(self, rows: ModelInput, runner: Runner, **options: np.ndarray) -> np.ndarray:
        def read(block: slice) -> np.ndarray:
            return self._model.read_inputs(row_range(rows, block), self._inputs)

        return self._solver.solve(read, rows.shape[0], runner, self._background, **options)

    def _checked_values(self, rows: ModelInput, runner: Runner) -> Attribution:
        """Return the players' values. The estimator scores the rows first, so that it can refuse any it cannot read."""
        scores = self._model.scores(rows)
        self._units = self._units or find_units(self._model, row_range(rows, TRIAL_ROWS), scores[TRIAL_ROWS])
        values = self._solve(rows, runner)
        attribution = Attribution(values, self._base, self._base[:, None] + values.sum(axis=0), self._tolerance)
        if not attribution.adds_up_to(scores):
            is_far_from_zero = np.abs(self._base).max() > 1000 * np.abs(values).max(initial=0)
            if isinstance(self._model, XGBoostTrees) and is_far_from_zero:
                cause = "adds small steps to a large number in float32, which rounds them away. Centre the target"
                raise unsupported_error(self._model.estimator, cause)
            raise mismatch_error(self._model.estimator)
        return attribution

    def _check_convertible(self) -> None:
        """Raise OptionError if log-odds would have to be converted against too large a background."""
        rows = 0 if self._background is None else self._background.shape[1]
        if rows > probability_units.MAX_BACKGROUND_ROWS and self._units and self._units.kind == "log-odds":
            raise OptionError(
                Option("background"),
                f" has {rows:,} rows, and the limit for probabilities is {probability_units.MAX_BACKGROUND_ROWS:,}, "
                "since each is solved by itself. Pass a sample of them.",
            )

    def _in_probabilities(
        self, rows: ModelInput, scored: Attribution, units: ScoreUnits, runner: Runner
    ) -> Attribution:
        if units.kind != "log-odds":
            name = type(self._model.estimator).__name__
            raise OptionError(Option("units"), f" is 'probability', but this {name} gives no log-odds. Leave it out.")
        link = units.link
        if self._background is None:
            starts = self._base[:, None]
            values = probability_units.rescaled(link, scored.values, starts)
        else:
            starts = self._background_scores
            values = np.empty_like(scored.values)
            for block in self._solver.row_blocks(rows.shape[0], 8 * len(values) * len(starts)):  # with the temporaries
                inputs = self._model.read_inputs(row_range(rows, block), self._inputs)
                values[:, :, block] = probability_units.against_each_row(
                    link, self._solver, inputs, self._background, starts, runner
                )
        base = _means(probability_units.probabilities(link, starts))
        totals = probability_units.probabilities(link, scored.totals)
        return Attribution(
            values, base, totals, link.scale * scored.tolerance + PROBABILITY_ROUNDING, was_converted=True
        )

    def _player_pairs(self, pair: ColumnPair) -> Iterator[tuple[int, int]]:
        first, second = (self._players_of.get(column, []) for column in pair)
        return ((one, other) for one in first for other in second if one != other and pair[0] != pair[1])

    def _fill_interactions(
        self, rows: ModelInput, pairs: Sequence[ColumnPair], runner: Runner, out: np.ndarray
    ) -> None:
        """Add the interactions of pairs of the user's columns to out[pair, score, row]."""
        pair_columns = np.full((len(self._columns_of),) * 2, -1, np.int32)
        numbers = itertools.count()
        for one, other in itertools.chain(*map(self._player_pairs, pairs)):
            if pair_columns[one, other] < 0:
                pair_columns[one, other] = pair_columns[other, one] = next(numbers)
        if not next(numbers):
            return
        interactions = self._solve(rows, runner, pair_columns=pair_columns)
        for sums, pair in zip(out, pairs, strict=True):
            for one, other in self._player_pairs(pair):
                sums += interactions[pair_columns[one, other]] / (
                    len(self._columns_of[one]) * len(self._columns_of[other])
                )

    def attribute(self, rows: ModelInput, request: ShapRequest) -> Attribution:
        """Return the requested quantities for rows as the estimator sees them."""
        if request.in_probabilities:
            self._check_convertible()
        rows = self._model.prepared(rows)
        by_player = self._checked_values(rows, request.runner)
        units = self._units
        assert units is not None
        kind, factor = units.kind, units.link.scale
        if request.in_probabilities and kind != "probability":
            by_player = self._in_probabilities(rows, by_player, units, request.runner)
            kind, factor = "probability", 1.0

        values = np.zeros((len(request.columns) + len(request.pairs), *by_player.totals.shape))
        for sums, column in zip(values, request.columns, strict=False):
            for player in self._players_of.get(column, []):
                sharers = len(self._columns_of[player])
                sums += by_player.values[player] / sharers if sharers > 1 else by_player.values[player]
        if request.pairs:
            self._fill_interactions(rows, request.pairs, request.runner, values[len(request.columns) :])

        decisions = decisions_of(self._model.outputs(rows)) if units.has_own_decisions else None
        attribution = by_player._replace(values=values, kind=kind, output_names=units.output_names, decisions=decisions)
        if len(units.output_names) == self._base.size:
            return attribution.mapped(range(self._base.size), factor)
        return attribution.mapped([0, 0], np.array([-factor, factor]), np.array([kind == "probability", 0]))
