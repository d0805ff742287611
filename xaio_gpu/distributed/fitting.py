"""A fit of a Dask DataFrame. Workers reduce partitions to profiles, histograms and patterns, all of which add up."""

from dataclasses import replace
from functools import partial
from typing import Any

import dask
import numpy as np

from ..backends import Backend, Hardware, Runner
from ..backends.arrays import Codes
from ..backends.game import Game
from ..engine import limits, summary
from ..engine.history import History
from ..engine.patterns import find_patterns
from ..engine.selection import rank_features
from ..engine.solution import Solution, set_game
from ..engine.sums import FixedPoint, ordinary_range
from ..fitting import Fit, Settings, select, sort_out
from ..prepare import bins, targets
from ..prepare.codebook import Coding
from ..prepare.features import DEFAULT_BINS, Feature
from ..prepare.roles import Roles
from ..prepare.table import EMPTY, MAX_ROWS, Table
from ..prepare.targets import Targets
from ..progress import progress
from ..results import preparation
from ..results.global_tables import GlobalTables
from . import quantiles, tasks
from .deciding import decide_all
from .passes import Passes, Reading, naming_files
from .quantiles import Sketch, add_all
from .survey import add_surveys, survey_part
from .workers import Outcome, Workers, on_worker, shared

SPREAD_FROM = 2e8  # worths; a smaller solve takes less time than sending it out
_STRATA, _RANGE = object(), object()  # keys of questions, which no column's name can equal
DECIDED = 5  # A wide solve is cut into 2^5 ranges of coalitions.


def _sum_range(game: Game, taken: int, hardware: Hardware, gpu_pays: bool) -> Outcome:
    part = replace(game, decided=DECIDED, taken=taken << game.width - DECIDED)

    def step(backend: Backend) -> list[np.ndarray]:
        return [backend.sum_coalitions(part, float)[:, :, : game.width]]

    return on_worker(hardware, step, gpu_pays)


def _solve(game: Game, workers: Workers, host: Backend) -> np.ndarray:
    if game.width <= DECIDED or limits.work(game.levels, game.count.size, len(game.base)) < SPREAD_FROM:
        return host.shapley(game, host.sum_coalitions(game, float))
    gpu_pays = "cuda" in workers.backends or limits.gpu_pays(game)
    game_node = shared(game)
    hardware_node = shared(workers.hardware)
    tasks = [dask.delayed(_sum_range)(game_node, taken, hardware_node, gpu_pays) for taken in range(2**DECIDED)]
    (sums,) = workers.merged(tasks, add_all)
    return host.shapley(game, sums)


def _target_questions(passes: Passes, told: Targets, rows: int, smoothed: bool) -> dict[Any, Any]:
    """The quantiles that the target needs: its bins for selection, and its ordinary ranges for the prior."""
    asked: dict[Any, Any] = {}
    if told.strata is not told.winner:
        varying = next(t for t, column in enumerate(told.columns) if column.min() < column.max())
        asked[_STRATA, varying] = lambda sketch: bins.quantile_edges(sketch, DEFAULT_BINS, "number")
    for target, column in enumerate(told.solved if smoothed and not told.binary else []):
        asked[_RANGE, target] = partial(ordinary_range, least=float(column.min()), most=float(column.max()))
    readers: list[quantiles.Reader] = [partial(tasks.target_values, told.form, target) for _, target in asked]
    points = passes.run([], tasks.target_points, quantiles.thin_all, readers) if asked else []
    return {
        key: (Sketch(read, rows, some, int), asked[key]) for key, read, some in zip(asked, readers, points, strict=True)
    }


def fit_partitioned(df: Any, roles: Roles, settings: Settings, hardware: Hardware, verbose: bool) -> Fit:
    """Explain the frame, on the current Client or else on Dask's local scheduler."""
    workers = Workers(hardware)
    passes = Passes(df, Reading(roles.targets, settings.keeps_classless(roles)), workers)
    with naming_files(df), Runner(Hardware(hardware.backend)) as client, progress("Fitting", verbose) as advance:
        backend = client.host
        names = list(roles.features)
        survey = passes.run(names, survey_part, partial(add_surveys, names), roles.targets, names)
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
            candidates, tasks.count_values, add_all, [Coding.of(feature) for feature in features], form, binned
        )
        ranking = rank_features(counts)
        best = select(features, ranking, roles, settings.number_of_features)
        lines = [preparation.feature_line(f, counts[j].sum(axis=0), j in best) for j, f in enumerate(features)]
        chosen: list[Feature] = [replace(features[j], labels=features[j].labels[counts[j].any(axis=0)]) for j in best]
        codebook, levels = [Coding.of(feature) for feature in chosen], [feature.labels.size for feature in chosen]
        advance(0.25)

        used = [feature.name for feature in chosen]
        codes, sums = passes.run(used, tasks.count_patterns, partial(tasks.add_patterns, levels), codebook, fixed)
        columns = [*map(Codes, codes, levels)]
        limits.check_work(columns, len(told.solved), settings.max_work, backend)
        patterns = find_patterns([replace(f, codes=c) for f, c in zip(chosen, columns, strict=True)], backend)
        count, *totals = (backend.tally(patterns.index, line) for line in sums)
        patterns = replace(patterns, count=count)
        advance(0.25)

        game = set_game(
            patterns, np.reshape(totals, (-1, len(told.solved), count.size)), fixed, settings.engine, backend
        )
        solution = Solution(patterns, game, _solve(game, workers, backend))
        history = History(codebook, patterns.places, form, roles.id, game, solution.values)
        if solution.shares_residual and not fixed.binary:
            added = passes.run(used, tasks.sum_importance, add_all, history, solution, fixed)
        else:
            entries = (summary.pattern_entries(solution, t, count, ones) for t, ones in enumerate(game.total))
            added = [summary.add_up(solution, target, one, rows, backend) for target, one in enumerate(entries)]
        summed = summary.summary_of(solution, form, np.array(added), count, backend)

    overall = GlobalTables(candidates, best, [f.labels for f in chosen], form.names, strata_names, ranking, summed)
    lines = preparation.all_lines(list(df.columns), roles, form, detail, identifiers, lines)
    return Fit(settings, " and ".join(sorted(workers.backends)), lines, overall, history, None, partitioned=df)
