"""Asks the target whether texts that look like spellings of one value differ, as mW and MW do, or 3.1 and 3.10."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ..backends.arrays import to_host
from ..common.stats import bonferroni_threshold, g_statistic, normal_score
from ..encoding.codebook import Coding
from ..tables.columns import objects
from ..tables.source import PassPlan, add_up, ask
from ..text.labels import OTHER
from ..text.spelling import Spelling
from .outcome import Strata
from .scope import ColumnReader, KeptRows, ScopeReader

RISK = 0.001  # that chance keeps any of a column's spellings apart


def _count(coding: Coding, strata: Strata, rows: KeptRows) -> np.ndarray:
    """Return the rows by [spelling, stratum]."""
    codes, _ = coding.apply(rows.column(coding.name), rows.backend)
    counted = to_host(rows.backend.tally_together([codes, strata.of(rows)], rows.counts)).reshape(codes.size, -1)
    whole = np.zeros((coding.labels.size, len(strata.names)), np.int64)
    whole[: len(counted), : counted.shape[1]] = counted[: len(whole)]
    return whole


def told_apart(
    view: ColumnReader, groups: Sequence[Sequence[str]], strata: Strata | None
) -> PassPlan[list[Sequence[str]]]:
    """Return those groups of spellings within which the target differs by more than chance."""
    if not groups or strata is None:
        return []
    spellings = [spelling for group in groups for spelling in group]
    coding = Coding(view.name, objects([*spellings, OTHER]), pooled=True, spelling=Spelling(keep_case=True))
    counts = yield from ask(ScopeReader(view.scope, [view.name]), partial(_count, coding, strata), add_up)
    by_group = np.split(counts, np.cumsum(list(map(len, groups))))
    bar = bonferroni_threshold(RISK, len(groups))
    return [group for group, own in zip(groups, by_group, strict=False) if normal_score(*g_statistic(own)) > bar]
