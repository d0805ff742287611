"""The fit of `direct` and `smoothed`, which solve a small game for each table of their surrogate."""

from functools import partial
from typing import Any

import numpy as np

from ..backends import Backend
from ..common.progress import ProgressCallback
from ..counting.row_steps import summarise_rows
from ..profiling.target_profile import TargetProfile
from ..shapley.cell_counts import TableRowReader, count_cells, merge_counts
from ..shapley.solving import UnsolvedTables
from ..shapley.table_sum import TableSum
from ..shapley.target_units import TargetUnits
from ..tables.group_sums import merge_sums
from ..tables.source import KeptReader, changed_between_passes_error
from .engine_fit import EngineFit, EngineInputs
from .sample_figures import SampleFigures
from .surrogate_fit import SurrogateFit
from .table_engine import TableEngine
from .table_summary import TableSummariser


def fit_table_engine(inputs: EngineInputs, surrogate_fit: SurrogateFit, on_progress: ProgressCallback) -> EngineFit:
    """Count all rows in the cells of the surrogate's tables, solve each table's game, and add up the importance."""
    profile, host = inputs.profile, inputs.runner.host
    fixed_point = profile.fixed_point
    surrogate = surrogate_fit.surrogate
    shared = inputs.shared_fields()

    has_proxies = inputs.settings.engine_name == "smoothed"
    unsolved = UnsolvedTables(surrogate, surrogate_fit.mappings, has_proxies=has_proxies, host=host)
    rows, watched_rows = inputs.keep_rows(
        TableRowReader(profile, inputs.features, inputs.roles.id, unsolved.layout.inputs)
    )
    counts = summarise_rows(rows, partial(count_cells, unsolved.cells, fixed_point), merge_counts, inputs.runner)
    if counts.all_rows != fixed_point.rows:
        raise changed_between_passes_error("The number of rows")
    on_progress(1 / 2)

    base = _base_values(counts.target_sum, int(surrogate_fit.level_weight_sum[0].sum()), profile)
    tables = unsolved.solve(counts.rows, counts.weight_sum, TargetUnits.of(surrogate, profile.form, base))
    engine = _engine_of(tables, unsolved.layout.codes, surrogate_fit, shared, host)

    if sample := inputs.sample_to_explain(rows):
        explained_rows = KeptReader.in_memory(sample)
        sizes = [by_code.size for by_code in engine.level_rows]
        summariser = TableSummariser.of_sample(tables, fixed_point, sizes, sample, host)
    else:
        explained_rows = rows
        summariser = TableSummariser(tables, fixed_point, engine.level_rows, engine.level_weight_sum)
    sums, row_count = summarise_rows(explained_rows, summariser.sums, merge_sums, inputs.runner)
    summary = summariser.summary(sums, int(row_count))
    on_progress(1 / 2)
    diagnostics = surrogate_fit.diagnostics(tables.is_used)
    return EngineFit(
        engine, summary, diagnostics, rows, explained_rows, watched_rows, surrogate_fit.prepared.redundancy
    )


def _base_values(target_sum: np.ndarray, weight_sum: int, profile: TargetProfile) -> np.ndarray:
    """Return each solved target's mean as [target, 1], in the target's units, from its sum in fixed point."""
    fixed_point, form = profile.fixed_point, profile.form
    means = target_sum[:, None] / weight_sum / (1 if fixed_point.weighting else 2**fixed_point.fraction_bits)
    if form.needs_balancing:
        means = means / means.sum()
    return form.low + form.scale * means


def _engine_of(
    tables: TableSum,
    inputs: np.ndarray,
    surrogate_fit: SurrogateFit,
    shared: dict[str, Any],
    host: Backend,
) -> TableEngine:
    """Return the engine of some solved tables, with the figures that are estimated on the learner's sample.

    `inputs` is [input, record], for the sample's first records.
    """
    surrogate = surrogate_fit.surrogate
    weights = surrogate.sample.weights[: inputs.shape[1]]
    worths = tables.solve(inputs, slice(0, weights.size), host).worths
    deviations = np.abs(worths - tables.units.base).mean(axis=0)
    return TableEngine(
        **shared,
        tables=tables,
        level_rows=surrogate_fit.level_rows,
        level_weight_sum=surrogate_fit.level_weight_sum,
        mean_deviation=float(np.average(deviations, weights=weights)) if tables.games else 0.0,
        figures=SampleFigures(
            tables=tables,
            sample=surrogate.sample,
            columns=[mapping.column for mapping in surrogate_fit.mappings],
            columns_with_effects=frozenset(surrogate.effect_tests),
            inputs=inputs,
            worths=worths[0].copy(),
            level_rows=surrogate_fit.level_rows,
        ),
        is_formula=surrogate.is_formula,
    )
