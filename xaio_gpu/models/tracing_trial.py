"""A trial of a pipeline's tracing on real rows. A user's function may give a column's name to something else."""

import numpy as np
import pandas as pd

from .aliases import Model, ModelInput, PipelineStep
from .column_tracing import apply_steps, trace_steps
from .inspection import is_from_package
from .model_rows import is_sparse, mixed_rows, on_host

SHUFFLED_ROWS = 100


def runs_users_code(step: PipelineStep) -> bool:
    """Return whether a step, or any part of it, is a function or a class whose outputs' names prove nothing."""
    if step is None or isinstance(step, str):
        return False
    parts = [*getattr(step, "steps", ()), *getattr(step, "transformer_list", ()), *getattr(step, "transformers_", ())]
    if parts:
        return any(runs_users_code(part[1]) for part in parts)
    if is_from_package(step, "sklearn") and hasattr(step, "func"):
        return step.func is not None and not isinstance(step.func, np.ufunc)
    return not type(step).__module__.startswith(("sklearn.", "category_encoders.", "feature_engine.", "xaio_gpu."))


def _changed_columns(before: ModelInput, after: ModelInput) -> list[int]:
    """Return the positions of the columns in which two tables of one shape differ by more than rounding."""
    if is_sparse(before):
        return np.unique((abs(before - after) > 1e-9).tocoo().col).tolist()
    before, after = pd.DataFrame(before), pd.DataFrame(after)
    changed = []
    for position in range(before.shape[1]):
        one, other = before.iloc[:, position], after.iloc[:, position]
        if one.dtype.kind == other.dtype.kind == "f":
            is_same = np.allclose(one.astype(float), other.astype(float), atol=1e-6, equal_nan=True)
        else:
            is_same = one.astype(object).equals(other.astype(object))
        if not is_same:
            changed.append(position)
    return changed


def check_by_shuffling(steps: list[PipelineStep], X: ModelInput, estimator: Model) -> None:
    """Raise ValueError if shuffling a column of some of the rows changes an output that was not traced to it."""
    rows = np.linspace(0, X.shape[0], min(X.shape[0], SHUFFLED_ROWS), endpoint=False).astype(int)
    if rows.size < 2:
        return
    sources = trace_steps(steps, [frozenset([column]) for column in range(X.shape[1])], estimator)
    before = on_host(apply_steps(mixed_rows(X, rows), steps))
    for column in range(X.shape[1]):
        after = on_host(apply_steps(mixed_rows(X, rows, [column], np.roll(rows, 1)), steps))
        for output in _changed_columns(before, after):
            if column not in sources[output]:
                name = getattr(X, "column_names", getattr(X, "columns", range(X.shape[1])))[column]
                output_name = getattr(before, "columns", range(before.shape[1]))[output]
                raise ValueError(
                    f"The pipeline's output {output_name!r} depends on the column {name!r}, which its name does not "
                    "show. Name it after all its columns, as in 'a_per_b', and have get_feature_names_out (for a "
                    "FunctionTransformer, feature_names_out=) give that name; or use permutation_importance."
                )
