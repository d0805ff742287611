"""The sequence of a fit, which is the same for a table in memory, on a GPU, in batches or on Dask."""

from dataclasses import replace

from .backends import Runner
from .common.progress import progress_bar
from .encoding.roles import Roles
from .engine.engine_fit import EngineInputs
from .engine.pattern_fit import fit_pattern_engine
from .engine.settings import ExplainerOptions, FitSettings
from .engine.table_fit import fit_table_engine
from .profiling.opening import open_source
from .profiling.target_profile import profile_target
from .results.fit_result import Fit, FittedRows
from .results.global_tables import GlobalTables
from .selection.feature_selection import choose_features
from .surrogate.links import check_link
from .tables.frames import AnyTable
from .tables.source import Source
from .tables.table import Table


def fit_table(df: AnyTable, table: Table, roles: Roles, settings: FitSettings, options: ExplainerOptions) -> Fit:
    """Encode a table's columns, choose the features, and solve their games.

    Args:
        df: The data, in memory, on a GPU, in batches or on Dask.
        table: The same data as a Table. For batches or Dask, it has the columns and no rows.
        roles: Which columns are the target, the candidate features, the ids, the counts and the weights.
        settings: The options that decide the results.
        options: The explainer's options, which say where the fit runs and whether it shows progress.
    """
    with Runner(options.hardware) as runner:
        source = open_source(df, table, roles, options.hardware, runner)
        if roles.id is None and settings.sample_size:  # The sample is drawn by the rows' ids, which are positions.
            source = source.in_one_order()
        return _fit_source(source, roles, settings, runner, options.verbose)


def _fit_source(source: Source, roles: Roles, settings: FitSettings, runner: Runner, verbose: bool) -> Fit:
    with progress_bar("Selecting", verbose) as on_progress:
        # 1. Find the target's type and its classes or range, and so the rows that are kept.
        profile = profile_target(
            source, roles, settings.target_type, settings.keeps_classless(roles), settings.uses_surrogate
        )
        check_link(settings.link, profile.form)

        # 2. Turn each column into integer codes, and choose the features. `direct` and `smoothed` do that by learning
        #    a surrogate from a sample, which also settles the target's range and the caps on its outliers.
        selection = choose_features(source, roles, settings, profile, runner.host, on_progress)
        surrogate_fit = selection.surrogate_fit
        if surrogate_fit:
            profile = profile.with_ranges(surrogate_fit.prepared.target_range, surrogate_fit.prepared.caps.everywhere)

    with progress_bar("Explaining", verbose) as on_progress:
        # 3. Count all the rows, solve the games, and add up the global importance. There is a small game for each
        #    table of the surrogate or, under LIDE, one game for all patterns.
        inputs = EngineInputs(
            source=source,
            roles=roles,
            settings=settings,
            runner=runner,
            profile=profile,
            candidates=selection.candidates,
            features=selection.features,
            further_features=selection.further_features,
            further_columns=selection.further_columns,
        )
        if surrogate_fit:
            solved = fit_table_engine(inputs, surrogate_fit, on_progress)
        else:
            solved = fit_pattern_engine(inputs, selection.ranking.varying, on_progress)

    # 4. Collect the results. The tables that users read are built from these when they are asked for.
    global_tables = GlobalTables(
        candidates=selection.candidates,
        selected=selection.selected,
        labels=[coding.labels for coding in solved.engine.codebook],
        target_names=profile.form.names,
        strata_names=profile.strata.names,
        ranking=selection.ranking,
        summary=solved.summary,
    )
    explained = solved.explained_rows
    if roles.id is None:
        explained = replace(explained, pass_runner=explained.pass_runner.in_one_order())
    return Fit(
        settings=settings,
        backend=source.backend_used,
        preparation=selection.describe_columns(profile),
        global_tables=global_tables,
        engine=solved.engine,
        diagnostics=solved.diagnostics,
        fitted_rows=FittedRows(
            solved.watched_rows, explained, profile.fixed_point, solved.redundancy, selection.traits
        ),
    )
