"""The model that `compare_importances` fits if it is given none. Importing this module needs scikit-learn."""

from typing import Self

import numpy as np
import pandas as pd
from sklearn import base, compose, ensemble, impute, pipeline

from .aliases import ModelInput, PerRow


class AlphabeticalCodes(base.OneToOneFeatureMixin, base.TransformerMixin, base.BaseEstimator):
    """Codes text by its place among the training values.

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


def fit_forest(X: pd.DataFrame, y: np.ndarray, numeric: bool, seed: int) -> pipeline.Pipeline:
    """100 trees on columns of floats and of text."""
    text_places = [place for place, dtype in enumerate(X.dtypes) if dtype.kind != "f"]
    imputer = impute.SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
    encoder = compose.ColumnTransformer([("text", AlphabeticalCodes(), text_places)], remainder=imputer)
    forest_class = ensemble.RandomForestRegressor if numeric else ensemble.RandomForestClassifier
    forest = forest_class(100, random_state=seed, n_jobs=-1)
    model = pipeline.make_pipeline(encoder, forest).fit(X, y)
    model[-1].n_jobs = None  # Threads would add up the trees' votes in any order, and so change the last bits.
    return model
