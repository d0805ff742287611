"""What tree SHAP needs of one estimator. Each library has a subclass.

To add a library, subclass `TreeModel`, and return it from `_read_trees` in `explained_trees.py`.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from ..shapley.decision_trees import DecisionTree
from .aliases import Model, ModelInput, PerRow
from .inspection import as_host_array


def as_output_matrix(outputs: PerRow) -> np.ndarray:
    """Return a model's outputs as floats of [row, output], in main memory."""
    array = as_host_array(outputs).astype(float)
    return array.reshape(len(array), -1)


class TreeModel(ABC):
    """An estimator whose *scores* are constants plus a sum of trees. Its *outputs* are those after any link.

    The methods take rows as `model_rows.on_host` returns them.
    """

    estimator: Model
    trees: list[DecisionTree]
    constants: np.ndarray  # [score]
    width: int  # the number of columns that it sees
    precision: type = np.float32  # of its inputs
    rounding = 1e-8  # the share of a score's range by which its own sum of the trees may be off
    scales: Sequence[float] = (1.0,)  # the factors by which it may multiply its scores to get log-odds
    objective = ""  # a booster's name for its loss, or "custom"
    may_have_labels = False  # whether several scores with a logistic link are labels, of which a row may have many

    def columns_of(self, input_number: int) -> Sequence[int]:
        """Return the estimator's columns that one of the trees' inputs is made from."""
        return [input_number]

    def check_background(self) -> None:
        """Raise ValueError if the trees cannot give interventional values."""
        return

    def prepared(self, rows: ModelInput) -> ModelInput:
        """Return the rows with the types that the estimator needs. The other methods take the result."""
        return rows

    @abstractmethod
    def read_inputs(self, rows: ModelInput, inputs: np.ndarray) -> np.ndarray:
        """Return some inputs as contiguous [input, row], just as the estimator reads them to predict."""

    @abstractmethod
    def scores(self, rows: ModelInput) -> np.ndarray:
        """Return the scores [row, score], as the estimator's own library computes them."""

    @abstractmethod
    def outputs(self, rows: ModelInput) -> np.ndarray:
        """Return the predictions or probabilities [row, output]. For two classes and one score, it is the second's."""
