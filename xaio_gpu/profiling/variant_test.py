"""A test of whether the target differs between texts that look like one value, such as mW and MW, or 3.1 and 3.10."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ..common.stats import bonferroni_threshold, g_statistic, normal_score
from ..encoding.codebook import Coding
from ..tables.column_forms import object_array
from ..tables.group_sums import group_sums
from ..tables.source import PassPlan, add_up, request_pass
from ..text.labels import OTHER
from ..text.spelling import Spelling
from .scope import ColumnReader, KeptRows, ScopeReader
from .target_profile import Strata

FALSE_SPLIT_RISK = 0.001  # the chance that noise keeps any of a column's spellings apart


def _count(coding: Coding, strata: Strata, rows: KeptRows) -> np.ndarray:
    """Return a partition's rows as [spelling, stratum], padded to one shape for all partitions."""
    codes, _ = coding.encode(rows.column(coding.name), rows.backend)
    (counted,) = group_sums([codes, strata.of(rows)], [None], rows.counts, rows.backend)
    padded = np.zeros((coding.labels.size, len(strata.names)), np.int64)
    padded[: len(counted), : counted.shape[1]] = counted[: len(padded)]
    return padded


def distinct_by_target(
    reader: ColumnReader, groups: Sequence[Sequence[str]], strata: Strata | None
) -> PassPlan[list[Sequence[str]]]:
    """Return the groups of spellings within which the target differs by more than chance, by a G-test."""
    if not groups or strata is None:
        return []
    spellings = [spelling for group in groups for spelling in group]
    coding = Coding(reader.name, object_array([*spellings, OTHER]), is_pooled=True, spelling=Spelling(keep_case=True))
    counts = yield from request_pass(ScopeReader(reader.scope, [reader.name]), partial(_count, coding, strata), add_up)
    by_group = np.split(counts, np.cumsum(list(map(len, groups))))[:-1]  # The last piece is the pool.
    threshold = bonferroni_threshold(FALSE_SPLIT_RISK, len(groups))
    scores = [normal_score(*g_statistic(table)) for table in by_group]
    return [group for group, score in zip(groups, scores, strict=True) if score > threshold]
