"""The R² of the worths on rows that no choice saw: every choice is made again without a third of the sample."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from .design import Design, Sample
from .effects import Model
from .sample import Column, Observed, number_patterns, or_one
from .strength import Strengths

FOLDS = 3
ENOUGH_ROWS = 12_000  # held out, after which no further third is


def _shares_by_fold(observed: Observed, units: np.ndarray | None) -> np.ndarray:
    """[fold, line]. Equal rows that are no copies are dealt out one by one, and the lines of one id stay together."""
    generator = np.random.RandomState(0)  # Its stream is frozen.
    rows = np.maximum(np.rint(observed.evidence), 1).astype(np.int64)
    left = rows
    dealt = []
    for fold in range(FOLDS):
        dealt.append(generator.binomial(left, 1 / (FOLDS - fold)))
        left = left - dealt[-1]
    if units is None:
        return np.array(dealt) / rows
    fold_of_unit = generator.randint(FOLDS, size=units.max() + 1)
    return np.where(rows > 1, np.array(dealt) / rows, fold_of_unit[units] == np.arange(FOLDS)[:, None])


def as_shares(worths: np.ndarray, adds_up: bool) -> np.ndarray:
    """Cut off at 0 and 1 and, for classes, scaled to add up to 1."""
    worths = worths.clip(0, 1)
    return worths / or_one(worths.sum(axis=0)) if adds_up else worths


def _worths(design: Design, fitted: Sample, held_out: Sample, strengths: Strengths) -> np.ndarray:
    """[target, held-out line]: v(all)."""
    new_columns = design.columns(held_out)
    pairs = zip(design.columns(fitted), new_columns, strict=True)
    index, _ = number_patterns([Column(np.append(old.codes, new.codes), old.levels) for old, new in pairs])
    of_fitted, of_held_out = np.split(index.values, [fitted.observed.lines])
    observed = fitted.observed
    pattern = Column(of_fitted, index.size)
    mass, _, evidence = observed.add_up(pattern, observed.sizes)[:, of_held_out]
    means = observed.add_up(pattern, observed.mean * observed.mass)[:, of_held_out] / or_one(mass)
    expected = design.expected(new_columns)
    heard = evidence / (evidence + strengths.cohort) * (evidence >= strengths.least_cohort)
    return expected + heard * strengths.own_share(evidence) * (means - expected)


def _folds(sample: Sample, units: np.ndarray | None) -> Iterator[tuple[Sample, Sample]]:
    held_out_rows = 0.0
    for shares in _shares_by_fold(sample.observed, units):
        kept, held = np.flatnonzero(shares < 1), np.flatnonzero(shares > 0)
        if kept.size and held.size and held_out_rows < ENOUGH_ROWS:
            held_out = sample.take(held, shares[held])
            held_out_rows += held_out.observed.mass.sum()
            yield sample.take(kept, 1 - shares[kept]), held_out


def held_out_r2(
    sample: Sample, units: np.ndarray | None, choose: Callable[[Sample], Design], strengths: Strengths, adds_up: bool
) -> float:
    """Of the default engine. `choose` makes all its choices."""
    error = variation = 0.0
    for fitted, held_out in _folds(sample, units):
        worths = _worths(choose(fitted), fitted, held_out, strengths)
        error += held_out.observed.squared_error(as_shares(worths, adds_up))
        variation += held_out.observed.squared_error(sample.observed.overall)
    return 1 - error / variation if variation else 0.0


def own_r2(patterns: Observed) -> float:
    """Of each pattern's own mean, for a population, which has no other rows."""
    return 1 - patterns.squared_error(patterns.mean) / (patterns.squared_error(patterns.overall) or 1)


def left_out_r2(columns: Sequence[Column], patterns: Observed, rows: np.ndarray, rounds: Sequence[int]) -> float:
    """Of LIDE: each row gets the mean of the others in its pattern or, if it is alone there, a prior that lacks it."""
    error = (patterns.mass * patterns.scatter * (rows / np.maximum(rows - 1, 1)) ** 2).sum()
    fold_of = np.where(rows == 1, np.random.RandomState(0).randint(FOLDS, size=rows.size), -1)
    for fold in range(FOLDS):
        kept, held = np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold)
        if kept.size and held.size:
            model = Model([column.take(kept) for column in columns], patterns.take(kept), rounds)
            worths = model.predict([column.take(held) for column in columns]).clip(0, 1)
            error += patterns.take(held).squared_error(worths)
    return float(1 - error / (patterns.squared_error(patterns.overall) or 1))
