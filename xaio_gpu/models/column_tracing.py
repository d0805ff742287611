"""Traces the columns that a pipeline's last step sees back to the user's own."""

import copy
import itertools
import re
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from ..tables.libraries import library
from .aliases import Model, ModelInput, PipelineStep
from .inspection import fitted_width, input_names, is_from_package, is_sklearn, match_names, unwrap

SourceColumns = list[frozenset[int]]
"""For each column at some point of a pipeline, the positions of the user's columns that it is made from."""

ColumnSelector = str | int | slice | Sequence[str] | Sequence[int] | np.ndarray
"""How a ColumnTransformer chooses columns: by name, by position, or with a mask."""


def split_pipeline(model: Model) -> tuple[list[PipelineStep], Model]:
    """Return the steps that transform the input, and the estimator at the end. A plain model has no steps."""
    model = unwrap(model)
    if not hasattr(model, "steps"):
        return [], model
    _, last_step = model.steps[-1]
    inner_steps, estimator = split_pipeline(last_step)
    # A resampler acts only in a fit, and has no transform.
    steps = [step for _, step in model.steps[:-1] if hasattr(step, "transform")]
    return steps + inner_steps, estimator


def final_estimator(model: Model) -> Model:
    """Return the estimator at the end of a pipeline, or else the model itself."""
    _, estimator = split_pipeline(model)
    return estimator


def apply_steps(X: ModelInput, steps: list[PipelineStep]) -> ModelInput:
    """Return the rows as the estimator after these steps sees them. Polars' and Arrow's frames become pandas'."""
    encoded = X
    for step in steps:
        encoded = step.transform(encoded)
    if library(encoded) in ("polars", "pyarrow"):
        return encoded.to_pandas()
    return encoded


def selected_positions(step: PipelineStep, selection: ColumnSelector, width: int) -> list[int]:
    """Return the positions, among a ColumnTransformer's `width` inputs, of those that it hands to one part."""
    positions = pd.Series(range(width), getattr(step, "feature_names_in_", None))
    if isinstance(selection, slice):
        by_name = isinstance(selection.start, str) or isinstance(selection.stop, str)
        selected = positions.loc[selection] if by_name else positions.iloc[selection]
    else:
        keys = np.atleast_1d(selection).tolist()
        by_name = any(isinstance(key, str) for key in keys)
        selected = positions.loc[keys] if by_name else positions.iloc[keys]
    return selected.tolist()


def trace_steps(steps: list[PipelineStep], sources: SourceColumns, following: PipelineStep) -> SourceColumns:
    """Trace the sources through one step after another. `following` is the step that takes the last one's output."""
    for step, next_step in itertools.pairwise([*steps, following]):
        sources = _trace(step, sources, next_step)
    return sources


def _trace_union(union: PipelineStep, sources: SourceColumns) -> SourceColumns:
    """Trace the sources through a FeatureUnion, each of whose parts sees every column."""
    traced: SourceColumns = []
    for _, part in union.transformer_list:
        traced += _trace(part, sources)
    return traced


def _trace_column_transformer(step: PipelineStep, sources: SourceColumns) -> SourceColumns:
    """Trace the sources through a ColumnTransformer, each of whose parts sees its own selection of columns."""
    traced: SourceColumns = []
    for name, part, selection in step.transformers_:
        outputs = step.output_indices_[name]
        output_count = outputs.stop - outputs.start
        if not output_count:
            continue
        inputs = [sources[position] for position in selected_positions(step, selection, len(sources))]
        if len(inputs) == 1:  # Whatever the part does, all of its outputs come from that column.
            traced += inputs * output_count
        else:
            traced += _trace(part, inputs)
    return traced


def _trace_by_names(step: PipelineStep, sources: SourceColumns, following: PipelineStep) -> SourceColumns:
    """Trace the sources through a step that does not name its outputs, or raise ValueError.

    That is possible if the step plainly works cell by cell, or if the following step's inputs have the names of its
    own.
    """
    function = getattr(step, "func", step)
    names_before = input_names(step)
    names_after = input_names(following)
    if function is None or isinstance(function, np.ufunc):
        return sources
    if names_before and names_after and None not in (kept := match_names(names_before, names_after)):
        return [sources[names_before.index(name)] for name in kept]
    raise ValueError(
        f"The pipeline's {type(step).__name__} does not say which columns its outputs come from. Give it "
        "get_feature_names_out (for a FunctionTransformer, feature_names_out=), or use permutation_importance."
    )


def _encoded_columns(step: PipelineStep) -> dict[str, str]:
    """Return the input behind each column that an encoder of category_encoders or Feature-engine spreads it over."""
    if is_from_package(step, "category_encoders") and isinstance(getattr(step, "mapping", None), list):
        tables = [(str(entry["col"]), entry["mapping"]) for entry in step.mapping]
        return {str(output): column for column, table in tables for output in getattr(table, "columns", [])}
    if is_from_package(step, "feature_engine") and type(step).__name__ in ("OneHotEncoder", "StringSimilarityEncoder"):
        return {f"{column}_{label}": str(column) for column, labels in step.encoder_dict_.items() for label in labels}
    return {}


def _trace_by_own_names(step: PipelineStep, sources: SourceColumns) -> SourceColumns:
    """Trace the sources through a step that names its outputs only after the names that it was fitted with.

    An output comes from the input that the step lists for it, or from the one of the same name. Any other comes from
    those that its name holds, as "a_div_b" holds "a" and "b", among the inputs that the step says it works on.
    """
    names = [*map(str, getattr(step, "feature_names_in_", range(len(sources))))]
    listed = {name: name for name in names} | _encoded_columns(step)
    declared = [getattr(step, attribute, None) for attribute in ("variables_", "reference", "cols")]
    worked_on = [str(name) for columns in declared if isinstance(columns, list) for name in columns] or names
    any_name = "|".join(re.escape(name) for name in sorted(worked_on, key=len, reverse=True) if not name.isdigit())
    traced: SourceColumns = []
    for output in map(str, step.get_feature_names_out()):
        if output in listed:
            inputs = [listed[output]]
        elif is_from_package(step, "feature_engine") and type(step).__name__ == "MathFeatures":
            inputs = worked_on
        else:
            inputs = [*filter(None, re.findall(rf"(?<![^\W_])(?:{any_name})(?![^\W_])", output))]
        if not inputs:
            raise ValueError(
                f"The pipeline's {type(step).__name__} does not say which columns its output {output!r} comes from. "
                "Name that after them, as in 'a_per_b'; or, in a ColumnTransformer, give the step one column at a time."
            )
        traced.append(frozenset().union(*(sources[names.index(name)] for name in inputs)))
    return traced


def _trace_by_markers(step: PipelineStep, sources: SourceColumns) -> SourceColumns | None:
    """Trace the sources by naming the step's inputs with markers, and finding those in its outputs' names.

    The markers hold control characters, so that no category in an output's name is taken for one. The result is None
    if the step ignores them.
    """
    unnamed = copy.copy(step)
    vars(unnamed).pop("feature_names_in_", None)
    markers = [f"\x02{position}\x03" for position in range(len(sources))]

    try:
        output_names = unnamed.get_feature_names_out(markers)
    except (AttributeError, KeyError, TypeError, ValueError):  # It takes no names but its own.
        return None
    traced: SourceColumns = []
    for output_name in output_names:
        marked_positions = re.findall("\x02(\\d+)\x03", str(output_name))
        inputs = [sources[int(position)] for position in marked_positions]
        traced.append(frozenset().union(*inputs))
    return traced if all(traced) else None


def _trace(step: PipelineStep, sources: SourceColumns, following: PipelineStep = None) -> SourceColumns:
    """Return the sources of the step's outputs, given those of its inputs."""
    if step == "drop":
        return []
    if step is None or step == "passthrough":
        return sources
    if hasattr(step, "steps"):
        return trace_steps([inner for _, inner in step.steps], sources, following)
    if hasattr(step, "transformer_list"):
        return _trace_union(step, sources)
    if hasattr(step, "output_indices_"):
        return _trace_column_transformer(step, sources)
    if not hasattr(step, "get_feature_names_out"):
        return _trace_by_names(step, sources, following)
    if callable(getattr(step, "feature_names_out", None)):  # The user's function needs the real names, not markers.
        return _trace_by_own_names(step, sources)
    if is_sklearn(step, "ClassNamePrefixFeaturesOutMixin"):
        raise ValueError(
            f"The pipeline's {type(step).__name__} mixes columns, so importance cannot be traced back to yours. "
            "Use permutation_importance."
        )
    return _trace_by_markers(step, sources) or _trace_by_own_names(step, sources)


def check_traced(sources: SourceColumns, width: int) -> None:
    """Raise ValueError unless a pipeline's steps were traced to as many columns as its estimator sees."""
    if len(sources) != width:
        raise ValueError(
            f"The pipeline's steps name {len(sources)} outputs, but its model was fitted on {width}. Give each step a "
            "get_feature_names_out that names them all, or use permutation_importance."
        )


def input_width(model: Model) -> int:
    """Return the number of columns that a fitted model takes. A step that does not say is taken to keep them all."""
    steps, estimator = split_pipeline(model)
    return next(filter(None, map(fitted_width, [*steps, estimator])), 0)


def column_shares(model: Model, width: int) -> tuple[np.ndarray, list[Hashable]]:
    """Return how to share each encoded column's importance among the user's columns, and those columns' names.

    The shares are [encoded column, user's column], and each row sums to 1. A column that is made from several, such as
    their product, is split evenly. The names are those that the model knows, or else positions.

    Args:
        width: The number of encoded columns, which the pipeline's last step sees.
    """
    steps, estimator = split_pipeline(model)
    names = input_names(steps[0] if steps else estimator) or [*range(input_width(model) or width)]
    sources = trace_steps(steps, [frozenset([position]) for position in range(len(names))], estimator)
    check_traced(sources, width)
    shares = np.zeros((width, len(names)))
    for row, made_from in zip(shares, sources, strict=True):
        row[list(made_from)] = 1 / len(made_from)
    return shares, names
