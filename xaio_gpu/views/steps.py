"""One row's way from the base value to its own target: the numbers behind a waterfall."""

from typing import NamedTuple

import numpy as np

from ..prepare.labels import label_text
from ..results.explanation import Explanation


class Steps(NamedTuple):
    """The lists have an element for each feature, the largest push first."""

    base: float
    features: list[str]
    values: list[str]
    pushes: list[float]
    residual: float | None
    support: int | None


def steps(one_row: Explanation, target: int) -> Steps:
    """The steps of an explanation of a single row."""
    names = one_row.feature_names
    pushes = one_row.values[0, :, target]
    order = np.argsort(-np.abs(pushes), kind="stable")
    values = [
        label_text(value) if value is None or one_row.amounts(name) is None else f"{value:.6g}"
        for name, value in zip(names, one_row.data[0], strict=True)
    ]
    residuals = one_row.residual
    support = one_row.support
    has_residual = residuals is not None and not np.isnan(residuals[0, target])
    return Steps(
        base=float(one_row.base_values[target]),
        features=[str(names[j]) for j in order],
        values=[values[j] for j in order],
        pushes=pushes[order].tolist(),
        residual=float(residuals[0, target]) if has_residual and residuals is not None else None,
        support=None if support is None else int(support[0]),
    )
