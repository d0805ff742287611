"""Traces the columns that a pipeline's last step sees back to the user's own."""

import copy
import itertools
import re
from collections.abc import Hashable
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from .common import input_names, made_by

Sources = list[frozenset[int]]
"""For each column at some point of a pipeline, the places of the user's columns that it is made from."""


def take_apart(model: Any) -> tuple[list[Any], Any]:
    """The steps that transform the input, and the estimator at the end."""
    model = getattr(model, "best_estimator_", model)
    if not hasattr(model, "steps"):
        return [], model
    steps, last = take_apart(model.steps[-1][1])
    # A resampler acts only in a fit, and has no transform.
    return [step for _, step in model.steps[:-1] if hasattr(step, "transform")] + steps, last


def _chosen(step: Any, columns: Any, width: int) -> list[int]:
    places = pd.Series(range(width), getattr(step, "feature_names_in_", None))
    keys = [columns.start, columns.stop] if isinstance(columns, slice) else np.atleast_1d(columns).tolist()
    by_name = any(isinstance(key, str) for key in keys)
    return (places.loc if by_name else places.iloc)[columns if isinstance(columns, slice) else keys].tolist()


def _trace_all(steps: list[Any], sources: Sources, last: Any) -> Sources:
    for step, following in itertools.pairwise([*steps, last]):
        sources = _trace(step, sources, following)
    return sources


def _by_names(step: Any, sources: Sources, following: Any) -> Sources:
    """For a step that does not name its outputs: the next step may, or it may plainly work cell by cell."""
    function = getattr(step, "func", step)
    before, after = input_names(step), input_names(following)
    if function is None or isinstance(function, np.ufunc):
        return sources
    if before and after and set(after) <= set(before):
        return [sources[before.index(name)] for name in after]
    raise ValueError(
        f"The pipeline's {type(step).__name__} does not say which columns its outputs come from. Give it "
        "get_feature_names_out (for a FunctionTransformer, feature_names_out=), or use permutation_importance."
    )


def _trace(step: Any, sources: Sources, following: Any = None) -> Sources:
    if step == "drop":
        return []
    if step is None or step == "passthrough":
        return sources
    if hasattr(step, "steps"):
        return _trace_all([inner for _, inner in step.steps], sources, following)
    if hasattr(step, "transformer_list"):
        return [made for _, inner in step.transformer_list for made in _trace(inner, sources)]
    if hasattr(step, "output_indices_"):
        found: Sources = []
        for name, inner, columns in step.transformers_:
            if size := step.output_indices_[name].stop - step.output_indices_[name].start:
                used = [sources[j] for j in _chosen(step, columns, len(sources))]
                found += used * size if len(used) == 1 else _trace(inner, used)
        return found
    if not hasattr(step, "get_feature_names_out"):
        return _by_names(step, sources, following)

    # Name the inputs by marks that no level contains, and see which outputs carry them.
    if callable(getattr(step, "feature_names_out", None)):  # The user's function needs the real names.
        return _by_names(step, sources, SimpleNamespace(feature_names_in_=step.get_feature_names_out()))
    unnamed = copy.copy(step)
    vars(unnamed).pop("feature_names_in_", None)
    names = unnamed.get_feature_names_out([f"\x02{j}\x03" for j in range(len(sources))])
    found = [frozenset().union(*(sources[int(j)] for j in re.findall("\x02(\\d+)\x03", str(name)))) for name in names]
    if not all(found):
        raise ValueError(
            f"The pipeline's {type(step).__name__} mixes columns, so importance cannot be traced back to yours. "
            "Use permutation_importance."
        )
    return found


def fold(model: Any, width: int, names: list[Hashable] | None = None) -> tuple[np.ndarray, list[Hashable]]:
    """Shares [column of the last step, user's column], and the user's names. A product of columns is split evenly."""
    steps, last = take_apart(model)
    first = steps[0] if steps else last
    if names is None and not steps and made_by(last, "lightgbm"):
        known = getattr(last, "booster_", last).feature_name()
        names = None if known[0] == "Column_0" else known
    names = names or input_names(first) or list(range(getattr(first, "n_features_in_", width)))
    sources = _trace_all(steps, [frozenset([j]) for j in range(len(names))], last)
    if len(sources) != width:
        raise ValueError(
            f"The pipeline turns {len(names)} columns into {width} in a way that cannot be traced. Give each of its "
            "steps a get_feature_names_out, or use permutation_importance."
        )
    shares = np.zeros((width, len(names)))
    for row, made_from in zip(shares, sources, strict=True):
        row[list(made_from)] = 1 / len(made_from)
    return shares, names
