"""The passes that make an `Audit`: they code its columns, count their combinations, and search its amounts."""

import itertools
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from ...common.errors import Option
from ...encoding.bins import Edge
from ...encoding.features import ColumnOptions, Feature, rebinned
from ...profiling import target_totals
from ...profiling.decimal_marks import MarkFinder
from ...profiling.feature_coding import CodingContext, decide_column
from ...profiling.scope import Scope
from ...profiling.target_profile import initial_reading
from ...tables.source import PassPlan, Source
from . import amounts, rates
from .amounts import Amounts
from .audit import Audit, AuditRequest
from .audit_classes import AuditClasses, classes_of_labels, classes_of_scores
from .audit_coding import code_amounts, code_attribute, code_classes, code_scores
from .audit_counts import AuditCells, count_audit_cells
from .worst_ranges import FINE_BINS, Treatment, edges_around_worst_ranges

SMALL_EFFECT = 0.2  # A range's mean amount stands out from so many standard deviations off the whole mean.


def _as_classes(context: CodingContext) -> CodingContext:
    """Return the context in which text is taken for labels, whatever the user said of numbers and dates."""
    spelling = replace(context.spelling, decimal=None, dates=None, years_from=None)
    return replace(context, spelling=spelling, mark_finder=None)


def _predicts_amounts(source: Source, request: AuditRequest, context: CodingContext) -> bool:
    options = {"threshold": request.threshold, "high_scores": request.high_scores, "favourable": request.favourable}
    if request.predict_type == "numeric":
        amounts.check_no_class_options(**options)
        return True
    if request.predict_type == "classes" or any(value is not None for value in options.values()):
        return False
    return source.answer(amounts.are_amounts(request.outcome_columns, context))


def _code_outcomes(request: AuditRequest, context: CodingContext, *, are_amounts: bool) -> list[PassPlan[Feature]]:
    """Return the plans that code the prediction, and then any truth."""
    if are_amounts:
        return [code_amounts(name, context) for name in request.outcome_columns]
    no_classes = (" and no ", Option("favourable")) * (request.favourable is not None)
    as_numeric = "To compare means, pass ", Option("predict_type", "numeric"), *no_classes, "."
    if request.threshold is None:
        remedy = "If they are scores, give ", Option("threshold"), ". ", *as_numeric
        plans = [code_classes(request.prediction, _as_classes(context), *remedy)]
    else:
        plans = [code_scores(request.prediction, request.threshold, context)]
    if request.truth is not None:
        plans.append(
            code_classes(request.truth, _as_classes(context), "Give the true classes, or leave it out. ", *as_numeric)
        )
    return plans


def _find_classes(request: AuditRequest, outcomes: Sequence[Feature], cells: AuditCells) -> AuditClasses:
    truth = None if request.truth is None else outcomes[1]
    if request.threshold is None:
        prediction_codes = cells.first_seen[len(request.attributes)]
        classes = classes_of_labels(outcomes[0], prediction_codes, truth, cells.first_seen[-1])
    else:
        classes = classes_of_scores(truth, cells, request.high_scores)
    # A score may rise or fall with a good outcome, so its name does not say whether a "yes" is good.
    telling_names = request.outcome_columns if request.threshold is None else request.outcome_columns[1:]
    return classes.with_favourable(request.favourable, telling_names)


def _treatments(audit: Audit, fine_sums: np.ndarray, is_start: np.ndarray) -> list[Treatment]:
    """Return the outcomes that an attribute's ranges are searched by, from the `Crosstab.sums` of its fine bins."""
    treatments = []
    if audit.amounts:
        has_errors = audit.request.truth is not None and fine_sums[0, :, 0].any()
        # Either direction may be the bad one, except that a small error is no harm.
        searched = [("mean", 1), ("mean", -1), ("mean_error", 1), ("mean_error", -1), ("mean_absolute_error", -1)]
        for name, sign in searched if has_errors else searched[:2]:
            moments = rates.amount_moments(audit, fine_sums, name)[0].transformed(1, sign, 0)
            whole = moments.summed()
            treatments.append(Treatment(moments, whole.mean - SMALL_EFFECT * np.sqrt(whole.variance)))
        return treatments
    for class_position in audit.rated_classes:
        moments = rates.selection_moments(audit, fine_sums, class_position)
        groups = moments.grouped(is_start.cumsum(), is_start.sum() + 1)
        treatments.append(Treatment(moments, rates.FOUR_FIFTHS * groups.mean.max()))
    return treatments


def _edges_after_search(audit: Audit, attribute: Feature, context: CodingContext) -> PassPlan[list[Edge] | None]:
    """Return the edges that set an attribute's worst treated ranges apart, or None if its usual bins hide none."""
    usual = attribute.coding.edges or []
    finest = yield from decide_column(attribute.name, ColumnOptions(FINE_BINS, must_bin=True), context)
    assert isinstance(finest, Feature)
    edges = sorted({*usual, *(finest.coding.edges or ())})
    fine = rebinned(attribute, edges)
    cells = yield from count_audit_cells([fine, *audit.outcomes], context.scope, audit.weighting, audit.amounts)
    crosstab = replace(audit, attributes=[fine], cells=cells).crosstab([0])
    is_amount = crosstab.codes[0] <= len(edges)
    codes = crosstab.codes[0][is_amount]
    if codes.size < 2:
        return None
    # Empty bins may lie between two that have rows. A usual edge among theirs is kept, and otherwise the last.
    between = (edges[before:code] for before, code in itertools.pairwise(codes))
    lower_edges = [max(choices, key=lambda edge: (edge in usual, edge)) for choices in between]
    is_start = np.array([False, *(edge in usual for edge in lower_edges)])
    return edges_around_worst_ranges(_treatments(audit, crosstab.sums[:, is_amount], is_start), lower_edges, is_start)


def _with_worst_ranges(source: Source, audit: Audit, context: CodingContext) -> Audit:
    """Return the audit with the worst treated ranges of its amounts as groups. Bins that the user chose are kept."""
    searched = [
        attribute
        for attribute in audit.attributes
        if attribute.coding.edges and audit.request.attributes[attribute.name] == ColumnOptions()
    ]
    found = source.answer_all([_edges_after_search(audit, attribute, context) for attribute in searched])
    recut: dict[Hashable, Feature] = {
        attribute.name: rebinned(attribute, edges) for attribute, edges in zip(searched, found, strict=True) if edges
    }
    if not recut:
        return audit
    attributes = [recut.get(attribute.name, attribute) for attribute in audit.attributes]
    plan = count_audit_cells([*attributes, *audit.outcomes], context.scope, audit.weighting, audit.amounts)
    return replace(audit, attributes=attributes, cells=source.answer(plan), recut=list(recut))


def take_audit(source: Source, request: AuditRequest) -> Audit:
    """Code the attributes, the prediction and the truth, and count their combinations.

    Raise ValueError for a column that cannot be audited.
    """
    roles = request.roles
    scope = Scope(roles.count, roles.weight, reading=initial_reading(roles))
    mark_finder = MarkFinder(source, roles.text_columns, roles.spelling)
    scope = mark_finder.with_marks(scope, [roles.count, roles.weight])
    counts, extent = source.answer(target_totals.count_rows(scope))
    weighting = target_totals.choose_weighting(extent)
    named = frozenset(request.attributes)
    context = CodingContext(scope, counts.rows, source.is_distributed, True, roles.spelling, named, mark_finder)

    are_amounts = _predicts_amounts(source, request, context)
    plans = [code_attribute(name, options, context) for name, options in request.attributes.items()]
    features = source.answer_all([*plans, *_code_outcomes(request, context, are_amounts=are_amounts)])
    attributes, outcomes = features[: len(plans)], features[len(plans) :]
    summed = None
    if are_amounts:
        summed = source.answer(Amounts.of([feature.coding for feature in outcomes], context, weighting))
    cells = source.answer(count_audit_cells(features, scope, weighting, summed))
    audit = Audit(
        request=request,
        context=replace(context, mark_finder=None),
        weighting=weighting,
        attributes=attributes,
        outcomes=outcomes,
        classes=AuditClasses.of_amounts(*request.outcome_columns)
        if summed
        else _find_classes(request, outcomes, cells),
        amounts=summed,
        cells=cells,
        rows_with_no_weight=counts.counted_rows - counts.rows,
        skipped_rows=len(source.skipped),
    )
    if not audit.has_prediction.any():
        raise ValueError(f"No row has a prediction in {request.prediction!r}. Check that it is the right column.")
    return _with_worst_ranges(source, audit, context)
