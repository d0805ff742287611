"""A fit of a Dask DataFrame. Workers reduce partitions to profiles, histograms and patterns, all of which add up."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask
import numpy as np
import pandas as pd

from .. import backends
from ..applying import read_target
from ..backends import Backend
from ..backends.arrays import Array, Codes, code_type, to_host
from ..backends.game import Game
from ..engine import limits, summary
from ..engine.history import History
from ..engine.patterns import find_patterns
from ..engine.selection import histograms, rank_features
from ..engine.solution import Solution, set_game
from ..engine.sums import FixedPoint, ordinary_range
from ..fitting import Fit, Settings, select, sort_out
from ..prepare import bins, targets
from ..prepare.codebook import Coding
from ..prepare.features import DEFAULT_BINS, Feature
from ..prepare.roles import Roles
from ..prepare.table import EMPTY, MAX_ROWS, Table, library
from ..prepare.targets import TargetForm, Targets
from ..progress import progress
from ..results import preparation
from ..results.global_tables import GlobalTables
from . import profiles, quantiles
from .deciding import decide_all
from .passes import Part, Passes, Reading, merged, naming_files, shared
from .profiles import Profile, View
from .quantiles import Sketch, add_all

SPREAD_FROM = 2e8  # worths; a smaller solve takes less time than sending it out
_STRATA, _RANGE = object(), object()  # keys of questions, which no column's name can equal
DECIDED = 5  # A wide solve is cut into 2^5 ranges of coalitions.


@dataclass(frozen=True)
class _Survey:
    """The first pass."""

    rows: int
    fitted: int
    classless: int
    backends: frozenset[str]
    telling: pd.DataFrame | None  # a few targets that `read_targets` takes for what it would take them all
    columns: list[Profile]


def _telling(frame: pd.DataFrame) -> pd.DataFrame:
    """Enough distinct targets to hold every class, and those that are extreme in each way that the form depends on."""
    frame = frame.drop_duplicates(ignore_index=True)
    values = np.stack(
        [pd.to_numeric(frame[name].astype(object), errors="coerce").to_numpy(float) for name in frame], axis=1
    )
    finite = np.nan_to_num(values, posinf=1e305, neginf=-1e305)
    won = finite.argmax(axis=1) if values.shape[1] > 1 else finite[:, 0] >= 0.5
    signs = [
        *finite.T,
        *-finite.T,
        *(finite % 1).T,
        *np.isnan(values).T,
        np.abs(finite.sum(axis=1) - 1),
        *(won == c for c in np.unique(won)),
    ]
    return frame.iloc[
        sorted({*range(min(len(frame), 4 * targets.MAX_CLASSES)), *(int(sign.argmax()) for sign in signs)})
    ]


def _survey(part: Part, target_names: list[Hashable], names: list[Hashable]) -> _Survey:
    if not part.rows:
        return _Survey(part.table.rows, 0, 0, frozenset(), None, [Profile()] * len(names))
    columns = (part.table[name] for name in target_names)
    frame = pd.concat(
        [c.to_pandas() if library(c) == "cudf" else c for c in columns], axis=1, keys=range(len(target_names))
    )
    found = [profiles.profile(part, View(name)) for name in names]
    return _Survey(
        part.table.rows, part.rows, part.classless, frozenset([part.backend.name]), _telling(part.only(frame)), found
    )


def _add_surveys(names: list[Hashable], parts: list[_Survey]) -> _Survey:
    frames = [part.telling for part in parts if part.telling is not None]
    return _Survey(
        rows=sum(part.rows for part in parts),
        fitted=sum(part.fitted for part in parts),
        classless=sum(part.classless for part in parts),
        backends=frozenset().union(*(part.backends for part in parts)),
        telling=_telling(pd.concat(frames)) if frames else None,
        columns=[profiles.combine(name, [part.columns[j] for part in parts]) for j, name in enumerate(names)],
    )


def _targets(part: Part, form: TargetForm) -> tuple[list[np.ndarray], np.ndarray]:
    columns, winner = read_target(part.table, form, part.backend)
    assert columns is not None
    assert winner is not None
    return [part.only(column) for column in columns], np.maximum(part.only(winner), 0)


def _target_values(form: TargetForm, target: int, part: Part) -> np.ndarray:
    return _targets(part, form)[0][target].astype(np.float64)


def _codes(part: Part, codebook: Sequence[Coding]) -> list[Codes]:
    return [
        coding.apply(part.column(coding.name), part.backend)[0]._replace(size=coding.labels.size) for coding in codebook
    ]


def _histograms(part: Part, codebook: list[Coding], form: TargetForm, binned: tuple[int, np.ndarray] | None) -> Any:
    if not part.rows:
        return None
    backend, (columns, winner) = part.backend, _targets(part, form)
    strata = Codes(backend.put(winner), len(form.names))
    if binned:
        strata = backend.digitize(backend.put(columns[binned[0]].astype(np.float64)), backend.put(binned[1]))
    return histograms(_codes(part, codebook), strata, backend)


def _distinct_rows(columns: Sequence[Codes], backend: Backend) -> tuple[Codes, np.ndarray]:
    """Each row's pattern, and the patterns' codes [feature, pattern]."""
    index, examples = backend.number(backend.pack(columns))
    codes = [to_host(column.values[examples]).astype(np.int64) - column.offset for column in columns]
    return index, np.array(codes, code_type(max(column.size for column in columns)))


def _solved(part: Part, fixed: FixedPoint) -> list[Array]:
    columns = _targets(part, fixed.form)[0][: 1 if fixed.form.mirrored else None]
    return [part.backend.put(column.astype(np.int8 if fixed.binary else np.float64, copy=False)) for column in columns]


def _patterns(part: Part, codebook: list[Coding], fixed: FixedPoint) -> tuple[np.ndarray, np.ndarray] | None:
    """The codes, and [count and each sum, pattern]."""
    if not part.rows:
        return None
    index, codes = _distinct_rows(_codes(part, codebook), part.backend)
    sums = to_host(fixed.add_up(index, _solved(part, fixed), part.backend))
    return codes, np.vstack([to_host(part.backend.tally(index)), *sums])


def _add_patterns(levels: list[int], parts: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    backend, (codes, sums) = backends.NumpyBackend(0), (np.hstack(side) for side in zip(*parts, strict=True))
    index, codes = _distinct_rows([*map(Codes, codes, levels)], backend)
    return codes, np.array([backend.tally(index, line) for line in sums])


def _sum_range(game: Game, taken: int, hardware: dict[str, Any]) -> list[np.ndarray]:
    with backends.open_backend(**hardware) as backend:
        part = replace(game.moved(backend.put), decided=DECIDED, taken=taken << game.width - DECIDED)
        return [to_host(backend.sum_coalitions(part, float))[:, :, : game.width]]


def _solve(game: Game, hardware: dict[str, Any], backend: Backend) -> np.ndarray:
    if game.width <= DECIDED or limits.work(game.levels, game.count.size, len(game.base)) < SPREAD_FROM:
        return backend.solve(game, float)
    node = shared(game)
    (sums,) = merged([dask.delayed(_sum_range)(node, taken, hardware) for taken in range(2**DECIDED)], add_all)
    return np.array([game.shapley(target, part, game.own[target]) for target, part in enumerate(sums)])


def _importance(part: Part, history: History, solution: Solution, fixed: FixedPoint) -> list[np.ndarray] | None:
    """LIDE shares out each row's own residual, so with a target that is not 0/1 it needs the rows once more."""
    if not part.rows:
        return None
    index, codes = _distinct_rows(_codes(part, history.codebook), part.backend)
    rows, host = history.locate(codes.T)[to_host(index.values)], backends.NumpyBackend(0)
    entries = (
        summary.row_entries(solution, t, rows, fixed.form.scaled(to_host(y)), host)
        for t, y in enumerate(_solved(part, fixed))
    )
    return [summary.add_up(solution, target, one, fixed.rows, host) for target, one in enumerate(entries)]


def _target_points(part: Part, readers: list[quantiles.Reader]) -> list[np.ndarray] | None:
    return (
        [quantiles.thinned(read(part), min(quantiles.POINTS, 2 + part.rows // 16)) for read in readers]
        if part.rows
        else None
    )


def _target_questions(passes: Passes, told: Targets, rows: int, smoothed: bool) -> dict[Any, Any]:
    """The quantiles that the target needs: its bins for selection, and its ordinary ranges for the prior."""
    asked: dict[Any, Any] = {}
    if told.strata is not told.winner:
        varying = next(t for t, column in enumerate(told.columns) if column.min() < column.max())
        asked[_STRATA, varying] = lambda sketch: bins.quantile_edges(sketch, DEFAULT_BINS, "number")
    for target, column in enumerate(told.solved if smoothed and not told.binary else []):
        asked[_RANGE, target] = partial(ordinary_range, least=float(column.min()), most=float(column.max()))
    readers: list[quantiles.Reader] = [partial(_target_values, told.form, target) for _, target in asked]
    points = passes.run([], _target_points, quantiles.thin_all, readers) if asked else []
    return {
        key: (Sketch(read, rows, some, int), asked[key]) for key, read, some in zip(asked, readers, points, strict=True)
    }


def fit_partitioned(df: Any, roles: Roles, settings: Settings, hardware: dict[str, Any], verbose: bool) -> Fit:
    """Explain the frame, on the current Client or else on Dask's local scheduler."""
    passes = Passes(df, Reading(roles.targets, settings.keeps_classless(roles), hardware))
    here = "numpy" if hardware["name"] == "numpy" else "cpu"
    with naming_files(df), backends.open_backend(here) as backend, progress("Fitting", verbose) as advance:
        names = list(roles.features)
        survey = passes.run(names, _survey, partial(_add_surveys, names), roles.targets, names)
        if survey.telling is None or survey.fitted > MAX_ROWS:
            too_many = f"The table has {survey.fitted:,} rows, and the limit is {MAX_ROWS:,}. Fit on a sample."
            raise ValueError(
                too_many if survey.fitted else f"No row has a target in {roles.targets}." if survey.rows else EMPTY
            )
        few = Table({name: survey.telling[j] for j, name in enumerate(roles.targets)})
        told = targets.read_targets(few, roles.targets, settings.target_type, passes.reading.keep_classless, backend)
        form, rows = told.form, survey.fitted
        detail = told.detail.removesuffix(
            targets.classless_note(int(np.sum(~np.any(told.columns, axis=0))) if len(roles.targets) > 1 else 0)
        )
        detail += targets.classless_note(survey.classless) + targets.left_out_note(survey.rows, rows)
        advance(0.25)

        fates, questions = decide_all(passes, dict(zip(names, survey.columns, strict=True)), roles.features, rows)
        answers = quantiles.answer(
            passes, list(questions), questions | _target_questions(passes, told, rows, settings.engine == "smoothed")
        )
        features, identifiers = sort_out((answers.get(name, fate) for name, fate in fates.items()), roles)
        ranges = [answers[key] for target in range(len(form.names)) if (key := (_RANGE, target)) in answers]
        fixed, binned, strata_names = FixedPoint(form, rows, told.binary, ranges or None), None, form.names
        for target in (t for t in range(len(form.names)) if (_STRATA, t) in answers):
            edges = answers[_STRATA, target]
            binned = target, bins.thresholds(edges, np.float64)
            strata_names = [f"{form.names[target]} {label}" for label in (*bins.labels(edges, "number"), None)]

        candidates = [feature.name for feature in features]
        counts = passes.run(
            candidates, _histograms, add_all, [Coding.of(feature) for feature in features], form, binned
        )
        ranking = rank_features(counts)
        best = select(features, ranking, roles, settings.number_of_features)
        lines = [preparation.feature_line(f, counts[j].sum(axis=0), j in best) for j, f in enumerate(features)]
        chosen: list[Feature] = [replace(features[j], labels=features[j].labels[counts[j].any(axis=0)]) for j in best]
        codebook, levels = [Coding.of(feature) for feature in chosen], [feature.labels.size for feature in chosen]
        advance(0.25)

        used = [feature.name for feature in chosen]
        codes, sums = passes.run(used, _patterns, partial(_add_patterns, levels), codebook, fixed)
        columns = [*map(Codes, codes, levels)]
        limits.check_work(columns, len(told.solved), settings.max_work, backend)
        patterns = find_patterns([replace(f, codes=c) for f, c in zip(chosen, columns, strict=True)], backend)
        count, *totals = (backend.tally(patterns.index, line) for line in sums)
        patterns = replace(patterns, count=count)
        advance(0.25)

        game = set_game(
            patterns, np.reshape(totals, (-1, len(told.solved), count.size)), fixed, settings.engine, backend
        )
        solution = Solution(patterns, game, _solve(game, hardware, backend))
        history = History(codebook, patterns.places, form, roles.id, game, solution.values)
        if solution.shares_residual and not fixed.binary:
            added = passes.run(used, _importance, add_all, history, solution, fixed)
        else:
            entries = (summary.pattern_entries(solution, t, count, ones, backend) for t, ones in enumerate(game.total))
            added = [summary.add_up(solution, target, one, rows, backend) for target, one in enumerate(entries)]
        summed = summary.summary_of(solution, form, np.array(added), count, backend)

    overall = GlobalTables(candidates, best, [f.labels for f in chosen], form.names, strata_names, ranking, summed)
    lines = preparation.all_lines(list(df.columns), roles, form, detail, identifiers, lines)
    return Fit(settings, " and ".join(sorted(survey.backends)), lines, overall, history, None, partitioned=df)
