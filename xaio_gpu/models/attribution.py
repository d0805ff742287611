"""What is asked of a model's tree SHAP, and the form of the answer."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..backends import Runner

ColumnPair = tuple[int, int]


class ShapRequest(NamedTuple):
    """The *quantities* to compute: the values of some of the user's columns, and then some pairs' interactions."""

    runner: Runner
    columns: Sequence[int]
    pairs: Sequence[ColumnPair] = ()
    in_probabilities: bool = False


class Attribution(NamedTuple):
    """Shapley values, and what they add up to."""

    values: np.ndarray  # [quantity, output, row]
    base: np.ndarray  # [output]
    totals: np.ndarray  # [output, row]: the base plus the values of all columns
    tolerance: np.ndarray  # [output]: how far the model's own rounding may leave it from the totals
    kind: str = "score"  # of the outputs: "probability", "log-odds", "numeric" or "score"
    output_names: Sequence[Hashable] = ()
    decisions: np.ndarray | None = None  # [row]: the predicted class's position, if it need not be the largest output
    was_converted: bool = False  # whether log-odds have been turned into probabilities

    def mapped(self, sources: Sequence[int], factors: Any, offsets: Any = 0.0) -> "Attribution":
        """Return the attribution of the outputs factors × outputs[sources] + offsets."""
        factors, offsets = (np.zeros(len(sources)) + part for part in (factors, offsets))
        values = self.values
        if list(sources) != list(range(self.base.size)) or (factors != 1).any():
            values = values.take(sources, axis=1)
            values *= factors[:, None]
            values += 0.0  # This turns −0 into 0.
        return self._replace(
            values=values,
            base=self.base.take(sources) * factors + offsets,
            totals=self.totals.take(sources, axis=0) * factors[:, None] + offsets[:, None],
            tolerance=self.tolerance.take(sources) * np.abs(factors) + 1e-12 * np.abs(offsets),
        )

    def adds_up_to(self, outputs: np.ndarray) -> bool:
        """Return whether the totals are these outputs[row, output], but for rounding."""
        if outputs.shape != self.totals.T.shape:
            return False
        return bool((np.abs(self.totals - outputs.T) <= self.tolerance[:, None]).all())


def prediction_names(count: int) -> list[Hashable]:
    """Return the names for the outputs of a model that has no classes."""
    return ["prediction"] if count == 1 else [f"prediction {output}" for output in range(count)]
