"""The results of rows under a sum of tables, which are looked up when they are read."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from ..backends import Backend, Hardware, Runner
from ..backends.arrays import Array
from ..backends.kept import KeptArray
from ..backends.reason_operations import SolvedBlock
from ..backends.table_operations import OutputColumns
from ..common.forking import cached_property
from ..counting.coded_rows import CodedRows
from ..encoding.target_form import TargetForm
from ..kernels.packed_tables import PackedTables
from ..shapley.table_sum import TableSum
from .pattern_results import BlockSolver, PatternResults

FLOAT64 = np.dtype(np.float64)


def _output_columns(form: TargetForm, width: int, looked_up: Sequence[int], target: int | None) -> OutputColumns:
    """Return the columns [quantity, target] of an output, given results[quantity of `looked_up`, solved target, row].

    The other quantities, up to `width`, are 0. For one `target`, the output has only that one's columns.
    """
    targets = range(len(form.names)) if target is None else [target]
    lines = [(0, 1.0 - 2 * position) if form.mirrored else (position, 1.0) for position in targets]
    first_line = {quantity: position * form.solved_classes for position, quantity in enumerate(looked_up)}
    sources = [first_line.get(quantity, 0) + line for quantity in range(width) for line, _ in lines]
    factors = [sign if quantity in first_line else 0.0 for quantity in range(width) for _, sign in lines]
    return OutputColumns(np.array(sources, np.int64), np.array(factors))


class TableResults(PatternResults):
    """The results of some patterns under a sum of tables. Only the patterns' inputs are held, where they were made.

    Args:
        inputs: [input, pattern].
        find_support: A function of the inputs and their back end that returns each pattern's support there.
        codes: [feature, pattern], if these are not the first inputs, as for new rows with unseen values.
    """

    def __init__(
        self,
        tables: TableSum,
        form: TargetForm,
        inputs: KeptArray,
        hardware: Hardware,
        find_support: Callable[[Array, Backend], Array] | None = None,
        codes: KeptArray | None = None,
    ) -> None:
        self.tables = tables
        self.form = form
        self.inputs = inputs
        self.hardware = hardware
        self.low = form.low
        self._find_support = find_support
        self._codes = codes
        self._was_read = False  # whether all the values have been asked for before

    def take(self, positions: np.ndarray) -> "TableResults":
        inputs = KeptArray(self.inputs.host().take(positions, axis=1))
        codes = self._codes and KeptArray(self._codes.host().take(positions, axis=1))
        taken = TableResults(self.tables, self.form, inputs, self.hardware, self._find_support, codes)
        for name in vars(self).keys() & {"values", "worths"}:
            setattr(taken, name, getattr(self, name)[positions])
        return taken

    @property
    def size(self) -> int:
        return self.inputs.shape[1]

    @property
    def solved_features(self) -> Sequence[int]:
        return self.tables.solved_features

    @property
    def cells_per_pattern(self) -> int:
        return self.tables.cells_per_row

    def block_solver(self, patterns: Array | None, backend: Backend) -> BlockSolver:
        inputs = of_patterns(self.inputs.on(backend), patterns, backend)
        codes = of_patterns(self._codes.on(backend), patterns, backend) if self._codes else inputs
        low = float(self.low)

        def solve(block: slice) -> tuple[SolvedBlock, Array]:
            solved = SolvedBlock(*self.tables.solve(inputs, block, backend), low, low, self.form.mirrored)
            return solved, codes[: self.tables.width, block]

        return solve

    def codes_on(self, backend: Backend) -> Array:
        return (self._codes or self.inputs).on(backend)

    def numpy_cost(self) -> float:
        return 10 * self.inputs.shape[1] * len(self.tables.games)

    @contextmanager
    def _host(self) -> Iterator[Backend]:
        with Runner(self.hardware) as runner:
            yield runner.host_for(self.numpy_cost())

    @cached_property
    def codes(self) -> np.ndarray:  # type: ignore[override]
        return (self._codes or self.inputs).host()[: self.tables.width].T

    @cached_property
    def values(self) -> np.ndarray:  # type: ignore[override]
        worths = np.empty((self.inputs.shape[1], len(self.form.names)))
        with self._host() as host:
            values = self._solve(None, FLOAT64, host, worths)
        self.worths = worths
        return values

    @cached_property
    def worths(self) -> np.ndarray:  # type: ignore[override]
        worths = np.empty((self.inputs.shape[1], len(self.form.names)))
        with self._host() as host:
            inputs = self.inputs.on(host)

            def solve(block: slice) -> None:
                self._write_worths(self.tables.solve(inputs, block, host).worths, worths[block])

            host.for_blocks(solve, len(worths), self.tables.cells_per_row)
        return worths

    def _write_worths(self, solved: np.ndarray, out: np.ndarray) -> None:
        """Fill out[pattern, target] from the worths solved[solved target, pattern]."""
        out[:, : len(solved)] = solved.T - self.low
        if self.form.mirrored:
            out[:, 1] = 1 - out[:, 0]

    @cached_property
    def support(self) -> np.ndarray:  # type: ignore[override]
        with self._host() as host:
            return self.support_on(host)

    def support_on(self, backend: Backend) -> Array:
        """Return the fewest fitted rows in any level or cell that each pattern uses, on a back end."""
        assert self._find_support is not None
        return self._find_support(self.inputs.on(backend), backend)

    def leading_inputs(self, feature: int) -> np.ndarray:
        """Return, for each pattern, the input that adds most to a timestamp's value: one of its cycles, or its own."""
        with self._host() as host:
            return self.tables.leading_inputs(feature, self.inputs.on(host), host)

    def _fill(
        self,
        look_up: Callable[[Array, slice], Array],
        looked_up: Sequence[int],
        width: int,
        target: int | None,
        dtype: np.dtype,
        backend: Backend,
    ) -> Array:
        """Return [pattern, quantity, target], or [pattern, quantity] for one target, filled block by block.

        `look_up` takes the inputs and a block, and returns [quantity of `looked_up`, solved target, pattern].
        """
        inputs = self.inputs.on(backend)
        columns = _output_columns(self.form, width, looked_up, target)
        out = backend.xp.empty((inputs.shape[1], columns.sources.size), dtype)

        def fill(block: slice) -> None:
            backend.write_columns(look_up(inputs, block).reshape(-1, block.stop - block.start), columns, out[block])

        cells_per_row = max(self.tables.cells_per_row, len(looked_up) * self.form.solved_classes)
        backend.for_blocks(fill, len(out), cells_per_row)
        return out.reshape(len(out), width, len(self.form.names)) if target is None else out

    def _solve(self, target: int | None, dtype: np.dtype, backend: Backend, worths: np.ndarray | None = None) -> Array:
        """Return the patterns' values, and fill any `worths` on the way."""

        def solve(inputs: Array, block: slice) -> Array:
            solved = self.tables.solve(inputs, block, backend)
            if worths is not None:
                self._write_worths(solved.worths, worths[block])
            return solved.values

        return self._fill(solve, self.tables.solved_features, self.tables.width, target, dtype, backend)

    def row_values(self, rows: CodedRows, target: int | None, dtype: np.dtype, backend: Backend) -> Array:
        # A first read is solved straight into its output. A caller who reads everything again is likely to go on
        # doing so, and so is then served from `values`.
        if backend.xp is np:
            is_everything = target is None and dtype == FLOAT64
            if "values" in vars(self) or (is_everything and self._was_read):
                return super().row_values(rows, target, dtype, backend)
            self._was_read |= is_everything
        return _by_row(self._solve(target, dtype, backend), rows, backend)

    def _row_sums(self, tables: PackedTables, looked_up: Sequence[int], width: int, rows: CodedRows) -> np.ndarray:
        """Return the sums of the rows' entries as [row, quantity, target]. The tables' outputs are `looked_up`."""
        with self._host() as host:

            def look_up(inputs: Array, block: slice) -> Array:
                return host.add_entries(tables, inputs, block, len(looked_up))

            return _by_row(self._fill(look_up, looked_up, width, None, FLOAT64, host), rows, host)

    @property
    def link(self) -> str:
        return self.tables.units.link.name

    def link_base_values(self) -> np.ndarray:
        return np.append(self.tables.link_base, -self.tables.link_base)[: len(self.form.names)]

    def interacting_pairs(self) -> Sequence[tuple[int, int]]:
        return self.tables.pairs

    def link_values(self, rows: CodedRows) -> np.ndarray:
        return self._row_sums(self.tables.value_tables, self.tables.solved_features, self.tables.width, rows)

    def interactions(self, rows: CodedRows, pairs: Sequence[tuple[int, int]]) -> np.ndarray:
        return self._row_sums(self.tables.interaction_tables(pairs), range(len(pairs)), len(pairs), rows)


def of_patterns(codes: Array, patterns: Array | None, backend: Backend) -> Array:
    """Return the columns of codes[line, pattern] for some patterns. None stands for all, in order."""
    if patterns is None:
        return codes
    taken = backend.xp.empty((len(codes), patterns.size), codes.dtype)
    for line, out in zip(codes, taken, strict=True):
        out[:] = backend.take(line, patterns)
    return taken


def _by_row(by_pattern: Array, rows: CodedRows, backend: Backend) -> Array:
    """Return an array's element for each row. If each row is its own pattern, that is the array itself."""
    return backend.take_rows(by_pattern, rows.kept.pattern.on(backend)) if rows.kept.pattern else by_pattern
