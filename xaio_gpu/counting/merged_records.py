"""The distinct records of a *coarse* table: one of codes and 0/1 targets, with few possible combinations.

Its rows are merged once, and the later passes of a fit then read each distinct record in place of all its copies.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ..backends.arrays import Array, Codes
from ..encoding.features import Feature
from ..profiling.scope import KeptRows
from ..profiling.target_profile import TargetProfile


class MergedRecords(NamedTuple):
    """A partition's kept records, numbered so that those with one number agree on some features and the target."""

    numbers: Codes  # each record's number
    examples: Array  # [number]: the position of a record that has it
    counts: Array  # [number]: its rows


def merge_if_coarse(rows: KeptRows, features: Sequence[Feature], target: TargetProfile) -> MergedRecords | None:
    """Merge the records that agree on these features and the target, or return None if the table is not coarse.

    The partition caches the result with the codes. It also serves a later call for some of the features, so equal
    records may then have several numbers.
    """
    has_drawn_amounts = any(feature.may_bin and feature.coding.edges is not None for feature in features)
    if has_drawn_amounts or rows.weights is not None or not target.fixed_point.is_binary:
        return None
    wanted = {feature.codes_key for feature in features}
    by_features: dict[frozenset, MergedRecords] = rows.partition.cached(rows.codes_topic, MergedRecords, dict)
    for merged_by, merged in by_features.items():
        if wanted <= merged_by:
            return merged

    assert rows.targets is not None
    keys = [rows.codes_of(feature) for feature in features]
    if target.form.has_label_column or target.form.mirrored:
        keys.append(rows.targets.winner)
    else:
        keys += [Codes(column, 2) for column in rows.targets.columns]
    if math.prod(key.size for key in keys) > 4 * rows.records:
        return None
    by_features.clear()
    numbers, examples = rows.backend.factorize(rows.backend.pack(keys))
    by_features[frozenset(wanted)] = merged = MergedRecords(numbers, examples, rows.backend.tally(numbers, rows.counts))
    return merged
