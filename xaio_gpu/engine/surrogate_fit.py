"""A fit's surrogate, with the mapping from the explained features to the columns of its sample."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..shapley.axis_layout import FeatureMapping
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
