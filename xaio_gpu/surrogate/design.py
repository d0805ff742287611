"""The design matrix of some terms, which is never built: each basis is a small table, and each record has a cell."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..backends.algebra import Algebra, power_of_two_above
from ..common.forking import cached_property
from ..kernels.packed_bases import PADDING, SPARE_RECORDS, PackedBases
from .axes import level_type

FUNCTION_BITS = 21  # A function's values are rounded to this many bits for products, which leaves 11 bits to spare:
RECORDS_PER_BLOCK = 2**9  # enough for the sum of the products of two functions over so many records,
WEIGHT_BITS = 31  # or for the sum of one function times weights whose total has this many bits.


class BasisFunctions(NamedTuple):
    """The basis functions of one term, each given by its value in every cell, and the cell of each record."""

    basis: np.ndarray  # [function, cell]
    cells: np.ndarray  # [record]


class _MergedBasis(NamedTuple):
    """The functions of all the terms that share their cells, such as a column's line and curves."""

    basis: np.ndarray  # [function, cell]
    transposed: np.ndarray  # [cell, function]
    cells: np.ndarray
    positions: np.ndarray  # [function]: its offset among all the design's functions


class Design:
    """The design matrix X of some bases. It has a row for each record, and a column for each function, in order."""

    def __init__(self, bases: Sequence[BasisFunctions], algebra: Algebra) -> None:
        self._algebra = algebra
        by_cells: dict[int, list[tuple[BasisFunctions, range]]] = {}
        self.width = 0
        for functions in bases:
            positions = range(self.width, self.width + len(functions.basis))
            by_cells.setdefault(id(functions.cells), []).append((functions, positions))
            self.width = positions.stop
        self._merged = []
        for parts in by_cells.values():
            basis = np.concatenate([functions.basis for functions, _ in parts])
            merged_positions = np.array([position for _, positions in parts for position in positions])
            self._merged.append(_MergedBasis(basis, basis.T.copy(), parts[0][0].cells, merged_positions))
        self._merged.sort(key=lambda merged: merged.basis.size)  # Cross tables are quickest in this order.

    @property
    def _records(self) -> int:
        return self._merged[0].cells.size

    def project(self, values: np.ndarray) -> np.ndarray:
        """Return values[target, record] times X, as [target, function]. They must come from `round_for_exact_sums`."""
        out = np.empty((len(values), self.width))
        for _, transposed, cells, positions in self._merged:
            sums = self._algebra.exact_sums_by_cell(cells, values, len(transposed))
            out[:, positions] = self._algebra.multiply(sums, transposed)
        return out

    def effects(self, coefficients: np.ndarray) -> np.ndarray:
        """Return X times coefficients[target, function], as [target, record]."""
        out = np.zeros((len(coefficients), self._records))
        for basis, _, cells, positions in self._merged:
            self._algebra.add_from_table(
                self._algebra.multiply(coefficients.take(positions, axis=1), basis), cells, out
            )
        return out

    def span(self, coefficients: np.ndarray) -> float:
        """Return an upper bound on the range of `effects`, without a pass over the records."""
        tables = (coefficients.take(positions, axis=1) @ basis for basis, _, _, positions in self._merged)
        return sum(float(table.max() - table.min()) for table in tables)

    @cached_property
    def _units(self) -> list[np.ndarray]:
        """The unit of each merged basis's functions, in which their largest values are 2^`FUNCTION_BITS`."""
        return [np.abs(merged.basis).max(axis=1) * 2.0**-FUNCTION_BITS + 1e-300 for merged in self._merged]

    @cached_property
    def _packed(self) -> PackedBases:
        values = [
            np.rint(merged.transposed / unit).ravel() for merged, unit in zip(self._merged, self._units, strict=True)
        ]
        sizes = [len(merged.transposed) for merged in self._merged]
        cells: np.ndarray = np.empty((len(sizes), self._records + SPARE_RECORDS), level_type(max(sizes)))
        for row, merged in zip(cells, self._merged, strict=True):
            row[: self._records] = merged.cells
        return PackedBases(
            cells=cells,
            values=np.concatenate([*values, np.zeros(PADDING)]),
            value_starts=np.cumsum([0, *map(len, values)]),
            function_starts=np.cumsum([0, *map(len, self._units)]),
            cell_starts=np.cumsum([0, *sizes]),
        )

    def products(self, weights: np.ndarray, right: "Design | None" = None) -> np.ndarray:
        """Return XᵀWY, where Y is `right` or else X, and W has the weights of the records on its diagonal.

        Few bases with many functions are multiplied through cross tables, and any others as matrices. Either way, the
        factors are first rounded so that the sums over records are exact.
        """
        other = right or self
        by_tables = self._cost_by_tables(right) < self._cost_by_rows(right)
        packed = self._products_by_tables(weights, right) if by_tables else self._products_by_rows(weights, right)
        rows, columns = (np.concatenate([merged.positions for merged in side._merged]) for side in (self, other))
        out = np.empty(packed.shape)
        out[rows[:, None], columns] = packed * np.outer(np.concatenate(self._units), np.concatenate(other._units))
        return out

    def cost(self, right: "Design | None" = None) -> float:
        """Return about how many of a processor's cycles `products` takes for each record."""
        return min(self._cost_by_tables(right), self._cost_by_rows(right))

    def _cost_by_rows(self, right: "Design | None") -> float:
        gathering = sum(side.width + 4 * len(side._merged) for side in ([self, right] if right else [self]))
        return gathering + self.width * (right.width if right else self.width / 2) / 6

    def _cost_by_tables(self, right: "Design | None") -> float:
        functions, sizes = np.array([merged.basis.shape for merged in (right or self)._merged]).T
        is_large = np.outer([len(merged.transposed) for merged in self._merged], sizes) > self._records
        by_pair = np.where(is_large, 6 + functions, 1.5)
        return 12 * len(by_pair) + float((by_pair if right else np.tril(by_pair, -1)).sum())

    def _products_by_rows(self, weights: np.ndarray, right: "Design | None") -> np.ndarray:
        """Return `products` of the packed functions, from blocks of the design matrices' rows."""
        roots = np.sqrt(np.abs(weights))
        unit = power_of_two_above(float(roots.max()))
        roots /= unit
        total = np.zeros((self.width, (right or self).width))
        for has_sign, accumulate in ((weights > 0, np.add), (weights < 0, np.subtract)):
            records = np.flatnonzero(has_sign)
            for first in range(0, records.size, RECORDS_PER_BLOCK):
                block = records[first : first + RECORDS_PER_BLOCK]
                rows = self._algebra.rounded_rows(self._packed, block, roots[block])
                right_rows = self._algebra.rounded_rows(right._packed, block, roots[block]) if right else rows
                accumulate(total, rows.T @ right_rows, out=total)
        return total * unit**2

    def _products_by_tables(self, weights: np.ndarray, right: "Design | None") -> np.ndarray:
        """Return `products` of the packed functions, from the right rows' sums in each cell of each left basis."""
        algebra = self._algebra
        unit = power_of_two_above(float(np.abs(weights).sum()) + 1e-290) * 2.0**-WEIGHT_BITS
        whole_weights = np.rint(weights / unit)
        records = np.flatnonzero(whole_weights)
        whole_weights = whole_weights[records]
        packed = self._packed
        right_packed = (right or self)._packed
        starts = packed.function_starts
        total = np.zeros((self.width, (right or self).width))
        for number in range(packed.bases):
            basis = packed.basis(number)
            bases = right_packed.bases if right else number  # The rest of a symmetric matrix is mirrored.
            cell_weights, sums = algebra.sum_rows_by_cell(
                self._merged[number].cells, len(basis), right_packed, bases, records, whole_weights
            )
            if right is None:
                sums = np.hstack([sums, basis * cell_weights[:, None]])
            total[starts[number] : starts[number + 1], : sums.shape[1]] = algebra.multiply(basis.T, sums)
        return (total if right else np.where(np.tri(self.width, dtype=bool), total, total.T)) * unit
