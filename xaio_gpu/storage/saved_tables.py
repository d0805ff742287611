"""The part of a saved file that holds the tables of a `direct` or `smoothed` fit."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..encoding.codebook import Coding
from ..encoding.target_form import TargetForm
from ..engine.sample_figures import SavedFigures
from ..engine.table_engine import TableEngine
from ..kernels.packed_tables import TableAxis
from ..shapley.games import TableGame
from ..shapley.inputs import FineInput
from ..shapley.table_sum import TableSum
from ..shapley.target_units import TargetUnits
from ..surrogate.links import link_named
from .json_values import Arrays, Json


def _joined(parts: Iterable[np.ndarray | None], dtype: type) -> np.ndarray:
    """Return some arrays flattened and joined into one. Any that is None is skipped."""
    return np.concatenate([np.zeros(0, dtype), *(part.ravel() for part in parts if part is not None)], dtype=dtype)


def describe_tables(engine: TableEngine) -> tuple[Json, Arrays]:
    """Return an engine's keys of the description, and its arrays."""
    tables = engine.tables
    games = tables.games
    entry = {
        "link": tables.units.link.name,
        "range": [tables.units.low, tables.units.high],
        "spread": engine.mean_deviation,
        "families": engine.figures.families,
        "exact": engine.is_formula,
        "inputs": [
            [fine.feature, fine.cycle, 0 if fine.thresholds is None else fine.thresholds.size] for fine in tables.inputs
        ],
        "games": [
            {
                "axes": [[axis.input, axis.level_of.size, axis.size] for axis in game.axes],
                "owners": game.owners,
                "counted": game.rows is not None,
            }
            for game in games
        ],
    }
    arrays = {
        "base": tables.units.base,
        "link_base": tables.link_base,
        "offsets": tables.offsets,
        "thresholds": _joined((fine.thresholds for fine in tables.inputs), np.float64),
        "levels": _joined((axis.level_of for game in games for axis in game.axes), np.int32),
        "worths": _joined((game.worths for game in games), np.float64),
        "cohort_rows": _joined((game.rows for game in games), np.int64),
        "level_rows": _joined(engine.level_rows, np.int64),
        "level_mass": _joined(engine.level_weight_sum, np.int64),
        "pair_sizes": engine.figures.pair_importance,
        "family_shares": engine.figures.family_shares,
        "examples": engine.figures.typical_inputs,
    }
    return {"tables": entry}, arrays


class _ArrayCursor:
    """A reader that takes one piece after another from each of the joined arrays."""

    def __init__(self, arrays: Arrays) -> None:
        self._remaining = dict(arrays)

    def take(self, name: str, *shape: int) -> np.ndarray:
        piece, self._remaining[name] = np.split(self._remaining[name], [math.prod(shape)])
        return piece.reshape(shape)

    def game(self, entry: Json, targets: int) -> TableGame:
        axes = tuple(TableAxis(number, self.take("levels", codes), size) for number, codes, size in entry["axes"])
        shape = [axis.size + 1 for axis in axes]
        rows = self.take("cohort_rows", *shape) if entry["counted"] else None
        return TableGame(axes, tuple(entry["owners"]), self.take("worths", targets, *shape), rows)


def read_tables(
    description: Json, arrays: Arrays, codebook: list[Coding], target: TargetForm, **shared: Any
) -> TableEngine:
    """Return the engine that a file holds. `shared` has the other fields of every `FittedEngine`."""
    tables_entry = description["tables"]
    cursor = _ArrayCursor(arrays)
    link = link_named(tables_entry["link"], sums_to_one=target.needs_balancing)
    low, high = tables_entry["range"]
    tables = TableSum(
        width=len(codebook),
        inputs=[
            FineInput(feature, cycle, None if cycle else cursor.take("thresholds", size))
            for feature, cycle, size in tables_entry["inputs"]
        ],
        games=[cursor.game(entry, target.solved_classes) for entry in tables_entry["games"]],
        link_base=arrays["link_base"],
        units=TargetUnits(link, arrays["base"], low, high, target.needs_balancing),
        offsets=arrays["offsets"],
    )
    return TableEngine(
        **shared,
        codebook=codebook,
        target=target,
        tables=tables,
        level_rows=[cursor.take("level_rows", coding.labels.size) for coding in codebook],
        level_weight_sum=[cursor.take("level_mass", coding.labels.size) for coding in codebook],
        mean_deviation=tables_entry["spread"],
        figures=SavedFigures(
            arrays["pair_sizes"], arrays["examples"], tables_entry["families"], arrays["family_shares"]
        ),
        is_formula=tables_entry["exact"],
    )
