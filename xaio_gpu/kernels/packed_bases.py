"""The basis functions of a design matrix in a few flat arrays. Importing this module does not load Numba."""

from typing import NamedTuple

import numpy as np

PADDING = 8  # Kernels read and write whole vectors, so arrays of functions have this many spare elements at the end.


class PackedBases(NamedTuple):
    """Some bases, each with its functions' values in its cells, and with the cell of every record.

    The functions of all bases are numbered together, in the order of the bases.
    """

    cells: np.ndarray  # int32 [record, basis]
    values: np.ndarray  # whole numbers: one basis after another, each as [cell, function], and then `PADDING` zeros
    value_starts: np.ndarray  # [basis + 1]: the position of its first value
    function_starts: np.ndarray  # [basis + 1]: the number of its first function
    sizes: np.ndarray  # [basis]: its number of cells

    def basis(self, number: int) -> np.ndarray:
        """Return one basis, as [cell, function]."""
        return self.values[self.value_starts[number] : self.value_starts[number + 1]].reshape(self.sizes[number], -1)

    def rows(self, records: np.ndarray, bases: int) -> np.ndarray:
        """Return [record, function]: some records' rows of the design matrix, for so many of the first bases."""
        return np.hstack([self.basis(number)[self.cells[records, number]] for number in range(bases)])
