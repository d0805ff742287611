"""The plot of a fairness audit."""

from collections.abc import Hashable

import numpy as np

from ..analyses.fairness.group_table import FAILS, FOUR_FIFTHS, MAY_BE_CHANCE, NO_VERDICT, TOO_SMALL
from ..analyses.fairness.rates import NAMES
from ..common.figures import share_in_words
from ..common.options import one_of
from ..fairness import Fairness
from ..report import theme
from ..report.theme import GREY, INK, PINK, SIZE, Axes, short
from ..tables.table import nearest_name

MAX_GROUPS = 40


def fairness(
    audit: Fairness, attribute: Hashable | None = None, rate: str = "selection_rate", *, ax: Axes | None = None
) -> Axes:
    """Each group's rate with its interval, for one attribute or intersection, or by default for every attribute.

    A selection rate is set against four fifths of the reference group's.
    """
    if not isinstance(audit, Fairness):
        raise TypeError(f"Cannot plot a {type(audit).__name__} as an audit. Pass a fitted Fairness.")
    groups = audit.groups
    rate = one_of("rate", rate, tuple(name for name in NAMES if name in groups))
    known = list(dict.fromkeys(groups["attribute"]))
    if attribute is not None and attribute not in known:
        raise ValueError(f"There is no attribute {attribute!r}. {nearest_name(attribute, known, 'attributes')}")
    shown = audit.fairness_global_info["sensitive_feature"].tolist() if attribute is None else [attribute]
    outcome = groups["outcome"].iloc[0]
    groups = groups[groups["attribute"].isin(shown) & (groups["outcome"] == outcome)]
    groups = groups.iloc[np.sort(np.argsort(-groups["rows"].to_numpy(), kind="stable")[:MAX_GROUPS])]

    ax = theme.axes(ax, len(groups), width=9.0, line_height=0.36)
    lines = np.arange(len(groups))
    values, low, high = (100 * groups[f"{rate}{part}"].to_numpy() for part in ("", "_low", "_high"))
    is_selection = rate == NAMES[0]
    verdicts = groups["four_fifths"].to_numpy() if is_selection else np.where(groups["too_small"], TOO_SMALL, "")
    ax.hlines(lines, low, high, INK, linewidth=1)
    ax.scatter(
        values,
        lines,
        c=np.select([verdicts == FAILS, np.isin(verdicts, [TOO_SMALL, MAY_BE_CHANCE])], [PINK, GREY], SIZE),
        zorder=3,
    )
    if is_selection and NO_VERDICT not in verdicts.tolist():
        bars = FOUR_FIFTHS * (values - 100 * groups[f"{rate}_gap"].to_numpy())
        ax.vlines(
            bars, lines - 0.5, lines + 0.5, INK, linestyles=":", linewidth=1, label="four fifths of the reference"
        )
        ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.16), frameon=False)
    for line, value, end, verdict in zip(lines, values, high, verdicts, strict=True):
        remark = f", {verdict}" if verdict in (FAILS, MAY_BE_CHANCE, TOO_SMALL) else ""
        text = "not measurable" if np.isnan(value) else share_in_words(value / 100) + remark
        ax.annotate(text, (np.nan_to_num(end), line), (6, 0), textcoords="offset points", va="center", color=INK)
    ax.set_xlim(0, 1.25 * np.nan_to_num(high).max(initial=1))
    theme.name_lines(ax, [f"{line.attribute}: {line.group}" for line in groups.itertuples()], width=40)
    title = f"{rate.replace('_', ' ').capitalize()} of {short(outcome, 30, 1)}, by group"
    return theme.titled(ax, title, "percent, with its 95% interval")
