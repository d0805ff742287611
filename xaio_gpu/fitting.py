"""One fit, step by step: prepare, select, solve, sum up."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .backends import Backend
from .backends.arrays import Advance
from .engine import limits
from .engine.history import History
from .engine.patterns import find_patterns
from .engine.sampling import sample_rows
from .engine.selection import Ranking, histograms, rank_features
from .engine.solution import solve
from .engine.summary import summarise
from .prepare.codebook import Coding
from .prepare.columns import read_column
from .prepare.features import Feature, Identifier, encode
from .prepare.roles import Roles
from .prepare.table import Table
from .prepare.targets import Targets, read_targets
from .progress import progress
from .results import preparation
from .results.global_tables import GlobalTables
from .results.local_tables import LocalTables, RowIds


@dataclass(frozen=True)
class Settings:
    """The checked options of one fit."""

    engine: str
    number_of_features: int
    target_type: str
    sample_size: int | None
    display_size: int
    max_work: float

    def keeps_classless(self, roles: Roles) -> bool:
        """XAIoGraphs keeps rows with no class set, so a call in its form, which must give its numbers, does too."""
        return self.engine == "LIDE" and roles.listed


@dataclass(frozen=True)
class Fit:
    """All that one fit leaves behind."""

    settings: Settings
    backend: str
    preparation: list[preparation.Line]
    overall: GlobalTables
    history: History
    per_row: LocalTables | None  # None if it was loaded, or fitted on Dask
    reading: dict[str, Any] = field(default_factory=dict)  # how the command read its file, for `apply`
    partitioned: Any = None  # the Dask DataFrame that it was fitted on


def sort_out(results: Iterable[Feature | Identifier], roles: Roles) -> tuple[list[Feature], list[Identifier]]:
    """The candidates and the identifiers. Raises ValueError if the user named one of those, or all are."""
    features, identifiers = [], []
    for result in results:
        if isinstance(result, Feature):
            features.append(result)
        elif result.name in roles.named:
            raise ValueError(
                f"Column {result.name!r} only identifies rows, and would take credit for everything: {result.reason}. "
                "Remove it from the features, or say in `bins` how to treat it."
            )
        else:
            identifiers.append(result)
    if not features:
        names = [one.name for one in identifiers]
        raise ValueError(f"No feature is left: {names} only identify rows. Add a column that describes them.")
    return features, identifiers


def _encode(
    table: Table, roles: Roles, targets: Targets, backend: Backend, advance: Advance
) -> Iterator[Feature | Identifier]:
    def one(named: tuple[Any, Any]) -> Feature | Identifier:
        column = read_column(*named, backend)
        column = column if targets.kept is None else column.only(targets.kept)
        return encode(named[0], column, roles.features[named[0]], backend)

    # The columns are taken here, since a frame is not safe to index from several threads.
    for result in backend.map(one, [(name, table[name]) for name in roles.features]):
        advance(0.8 / len(roles.features))
        yield result


def select(features: list[Feature], ranking: Ranking, roles: Roles, number: int) -> list[int]:
    """The places of the best features and the forced ones, best first."""
    varying = ranking.order[: ranking.varying]
    if not varying:
        names = [feature.name for feature in features]
        raise ValueError(f"Every feature is constant, or has only rare values: {names}. Add one whose values repeat.")
    forced = [place for place in ranking.order if features[place].name in roles.forced]
    for place in set(forced) - set(varying):
        raise ValueError(
            f"Column {features[place].name!r} is constant, or has only rare values, so it cannot explain anything. "
            "Remove it from always_include."
        )
    chosen = forced + [place for place in varying if place not in forced][: number - len(forced)]
    return [place for place in varying if place in chosen]


def fit(table: Table, roles: Roles, settings: Settings, backend: Backend, verbose: bool) -> Fit:
    """Explain the table."""
    with progress("Selecting", verbose) as advance:
        targets = read_targets(table, roles.targets, settings.target_type, settings.keeps_classless(roles), backend)
        features, identifiers = sort_out(_encode(table, roles, targets, backend, advance), roles)
        counts = histograms([feature.codes for feature in features], targets.strata, backend)
        ranking = rank_features(counts)
    best = select(features, ranking, roles, settings.number_of_features)
    lines = [preparation.feature_line(f, counts[j].sum(axis=0), j in best) for j, f in enumerate(features)]
    candidates = [feature.name for feature in features]
    features = [features[place].keep(counts[place].sum(axis=0) > 0, backend) for place in best]
    codes = [feature.codes for feature in features]
    limits.check_work(codes, len(targets.solved), settings.max_work, backend)

    ids, rows = RowIds(table.ids(roles.id), targets.kept), None
    with progress("Explaining", verbose) as advance:
        solution = solve(find_patterns(features, backend), targets, settings.engine, backend, advance)
        fitted = solution.index.values.size
        if settings.sample_size is not None and settings.sample_size < fitted:
            rows = sample_rows(settings.sample_size, np.arange(fitted), solution, targets, ids.index)
        summary = summarise(solution, targets, rows, backend)

    labels = [feature.labels for feature in features]
    overall = GlobalTables(candidates, best, labels, targets.form.names, targets.strata_names, ranking, summary)
    lines = preparation.all_lines(table.names, roles, targets.form, targets.detail, identifiers, lines)
    codebook = [Coding.of(feature) for feature in features]
    history = History(codebook, solution.patterns.places, targets.form, roles.id, solution.game, solution.values)
    per_row = LocalTables(solution, targets, ids, rows, overall, history)
    return Fit(settings, backend.name, lines, overall, history, per_row)
