"""One fit, step by step: prepare, select, solve, sum up."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from .backends import Backend, Runner
from .backends.arrays import Advance
from .engine import limits
from .engine.history import History
from .engine.patterns import Patterns, find_patterns
from .engine.sampling import sample_rows
from .engine.selection import Ranking, histograms, rank_features
from .engine.solution import Solution, set_game
from .engine.summary import summarise
from .engine.sums import FixedPoint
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

    @property
    def loaded(self) -> bool:
        """Whether it came from a saved file."""
        return self.per_row is None and self.partitioned is None


@dataclass(frozen=True)
class Counted:
    """What the passes over the rows leave, in main memory."""

    targets: Targets
    candidates: list[Hashable]
    ranking: Ranking
    selected: list[int]  # places among the candidates, best first
    codebook: list[Coding]
    preparation: list[preparation.Line]
    patterns: Patterns
    fixed: FixedPoint
    sums: np.ndarray  # as `FixedPoint.add_up` gives them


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
        column = column if targets.kept is None else column.only(targets.kept, backend)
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


def _count(table: Table, roles: Roles, settings: Settings, advance: Advance, backend: Backend) -> Counted:
    """Every pass over the rows: code the columns, select features, and add up the target by pattern."""
    table = table.for_backend(backend)
    targets = read_targets(table, roles.targets, settings.target_type, settings.keeps_classless(roles), backend)
    features, identifiers = sort_out(_encode(table, roles, targets, backend, advance), roles)
    counts = histograms([feature.codes for feature in features], targets.strata, backend)
    ranking = rank_features(counts)
    best = select(features, ranking, roles, settings.number_of_features)
    lines = [preparation.feature_line(f, counts[j].sum(axis=0), j in best) for j, f in enumerate(features)]
    candidates = [feature.name for feature in features]

    features = [features[place].keep(counts[place].sum(axis=0) > 0, backend) for place in best]
    limits.check_work([feature.codes for feature in features], len(targets.solved), settings.max_work, backend)
    patterns = find_patterns(features, backend)
    fixed = FixedPoint.of(targets, settings.engine, backend)
    return Counted(
        targets=targets.on_host(),
        candidates=candidates,
        ranking=ranking,
        selected=best,
        codebook=[Coding.of(feature) for feature in features],
        preparation=preparation.all_lines(table.names, roles, targets.form, targets.detail, identifiers, lines),
        patterns=patterns.on_host(),
        fixed=fixed,
        sums=fixed.add_up(patterns.index, targets.solved, backend),
    )


def fit(table: Table, roles: Roles, settings: Settings, runner: Runner, verbose: bool) -> Fit:
    """Explain the table."""
    on_device = table.has_on_device([*roles.features, *roles.targets])
    with progress("Selecting", verbose) as advance:
        counted = runner.run(partial(_count, table, roles, settings, advance), gpu_pays=on_device)
    targets = counted.targets
    patterns = counted.patterns
    ids = RowIds(table.ids(roles.id), targets.kept)

    with progress("Explaining", verbose) as advance:
        game = set_game(patterns, counted.sums, counted.fixed, settings.engine, runner.host)
        values = runner.solve(game, advance, gpu_pays=on_device or limits.gpu_pays(game))
        solution = Solution(patterns, game, values)
        rows = None
        if settings.sample_size is not None and settings.sample_size < targets.rows:
            rows = sample_rows(settings.sample_size, np.arange(targets.rows), solution, targets, ids.index)
        summary = summarise(solution, targets, rows, runner.host)

    labels = [coding.labels for coding in counted.codebook]
    overall = GlobalTables(
        counted.candidates, counted.selected, labels, targets.form.names, targets.strata_names, counted.ranking, summary
    )
    history = History(counted.codebook, patterns.places, targets.form, roles.id, game, values)
    per_row = LocalTables(solution, targets, ids, rows, overall, history)
    return Fit(settings, runner.used, counted.preparation, overall, history, per_row)
