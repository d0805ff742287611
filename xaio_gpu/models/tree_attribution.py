"""Tree SHAP values of a whole model, through its pipelines and its wrappers.

The model is taken apart down to its trees, and their Shapley values are combined as the model combines their outputs.
"""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pandas as pd

from .aliases import Model, ModelInput
from .attribution import Attribution, ShapRequest, prediction_names
from .column_tracing import apply_steps, check_traced, split_pipeline, trace_steps
from .explained_trees import ExplainedTrees, ShapContext
from .inspection import is_sklearn
from .model_rows import on_host
from .predicting import is_classifier
from .refusals import mismatch_error, unsupported_error
from .tracing_trial import SHUFFLED_ROWS, check_by_shuffling, runs_users_code
from .tree_model import as_output_matrix


@contextmanager
def _without_name_warnings() -> Iterator[None]:
    """The columns have been checked, and their names are only what the steps before gave them."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X (has|does not have valid) feature names")
        yield


class ExplainedModel:
    """A model with any steps before it, read once.

    Args:
        columns: The positions of the columns that the model sees, if it sees only some.
    """

    def __init__(self, model: Model, context: ShapContext, columns: np.ndarray | None = None) -> None:
        self._steps, estimator = split_pipeline(model)
        self._estimator = estimator
        self._needs_trial = any(map(runs_users_code, self._steps))
        self._columns = columns
        sources = context.sources if columns is None else [context.sources[column] for column in columns]
        with _without_name_warnings():
            background = None if context.background is None else self._encoded(context.background)
            context = ShapContext(trace_steps(self._steps, sources, estimator), background, context.hardware)
            wrappers = (kind for name, kind in _WRAPPERS.items() if is_sklearn(estimator, name))
            self._inner = next(wrappers, ExplainedTrees)(estimator, context)

    def _selected(self, rows: ModelInput) -> ModelInput:
        if self._columns is None:
            return rows
        return (rows.to_numpy() if isinstance(rows, pd.DataFrame) else rows)[:, self._columns]

    def _encoded(self, rows: ModelInput) -> ModelInput:
        return on_host(apply_steps(self._selected(rows), self._steps))

    def estimators(self) -> list[ExplainedTrees]:
        """Return the estimators whose trees make up the model."""
        if isinstance(self._inner, ExplainedTrees):
            return [self._inner]
        return [estimator for member in self._inner.members for estimator in member.estimators()]

    def attribute(self, rows: ModelInput, request: ShapRequest) -> Attribution:
        """Return the requested quantities. Raise ValueError unless the values add up to the model's outputs."""
        with _without_name_warnings():
            encoded = self._encoded(rows)
            if self._needs_trial:
                check_by_shuffling(self._steps, self._selected(rows), self._estimator)
                self._needs_trial = rows.shape[0] < SHUFFLED_ROWS
            return self._inner.attribute(encoded, request)


class _Wrapper:
    """One of scikit-learn's wrappers or ensembles of whole models."""

    def __init__(self, wrapper: Model, context: ShapContext) -> None:
        check_traced(context.sources, getattr(wrapper, "n_features_in_", len(context.sources)))
        self.wrapper = wrapper
        self.members = self._read_members(context)

    def _read_members(self, context: ShapContext) -> list[ExplainedModel]:
        members = self.wrapper.estimators_
        columns = getattr(self.wrapper, "estimators_features_", [None] * len(members))
        budget = max(1, context.hardware.host_budget // len(members))  # Each member keeps paths of its own.
        context = context._replace(hardware=replace(context.hardware, memory_budget=budget))
        try:
            return [ExplainedModel(member, context, seen) for member, seen in zip(members, columns, strict=True)]
        except ValueError as error:
            raise ValueError(f"A member of this {type(self.wrapper).__name__} cannot be explained. {error}") from error

    def attribute(self, rows: ModelInput, request: ShapRequest) -> Attribution:
        raise NotImplementedError

    def _checked(self, rows: ModelInput, attribution: Attribution) -> Attribution:
        """Return the attribution, or raise ValueError if it does not add up to the wrapper's own outputs."""
        predict = self.wrapper.predict_proba if is_classifier(self.wrapper) else self.wrapper.predict
        if not attribution.adds_up_to(as_output_matrix(predict(rows))):
            raise mismatch_error(self.wrapper)
        return attribution


class _ThresholdClassifier(_Wrapper):
    """A classifier with a threshold of its own, which changes the classes and no probability."""

    def _read_members(self, context: ShapContext) -> list[ExplainedModel]:
        return [ExplainedModel(self.wrapper.estimator_, context)]

    def attribute(self, rows: ModelInput, request: ShapRequest) -> Attribution:
        inner = self.members[0].attribute(rows, request)
        return inner._replace(decisions=pd.Index(inner.output_names).get_indexer(self.wrapper.predict(rows)))


class _TransformedTarget(_Wrapper):
    """A regressor of a transformed target. An affine transformation is undone, and any other is taken for a link."""

    def _read_members(self, context: ShapContext) -> list[ExplainedModel]:
        return [ExplainedModel(self.wrapper.regressor_, context)]

    def attribute(self, rows: ModelInput, request: ShapRequest) -> Attribution:
        inner = self.members[0].attribute(rows, request)
        trial_scores = np.array([0, 1, 0.3])[:, None].repeat(inner.base.size, axis=1)
        with np.errstate(all="ignore"):
            at_zero, at_one, between = as_output_matrix(self.wrapper.transformer_.inverse_transform(trial_scores))
            slope = at_one - at_zero
            is_affine = np.allclose(between - at_zero, 0.3 * slope, rtol=1e-6, atol=0)
        if inner.kind == "numeric" and is_affine:
            rescaled = inner.mapped(range(slope.size), slope, at_zero)
            rescaled = rescaled._replace(tolerance=rescaled.tolerance + 1e-6 * np.abs(at_zero))  # as float32 undoes it
            if rescaled.adds_up_to(as_output_matrix(self.wrapper.predict(rows))):
                return rescaled
        return inner._replace(kind="score")


class _MultiOutput(_Wrapper):
    """A model for each target. Their values lie side by side as outputs."""

    def attribute(self, rows: ModelInput, request: ShapRequest) -> Attribution:
        parts = [member.attribute(rows, request) for member in self.members]
        joined = Attribution(
            values=np.concatenate([part.values for part in parts], axis=1),
            base=np.concatenate([part.base for part in parts]),
            totals=np.concatenate([part.totals for part in parts]),
            tolerance=np.concatenate([part.tolerance for part in parts]),
        )
        joined = joined._replace(output_names=prediction_names(joined.base.size))
        if any(part.kind != "numeric" for part in parts):
            return joined
        return self._checked(rows, joined._replace(kind="numeric"))


class _Average(_Wrapper):
    """Bagging or voting: the weighted mean of the members' outputs."""

    def _read_members(self, context: ShapContext) -> list[ExplainedModel]:
        if getattr(self.wrapper, "voting", "soft") == "hard":
            cause = "takes a majority vote (voting='hard'), which is not a sum. Use voting='soft'"
            raise unsupported_error(self.wrapper, cause)
        return super()._read_members(context)

    def _weights(self) -> Sequence[float]:
        weights = getattr(self.wrapper, "weights", None)
        if weights is None:
            return [1.0] * len(self.members)
        named = self.wrapper.estimators
        return [weight for weight, (_, member) in zip(weights, named, strict=True) if member != "drop"]

    def attribute(self, rows: ModelInput, request: ShapRequest) -> Attribution:
        has_classes = is_classifier(self.wrapper)
        kind = "probability" if has_classes else "numeric"
        weights = self._weights()
        sums: list[np.ndarray] = []
        was_converted = False
        for member, weight in zip(self.members, weights, strict=True):
            part = member.attribute(rows, request)
            if part.kind != kind:
                remedy = "Pass units='probability'" if part.kind == "log-odds" else "Pass one of its estimators_"
                cause = f"averages its members' outputs, but the values of one of them come before a link. {remedy}"
                raise unsupported_error(self.wrapper, cause)
            names = self.wrapper.classes_.tolist() if has_classes else part.output_names
            # A member knows the classes by their positions, and may not have seen them all.
            seen = pd.Index(part.output_names).get_indexer(range(len(names))) if has_classes else np.arange(len(names))
            part = part.mapped(seen.clip(0).tolist(), (seen >= 0) * weight / sum(weights))
            addends = [part.values, part.base, part.totals, part.tolerance]
            sums = [*map(np.add, sums, addends)] if sums else addends
            was_converted |= part.was_converted
        values, base, totals, tolerance = sums
        return self._checked(rows, Attribution(values, base, totals, tolerance, kind, names, None, was_converted))


# By the name of scikit-learn's class.
_WRAPPERS: dict[str, type[_Wrapper] | type[ExplainedTrees]] = {
    "BaseThresholdClassifier": _ThresholdClassifier,
    "TransformedTargetRegressor": _TransformedTarget,
    "MultiOutputRegressor": _MultiOutput,
    "BaggingClassifier": _Average,
    "BaggingRegressor": _Average,
    "VotingClassifier": _Average,
    "VotingRegressor": _Average,
}
