"""The definitions, as slowly and obviously as possible. Shares no code with the package."""

import functools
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


def lide(rows, targets, chosen=None):
    """Shapley values (rows, features, targets), residuals and support, for the chosen rows or all."""
    targets = np.asarray(targets, float)
    values, residual, support = [], [], []
    for r in range(len(rows)) if chosen is None else chosen:
        same = np.array([[a == b for a, b in zip(rows[r], other, strict=True)] for other in rows])
        values.append(shapley_of(lambda s, same=same: targets[same[:, s].all(axis=1)].mean(axis=0), len(rows[r])))
        residual.append(targets[r] - targets[same.all(axis=1)].mean(axis=0))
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


class SmoothedGame:
    """The default engine's game, for a given prior. Targets lie between 0 and 1.

    `prior(row, coalition)` is the sum of the terms within the coalition. `curve(row)`, if there is one, gives what is
    expected of the whole row, and its log-odds by feature. α, β and the least cohort are in the units of the weights.
    Without them this is LIDE, in which only an empty cohort takes its prior.
    """

    def __init__(self, rows, targets, prior, curve, alpha=0.0, beta=None, least=1e-300, weights=None, ceiling=1.0):
        self.rows = rows
        self.prior = prior
        self.curve = curve
        self.alpha = alpha
        self.least = least
        self.weights = np.ones(len(rows)) if weights is None else weights
        self.base = np.average(targets, 0, self.weights)
        self.adds_up = np.allclose(np.sum(targets, axis=1), 1)
        assert np.max(targets[:, :1]) <= ceiling + 1e-9
        self.range = 0, ceiling
        if beta is not None and self.adds_up and len(self.base) == 2:  # The second class mirrors the first.
            self.range = np.array([0, 1 - ceiling]), np.array([ceiling, 1])
        self.targets = np.array(targets if beta is None else self._steadied(targets, beta))

    def _steadied(self, targets, beta):
        alike = [self.weights[[other == row for other in self.rows]] for row in self.rows]
        sizes = [1 if 2 * weights.max() > weights.sum() else weights.size for weights in alike]
        fewest_rows = 5
        small = [size for size in dict(zip(self.rows, sizes, strict=True)).values() if size < fewest_rows]
        if 0 < sum(small) < 5 and max(sizes) >= fewest_rows:
            fewest_rows = 1 + min(size for size in sizes if size >= fewest_rows)
        steadied = []
        for row, size in zip(self.rows, sizes, strict=True):
            same = np.array([other == row for other in self.rows])
            mass = self.weights[same] * (size >= fewest_rows)
            expected = self.curve(row)[0] if self.curve else np.clip(self.prior(row, range(len(row))), *self.range)
            steadied.append((mass @ targets[same] + beta * expected) / (mass.sum() + beta))
        return steadied

    def _unbounded(self, row, coalition):
        known = [j for j in coalition if any(other[j] == row[j] for other in self.rows)]
        if not known:
            return self.base
        mass = self.weights * [all(other[j] == row[j] for j in known) for other in self.rows]
        if mass.sum() < self.least * (1 - 1e-9):
            return self.prior(row, known)
        return (mass @ self.targets + self.alpha * self.prior(row, known)) / (mass.sum() + self.alpha)

    def values(self, row):
        """[feature, target], and the row's worths."""
        everything = list(range(len(row)))
        unbounded = functools.cache(functools.partial(self._unbounded, row))
        whole = unbounded(tuple(everything))
        within = np.clip(whole, *self.range)
        pushes = np.maximum(np.sign(whole - within) * shapley_of(unbounded, len(row)), 0)
        given_back = (whole - within) * pushes / np.maximum(pushes.sum(axis=0), 1e-300)
        distrust = 0
        by_the_curve = 0 * given_back
        all_seen = all(any(other[j] == row[j] for other in self.rows) for j in everything)
        if self.curve and all_seen:
            wanted, log_odds = self.curve(row)
            mass = self.weights * [other == row for other in self.rows]
            if mass.sum() >= self.least * (1 - 1e-9):
                wanted = (mass @ self.targets + self.alpha * wanted) / (mass.sum() + self.alpha)

            def shared(change):
                claims = np.maximum(np.sign(change) * log_odds, 1e-6 * np.abs(log_odds))
                return change * claims / claims.sum(axis=0)

            distrust = np.minimum(1, (2 * (wanted - whole) / np.subtract(*self.range)) ** 2)
            given_back = given_back - shared(wanted - within)
            by_the_curve = shared(wanted - self.base)
            within = wanted

        def worth(coalition):
            worths = unbounded(tuple(coalition)) - given_back[list(coalition)].sum(axis=0)
            worths = (1 - distrust) * worths + distrust * (self.base + by_the_curve[list(coalition)].sum(axis=0))
            return worths - within / within.sum() * (worths.sum() - 1) if self.adds_up else worths

        return np.array(shapley_of(worth, len(row))), worth(everything)
