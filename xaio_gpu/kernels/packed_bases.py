"""The basis functions of a design matrix in a few flat arrays. Importing this module does not load Numba."""

from typing import NamedTuple

import numpy as np

PADDING = 8  # Kernels read and write whole vectors, so arrays of functions have this many spare elements at the end.
SPARE_RECORDS = 32  # Arrays that lie a power of two apart would compete for the same lines of the cache.


class PackedBases(NamedTuple):
    """Some bases, each with its functions' values in its cells, and with the cell of every record.

    The functions of all bases are numbered together, in the order of the bases.
    """

    cells: np.ndarray  # [basis, record], and then `SPARE_RECORDS` that mean nothing
    values: np.ndarray  # whole numbers: one basis after another, each as [cell, function], and then `PADDING` zeros
    value_starts: np.ndarray  # [basis + 1]: the position of its first value
    function_starts: np.ndarray  # [basis + 1]: the number of its first function
    cell_starts: np.ndarray  # [basis + 1]: how many cells the bases before it have

    @property
    def bases(self) -> int:
        """The number of bases."""
        return len(self.cells)

    def basis(self, number: int) -> np.ndarray:
        """Return one basis, as [cell, function]."""
        values = self.values[self.value_starts[number] : self.value_starts[number + 1]]
        return values.reshape(self.cell_starts[number + 1] - self.cell_starts[number], -1)

    def functions(self, number: int, records: np.ndarray) -> np.ndarray:
        """Return one basis's functions in some records, as [function, record]."""
        return self.basis(number).T.take(self.cells[number, records], axis=1)
