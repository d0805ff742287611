"""Tree SHAP of a Dask DataFrame, partition by partition. Importing this module needs Dask."""

import copy
from dataclasses import dataclass
from functools import partial
from operator import methodcaller

from ..backends import Hardware
from ..explanation.explanation import Explanation, explained_of
from ..explanation.lazy import LazyExplanation, LazyHeader
from ..results.explained import ExplainedRows
from ..tables.dask_frames import DaskFrame
from .aliases import ModelInput
from .model_explainer import ModelExplainer

EXAMPLE_ROWS = 1000


def _first_rows(df: DaskFrame, count: int) -> ModelInput:
    """Return up to so many rows from the start of a Dask DataFrame's first partition that has any."""
    heads = df.map_partitions(methodcaller("head", count))
    for partition in heads.partitions:
        if len(rows := partition.compute()):
            break
    return rows


@dataclass
class _ModelTaskState:
    """What the tasks of one table share."""

    explainer: ModelExplainer
    example: Explanation  # of no rows. It settles the features' order, and the decimals of the sentences.
    hardware: Hardware

    def explain(self, df: ModelInput) -> ExplainedRows:
        if not len(df):
            return explained_of(self.example)
        explainer = copy.copy(self.explainer)
        explainer.hardware = self.hardware
        return explained_of(explainer.explain(df, like=self.example))


def explain_lazily(explainer: ModelExplainer, df: DaskFrame) -> LazyExplanation:
    """Return the lazy explanation of a Dask DataFrame. Its first rows are explained now, which checks the model."""
    example = explainer.explain(_first_rows(df, EXAMPLE_ROWS))[:0]
    header = LazyHeader(example.feature_names, example.target, example.base_values, None)
    return LazyExplanation(
        df, list(df.columns), header, partial(_ModelTaskState, explainer, example), explainer.hardware
    )
