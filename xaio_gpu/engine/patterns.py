"""The distinct rows of the selected features."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..backends import Backend
from ..backends.arrays import Array, Codes, code_type
from ..prepare.features import Feature, natural_key


@dataclass(frozen=True)
class Patterns:
    """Features are in ascending order of levels, as the solvers want them. Arrays are the back end's."""

    index: Codes  # each row's pattern
    count: Array
    features: list[Codes]  # per pattern
    ranks: list[np.ndarray]  # per feature: each level's place in an order that a Categorical's own does not affect
    places: list[int]  # each selected feature's place in `features`


def find_patterns(selected: Sequence[Feature], backend: Backend) -> Patterns:
    """Number the distinct rows, and count them."""
    order = sorted(range(len(selected)), key=lambda feature: selected[feature].codes.size)
    features = [selected[feature] for feature in order]
    # The solvers split by the last feature first. With it as the leading digit, their groups are runs of patterns.
    index, examples = backend.number(backend.pack([feature.codes for feature in reversed(features)]))

    def per_pattern(feature: Feature) -> Codes:
        values, size, offset = feature.codes
        return Codes((backend.take(values, examples).astype(np.int64) - offset).astype(code_type(size)), size)

    def ranks(labels: np.ndarray) -> np.ndarray:
        return np.argsort(sorted(range(labels.size), key=lambda code: natural_key(labels[code])))

    return Patterns(
        index=index,
        count=backend.tally(index),
        features=list(backend.map(per_pattern, features)),
        ranks=[ranks(feature.labels) for feature in features],
        places=np.argsort(order).tolist(),
    )
