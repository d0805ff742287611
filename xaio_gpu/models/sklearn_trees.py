"""The trees of scikit-learn's models.

They are read from the estimators' own arrays, which for a large forest saves a copy of every node.
"""

from collections.abc import Sequence

import numpy as np

from ..shapley.decision_trees import DecisionTree
from .aliases import Model, ModelInput
from .inspection import is_sklearn
from .model_rows import numbers_of
from .predicting import is_classifier
from .refusals import check_sums_trees, no_trees_error, unsupported_error
from .tree_model import TreeModel, as_output_matrix

MAX_DIRECT_ROWS = 100  # For so few, a forest takes longer to hand out its trees' jobs than they take.


def has_several_targets(estimator: Model) -> bool:
    """Return whether the model is a tree or a forest that has classes for each of several targets."""
    return getattr(estimator, "n_outputs_", 1) > 1 and hasattr(estimator, "classes_")


def _tree_of(member: Model, values: np.ndarray, first_score: int = 0) -> DecisionTree:
    """Return a decision tree's splits, with these values[node, score]."""
    nodes = member.tree_
    return DecisionTree(
        left=nodes.children_left,
        right=nodes.children_right,
        inputs=nodes.feature,
        thresholds=nodes.threshold,
        missing_left=nodes.missing_go_to_left,
        covers=nodes.weighted_n_node_samples,
        values=values,
        first_score=first_score,
    )


def _forest_trees(estimator: Model) -> list[DecisionTree]:
    """Return the trees of a forest, or a single tree. Of two classes, only the second has a score."""
    members = getattr(estimator, "estimators_", [estimator])
    trees = []
    for member in members:
        values = member.tree_.value
        if has_several_targets(estimator):
            values = np.hstack([values[:, target, :count] for target, count in enumerate(estimator.n_classes_)])
        elif is_classifier(estimator):
            values = values[:, 0, 1:] if values.shape[2] == 2 else values[:, 0]
        else:
            values = values[:, :, 0]
        trees.append(_tree_of(member, values)._replace(weight=1 / len(members)))
    return trees


def _adaboost_trees(estimator: Model) -> list[DecisionTree]:
    """Return AdaBoost's trees. Each leaf gives the tree's weight to one class, and takes as much from the rest."""
    classes = estimator.classes_
    shares = estimator.estimator_weights_ / estimator.estimator_weights_.sum()
    trees = []
    for member, share in zip(estimator.estimators_, shares, strict=False):  # It may have stopped early.
        if not hasattr(member, "tree_"):
            raise unsupported_error(estimator, f"boosts {type(member).__name__} models, and not single trees")
        winners = member.classes_[member.tree_.value[:, 0].argmax(axis=1)]
        votes = np.where(winners[:, None] == classes, share, -share / max(1, classes.size - 1))
        trees.append(_tree_of(member, 2 * votes[:, 1:] if classes.size == 2 else votes))
    return trees


def _gradient_boosting_trees(estimator: Model) -> list[DecisionTree]:
    """Return gradient boosting's trees, one for each round and score, scaled by the learning rate."""
    initial_model = estimator.init_
    if not isinstance(initial_model, str) and not is_sklearn(initial_model, "DummyClassifier", "DummyRegressor"):
        cause = (
            f"starts from the output of a {type(initial_model).__name__} (init=), which its trees do not account for"
        )
        raise unsupported_error(estimator, cause)
    return [
        _tree_of(member, member.tree_.value[:, 0] * estimator.learning_rate, score)
        for (_, score), member in np.ndenumerate(estimator.estimators_)
    ]


def _starting_scores(estimator: Model) -> np.ndarray:
    """Return the constants to which gradient boosting adds its trees: its first stage, less that stage's trees."""
    any_row = np.zeros((1, estimator.n_features_in_))
    stages = getattr(estimator, "staged_decision_function", estimator.staged_predict)
    first_trees = [member.predict(any_row)[0] for member in estimator.estimators_[0]]
    return np.ravel(next(stages(any_row))) - estimator.learning_rate * np.array(first_trees)


class SklearnTrees(TreeModel):
    """A decision tree, a forest, AdaBoost or gradient boosting."""

    def __init__(self, estimator: Model) -> None:
        check_sums_trees(estimator)
        self.estimator = estimator
        if is_sklearn(estimator, "BaseGradientBoosting"):
            self.trees = _gradient_boosting_trees(estimator)
            self.constants = _starting_scores(estimator)
        else:
            if is_sklearn(estimator, "AdaBoostClassifier"):
                self.trees = _adaboost_trees(estimator)
            elif is_sklearn(estimator, "BaseDecisionTree", "ForestClassifier", "ForestRegressor"):
                self.trees = _forest_trees(estimator)
            else:
                raise no_trees_error(estimator, "Tree SHAP")
            self.constants = np.zeros(self.trees[0].values.shape[1])
        self.width = estimator.n_features_in_
        # An exponential loss fits half the log-odds, and AdaBoost divides its votes by the number of other classes.
        self.scales = [1.0, 2.0, 1 / max(1, self.constants.size - 1)]

    def read_inputs(self, rows: ModelInput, inputs: np.ndarray) -> np.ndarray:
        return numbers_of(rows, inputs, self.precision)

    def scores(self, rows: ModelInput) -> np.ndarray:
        if hasattr(self.estimator, "decision_function"):
            return as_output_matrix(self.estimator.decision_function(rows))
        return self.outputs(rows)

    def outputs(self, rows: ModelInput) -> np.ndarray:
        estimator = self.estimator
        is_plain_forest = type(estimator).__module__ == "sklearn.ensemble._forest"
        if not is_plain_forest or rows.shape[0] > MAX_DIRECT_ROWS:
            return self._outputs_of(estimator, rows)
        checked = estimator._validate_X_predict(rows)
        return np.mean([self._outputs_of(tree, checked, check_input=False) for tree in estimator.estimators_], axis=0)

    def _outputs_of(self, predictor: Model, rows: ModelInput, **options: bool) -> np.ndarray:
        if not is_classifier(self.estimator):
            return np.reshape(predictor.predict(rows, **options), (rows.shape[0], -1)).astype(float)
        probabilities = predictor.predict_proba(rows, **options)
        if has_several_targets(self.estimator):
            probabilities = np.hstack(probabilities)
        return probabilities[:, -self.constants.size :]


def _histogram_tree(predictor: Model, score: int) -> DecisionTree:
    nodes = predictor.nodes
    is_leaf = nodes["is_leaf"].astype(bool)
    goes_left = np.unpackbits(predictor.raw_left_cat_bitsets.astype("<u4").view(np.uint8), axis=1, bitorder="little")
    return DecisionTree(
        left=np.where(is_leaf, -1, nodes["left"].astype(np.int64)),
        right=nodes["right"].astype(np.int64),
        inputs=nodes["feature_idx"],
        thresholds=nodes["num_threshold"],
        missing_left=nodes["missing_go_to_left"],
        covers=nodes["count"],
        values=nodes["value"][:, None],
        first_score=score,
        left_labels={
            node: np.flatnonzero(goes_left[nodes["bitset_idx"][node]])
            for node in np.flatnonzero(nodes["is_categorical"].astype(bool) & ~is_leaf).tolist()
        },
    )


class HistogramTrees(SklearnTrees):
    """Histogram-based gradient boosting. It shows its trees, and how it codes its categories, only in private members.

    Its inputs are its categorical columns, followed by the others.
    """

    precision = np.float64

    def __init__(self, estimator: Model) -> None:
        self.estimator = estimator
        self.trees = [
            _histogram_tree(predictor, score)
            for predictors in estimator._predictors
            for score, predictor in enumerate(predictors)
        ]
        self.constants = np.ravel(estimator._baseline_prediction)
        self.width = estimator.n_features_in_
        is_categorical = np.zeros(self.width, bool) if estimator.is_categorical_ is None else estimator.is_categorical_
        self._columns = np.argsort(~is_categorical, kind="stable")

    def columns_of(self, input_number: int) -> Sequence[int]:
        return [self._columns[input_number]]

    def read_inputs(self, rows: ModelInput, inputs: np.ndarray) -> np.ndarray:
        return numbers_of(self.estimator._preprocess_X(rows, reset=False), inputs, self.precision)

    def scores(self, rows: ModelInput) -> np.ndarray:
        return self.estimator._raw_predict(rows)
