"""A feature's values with their mean pushes, merged into a few levels: the numbers behind a heatmap."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..common.formatting import count_in_words
from ..common.stats import nonzero_divisor
from ..encoding.codebook import Coding
from ..reasons.conditions import codes_in_words, ordered_codes
from ..reasons.phrases import value_in_words
from ..results.explained import ExplainedRows
from ..results.fit_result import Fit
from ..text.labels import OTHER, label_text

MAX_LEVELS = 10  # the most levels that one feature shows by default
MAX_RUNS = 256  # Amounts are first cut into at most this many even runs, which are then merged by their pushes.
OPPOSITES_PENALTY = 10  # multiplies the loss of merging neighbours that push in opposite directions
MIN_LABELS = 4  # the levels that are reserved for labels in a feature that also has amounts

CodeGroup = list[int]
"""The codes of one level."""


class FeatureLevels(NamedTuple):
    """One feature's values in their natural order, missing last, with the rows and mean importance of each.

    If there are too many values, neighbouring amounts with similar pushes are merged. Among labels, the strongest in
    each direction and the most frequent keep their own levels, and the others are merged by the direction of their
    push.
    """

    labels: list[str]  # [level]: a short name
    rows: np.ndarray  # [level]: the number of rows
    means: np.ndarray  # [target, level]: the signed mean importance
    level_of_code: np.ndarray  # [code]: its level
    words: list[str]  # [level]: the words for it in a sentence
    are_named: list[bool]  # [level]: whether its words can follow "is", which those of several merged labels cannot
    are_pure: list[bool]  # [level]: whether it is one label or one run of amounts, with no rare values mixed in
    amount_levels: int  # the number of levels, at the start, that are amounts


class LevelDetail(NamedTuple):
    """The limits on how much of a feature is shown."""

    max_levels: int = MAX_LEVELS
    min_named_rows: int = 1  # the fewest rows that a value needs to be named
    min_rows: int = 1  # the fewest rows that any figure may rest on


DEFAULT_DETAIL = LevelDetail()


@dataclass(frozen=True)
class _CodeMeans:
    """One feature's rows and mean pushes for each code, from which its levels are made."""

    coding: Coding
    labels: np.ndarray
    rows: np.ndarray
    weight_sum: np.ndarray
    means: np.ndarray  # [target, code]
    target: int  # the position of the class by whose pushes values are merged
    detail: LevelDetail

    def _rows_in(self, group: CodeGroup) -> int:
        return int(self.rows[group].sum())

    def _means(self, group: CodeGroup) -> np.ndarray:
        return self.means[:, group] @ self.weight_sum[group] / (self.weight_sum[group].sum() or 1)

    def _may_be_named(self, code: int) -> bool:
        return self.rows[code] >= (self.detail.min_rows if self.labels[code] is None else self.detail.min_named_rows)

    def _amount_runs(self, codes: np.ndarray, max_levels: int) -> list[CodeGroup]:
        """Merge neighbouring amounts into at most `max_levels` runs, each large enough to be named.

        Runs that are too small are merged first. Each merger is the one that misstates the rows' pushes least.
        """
        runs = [run.tolist() for run in np.array_split(codes, min(codes.size, MAX_RUNS))] if codes.size else []
        pushes = [self._means(run)[self.target] for run in runs]
        sizes = list(map(self._rows_in, runs))

        def loss(left: int) -> tuple[bool, float]:
            smaller = min(sizes[left : left + 2])
            penalty = OPPOSITES_PENALTY if pushes[left] * pushes[left + 1] < 0 else 1
            return smaller >= self.detail.min_named_rows, penalty * smaller * (pushes[left] - pushes[left + 1]) ** 2

        while len(runs) > max_levels or (len(runs) > 1 and min(sizes) < self.detail.min_named_rows):
            left = min(range(len(runs) - 1), key=loss)
            runs[left] += runs.pop(left + 1)
            sizes[left] += sizes.pop(left + 1)
            pushes[left : left + 2] = [self._means(runs[left])[self.target]]
        return runs

    def _kept_labels(self, codes: Sequence[int], max_levels: int) -> list[int]:
        """Return the codes of the labels that keep their own level. Two levels are reserved for the merged rest."""
        named = [code for code in codes if self._may_be_named(code)]
        if len(named) + min(len(codes) - len(named), 2) <= max_levels:
            return named
        pushes = self.means[self.target]
        strongest = [max(named, key=pushes.__getitem__), min(named, key=pushes.__getitem__)]
        by_rows = sorted(named, key=lambda code: (self.labels[code] is not None, -self.rows[code]))
        kept = list(dict.fromkeys([*strongest, *by_rows]))[: max_levels - 2]
        return [code for code in named if code in kept]

    def _groups(self) -> tuple[list[CodeGroup], list[CodeGroup], list[CodeGroup]]:
        """Return the codes of each level, in three lists: runs of amounts, single labels, and merged labels."""
        used = np.flatnonzero(self.rows)
        amounts = np.intersect1d(ordered_codes(self.coding), used)
        if self.rows[amounts].sum() < self.detail.min_named_rows:
            amounts = amounts[:0]
        others = np.setdiff1d(used, amounts).tolist()
        others.sort(key=lambda code: (self.labels[code] is None, self.labels[code] == OTHER))
        runs = self._amount_runs(amounts, self.detail.max_levels - min(len(others), MIN_LABELS))
        kept = self._kept_labels(others, self.detail.max_levels - len(runs))
        singles = [[code] for code in kept]
        rest = np.setdiff1d(others, kept).astype(int)
        rises = self.means[self.target, rest] > 0
        merged = [side.tolist() for side in (rest[rises], rest[~rises]) if side.size]
        if any(self._rows_in(group) < self.detail.min_rows for group in merged):
            merged = [rest.tolist()]
            if self._rows_in(merged[0]) < self.detail.min_rows and (other_levels := singles or runs):
                # The smallest other level is given up, to make the merged one large enough.
                smallest = min(other_levels, key=self._rows_in)
                other_levels.remove(smallest)
                merged[0] += smallest
        return runs, singles, merged

    def _merged_in_words(self, group: CodeGroup, has_sides: bool) -> str:
        """Return the words for some merged labels. With `has_sides`, they include the direction of the push."""
        named = [code for code in group if self._may_be_named(code)]
        if len(named) == 1:
            words = value_in_words(self.coding, self.labels[named[0]])
            return f"{words}, or rare" if len(group) > 1 else words
        words = f"{len(group):,} others" if named else count_in_words(len(group), "rare value")
        if not has_sides:
            return words
        return f"{words}, higher" if self._means(group)[self.target] > 0 else f"{words}, lower"

    def levels(self) -> FeatureLevels:
        runs, singles, merged = self._groups()
        missing = [group for group in singles if self.labels[group[0]] is None]
        groups = [*runs, *singles[: len(singles) - len(missing)], *merged, *missing]
        words = [codes_in_words(self.coding, np.array(run), may_list=all(map(self._may_be_named, run))) for run in runs]
        for group in groups[len(runs) :]:
            if group in merged:
                words.append(self._merged_in_words(group, has_sides=len(merged) > 1))
            else:
                words.append(value_in_words(self.coding, self.labels[group[0]]))
        level_of_code = np.zeros(self.labels.size, int)
        for level, group in enumerate(groups):
            level_of_code[group] = level
        return FeatureLevels(
            labels=[
                label_text(self.labels[group[0]]) if len(group) == 1 and group not in merged else text
                for group, text in zip(groups, words, strict=True)
            ],
            rows=np.array(list(map(self._rows_in, groups))),
            means=np.stack(list(map(self._means, groups)), axis=1),
            level_of_code=level_of_code,
            words=words,
            are_named=[group not in merged or sum(map(self._may_be_named, group)) == 1 for group in groups],
            are_pure=[group not in merged for group in groups],
            amount_levels=len(runs),
        )


def merged_levels(
    coding: Coding, rows: np.ndarray, weight_sum: np.ndarray, means: np.ndarray, detail: LevelDetail
) -> FeatureLevels:
    """Return the levels of any means[figure, code]. Values are merged by the first figure, as if it were a push."""
    return _CodeMeans(coding, coding.labels, rows, weight_sum, means, 0, detail).levels()


def fitted_levels(fit: Fit, target: int, detail: LevelDetail) -> dict[Hashable, FeatureLevels]:
    """Return each feature's levels with the figures of the global tables, most important feature first."""
    summary = fit.global_tables.summary
    by_feature = zip(fit.engine.codebook, summary.frequency, summary.weight_sum, summary.mean_by_level, strict=True)
    by_name = {
        coding.name: _CodeMeans(coding, coding.labels, rows, weight_sum, means, target, detail).levels()
        for coding, rows, weight_sum, means in by_feature
    }
    return {name: by_name[name] for name in fit.global_tables.explainability()["feature"]}


def explained_levels(
    explained: ExplainedRows, feature: int, target: int, detail: LevelDetail = DEFAULT_DETAIL
) -> FeatureLevels:
    """Return one feature's levels, with the mean Shapley values of these rows."""
    labels = explained.labels[feature]
    codes = explained.patterns.codes[:, feature]
    weights = explained.weight_sum_per_pattern
    rows = np.bincount(codes, explained.rows_per_pattern, labels.size).astype(np.int64)
    weight_sum = np.bincount(codes, weights, labels.size)
    by_target = explained.patterns.values[:, feature].T
    sums = np.array([np.bincount(codes, weights * values, labels.size) for values in by_target])
    means = sums / nonzero_divisor(weight_sum)
    return _CodeMeans(explained.codebook[feature], labels, rows, weight_sum, means, target, detail).levels()
