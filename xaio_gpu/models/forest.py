"""The model that `compare_importances` fits if it is given none. Importing this module needs scikit-learn."""

import warnings
from typing import Self

import numpy as np
import pandas as pd
from sklearn import base, compose, ensemble, impute, metrics, pipeline

from .aliases import Model, ModelInput, PerRow

TREE_COUNT = 100
LEAF_LIMITS = (256, 1024, 4096)  # the most leaves of a tree, tried in turn
MIN_ERROR_REDUCTION = 0.01  # the share of the squared error that larger trees must remove
SUFFICIENT_R2 = 0.999  # an R² at which larger trees are not tried


class AlphabeticalCodes(base.OneToOneFeatureMixin, base.TransformerMixin, base.BaseEstimator):
    """An encoder that gives each text its position among the sorted training values, whether or not it is one.

    One code for all unseen values would send every held-out row of a column of names down the same memorised branches.
    """

    def fit(self, X: ModelInput, y: PerRow = None) -> Self:
        self.known_ = [np.sort(pd.unique(column)) for column in np.asarray(X, object).T]
        self.n_features_in_ = len(self.known_)
        return self

    def transform(self, X: ModelInput) -> np.ndarray:
        codes = []
        for known, column in zip(self.known_, np.asarray(X, object).T, strict=True):
            value_of_row, distinct = pd.factorize(column)
            codes.append(np.searchsorted(known, distinct)[value_of_row])
        return np.stack(codes, axis=1).astype(np.float64)


def _out_of_bag_r2(forest: Model, y: np.ndarray) -> float:
    """Return the R² of each training row's prediction by the trees that did not see it.

    For a classifier, it is the R² of the classes' probabilities.
    """
    if base.is_regressor(forest):
        return metrics.r2_score(y, forest.oob_prediction_)
    truth = y[:, None] == forest.classes_
    return metrics.r2_score(truth, forest.oob_decision_function_, multioutput="variance_weighted")


def _smallest_good_forest(encoded: np.ndarray, y: np.ndarray, numeric: bool, seed: int) -> Model:
    """Fit forests of ever larger trees, and return the last that was clearly better than the one before.

    Tree SHAP takes time in proportion to the leaves, so the trees get no more than help them.
    """
    forest_class = ensemble.RandomForestRegressor if numeric else ensemble.RandomForestClassifier
    best_forest = None
    best_r2 = -np.inf
    for max_leaves in LEAF_LIMITS:
        forest = forest_class(TREE_COUNT, max_leaf_nodes=max_leaves, oob_score=True, random_state=seed, n_jobs=-1)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The number of unique classes")  # a false alarm for whole amounts
            forest.fit(encoded, y)
        r2 = _out_of_bag_r2(forest, y)
        if 1 - r2 > (1 - MIN_ERROR_REDUCTION) * (1 - best_r2):
            break
        best_forest = forest
        best_r2 = r2
        is_fully_grown = all(tree.get_n_leaves() < max_leaves for tree in forest.estimators_)
        if is_fully_grown or r2 > SUFFICIENT_R2:
            break
    return best_forest


def fit_forest(X: pd.DataFrame, y: np.ndarray, numeric: bool, seed: int) -> pipeline.Pipeline:
    """Return a fitted pipeline of an encoder and a random forest, for columns of floats and of text."""
    text_positions = [position for position, dtype in enumerate(X.dtypes) if dtype.kind != "f"]
    imputer = impute.SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
    encoder = compose.ColumnTransformer([("text", AlphabeticalCodes(), text_positions)], remainder=imputer)
    forest = _smallest_good_forest(encoder.fit_transform(X), y, numeric, seed)
    forest.n_jobs = None  # Threads would add up the trees' votes in any order, and so change the last bits.
    return pipeline.make_pipeline(encoder, forest)
