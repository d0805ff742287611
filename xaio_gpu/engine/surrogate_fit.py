"""A fit's surrogate, with the mapping from the explained features to the columns of its sample."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..shapley.axis_layout import FeatureMapping
from ..surrogate.families import find_families
from ..surrogate.omissions import strongest_tests
from ..surrogate.sample_preparation import PreparedSample
from ..surrogate.significance import NO_EFFECT
from ..surrogate.surrogate import LearnerOptions, Surrogate
from .diagnostics import SampleDiagnostics


class SurrogateFit(NamedTuple):
    """A surrogate with its sample and options, and the column of that sample behind each explained feature.

    Each sequence has one element for each explained feature, best first.
    """

    prepared: PreparedSample
    learner_options: LearnerOptions
    surrogate: Surrogate
    mappings: Sequence[FeatureMapping]
    level_rows: Sequence[np.ndarray]  # [code]: the number of rows in the whole table
    level_weight_sum: Sequence[np.ndarray]  # [code]: the sum of those rows' integer weights

    @property
    def families(self) -> list[list[int]]:
        """The sets of features that are near copies of each other, and of which two or more have an effect."""
        surrogate = self.surrogate
        feature_of = {mapping.column: feature for feature, mapping in enumerate(self.mappings)}
        columns = [surrogate.column(position) for position in feature_of]
        members = defaultdict(list)
        for position, first_member in find_families(columns, surrogate.sample, amounts_as_labels=True).items():
            members[first_member].append(position)
        sharing = [family for family in members.values() if len(surrogate.effect_tests.keys() & family) > 1]
        return [[feature_of[position] for position in family] for family in sharing]

    def diagnostics(self, is_used: np.ndarray) -> SampleDiagnostics:
        """Return the fit's diagnostics. `is_used` says which features can have a value other than 0."""
        surrogate = self.surrogate
        positions = [mapping.column for mapping in self.mappings]
        tests = strongest_tests(surrogate, positions, has_proxies=is_used.sum() > len(surrogate.effect_tests))
        effect_tests = [test if used else NO_EFFECT for test, used in zip(tests, is_used, strict=True)]
        link = None if surrogate.is_formula else surrogate.link
        return SampleDiagnostics(
            surrogate.sample, self.prepared.uncapped_targets, self.learner_options, link, effect_tests
        )
