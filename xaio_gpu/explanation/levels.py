"""A feature's values with their mean pushes: the numbers behind a heatmap."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..common.figures import counted
from ..encoding.codebook import Coding
from ..reasons.conditions import ordered_codes, values_in_words
from ..reasons.phrases import value_in_words
from ..results.explained import ExplainedRows
from ..results.fit_result import Fit
from ..text.labels import OTHER, label_text

MAX_CELLS = 10  # per feature
MAX_RUNS = 256  # of amounts, before neighbours are merged by their pushes
OPPOSITES_PENALTY = 10  # for merging neighbours that push opposite ways
MIN_LABELS = 4  # that there is room for beside amounts

CodeGroup = list[int]
"""The codes of one level."""


class FeatureLevels(NamedTuple):
    """One feature's values in their natural order, missing last.

    If they are too many, neighbouring amounts that push alike are merged. Of labels, the strongest each way and the
    most frequent stay, and the others are merged by the way that they push.
    """

    labels: list[str]
    rows: np.ndarray  # [level]
    means: np.ndarray  # [target, level]: the signed mean importance
    of_code: np.ndarray  # each code's level
    words: list[str]
    are_named: list[bool]  # whether those can follow "is", as they can unless labels were merged
    ordered: int  # so many of the first levels are amounts


class LevelDetail(NamedTuple):
    """How much of a feature is shown."""

    most: int = MAX_CELLS
    named_from: int = 1  # rows, that a value needs to be named
    min_rows: int = 1  # that any figure may rest on


@dataclass(frozen=True)
class _CodeMeans:
    """Every array has an element for each code."""

    coding: Coding
    labels: np.ndarray
    rows: np.ndarray
    weight_sum: np.ndarray
    means: np.ndarray  # [target, code]
    target: int  # by whose pushes values are merged
    detail: LevelDetail

    def _size(self, group: CodeGroup) -> int:
        return int(self.rows[group].sum())

    def _means(self, group: CodeGroup) -> np.ndarray:
        return self.means[:, group] @ self.weight_sum[group] / (self.weight_sum[group].sum() or 1)

    def _may_be_named(self, code: int) -> bool:
        return self.rows[code] >= (self.detail.min_rows if self.labels[code] is None else self.detail.named_from)

    def _runs(self, codes: np.ndarray, room: int) -> list[CodeGroup]:
        """Of amounts. One that is too small goes first, and then the merger that misstates the rows' pushes least."""
        runs = [run.tolist() for run in np.array_split(codes, min(codes.size, MAX_RUNS))] if codes.size else []
        pushes = [self._means(run)[self.target] for run in runs]
        sizes = list(map(self._size, runs))

        def loss(left: int) -> tuple[bool, float]:
            smaller = min(sizes[left : left + 2])
            penalty = OPPOSITES_PENALTY if pushes[left] * pushes[left + 1] < 0 else 1
            return smaller >= self.detail.named_from, penalty * smaller * (pushes[left] - pushes[left + 1]) ** 2

        while len(runs) > room or (len(runs) > 1 and min(sizes) < self.detail.named_from):
            left = min(range(len(runs) - 1), key=loss)
            runs[left] += runs.pop(left + 1)
            sizes[left] += sizes.pop(left + 1)
            pushes[left : left + 2] = [self._means(runs[left])[self.target]]
        return runs

    def _kept_labels(self, codes: Sequence[int], room: int) -> list[int]:
        """Those that keep a level of their own."""
        named = [code for code in codes if self._may_be_named(code)]
        if len(named) + min(len(codes) - len(named), 2) <= room:
            return named
        pushes = self.means[self.target]
        strongest = [max(named, key=pushes.__getitem__), min(named, key=pushes.__getitem__)]
        by_rows = sorted(named, key=lambda code: (self.labels[code] is not None, -self.rows[code]))
        kept = list(dict.fromkeys([*strongest, *by_rows]))[: room - 2]
        return [code for code in named if code in kept]

    def _groups(self) -> tuple[list[CodeGroup], list[CodeGroup], list[CodeGroup]]:
        """The runs of amounts, the single labels, and the merged ones."""
        used = np.flatnonzero(self.rows)
        amounts = np.intersect1d(ordered_codes(self.coding), used)
        amounts = amounts if self.rows[amounts].sum() >= self.detail.named_from else amounts[:0]
        others = np.setdiff1d(used, amounts).tolist()
        others.sort(key=lambda code: (self.labels[code] is None, self.labels[code] == OTHER))
        runs = self._runs(amounts, self.detail.most - min(len(others), MIN_LABELS))
        kept = self._kept_labels(others, self.detail.most - len(runs))
        singles = [[code] for code in kept]
        rest = np.setdiff1d(others, kept).astype(int)
        rises = self.means[self.target, rest] > 0
        merged = [side.tolist() for side in (rest[rises], rest[~rises]) if side.size]
        if any(self._size(group) < self.detail.min_rows for group in merged):
            merged = [rest.tolist()]
            if self._size(merged[0]) < self.detail.min_rows and (beside := singles or runs):
                merged[0] += beside.pop(min(range(len(beside)), key=lambda position: self._size(beside[position])))
        return runs, singles, merged

    def _merged_in_words(self, group: CodeGroup, has_sides: bool) -> str:
        named = [code for code in group if self._may_be_named(code)]
        if len(named) == 1:
            return value_in_words(self.coding, self.labels[named[0]]) + (", or rare" if len(group) > 1 else "")
        side = "pushing up" if self._means(group)[self.target] > 0 else "pushing down"
        return (f"{len(group):,} more" if named else counted(len(group), "rare value")) + (
            f" {side}" if has_sides else ""
        )

    def levels(self) -> FeatureLevels:
        runs, singles, merged = self._groups()
        missing = [group for group in singles if self.labels[group[0]] is None]
        groups = [*runs, *singles[: len(singles) - len(missing)], *merged, *missing]
        words = [values_in_words(self.coding, np.array(run)) for run in runs]
        for group in groups[len(runs) :]:
            is_merged = group in merged
            own = None if is_merged else value_in_words(self.coding, self.labels[group[0]])
            words.append(self._merged_in_words(group, len(merged) > 1) if own is None else own)
        of_code = np.zeros(self.labels.size, int)
        for position, group in enumerate(groups):
            of_code[group] = position
        return FeatureLevels(
            labels=[
                label_text(self.labels[group[0]]) if len(group) == 1 and group not in merged else text
                for group, text in zip(groups, words, strict=True)
            ],
            rows=np.array(list(map(self._size, groups))),
            means=np.stack(list(map(self._means, groups)), axis=1),
            of_code=of_code,
            words=words,
            are_named=[group not in merged for group in groups],
            ordered=len(runs),
        )


def fitted_levels(fit: Fit, target: int, detail: LevelDetail) -> dict[Hashable, FeatureLevels]:
    """Each feature's levels, with the global tables' figures, most important feature first."""
    summary = fit.overall.summary
    by_feature = zip(fit.engine.codebook, summary.frequency, summary.weight_sum, summary.mean_by_level, strict=True)
    by_name = {
        coding.name: _CodeMeans(coding, coding.labels, rows, weight_sum, means, target, detail).levels()
        for coding, rows, weight_sum, means in by_feature
    }
    return {name: by_name[name] for name in fit.overall.explainability()["feature"]}


def explained_levels(explained: ExplainedRows, feature: int, target: int) -> FeatureLevels:
    """One feature's levels, with the mean Shapley values of these rows."""
    labels = explained.labels[feature]
    codes = explained.patterns.codes[:, feature]
    weights = explained.weight_sum_per_pattern
    rows = np.bincount(codes, explained.rows_per_pattern, labels.size).astype(np.int64)
    weight_sum = np.bincount(codes, weights, labels.size)
    by_target = explained.patterns.values[:, feature].T
    sums = np.array([np.bincount(codes, weights * values, labels.size) for values in by_target])
    means = sums / np.where(weight_sum > 0, weight_sum, 1)
    return _CodeMeans(explained.codebook[feature], labels, rows, weight_sum, means, target, LevelDetail()).levels()
