"""What was learnt from a table's sample, in the terms of its explained features."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..engine.diagnostics import SampleDiagnostics
from ..shapley.axis_layout import FeatureMapping
from ..surrogate.families import find_families
from ..surrogate.omissions import findings_of
from ..surrogate.sample_preparation import PreparedSample
from ..surrogate.significance import IDLE
from ..surrogate.surrogate import LearnerOptions, Surrogate


class LearntFeatures(NamedTuple):
    """Its sequences have an element for each explained feature, best first."""

    prepared: PreparedSample
    wishes: LearnerOptions
    surrogate: Surrogate
    ties: Sequence[FeatureMapping]
    level_rows: Sequence[np.ndarray]  # [code]
    level_weight_sum: Sequence[np.ndarray]  # the same, with each row counted by its integer weight

    @property
    def families(self) -> list[list[int]]:
        """The sets of features that are near copies of each other, and of which two or more have an effect."""
        surrogate = self.surrogate
        features = {tie.column: j for j, tie in enumerate(self.ties)}
        columns = [surrogate.column(position) for position in features]
        members = defaultdict(list)
        for position, first in find_families(columns, surrogate.sample, amounts_as_labels=True).items():
            members[first].append(position)
        sharing = [positions for positions in members.values() if len(surrogate.effect_tests.keys() & positions) > 1]
        return [[features[position] for position in positions] for positions in sharing]

    def diagnostics(self, is_used: np.ndarray) -> SampleDiagnostics:
        """Return that of a fit which uses these features."""
        surrogate = self.surrogate
        found = findings_of(
            surrogate, [tie.column for tie in self.ties], has_proxies=is_used.sum() > len(surrogate.effect_tests)
        )
        effect_tests = [effect_test if used else IDLE for effect_test, used in zip(found, is_used, strict=True)]
        link = None if surrogate.is_exact else surrogate.link
        return SampleDiagnostics(surrogate.sample, self.prepared.actual, self.wishes, link, effect_tests)
