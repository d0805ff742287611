"""The brute-force twin of tree SHAP: the worth of every coalition, and the Shapley formula as it is written."""

import itertools
import math

import numpy as np
import pandas as pd


def coalitions(players):
    return [frozenset(chosen) for size in range(len(players) + 1) for chosen in itertools.combinations(players, size)]


def shapley(worth, width):
    """Return the values [row, column, output] and the interaction indices [row, column, column, output]."""
    worths = {coalition: worth(coalition) for coalition in coalitions(range(width))}
    rows, outputs = worths[frozenset()].shape
    values, interactions = np.zeros((rows, width, outputs)), np.zeros((rows, width, width, outputs))
    for i in range(width):
        for rest in coalitions(set(range(width)) - {i}):
            values[:, i] += (worths[rest | {i}] - worths[rest]) / (width * math.comb(width - 1, len(rest)))
    for i, j in itertools.permutations(range(width), 2):
        for rest in coalitions(set(range(width)) - {i, j}):
            together = worths[rest | {i, j}] - worths[rest | {i}] - worths[rest | {j}] + worths[rest]
            interactions[:, i, j] += together / ((width - 1) * math.comb(width - 2, len(rest)))
    return values, interactions


def path_dependent_worth(forest, X):
    """A row follows the splits on the coalition's columns, and takes both sides of the others by their cover."""

    def descend(tree, node, row, coalition):
        left, right = tree.children_left[node], tree.children_right[node]
        if left < 0:
            return tree.value[node].ravel()
        if tree.feature[node] in coalition:
            number = float(np.float32(row[tree.feature[node]]))
            goes_left = tree.missing_go_to_left[node] if math.isnan(number) else number <= tree.threshold[node]
            return descend(tree, left if goes_left else right, row, coalition)
        covers = tree.weighted_n_node_samples
        return sum(covers[side] / covers[node] * descend(tree, side, row, coalition) for side in (left, right))

    def worth(coalition):
        return np.array([np.mean([descend(one.tree_, 0, row, coalition) for one in forest], axis=0) for row in X])

    return worth


def interventional_worth(predict, X, background):
    """The model's mean output when the columns outside the coalition come from a row of the background."""

    def worth(coalition):
        own, others = np.divmod(np.arange(len(X) * len(background)), len(background))
        if isinstance(X, pd.DataFrame):
            sides = X.iloc[own].reset_index(drop=True), background.iloc[others].reset_index(drop=True)
            mixed = pd.DataFrame({name: sides[j not in coalition][name] for j, name in enumerate(X)})
        else:
            mixed = np.where([j in coalition for j in range(X.shape[1])], X[own], background[others])
        return np.asarray(predict(mixed), float).reshape(len(X), len(background), -1).mean(axis=1)

    return worth


def in_column_order(explanation, names, array=None):
    """Return an explanation's values, or another of its arrays, with the features in the order of the names."""
    order = [explanation.feature_names.index(name) for name in names]
    array = (explanation.values if array is None else array)[:, order]
    return array[:, :, order] if array.ndim == 4 else array


def interaction_indices(explanation, names):
    """Return the whole interaction of each pair in both of its cells, and 0 on the diagonal."""
    return 2 * in_column_order(explanation, names, explanation.interaction_values) * (1 - np.eye(len(names)))[..., None]
