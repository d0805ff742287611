"""The plot of a fairness audit."""

from collections.abc import Hashable

from ..analyses.fairness.amounts import MEAN_NAMES
from ..analyses.fairness.rates import RATE_NAMES
from ..common.options import check_choice
from ..fairness import Fairness, published_results
from ..report.fairness_charts import groups_chart
from ..tables.table import suggest_name
from .chart_drawing import draw
from .drawing import Axes


def fairness(
    audit: Fairness, attribute: Hashable | None = None, rate: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Plot each group's rate or mean in a fairness audit, with its 95% interval.

    The lowest comes first. For the selection rate, a line marks four fifths of the reference group's. A group that
    fails that rule is pink, and one that cannot be judged is grey. The rates are those of the favourable outcome, or of
    the first outcome in `audit.groups` if none is known to be favourable. At most the 40 largest groups are drawn and,
    as in the report, none of under 5 rows.

    Args:
        audit: A fitted Fairness.
        attribute: One attribute or intersection, as `audit.groups` names it. By default, all the single attributes.
        rate: "selection_rate" or, if the audit has the true classes, "true_positive_rate", "false_positive_rate" or
            "precision". For a numeric prediction, "mean", "true_mean", "mean_error" or "mean_absolute_error". By
            default, the first of these.
        ax: The Matplotlib axes to draw on, which are also returned. By default, those of a new figure.
    """
    if not isinstance(audit, Fairness):
        raise TypeError(f"Cannot plot a {type(audit).__name__} as an audit. Pass a fitted Fairness.")
    results = published_results(audit)
    tables = {table["attribute"].iloc[0]: table for table in results.groups_to_publish}
    choices = tuple(name for name in (*RATE_NAMES, *MEAN_NAMES) if name in results.groups[0])
    rate = check_choice("rate", choices[0] if rate is None else rate, choices)
    if attribute is not None and attribute not in tables:
        raise ValueError(f"There is no attribute {attribute!r}. {suggest_name(attribute, list(tables), 'attributes')}")
    shown = [tables[name] for name in (results.audit.request.attributes if attribute is None else [attribute])]
    of_class = [table[table["target_label"] == results.leading_class] for table in shown]
    return draw(groups_chart(results.audit, of_class, rate), ax)
