"""The plot of a fairness audit."""

from collections.abc import Hashable

import numpy as np

from ..analyses.fairness.amounts import MEAN_NAMES
from ..analyses.fairness.criteria import TOO_SMALL
from ..analyses.fairness.group_table import FAILS, MAY_BE_CHANCE, NO_VERDICT
from ..analyses.fairness.rates import FOUR_FIFTHS, RATE_NAMES
from ..common.formatting import share_in_words
from ..common.options import check_choice
from ..fairness import Fairness
from ..report.amount_audit_text import figure_format
from ..report.theme import GREY, INK, PINK, SIZE
from ..tables.table import suggest_name
from . import drawing
from .drawing import Axes, shorten

MAX_GROUPS = 40


def fairness(
    audit: Fairness, attribute: Hashable | None = None, rate: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Plot each group's rate or mean in a fairness audit, with its 95% interval.

    For the selection rate, a dotted line marks four fifths of the reference group's. A group that fails that rule is
    pink, and one that cannot be judged is grey. The rates are those of the favourable outcome, or of the first outcome
    in `audit.groups` if none is known to be favourable. At most the 40 largest groups are drawn.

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
    groups = audit.groups
    choices = tuple(name for name in (*RATE_NAMES, *MEAN_NAMES) if name in groups)
    rate = check_choice("rate", choices[0] if rate is None else rate, choices)
    is_share = rate in RATE_NAMES
    attributes = list(dict.fromkeys(groups["attribute"]))
    if attribute is not None and attribute not in attributes:
        raise ValueError(f"There is no attribute {attribute!r}. {suggest_name(attribute, attributes, 'attributes')}")
    shown = audit.sensitive_cols if attribute is None else [attribute]
    outcome = groups["outcome"].iloc[0]
    groups = groups[groups["attribute"].isin(shown) & (groups["outcome"] == outcome)]
    largest = np.argsort(-groups["rows"].to_numpy(), kind="stable")[:MAX_GROUPS]
    groups = groups.iloc[np.sort(largest)]

    ax = drawing.prepare_axes(ax, len(groups), width=9.0, row_height=0.36)
    y = np.arange(len(groups))
    values, low, high = (
        (100 if is_share else 1) * groups[f"{rate}{part}"].to_numpy() for part in ("", "_low", "_high")
    )
    is_selection = rate == "selection_rate"
    verdicts = groups["four_fifths"].to_numpy() if is_selection else np.where(groups["too_small"], TOO_SMALL, "")
    ax.hlines(y, low, high, INK, linewidth=1)
    colours = np.select([verdicts == FAILS, np.isin(verdicts, [TOO_SMALL, MAY_BE_CHANCE])], [PINK, GREY], SIZE)
    ax.scatter(values, y, c=colours, zorder=3)
    if is_selection and NO_VERDICT not in verdicts.tolist():
        thresholds = FOUR_FIFTHS * (values - 100 * groups[f"{rate}_gap"].to_numpy())
        ax.vlines(thresholds, y - 0.5, y + 0.5, INK, linestyles=":", linewidth=1, label="four fifths of the reference")
        ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.16), frameon=False)
    in_words = (lambda percent: share_in_words(percent / 100)) if is_share else figure_format(groups, rate).number
    for row, value, end, verdict in zip(y, values, high, verdicts, strict=True):
        remark = f", {verdict}" if verdict in (FAILS, MAY_BE_CHANCE, TOO_SMALL) else ""
        text = "not measurable" if np.isnan(value) else in_words(value) + remark
        ax.annotate(text, (np.nan_to_num(end), row), (6, 0), textcoords="offset points", va="center", color=INK)
    ax.margins(x=0.25)
    if is_share:
        ax.set_xlim(0, 1.25 * np.nan_to_num(high).max(initial=1))
    drawing.label_rows(ax, [f"{group.attribute}: {group.group}" for group in groups.itertuples()], width=40)
    title = f"{rate.replace('_', ' ').capitalize()} of {shorten(outcome, 30, 1)}, by group"
    return drawing.set_titles(ax, title, f"{'percent' if is_share else 'mean'}, with its 95% interval")
