"""The trees of XGBoost's and LightGBM's models, which Treelite reads."""

import json
import re

import numpy as np
import pandas as pd

from ..common.options import import_optional
from ..shapley.decision_trees import DecisionTree
from . import boosters
from .aliases import Model, ModelInput
from .model_rows import categorical_positions, numbers_of, with_categoricals
from .refusals import linear_booster_error, unsupported_error
from .tree_model import TreeModel, as_output_matrix

# Treelite's numbers for a kind of node, and for a comparison.
_SPLIT_ON_LABELS = 2
_LESS_THAN = 2
# Bits 2 and 3 of a LightGBM split's `decision_type` say which values count as missing.
_MISSING_BITS = 12
_ZERO_IS_MISSING = 4
_NAN_IS_MISSING = 8
_LIGHTGBM_ZERO = float(np.float32(1e-35))  # It takes a number up to this size for 0.


def _loaded(estimator: Model, loader: str, saved: object) -> Model:
    """Return Treelite's model of a booster, by one of its loaders."""
    treelite = import_optional("treelite")
    try:
        return getattr(treelite.frontend, loader)(saved)
    except treelite.TreeliteError as error:
        cause = f"cannot be read by Treelite {treelite.__version__} ({str(error).splitlines()[0]}). Try a newer one"
        raise unsupported_error(estimator, cause) from error


def _treelite_tree(loaded: Model, number: int, cover_field: str, first_score: int, divisor: float) -> DecisionTree:
    accessor = loaded.get_tree_accessor(number)

    def field(name: str) -> np.ndarray:
        return accessor.get_field(name).copy()  # The array would not outlive Treelite's model.

    left, right, missing_left = field("cleft"), field("cright"), field("default_left")
    values = field("leaf_value").astype(np.float64)[:, None]
    if (vectors := field("leaf_vector")).size:
        scores = vectors.size // np.count_nonzero(left < 0)
        values = vectors.take(field("leaf_vector_begin").astype(int)[:, None] + np.arange(scores), mode="clip")
    thresholds = field("threshold").astype(np.float64)
    thresholds = np.where(field("cmp") == _LESS_THAN, np.nextafter(thresholds, -np.inf), thresholds)

    left_labels = {}
    if (on_labels := np.flatnonzero(field("node_type") == _SPLIT_ON_LABELS)).size:
        labels, starts, stops = field("category_list"), field("category_list_begin"), field("category_list_end")
        left_labels = {node: labels[starts[node] : stops[node]] for node in on_labels.tolist()}
        swapped = on_labels[field("category_list_right_child")[on_labels] == 1]
        left[swapped], right[swapped] = right[swapped], left[swapped]
        missing_left[swapped] ^= 1
    values = values.astype(np.float64) / divisor
    inputs, covers = field("split_index"), field(cover_field)
    return DecisionTree(left, right, inputs, thresholds, missing_left, covers, values, first_score, left_labels)


class _TreeliteTrees(TreeModel):
    """A booster that Treelite has loaded."""

    def __init__(self, estimator: Model, loaded: Model, cover_field: str, divisor: float = 1.0) -> None:
        self.estimator = estimator
        self.objective = boosters.objective_name(estimator)
        header = loaded.get_header_accessor()
        self.constants = header.get_field("base_scores") / divisor
        self.width = loaded.num_feature
        # A model has several targets or several classes. A tree that serves them all has the number −1.
        first_scores = np.maximum(header.get_field("target_id"), header.get_field("class_id")).clip(0).tolist()
        trees = [
            _treelite_tree(loaded, number, cover_field, first_score, divisor)
            for number, first_score in enumerate(first_scores)
        ]
        if any(tree.covers.size < tree.left.size for tree in trees):
            raise unsupported_error(
                estimator, "does not record how many rows reached its leaves. Fit it in a newer version"
            )

        # A set of labels takes a bit for every code up to its greatest, so the codes in use are numbered from 0.
        listed = [codes for tree in trees for codes in tree.left_labels.values()]
        self._codes = pd.Index(np.unique(np.concatenate([[], *listed])))
        self._label_inputs = {int(tree.inputs[node]) for tree in trees for node in tree.left_labels}
        self.trees = [
            tree._replace(
                left_labels={node: self._codes.searchsorted(codes) for node, codes in tree.left_labels.items()}
            )
            for tree in trees
        ]

    def _renumbered(self, numbers: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """Replace the labels' codes in numbers[input, row] with the trees' own, or −1 where no split lists them."""
        for position, input_number in enumerate(inputs.tolist()):
            if input_number in self._label_inputs:
                line = numbers[position]
                codes = np.trunc(line, dtype=np.float64) + 0.0  # This turns −0 into 0.
                line[:] = np.where(np.isnan(line), np.nan, self._codes.get_indexer(codes))
        return numbers

    def outputs(self, rows: ModelInput) -> np.ndarray:
        # The wrappers only repeat their Booster's outputs, and LightGBM's prints as it does. A subclass may differ.
        predict = getattr(self.estimator, "predict_proba", self.estimator.predict)
        if hasattr(self.estimator, "fit") and not predict.__module__.startswith(("xgboost.", "lightgbm.")):
            return as_output_matrix(predict(rows))[:, -self.constants.size :]
        return self._predict(rows, is_raw=False)

    def scores(self, rows: ModelInput) -> np.ndarray:
        return self._predict(rows, is_raw=True)

    def _predict(self, rows: ModelInput, *, is_raw: bool) -> np.ndarray:
        raise NotImplementedError


class XGBoostTrees(_TreeliteTrees):
    """One of XGBoost's models. It reads a cell that a sparse matrix does not hold as missing."""

    may_have_labels = True
    rounding = 2e-5  # It adds thousands of trees in float32.

    def __init__(self, estimator: Model) -> None:
        if boosters.xgboost_is_linear(estimator):
            raise linear_booster_error(estimator, "Tree SHAP")
        booster = boosters.xgboost_predicting_trees(estimator)
        self._missing = np.nan if getattr(estimator, "missing", None) is None else estimator.missing
        self._is_on_gpu = boosters.xgboost_settings(estimator)["generic_param"]["device"] != "cpu"
        self._labels = boosters.xgboost_categories(estimator)
        if self._labels:  # Treelite refuses a model that holds its labels, although its trees use only codes.
            saved = json.loads(booster.save_raw("json"))
            gradient_booster = saved["learner"]["gradient_booster"]
            gradient_booster.get("gbtree", gradient_booster)["model"].pop("cats", None)
            loaded = _loaded(estimator, "from_xgboost_json", json.dumps(saved))
        else:
            loaded = _loaded(estimator, "from_xgboost", booster)
        super().__init__(estimator, loaded, "sum_hess")

    def prepared(self, rows: ModelInput) -> ModelInput:
        return with_categoricals(rows) if self._labels else rows

    def read_inputs(self, rows: ModelInput, inputs: np.ndarray) -> np.ndarray:
        categories = {}
        for position in categorical_positions(rows):
            # It has scored these rows, and refuses a new label. So if one seems new, its list of labels is garbled.
            labels = self._labels.get(position, [])
            is_listed = rows.iloc[:, position].dropna().isin(labels).all()
            categories[position] = labels if is_listed else None
        numbers = numbers_of(rows, inputs, self.precision, absent=np.nan, categories=categories)
        if not np.isnan(self._missing):
            numbers[numbers == np.float32(self._missing)] = np.nan
        return self._renumbered(numbers, inputs)

    def _predict(self, rows: ModelInput, *, is_raw: bool) -> np.ndarray:
        booster = boosters.xgboost_booster(self.estimator)
        # The columns have been checked, and an array has no names to validate.
        options = {
            "iteration_range": (0, boosters.xgboost_predicting_rounds(self.estimator)),
            "validate_features": False,
        }
        if self._is_on_gpu:  # It would warn of rows in main memory, and then make this matrix itself.
            matrix = boosters.xgboost_matrix(self.estimator, rows)
            return as_output_matrix(booster.predict(matrix, output_margin=is_raw, **options))
        kind = "margin" if is_raw else "value"
        return as_output_matrix(booster.inplace_predict(rows, predict_type=kind, missing=self._missing, **options))


def _with_nan_for_zero(text: str) -> tuple[str, list[int]]:
    """Rewrite a LightGBM model's splits that take 0 for missing, which Treelite misreads, to take NaN for it.

    Return the model's new text, and the columns of those splits.
    """
    columns: set[int] = set()

    def rewrite(found: re.Match[str]) -> str:
        kinds = np.array(found[3].split(), int)
        takes_zero = kinds & _MISSING_BITS == _ZERO_IS_MISSING
        columns.update(np.array(found[2].split(), int)[takes_zero].tolist())
        kinds[takes_zero] += _NAN_IS_MISSING - _ZERO_IS_MISSING
        return found[1] + " ".join(map(str, kinds))

    text = re.sub(r"^(split_feature=(.*)\n.*\n.*\ndecision_type=)(.*)", rewrite, text, flags=re.MULTILINE)
    return text, sorted(columns)


class LightGBMTrees(_TreeliteTrees):
    """One of LightGBM's models."""

    precision = np.float64

    def __init__(self, estimator: Model) -> None:
        booster = boosters.lightgbm_booster(estimator)
        text = booster.model_to_string()
        if "\nis_linear=1\n" in text:
            raise unsupported_error(estimator, "has linear models in its leaves (linear_tree), and not constants")
        rewritten, self._zero_is_missing = _with_nan_for_zero(text)
        scores = booster.num_model_per_iteration()
        if scores > 1 and boosters.objective_name(booster) == "custom":  # Treelite wants a name for such a loss.
            rewritten = rewritten.replace(
                "\nfeature_names=", f"\nobjective=multiclass num_class:{scores}\nfeature_names=", 1
            )
        self._labels = booster.pandas_categorical
        self._rounds = boosters.lightgbm_averaged_rounds(booster)
        self.scales = [boosters.lightgbm_sigmoid_scale(booster)]
        if rewritten != text:
            without_sizes = re.sub(r"^tree_sizes=.*\n", "", rewritten, flags=re.MULTILINE)
            booster = import_optional("lightgbm", "boosters").Booster(model_str=without_sizes)
        loaded = _loaded(estimator, "from_lightgbm", booster)
        super().__init__(estimator, loaded, "data_count", self._rounds)

    def prepared(self, rows: ModelInput) -> ModelInput:
        return with_categoricals(rows) if self._labels else rows

    def read_inputs(self, rows: ModelInput, inputs: np.ndarray) -> np.ndarray:
        positions = categorical_positions(rows)
        categories = dict(zip(positions, self._labels or [None] * len(positions), strict=False))
        if not isinstance(rows, pd.DataFrame) and rows.dtype != np.float64:  # It rounds large integers too.
            rows = rows.astype(np.float32, copy=False)
        numbers = numbers_of(rows, inputs, self.precision, categories=categories)
        numbers[np.abs(numbers) <= _LIGHTGBM_ZERO] = 0
        if self._zero_is_missing:
            numbers[np.isin(inputs, self._zero_is_missing)[:, None] & (numbers == 0)] = np.nan
        return self._renumbered(numbers, inputs)

    def _predict(self, rows: ModelInput, *, is_raw: bool) -> np.ndarray:
        predicted = as_output_matrix(boosters.lightgbm_booster(self.estimator).predict(rows, raw_score=is_raw))
        return predicted / self._rounds if is_raw else predicted
