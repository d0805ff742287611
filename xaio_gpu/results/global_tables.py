"""The tables that sum up a fit."""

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

GLOBAL_TABLES = (
    "top_features",
    "top_features_by_target",
    "global_explainability",
    "global_target_explainability",
    "global_target_feature_value_explainability",
    "global_frequency_feature_value",
)


def descending(sizes: np.ndarray, tolerance: float, *, dense: bool) -> tuple[np.ndarray, np.ndarray]:
    """The order from largest to smallest, with ties as they stand, and the rank at each place in it."""
    order = np.argsort(-sizes, kind="stable")
    new = np.append(True, sizes[order[:-1]] - sizes[order[1:]] > tolerance)
    tie = np.cumsum(new)
    return order[np.lexsort([order, tie])], tie if dense else np.flatnonzero(new)[tie - 1] + 1


def interaction_table(engine: TableEngine) -> pd.DataFrame:
    """Return the pairs of features that share a table, the strongest first."""
    order = np.argsort(-engine.pair_sizes, kind="stable")
    first, second = np.array(engine.tables.pairs, int).reshape(-1, 2)[order].T
    names = names_index([coding.name for coding in engine.codebook])
    pairs = {"feature_1": names.take(first), "feature_2": names.take(second)}
    return pd.DataFrame({**pairs, "importance": engine.pair_sizes[order], "rank": np.arange(order.size) + 1})


@dataclass(frozen=True)
class GlobalTables:
    """Builds each table from a few small arrays."""

    candidates: list[Hashable]
    selected: list[int]  # places among the candidates, best first
    labels: list[np.ndarray]  # per selected feature
    target_names: list[Hashable]
    strata_names: list[Hashable]
    ranking: Ranking
    summary: ImportanceSummary

    @property
    def feature_names(self) -> list[Hashable]:
        """The selected features, best first."""
        return [self.candidates[feature] for feature in self.selected]

    @property
    def value_names(self) -> list[str]:
        """Every feature-value's name, feature after feature."""
        pairs = zip(self.feature_names, self.labels, strict=True)
        return [name for feature, labels in pairs for name in value_names(feature, labels)]

    def _targets_by_name(self) -> list[int]:
        return sorted(range(len(self.target_names)), key=lambda target: natural_key(self.target_names[target]))

    def top_features(self) -> pd.DataFrame:
        order = self.ranking.order
        return pd.DataFrame({"feature": names_index(self.candidates).take(order), "rank": np.arange(len(order)) + 1})

    def top_features_by_target(self) -> pd.DataFrame:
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
        importance = self.summary.mean_size.mean(axis=0)
        order, rank = descending(importance, self.summary.tolerance, dense=False)
        feature = names_index(self.feature_names).take(order)
        return pd.DataFrame({"feature": feature, "importance": importance[order], "rank": rank})

    def chance_level(self, effect_tests: list[EffectTest], risk: float) -> pd.DataFrame:
        importance = self.summary.mean_size.mean(axis=0)
        chance = importance * np.array([effect_test.chance_share(risk) for effect_test in effect_tests])
        order, _ = descending(importance, self.summary.tolerance, dense=False)
        above = importance > chance + self.summary.tolerance
        return self.explainability().drop(columns="rank").assign(chance_level=chance[order], above_chance=above[order])

    def _by_target(self, column: str, names: pd.Index, importance: np.ndarray, *, dense: bool) -> pd.DataFrame:
        targets = self._targets_by_name()
        ranked = [descending(np.abs(importance[target]), self.summary.tolerance, dense=dense) for target in targets]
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
        return self._by_target("feature", names_index(self.feature_names), self.summary.mean_size, dense=False)

    def _explained_values(self) -> tuple[pd.Index, np.ndarray, np.ndarray]:
        """The names, frequencies and importance of the feature-values that explained rows have, by name."""
        names = self.value_names
        frequency = np.concatenate(self.summary.frequency)
        kept = np.array(sorted(np.flatnonzero(frequency).tolist(), key=names.__getitem__))
        return pd.Index(names).take(kept), frequency[kept], np.hstack(self.summary.mean_by_level)[:, kept]

    def feature_value_explainability(self) -> pd.DataFrame:
        names, _, importance = self._explained_values()
        return self._by_target("feature_value", names, importance, dense=True)

    def frequency(self) -> pd.DataFrame:
        names, frequency, importance = self._explained_values()
        order, _ = descending(np.abs(importance[self._targets_by_name()[0]]), self.summary.tolerance, dense=True)
        return pd.DataFrame({"feature_value": names.take(order), "frequency": frequency[order]})
