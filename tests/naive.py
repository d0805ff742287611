"""The definitions, as slowly and obviously as possible. Shares no code with the package."""

import itertools
import math
import statistics

import numpy as np


def winners(targets):
    return [max(range(len(row)), key=lambda c: (row[c], -c)) for row in targets]


def distances(columns, won, classes):
    """{class: [distance per column]}"""
    found = {}
    for c in range(classes):
        if not 0 < won.count(c) < len(won):
            continue
        table = []
        for column in columns:
            inside = [value for value, winner in zip(column, won, strict=True) if winner == c]
            outside = [value for value, winner in zip(column, won, strict=True) if winner != c]
            d = []
            for value in set(column):
                p, q = inside.count(value) / len(inside), outside.count(value) / len(outside)
                d.append(max(0, sum(x * math.log(2 * x / (p + q)) for x in (p, q) if x) / 2))
            table.append([math.sqrt(f(d)) for f in (statistics.median, statistics.mean, max, sum)])
        totals = [sum(statistic) for statistic in zip(*table, strict=True)]
        scores = [sum(x / total for x, total in zip(row, totals, strict=True) if total) for row in table]
        found[c] = [score / (sum(scores) or 1) for score in scores]
    return found


def shapley_of(worth, width):
    """The Shapley values of a game given as a function of a tuple of players."""
    worths = {s: worth(s) for k in range(width + 1) for s in itertools.combinations(range(width), k)}
    return [
        sum(
            math.factorial(len(s)) * math.factorial(width - len(s) - 1) / math.factorial(width)
            * (worths[tuple(sorted((*s, i)))] - worths[s])
            for s in worths
            if i not in s
        )
        for i in range(width)
    ]  # fmt: skip


def lide(rows, targets, chosen=None, weights=None):
    """Shapley values (rows, features, targets), residuals and support, for the chosen rows or all."""
    targets = np.asarray(targets, float)
    weights = np.ones(len(rows)) if weights is None else weights
    values, residual, support = [], [], []

    def mean(cohort):
        return np.average(targets[cohort], 0, weights[cohort])

    for r in range(len(rows)) if chosen is None else chosen:
        same = np.array([[a == b for a, b in zip(rows[r], other, strict=True)] for other in rows])
        values.append(shapley_of(lambda s, same=same: mean(same[:, s].all(axis=1)), len(rows[r])))
        residual.append(targets[r] - mean(same.all(axis=1)))
        support.append(same.all(axis=1).sum())
    return np.array(values), np.array(residual), np.array(support)


def shapley_by_lattice(same, target):
    """One row's values for a 0/1 target, given where each of under 128 rows agrees with it. Takes 24 features."""
    width = same.shape[1]
    count, total, size = np.zeros((3, *[2] * width), np.int8)
    for agrees, y in zip(same, target, strict=True):
        cohorts = tuple(slice(1 + int(a)) for a in agrees)
        count[cohorts] += 1
        total[cohorts] += y
    count, total, size = count.ravel(), total.ravel(), size.ravel()
    for j in range(width):
        size.reshape(2**j, 2, -1)[:, 1] += 1
    weight = np.array([1 / (width * math.comb(width - 1, k)) for k in range(width)] + [0])
    worth = total / count
    with_it, without_it = worth * weight[size - 1], worth * weight[size]
    values = []
    for _ in range(width):
        (low, high), (low_out, high_out) = with_it.reshape(2, -1), without_it.reshape(2, -1)
        values.append(high.sum() - low_out.sum())
        with_it, without_it = low + high, low_out + high_out
    return values


def worth_of_tables(tables, weights, row, players):
    """The sum of each table's mean over the rows that match this one on the axes that the players own."""
    worth = 0
    for owners, levels, entries in tables:
        own = [owner in players for owner in owners]
        cohort = (levels[:, own] == levels[row, own]).all(axis=1)
        worth = worth + np.average(entries[:, *levels[cohort].T], 1, weights[cohort])
    return worth
