"""The counting of one table of new rows for drift."""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from functools import partial, reduce

import numpy as np

from ..backends import Backend, Runner
from ..backends.arrays import Array, Codes, to_host
from ..backends.table_operations import ValueWeights
from ..common.progress import no_progress
from ..encoding.codebook import CheckedColumn, Coding, EncodedFeature
from ..encoding.roles import find_column_loosely
from ..encoding.value_states import ValueState
from ..engine.fitted_engine import FittedEngine
from ..tables.column_forms import CodedColumn
from ..tables.exact_sums import TERM_BITS, ExactTerms
from ..tables.group_sums import GroupSums
from ..tables.source import add_up
from ..tables.table import Table
from ..text.spelling import tidy
from .drift_sums import MAX_NEW_LABELS, ColumnSums, DriftCounts, DriftSums, ResidualSums
from .feed_groups import read_groups
from .new_rows import ColumnMapping, NewRows

MAX_TARGET = 1e100  # A larger one, such as an infinite one, has no square.
VALUE_BITS = 28  # the fraction bits of a Shapley value, as a share of the target's range


def _columns_in(table: Table, engine: FittedEngine) -> dict[Hashable, dict[Hashable, Hashable]]:
    """Return, for each watched column that a table holds, the table's name for each column that it is read from."""

    def find(name: Hashable) -> Hashable | None:
        return find_column_loosely(name, table.names, engine.columns)

    found = {}
    for coding, _, _ in engine.watched:
        names = {part.name: find(part.name) for part in coding.required_members(lambda name: find(name) is not None)}
        if None not in names.values():
            found[coding.name] = names
    return found


def columns_to_read(table: Table, engine: FittedEngine, by: Hashable | None) -> list[Hashable]:
    """Return the names of a table's columns that drift reads. Raise ValueError if one that it needs is absent."""
    table.check_columns([] if by is None else [by], "by")
    watched = [name for names in _columns_in(table, engine).values() for name in names.values()]
    needed = ColumnMapping.of(table, engine, id_choice=False).names
    return list(dict.fromkeys([*needed, *watched, *([] if by is None else [by])])) or table.names[:1]


class _PartCounter:
    """The counting of one table of new rows, on one back end. Only sums leave the back end."""

    def __init__(self, new_rows: NewRows, by: Hashable | None, backend: Backend) -> None:
        self._new_rows = new_rows
        self._engine = new_rows.engine
        self._backend = backend
        self._records = new_rows.table.rows
        self._group, self._group_names = read_groups(new_rows.table, by, self._engine, backend)
        self._counts, self._weights = new_rows.counts_and_weights(backend)
        self._weight_terms = ExactTerms.of(self._weights, self._counts, backend)
        self._found = _columns_in(new_rows.table, self._engine)
        watched = {feature: coding for feature, (coding, _, _) in enumerate(self._engine.watched)}
        present = {feature: coding for feature, coding in watched.items() if coding.name in self._found}
        self._codings = list(present.values())
        encoded = self._new_rows.map_columns(self._encode, list(present), backend)
        self._encoded = {coding.name: column for coding, column in zip(self._codings, encoded, strict=True)}

    def _encode(self, feature: int) -> EncodedFeature:
        """Return a watched column, by its position, in its finest coding."""
        coding = self._engine.watched[feature].coding
        read = self._new_rows.table.read
        columns = {name: partial(read, there, self._backend) for name, there in self._found[coding.name].items()}
        try:
            return coding.encode_new_rows(columns, self._backend, self._engine.reading)
        except ValueError:
            if feature < len(self._engine.codebook) and self._engine.is_used[feature]:
                raise
            return coding.encode_absent(self._records, self._backend)  # All its values are of another kind.

    def _as_explained(self, feature: int) -> EncodedFeature:
        """Return an explained feature in the codebook's coding."""
        coding = self._engine.codebook[feature]
        if not self._engine.is_used[feature]:
            return coding.encode_absent(self._records, self._backend)
        watched = self._encoded[coding.name]
        if self._engine.watched[feature].coding is coding:
            return watched
        (checked,) = watched.checked
        column = checked.column
        assert column is not None
        return coding.encode_new_rows({coding.name: lambda: column}, self._backend, self._engine.reading)

    def _sum(self, terms: Array | None, keys: Sequence[Codes] = ()) -> np.ndarray:
        """Return the weighted sum of some terms, or of 1, as [group, *codes of the keys]."""
        exact = self._weight_terms if terms is None else self._weighted(terms)
        return exact.sum_by([self._group, *keys], self._backend)

    def _weighted(self, terms: Array) -> ExactTerms:
        weighted = terms if self._weights is None else self._backend.apply(np.multiply, terms, self._weights)
        return ExactTerms.of(weighted, self._counts, self._backend)

    def _new_labels(self, coding: Coding, checked: Sequence[CheckedColumn]) -> list[Counter[Hashable] | None]:
        by_group: list[Counter[Hashable]] = [Counter() for _ in self._group_names]
        for column in checked:
            if column.coding is not coding or column.records is None:  # as for a group of columns
                continue
            is_new = ((column.states == ValueState.UNSEEN) | (column.states == ValueState.RARE)) & (column.records > 0)
            codes = np.flatnonzero(is_new)
            if not codes.size:
                continue
            if codes.size > MAX_NEW_LABELS:
                return [None] * len(by_group)
            numbers = self._backend.recode(column.codes, np.where(is_new, is_new.cumsum() - 1, codes.size))
            for labels, weights in zip(by_group, self._sum(None, [numbers]), strict=True):
                for code, weight in zip(codes.tolist(), weights.tolist(), strict=False):
                    labels[column.values[code]] += weight
        return [+labels for labels in by_group]

    def _counted_as(self, coding: Coding) -> Codes:
        """Return the fitted code that each record's value counts as, with one more code for none."""
        encoded = self._encoded[coding.name]
        size = coding.labels.size
        if encoded.labels.size > size:
            return self._backend.recode(encoded.codes, encoded.fitted_codes % (size + 1))._replace(size=size + 1)
        return encoded.codes._replace(size=size + 1)

    def _column_sums(self, coding: Coding) -> list[ColumnSums]:
        """Return one watched column's sums in each group."""
        backend = self._backend
        encoded = self._encoded[coding.name]
        size = coding.labels.size
        as_fitted = self._sum(None, [self._counted_as(coding)])
        cells = np.hstack([as_fitted, np.zeros((len(as_fitted), 1), object)])
        by_state = np.zeros((len(as_fitted), len(ValueState)), object)
        flagged = [backend.look_up(column.states, column.codes) for column in encoded.checked if column.may_be_flagged]
        if flagged:
            states = reduce(partial(backend.apply, np.maximum), flagged)  # A group takes its columns' greatest.
            by_state = self._sum(None, [Codes(states, len(ValueState))])
            cell = backend.recode(encoded.codes, np.minimum(np.arange(encoded.labels.size), size)).values
            is_beyond = backend.apply(np.equal, states, int(ValueState.BEYOND))
            cells = self._sum(
                None, [Codes(backend.where(is_beyond, size + 1, backend.convert(cell, np.int32)), size + 2)]
            )
        elif not encoded.checked:
            by_state[:, ValueState.UNSEEN] = as_fitted[:, size]
        return list(map(ColumnSums, cells, as_fitted, by_state, self._new_labels(coding, encoded.checked)))

    def _solve(self, runner: Runner) -> tuple[np.ndarray, list[Array]]:
        """Return the sums of the Shapley values as [group, feature, class], and each class's scaled worths."""
        backend, engine, terms = self._backend, self._engine, self._weight_terms
        form = engine.target
        encoded = self._new_rows.map_columns(self._as_explained, range(len(engine.codebook)), backend)
        pattern, codes, inputs = self._new_rows.patterns_of(encoded, backend)
        results = engine.explain_new(codes, inputs, math.inf, runner, no_progress)
        solve = results.block_solver(pattern, backend)
        features = list(results.solved_features)
        key = backend.pack([self._group, *terms.power])
        keys = backend.stack_codes([key])
        slots = np.array([(0, line * key.size) for line in range(len(features))], np.int64)
        fraction_bits = VALUE_BITS - (0 if terms.mantissas is None else TERM_BITS)
        weighing = ValueWeights(slots, 2.0**fraction_bits / form.scale, terms.counts, terms.mantissas)
        worths = [backend.xp.empty(self._records) for _ in range(form.solved_classes)]

        def add_blocks(blocks: list[slice]) -> np.ndarray:
            sums = None
            for block in blocks:
                solved, _ = solve(block)
                if sums is None:
                    sums = backend.xp.zeros((len(solved.worths), len(features) * key.size, 2), np.int64)
                backend.tally_values(solved.values, keys, block, weighing, sums)
                for out, in_block, base in zip(worths, solved.worths, engine.base_values, strict=False):
                    moves = backend.apply(np.subtract, in_block, float(solved.origin - solved.low + base))
                    backend.apply(np.divide, moves, form.scale, out=out[block])
            return to_host(sums)[: len(worths)].sum(axis=2)

        sums = add_up(backend.map_blocks(add_blocks, self._records, results.cells_per_pattern))
        by_power = sums.reshape(len(worths), len(features), self._group.size, -1).transpose(2, 1, 0, 3)
        values = np.zeros((self._group.size, len(engine.codebook), len(worths)), object)
        values[:, features] = terms.in_units(by_power) >> fraction_bits
        return values, worths

    def _targets(self) -> list[Array] | None:
        """Return a column of floats for each class, with NaN where a row has no usable target, or None if none has."""
        backend = self._backend
        try:
            targets, _ = self._new_rows.targets(backend)
        except ValueError:  # New rows need no target, so a column that only has its name is no fault.
            return None
        floats = [backend.convert(column, np.float64) for column in targets or ()]
        sizes = (backend.apply(np.maximum, column, backend.apply(np.subtract, 0.0, column)) for column in floats)
        pairs = zip(floats, sizes, strict=True)
        return [
            backend.where(backend.apply(np.less, size, MAX_TARGET), column, np.nan) for column, size in pairs
        ] or None

    def _odd_targets(self, targets: list[Array] | None) -> list[dict[Hashable, int]]:
        """Return, for each group, the rows by each value of the target that is there but cannot be used."""
        backend, names = self._backend, self._new_rows.mapping.targets
        by_group: list[dict[Hashable, int]] = [{} for _ in self._group_names]
        is_usable = backend.xp.zeros(self._records, np.bool_)
        if targets:
            is_usable = backend.apply(np.equal, targets[0], targets[0])
        if len(names) != 1 or backend.all(is_usable):
            return by_group
        column = self._new_rows.table.read(names[0], backend)
        if isinstance(column, CodedColumn):
            codes, values = column.codes, [None, *column.values(np.arange(len(column.distinct)))]
        else:
            codes, numbers = column.as_codes(backend)
            values = [*numbers.tolist(), None]
        keys = [Codes(is_usable.view(np.int8), 2), self._group, codes]
        found, (rows,) = GroupSums.of(keys, [None], self._counts, backend)
        spelling = self._engine.reading.spelling_of(names[0])
        is_odd = found[0].values == 0
        for group, code, count in zip(
            *(line[is_odd].tolist() for line in (found[1].values, found[2].values, rows)), strict=True
        ):
            if values[code] is not None and not spelling.is_missing(tidy(str(values[code])), among_amounts=True):
                name = values[code] if len(by_group[group]) < MAX_NEW_LABELS else None
                by_group[group][name] = by_group[group].get(name, 0) + count
        return by_group

    def _residual_sums(self, targets: list[Array] | None, worths: list[Array]) -> Sequence[ResidualSums | None]:
        backend, engine = self._backend, self._engine
        if targets is None:
            return [None] * self._group.size
        floats = targets[: len(worths)]
        is_known = backend.apply(np.equal, floats[0], floats[0])
        known_terms = self._weighted(backend.convert(is_known, np.float64))
        keys = {coding.name: self._counted_as(coding) for coding in self._codings}
        by_side, by_code = [], []
        for target, worth, base in zip(floats, worths, engine.base_values, strict=False):
            scaled = backend.apply(np.divide, backend.apply(np.subtract, target, float(base)), engine.target.scale)
            residual = backend.where(is_known, backend.apply(np.subtract, scaled, worth), 0.0)
            addends = backend.where(is_known, worth, 0.0), residual, backend.apply(np.multiply, residual, residual)
            terms = [known_terms, *map(self._weighted, addends)]
            side = Codes(backend.apply(np.greater, worth, 0.0).view(np.int8), 2)
            sides, *codes = (
                [part.sum_by([self._group, key], backend) for part in terms] for key in (side, *keys.values())
            )
            by_side.append(sides)
            by_code.append(codes)
        # Each of these is [class, sum, group, code].
        side_sums, *code_sums = (np.array(sums, object) for sums in (by_side, *zip(*by_code, strict=True)))
        rows = to_host(backend.tally_combinations([self._group, Codes(is_known.view(np.int8), 2)], self._counts))
        return [
            ResidualSums(
                count,
                side_sums[:, :, group],
                {name: sums[:, :, group] for name, sums in zip(keys, code_sums, strict=True)},
            )
            if side_sums[0, 0, group].any()
            else None
            for group, count in enumerate(rows[1::2].tolist())
        ]

    def count(self, runner: Runner) -> DriftCounts:
        backend = self._backend
        rows = to_host(backend.tally_combinations([self._group], self._counts)).tolist()
        weights = self._sum(None)
        squared_weights = self._sum(self._weights)
        by_column = dict(
            zip(self._encoded, self._new_rows.map_columns(self._column_sums, self._codings, backend), strict=True)
        )
        values, worths = self._solve(runner)
        squared_worths = np.array([self._sum(backend.apply(np.multiply, worth, worth)) for worth in worths]).T
        targets = self._targets()
        residuals = self._residual_sums(targets, worths)
        odd_targets = self._odd_targets(targets)
        groups = {
            name: DriftSums(
                rows=rows[group],
                weight=weights[group],
                squared_weight=squared_weights[group],
                columns={column: sums[group] for column, sums in by_column.items()},
                values=values[group],
                squared_worth=squared_worths[group],
                residuals=residuals[group],
                odd_targets=odd_targets[group],
            )
            for group, name in enumerate(self._group_names)
            if weights[group]
        }
        return DriftCounts(groups, self._weights is not None)


def count_for_drift(table: Table, engine: FittedEngine, by: Hashable | None, runner: Runner) -> DriftCounts | None:
    """Return the counts of a table of new rows, by the groups in its column `by` if that is given. None for no rows."""
    new_rows = NewRows.of(table, engine, id_choice=False)
    table.check_columns([] if by is None else [by], "by")
    if not table.rows:
        return None
    return new_rows.run(lambda moved, backend: _PartCounter(moved, by, backend).count(runner), runner)
