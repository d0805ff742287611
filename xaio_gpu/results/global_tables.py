"""The global tables, which sum up a fit."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..engine.summary import ImportanceSummary
from ..engine.table_engine import TableEngine
from ..selection.jensen_shannon import Ranking
from ..surrogate.significance import EffectTest
from ..text.labels import natural_key, value_names
from .explained import names_index

# The properties of an Explainer that return these tables.
GLOBAL_TABLES = (
    "top_features",
    "top_features_by_target",
    "global_explainability",
    "global_target_explainability",
    "global_target_feature_value_explainability",
    "global_frequency_feature_value",
)


def rank_descending(sizes: np.ndarray, tolerance: float, *, dense: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions of some values from largest to smallest, and the rank of each in that order.

    Neighbours within `tolerance` are tied. They keep their input order, and share the best rank: 1, 1, 3, or with
    `dense`, 1, 1, 2.
    """
    order = np.argsort(-sizes, kind="stable")
    starts_rank = np.append(True, sizes[order[:-1]] - sizes[order[1:]] > tolerance)
    dense_rank = np.cumsum(starts_rank)
    rank = dense_rank if dense else np.flatnonzero(starts_rank)[dense_rank - 1] + 1
    return order[np.lexsort([order, dense_rank])], rank


def interaction_table(engine: TableEngine) -> pd.DataFrame:
    """Return the pairs of features that share a table, strongest first: feature_1, feature_2, importance, rank."""
    order = np.argsort(-engine.figures.pair_importance, kind="stable")
    first, second = np.array(engine.tables.pairs, int).reshape(-1, 2)[order].T
    names = names_index([coding.name for coding in engine.codebook])
    pairs = {"feature_1": names.take(first), "feature_2": names.take(second)}
    return pd.DataFrame(
        {**pairs, "importance": engine.figures.pair_importance[order], "rank": np.arange(order.size) + 1}
    )


@dataclass(frozen=True)
class GlobalTables:
    """The few small arrays from which each global table is built when it is asked for."""

    candidates: list[Hashable]
    selected: list[int]  # positions in `candidates`, best first
    labels: list[np.ndarray]  # per selected feature
    target_names: list[Hashable]
    strata_names: list[Hashable]  # the classes that the distances are for, or the target's bins that stand in for them
    ranking: Ranking
    summary: ImportanceSummary

    @property
    def feature_names(self) -> list[Hashable]:
        """The names of the selected features, best first."""
        return [self.candidates[feature] for feature in self.selected]

    @property
    def value_names(self) -> list[str]:
        """The name `<feature>_<value>` of every value, feature after feature."""
        pairs = zip(self.feature_names, self.labels, strict=True)
        return [name for feature, labels in pairs for name in value_names(feature, labels)]

    def _targets_by_name(self) -> list[int]:
        return sorted(range(len(self.target_names)), key=lambda target: natural_key(self.target_names[target]))

    def top_features(self) -> pd.DataFrame:
        """Return every candidate, best first: feature, rank."""
        order = self.ranking.order
        return pd.DataFrame({"feature": names_index(self.candidates).take(order), "rank": np.arange(len(order)) + 1})

    def top_features_by_target(self) -> pd.DataFrame:
        """Return target, feature and distance, with the largest distance first within each class."""
        (targets,) = np.nonzero(self.ranking.measured)
        distances = self.ranking.distances[targets]
        order = np.argsort(-distances.round(12), axis=1, kind="stable")
        return pd.DataFrame(
            {
                "target": names_index(self.strata_names).take(targets.repeat(order.shape[1])),
                "feature": names_index(self.candidates).take(order.ravel()),
                "distance": np.take_along_axis(distances, order, axis=1).ravel(),
            }
        )

    def explainability(self) -> pd.DataFrame:
        """Return each feature's mean absolute importance, largest first: feature, importance, rank."""
        importance = self.summary.mean_absolute.mean(axis=0)
        order, rank = rank_descending(importance, self.summary.tolerance, dense=False)
        feature = names_index(self.feature_names).take(order)
        return pd.DataFrame({"feature": feature, "importance": importance[order], "rank": rank})

    def chance_level(self, effect_tests: list[EffectTest], risk: float) -> pd.DataFrame:
        """Return feature, importance, chance_level and above_chance, in the order of `explainability`."""
        importance = self.summary.mean_absolute.mean(axis=0)
        chance = importance * np.array([effect_test.chance_share(risk) for effect_test in effect_tests])
        order, _ = rank_descending(importance, self.summary.tolerance, dense=False)
        above = importance > chance + self.summary.tolerance
        return self.explainability().drop(columns="rank").assign(chance_level=chance[order], above_chance=above[order])

    def _by_target(self, column: str, names: pd.Index, importance: np.ndarray, *, dense: bool) -> pd.DataFrame:
        """Return importance[target, name] in long form, sorted by the class's name and then by absolute value."""
        targets = self._targets_by_name()
        tolerance = self.summary.tolerance
        ranked = [rank_descending(np.abs(importance[target]), tolerance, dense=dense) for target in targets]
        order, rank = (np.concatenate(parts) for parts in zip(*ranked, strict=True))
        target = np.repeat(targets, len(names))
        return pd.DataFrame(
            {
                "target": names_index(self.target_names).take(target),
                column: names.take(order),
                "importance": importance[target, order],
                "rank": rank,
            }
        )

    def target_explainability(self) -> pd.DataFrame:
        """Return target, feature, importance and rank, sorted by the class's name and then by rank."""
        return self._by_target("feature", names_index(self.feature_names), self.summary.mean_absolute, dense=False)

    def _explained_values(self) -> tuple[pd.Index, np.ndarray, np.ndarray]:
        """Return the names, frequencies and importance[target, value] of the values that explained rows have.

        The values are sorted by name.
        """
        names = self.value_names
        frequency = np.concatenate(self.summary.frequency)
        kept = np.array(sorted(np.flatnonzero(frequency).tolist(), key=names.__getitem__))
        return pd.Index(names).take(kept), frequency[kept], np.hstack(self.summary.mean_by_level)[:, kept]

    def feature_value_explainability(self) -> pd.DataFrame:
        """Return target, feature_value, importance and rank, which is the dense rank of the absolute importance.

        Two values are never merged, even if their `<feature>_<value>` names coincide.
        """
        names, _, importance = self._explained_values()
        return self._by_target("feature_value", names, importance, dense=True)

    def frequency(self) -> pd.DataFrame:
        """Return feature_value and frequency, in the order of the first class in `feature_value_explainability`."""
        names, frequency, importance = self._explained_values()
        order, _ = rank_descending(np.abs(importance[self._targets_by_name()[0]]), self.summary.tolerance, dense=True)
        return pd.DataFrame({"feature_value": names.take(order), "frequency": frequency[order]})
