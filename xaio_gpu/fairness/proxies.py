"""How well each other column predicts an attribute: Theil's U, which no spelling or order of values changes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from ..analyses.segments import as_table
from ..backends.arrays import to_host
from ..passes.columns import decide_column
from ..passes.scope import Columns, KeptRows
from ..prepare.features import Feature, Treatment, columns_of
from ..prepare.weights import Weighting
from ..sources.base import Source, add_up, ask
from .audit import Audit

BINS = 20  # of a column of amounts
_TYPES = {"attribute": object, "column": object, "strength": float}


def _cross(
    attributes: Sequence[Feature], columns: Sequence[Feature], weighting: Weighting | None, rows: KeptRows
) -> list[np.ndarray]:
    backend = rows.backend
    mass = rows.counts
    if weighting:
        weights = backend.convert(weighting.integers(rows.weights, backend), np.int64)
        mass = weights if mass is None else weights * mass
    coded = [rows.coded(one)._replace(size=one.coding.labels.size) for one in [*attributes, *columns]]
    return [
        to_host(backend.tally_together([attribute, column], mass)).reshape(attribute.size, column.size)
        for attribute in coded[: len(attributes)]
        for column in coded[len(attributes) :]
    ]


def _merge(parts: list[list[np.ndarray]]) -> list[np.ndarray]:
    return [add_up(list(tables)) for tables in zip(*parts, strict=True)]


def _entropy(mass: np.ndarray, evidence: float) -> float:
    """With Miller and Madow's correction, without which any column of many values would seem to predict."""
    shares = np.sort(mass[mass > 0]) / mass.sum()
    return float((shares.size - 1) / (2 * evidence) - (shares * np.log(shares)).sum())


def strength(mass: np.ndarray, evidence: float) -> float:
    """From [group, value]: the share of the attribute's entropy that knowing the value removes."""
    own = _entropy(mass.sum(axis=1), evidence)
    left = _entropy(mass, evidence) - _entropy(mass.sum(axis=0), evidence)
    return min(max(1 - left / own, 0.0), 1.0) if own > 0 else np.nan


def find_proxies(source: Source, audit: Audit) -> pd.DataFrame:
    """By attribute, the strongest first. Identifiers are passed over."""
    request = audit.request
    attributes = [feature.name for feature in audit.attributes]
    setting = replace(audit.setting, learns=False)
    others = [name for name in request.roles.features if name not in attributes]
    decided = source.answer_all([decide_column(name, Treatment(BINS), setting) for name in others])
    columns = [*audit.attributes, *(column for column in decided if isinstance(column, Feature))]
    reader = Columns(setting.scope, columns_of(columns))
    tables = iter(source.answer(ask(reader, partial(_cross, audit.attributes, columns, audit.weighting), _merge)))
    evidence = float(audit.evidence(audit.cells.sums.sum(axis=1)))
    lines: list[dict] = []
    for attribute in attributes:
        strengths = {column.name: strength(next(tables), evidence) for column in columns}
        del strengths[attribute]
        strongest_first = sorted(strengths, key=lambda name, strengths=strengths: -strengths[name])  # type: ignore[misc]
        lines += [{"attribute": attribute, "column": name, "strength": strengths[name]} for name in strongest_first]
    return as_table(lines, _TYPES)
