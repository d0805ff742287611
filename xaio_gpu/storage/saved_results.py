"""The parts of a saved file that hold the global tables, the `preparation` table and the diagnostics."""

import itertools

import numpy as np

from ..engine.diagnostics import Diagnostics, SavedDiagnostics
from ..engine.fitted_engine import FittedEngine
from ..engine.summary import ImportanceSummary
from ..results.fit_result import Fit
from ..results.global_tables import GlobalTables
from ..selection.jensen_shannon import Ranking
from ..selection.preparation import ColumnFate, OmittedColumn
from ..surrogate.fidelity import Fidelity
from ..surrogate.significance import EffectTest
from .json_values import Arrays, Json, to_json_list


def global_arrays(fit: Fit) -> Arrays:
    """Return the arrays from which a fit's global tables are built."""
    summary = fit.global_tables.summary
    arrays = {
        "distances": fit.global_tables.ranking.distances,
        "measured": fit.global_tables.ranking.measured,
        "mean_size": summary.mean_absolute,
        "mean_by_level": np.hstack(summary.mean_by_level),
        "frequency": np.concatenate(summary.frequency),
    }
    if fit.engine.weight_name is not None:
        arrays["mass"] = np.concatenate(summary.weight_sum)
    return arrays


def read_global_tables(description: Json, arrays: Arrays, engine: FittedEngine) -> GlobalTables:
    labels = [coding.labels for coding in engine.codebook]
    cuts = np.cumsum([coding.labels.size for coding in engine.codebook])[:-1]
    summary = ImportanceSummary(
        mean_absolute=arrays["mean_size"],
        mean_by_level=np.split(arrays["mean_by_level"], cuts, axis=1),
        frequency=np.split(arrays["frequency"], cuts),
        weight_sum=np.split(arrays.get("mass", arrays["frequency"]), cuts),
        tolerance=description["tolerance"],
    )
    ranking = Ranking(
        distances=arrays["distances"],
        measured=arrays["measured"],
        order=description["order"],
        varying=description["varying"],
    )
    return GlobalTables(
        candidates=description["candidates"],
        selected=description["selected"],
        labels=labels,
        target_names=engine.target.names,
        strata_names=description["strata"],
        ranking=ranking,
        summary=summary,
    )


def _describe_omitted(omitted: OmittedColumn) -> Json:
    return to_json_list([omitted.goes_with_target, omitted.lost_variance, omitted.carrier, omitted.carried_share])


def describe_preparation(fates: list[ColumnFate]) -> Json:
    return {
        "preparation": [
            to_json_list([fate.column, fate.role, fate.action, fate.levels, fate.detail]) for fate in fates
        ],
        "omitted": [fate.omitted and _describe_omitted(fate.omitted) for fate in fates],
    }


def _read_omitted(entry: Json) -> OmittedColumn:
    goes_with_target, lost, carrier, carried = entry
    return OmittedColumn(goes_with_target=goes_with_target, lost_variance=lost, carrier=carrier, carried_share=carried)


def _read_fate(entry: Json, omitted: Json) -> ColumnFate:
    column, role, action, levels, detail = entry
    omitted = omitted and _read_omitted(omitted)
    return ColumnFate(column=column, role=role, action=action, levels=levels, detail=detail, omitted=omitted)


def read_preparation(description: Json) -> list[ColumnFate]:
    entries = itertools.zip_longest(description["preparation"], description.get("omitted", ()))
    return [_read_fate(entry, omitted) for entry, omitted in entries]


def describe_diagnostics(diagnostics: Diagnostics) -> Json:
    tests = diagnostics.effect_tests
    fidelity = diagnostics.fidelity
    return {
        "fidelity": to_json_list([fidelity.r2, fidelity.deviance_explained, fidelity.auc]),
        "findings": tests and [to_json_list([test.z_score, test.ln_tries]) for test in tests],
    }


def read_diagnostics(description: Json) -> SavedDiagnostics:
    r2, deviance_explained, auc = description["fidelity"]
    tests = description["findings"]
    return SavedDiagnostics(
        fidelity=Fidelity(r2=r2, deviance_explained=deviance_explained, auc=auc),
        effect_tests=tests and [EffectTest(z_score=z_score, ln_tries=ln_tries) for z_score, ln_tries in tests],
    )
