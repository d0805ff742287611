"""Explains new rows by a fit's history."""

from collections.abc import Hashable
from functools import partial
from typing import NamedTuple

import numpy as np

from .backends import Backend, Runner
from .backends.arrays import Advance, to_host
from .backends.runner import GPU_FROM_NEW_ROWS
from .engine.history import History
from .engine.patterns import distinct_rows
from .prepare.codebook import Coding
from .prepare.columns import read_column
from .prepare.features import objects
from .prepare.table import Table
from .prepare.targets import TargetForm, check_shares, target_numbers
from .results.explanation import Explanation, Rows


class CodedRows(NamedTuple):
    """New rows in the fit's codes, in main memory."""

    pattern: np.ndarray  # each row's
    codes: np.ndarray  # [pattern, feature]
    labels: list[np.ndarray]  # per feature: the fit's, then those of values never seen
    targets: list[np.ndarray] | None
    winner: np.ndarray | None


def _column_name(table: Table, name: Hashable) -> Hashable:
    """The fitted column's name in this table. A file's header turns every name into text."""
    return name if name in table.names else next((n for n in table.names if str(n) == str(name)), name)


def read_target(table: Table, form: TargetForm, backend: Backend) -> tuple[list[np.ndarray] | None, np.ndarray | None]:
    """One column per target, with NaN where it is missing, and each row's winner, or −1. None if there is no target."""
    names = [_column_name(table, name) for name in form.columns]
    if not any(name in table.names for name in names):
        return None, None
    table.check(names, "target")
    if not table.rows:
        return [np.zeros(0)] * len(form.names), np.zeros(0, np.int8)
    raw = [read_column(name, table[name], backend) for name in names]
    if form.labelled:
        codes, _ = Coding(names[0], objects(form.names)).apply(raw[0], backend)
        given = to_host(backend.pack([codes]).values)
        missing = given >= len(form.names)  # or a class that the fit never saw
        columns = [(given == code).view(np.int8) for code in range(len(form.names))]
        if missing.any():
            columns = [np.where(missing, np.nan, column) for column in columns]
        return columns, np.where(missing, -1, given)

    columns = [
        to_host(target_numbers(name, one, "Mend it, or drop the column.", backend)).copy()
        for name, one in zip(names, raw, strict=True)
    ]
    if form.kind != "numeric":
        for name, column in zip(names, columns, strict=True):
            check_shares(name, column[column == column])
    if len(columns) < len(form.names):
        columns = [columns[0].astype(np.float64), 1 - columns[0].astype(np.float64)]
    best, winner = columns[0], np.zeros(table.rows, np.int32)
    for target, column in enumerate(columns[1:], 1):
        np.maximum(winner, (column > best) * np.int32(target), out=winner)
        best = np.maximum(best, column)
    return columns, winner if form.kind == "numeric" else np.where(best > 0, winner, -1)


def _code_rows(table: Table, names: list[Hashable], history: History, backend: Backend) -> CodedRows:
    table = table.for_backend(backend)
    targets, winner = read_target(table, history.target, backend)
    if not table.rows:
        labels = [coding.labels for coding in history.codebook]
        return CodedRows(np.zeros(0, np.int32), np.zeros((0, len(names)), np.int64), labels, targets, winner)
    coded = [
        coding.apply(read_column(name, table[name], backend), backend)
        for name, coding in zip(names, history.codebook, strict=True)
    ]
    index, per_pattern = distinct_rows([codes for codes, _ in coded], backend)
    codes = np.stack([column.values for column in per_pattern], axis=1, dtype=np.int64)
    return CodedRows(to_host(index.values), codes, [labels for _, labels in coded], targets, winner)


def explain_rows(table: Table, history: History, max_work: float, runner: Runner, advance: Advance) -> Explanation:
    """Code the rows as the fit did, look up the patterns that it knows, and solve the others."""
    names = [_column_name(table, coding.name) for coding in history.codebook]
    table.check(names, "feature")
    id_name = _column_name(table, "id" if history.id_name is None else history.id_name)
    if id_name in table.names:
        table.check([id_name], "id")

    gpu_pays = table.rows >= GPU_FROM_NEW_ROWS and table.has_on_device(names)
    coded = runner.run(partial(_code_rows, table, names, history), gpu_pays=gpu_pays)
    ids = table.ids(id_name if id_name in table.names else None).to_flat_index()
    patterns = history.new_patterns(coded.codes, max_work, runner, advance)
    rows = Rows(coded.pattern, ids, coded.targets, coded.winner)
    return Explanation(patterns, rows, history.codebook, coded.labels, history.target, history.base_values)
