"""Samples of rows that keep the classes' ratios."""

import numpy as np
import pandas as pd

from ..prepare.targets import Targets
from .solution import Solution


def sample_rows(size: int, rows: np.ndarray, solution: Solution, targets: Targets, ids: pd.Index) -> np.ndarray:
    """Pick `size` of the given rows, and return them in input order.

    The rows are lined up by class, pattern, target and a seeded hash of the id, and taken at even steps. So each class
    gets its share to within one row, and the order of the table does not matter.
    """
    if size >= rows.size:
        return rows
    shuffled = pd.util.hash_pandas_object(ids[rows], hash_key="xaio_gpu sample0", categorize=False).to_numpy()
    keys = [key[rows] for key in (*targets.solved, solution.index.values, targets.strata.values)]
    line = np.lexsort([shuffled, *keys])
    return np.sort(rows[line[(2 * np.arange(size) + 1) * rows.size // (2 * size)]])
