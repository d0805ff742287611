"""The trees of CatBoost's models, from the JSON that it saves.

CatBoost splits a categorical column by statistics of the target, which only it can compute. But every row takes every
split of a symmetric tree, so its leaf tells how it took each. The splits of one tree on one combination of columns then
read one made-up input: the number whose binary digits are the row's turns at those splits.
"""

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..common.options import import_optional
from ..shapley.decision_trees import DecisionTree
from .aliases import Model, ModelInput
from .model_rows import numbers_of
from .refusals import unsupported_error
from .tree_model import TreeModel, as_output_matrix

Json = dict[str, Any]

_CLASS_LOSSES = ("Logloss", "CrossEntropy", "MultiClass", "MultiClassOneVsAll", "Focal")
_LABEL_LOSSES = ("MultiLogloss", "MultiCrossEntropy")


class _TurnsInput(NamedTuple):
    """An input whose binary digits are some bits of a row's leaf in one tree, the root's first."""

    tree: int
    bits: list[int]
    columns: frozenset[int]


def _saved_json(estimator: Model) -> Json:
    with tempfile.TemporaryDirectory() as folder:  # CatBoost saves JSON only to a file.
        path = Path(folder) / "model.json"
        estimator.save_model(str(path), format="json")
        return json.loads(path.read_bytes().decode(errors="replace"))


class CatBoostTrees(TreeModel):
    """One of CatBoost's models. Its inputs are its columns, followed by the made-up ones."""

    def __init__(self, estimator: Model) -> None:
        if estimator.get_text_feature_indices() or estimator.get_embedding_feature_indices():
            raise unsupported_error(estimator, "has text or embedding features, with which CatBoost exports no trees")
        saved = _saved_json(estimator)
        self.estimator = estimator
        self.width = len(estimator.feature_names_)
        self._loss = str(estimator.get_all_params().get("loss_function", "")).partition(":")[0]
        self.objective = "rank" if type(estimator).__name__ == "CatBoostRanker" else self._loss
        self.may_have_labels = self._loss in _LABEL_LOSSES
        self._scale, constants = saved["scale_and_bias"]
        self.constants = np.array(constants, np.float64).reshape(-1)
        self._features = saved["features_info"]
        self._turns: list[_TurnsInput] = []
        self._combinations = self._combination_of_each_split()
        if "oblivious_trees" in saved:
            self.trees = [self._symmetric_tree(*numbered) for numbered in enumerate(saved["oblivious_trees"])]
        else:
            self.trees = [*map(self._nested_tree, saved["trees"])]
        self.constants = np.resize(self.constants, self.trees[0].values.shape[1])

    def _combination_of_each_split(self) -> list[frozenset[int]]:
        """Return the columns behind each `split_index`: those of numbers, of single labels, and of statistics."""
        combinations = []
        for kind, thresholds in (("float_features", "borders"), ("categorical_features", "values")):
            for feature in self._features.get(kind, []):
                combinations += [frozenset([feature["flat_feature_index"]])] * len(feature.get(thresholds) or [])
        for statistic in self._features.get("ctrs", []):
            # As in CatBoost's own values, a condition on another column that a statistic holds gets no credit.
            whole = [part for part in statistic["elements"] if part["combination_element"] == "cat_feature_value"]
            features = [self._features["categorical_features"][part["cat_feature_index"]] for part in whole]
            combinations += [frozenset(feature["flat_feature_index"] for feature in features)] * len(
                statistic["borders"]
            )
        return combinations

    def _number_split(self, split: Json) -> tuple[int, float, bool]:
        """Return the column and the threshold of a split on a number, and whether NaN goes left."""
        feature = self._features["float_features"][split["float_feature_index"]]
        threshold = float(np.float32(split["border"]))
        return feature["flat_feature_index"], threshold, feature.get("nan_value_treatment") != "AsTrue"

    def _symmetric_tree(self, number: int, saved: Json) -> DecisionTree:
        """Return a symmetric tree, level by level. Bit i of a leaf's number is its turn at split i, the root's last."""
        splits = saved["splits"] or []
        leaf_count = 2 ** len(splits)
        inner_count = leaf_count - 1
        inputs, thresholds, missing_left = np.zeros(2 * leaf_count - 1, int), *np.zeros((2, 2 * leaf_count - 1))
        bits_of: dict[frozenset[int], list[int]] = {}
        for bit in reversed(range(len(splits))):
            if splits[bit]["split_type"] == "FloatFeature":
                level = slice(inner_count >> (bit + 1), inner_count >> bit)
                inputs[level], thresholds[level], missing_left[level] = self._number_split(splits[bit])
            else:
                bits_of.setdefault(self._combinations[splits[bit]["split_index"]], []).append(bit)
        for columns, bits in bits_of.items():
            for digit, bit in enumerate(bits):
                level = slice(inner_count >> (bit + 1), inner_count >> bit)
                first_right_leaves = np.arange(2**bit, leaf_count, 2 ** (bit + 1))
                inputs[level] = self.width + len(self._turns)
                thresholds[level] = _digits(first_right_leaves, bits[: digit + 1]) * 2 ** (len(bits) - digit - 1) - 1
            self._turns.append(_TurnsInput(number, bits, columns))

        weights = np.array(saved["leaf_weights"], np.float64)
        covers = np.concatenate([weights.reshape(2**depth, -1).sum(axis=1) for depth in range(len(splits) + 1)])
        leaf_values = self._scale * np.reshape(saved["leaf_values"], (leaf_count, -1)).astype(np.float64)
        values = np.pad(leaf_values, ((inner_count, 0), (0, 0)))
        left = np.append(2 * np.arange(inner_count) + 1, np.full(leaf_count, -1))
        return DecisionTree(left, left + 1, inputs, thresholds, missing_left, covers, values)

    def _nested_tree(self, root: Json) -> DecisionTree:
        """Return a tree that was grown depthwise or by its loss."""
        nodes = [root]
        left = []
        splits = []
        for node in nodes:  # The list grows as it is read.
            left.append(len(nodes) if "split" in node else -1)
            if "split" not in node:
                splits.append((0, 0.0, False))
                continue
            if node["split"]["split_type"] != "FloatFeature":
                cause = (
                    "splits on categorical columns in trees that are not symmetric, where CatBoost does not tell how a "
                    "row would turn off its own path. Fit it with grow_policy='SymmetricTree', or encode those columns"
                )
                raise unsupported_error(self.estimator, cause)
            splits.append(self._number_split(node["split"]))
            nodes += [node["left"], node["right"]]
        covers = np.array([node.get("weight", 0) for node in nodes], np.float64)
        values = np.zeros((len(nodes), np.size(nodes[-1]["value"])))
        for position in reversed(range(len(nodes))):
            if left[position] < 0:
                values[position] = nodes[position]["value"]
            else:
                covers[position] = covers[left[position]] + covers[left[position] + 1]
        inputs, thresholds, missing_left = map(np.array, zip(*splits, strict=True))
        children = np.array(left)
        return DecisionTree(children, children + 1, inputs, thresholds, missing_left, covers, self._scale * values)

    def check_background(self) -> None:
        if any(len(statistic["elements"]) > 1 for statistic in self._features.get("ctrs", [])):
            cause = (
                "splits on statistics of several columns at once, which CatBoost cannot give for a mix of a row and a "
                "background. Leave the background out, or fit it with max_ctr_complexity=1"
            )
            raise unsupported_error(self.estimator, cause)

    def columns_of(self, input_number: int) -> Sequence[int]:
        return [input_number] if input_number < self.width else [*self._turns[input_number - self.width].columns]

    def read_inputs(self, rows: ModelInput, inputs: np.ndarray) -> np.ndarray:
        columns = inputs[inputs < self.width]
        numbers = np.empty((inputs.size, rows.shape[0]), self.precision)
        numbers[: columns.size] = numbers_of(rows, columns, self.precision)
        if columns.size < inputs.size:
            leaves = np.ascontiguousarray(self.estimator.calc_leaf_indexes(rows).T)
            for line, input_number in zip(numbers[columns.size :], inputs[columns.size :], strict=True):
                tree, bits, _ = self._turns[input_number - self.width]
                line[:] = _digits(leaves[tree], bits)
        return numbers

    def scores(self, rows: ModelInput) -> np.ndarray:
        catboost = import_optional("catboost").CatBoost  # A ranker's own `predict` has no such option.
        return as_output_matrix(catboost.predict(self.estimator, rows, prediction_type="RawFormulaVal"))

    def outputs(self, rows: ModelInput) -> np.ndarray:
        if self._loss not in (*_CLASS_LOSSES, *_LABEL_LOSSES):
            return as_output_matrix(self.estimator.predict(rows))
        return self.estimator.predict(rows, prediction_type="Probability")[:, -self.constants.size :]


def _digits(leaves: np.ndarray, bits: Sequence[int]) -> np.ndarray:
    """Return the numbers whose binary digits are these bits of the leaves' numbers, the most significant first."""
    numbers = leaves >> bits[0] & 1
    for bit in bits[1:]:
        numbers = 2 * numbers + (leaves >> bit & 1)
    return numbers
