"""The distinct rows of the selected features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..backends import Backend
from ..backends.arrays import Codes, to_host
from ..prepare.features import Feature, natural_key


@dataclass(frozen=True)
class Patterns:
    """Features are in ascending order of levels, as the solvers want them."""

    index: Codes  # each row's pattern; the only array that may be on a device
    count: np.ndarray
    features: list[Codes]  # per pattern
    ranks: list[np.ndarray]  # per feature: each level's place in an order that a Categorical's own does not affect
    places: list[int]  # each selected feature's place in `features`

    @property
    def levels(self) -> list[int]:
        """Each feature's number of levels."""
        return [feature.size for feature in self.features]

    def on_host(self) -> "Patterns":
        """The same patterns, all in main memory."""
        return replace(self, index=self.index.on_host())


def distinct_rows(columns: Sequence[Codes], backend: Backend) -> tuple[Codes, list[Codes]]:
    """Number the distinct rows in ascending order. Return each row's number, and in main memory each number's codes."""
    index, examples = backend.number(backend.pack(columns))
    return index, list(backend.map(lambda column: backend.fetch_codes(column, examples), columns))


def _natural_ranks(labels: np.ndarray) -> np.ndarray:
    return np.argsort(sorted(range(labels.size), key=lambda code: natural_key(labels[code])))


def find_patterns(selected: Sequence[Feature], backend: Backend) -> Patterns:
    """Number the distinct rows, and count them."""
    order = sorted(range(len(selected)), key=lambda feature: selected[feature].codes.size)
    features = [selected[feature] for feature in order]
    # The solvers split by the last feature first. With it as the leading digit, their groups are runs of patterns.
    index, last_first = distinct_rows([feature.codes for feature in reversed(features)], backend)
    return Patterns(
        index=index,
        count=to_host(backend.tally(index)),
        features=last_first[::-1],
        ranks=[_natural_ranks(feature.labels) for feature in features],
        places=np.argsort(order).tolist(),
    )
