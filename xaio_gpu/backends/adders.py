"""Sums of floats by cell, for the searches on a sample. They run on the host, and both kinds give the same bits."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from types import ModuleType
from typing import TypeVar

import numpy as np

from ..forking import IMPORTING

Item = TypeVar("Item")
Result = TypeVar("Result")

COMPILED_FROM = 2**11  # lines; fewer are not worth a first run's wait for the compiler
LINES_FOR_A_THREAD = 2**13  # With fewer each, threads would only wait for each other's Python.


class Adder:
    """In NumPy. An adder holds no resource, so it may outlive its back end."""

    def map(self, function: Callable[[Item], Result], items: Sequence[Item], lines: int) -> list[Result]:
        """Apply a function that works through so many lines to every item, side by side if that pays."""
        return [function(item) for item in items]

    def add_up(self, keys: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
        """[row, key]: the sums of values[row, line]."""
        return np.array([np.bincount(keys, row, size) for row in values])

    def add_to_all(self, cells: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
        """The same for cells[line, table], a uint32 place in each of several tables that lie one after another."""
        return np.array([np.bincount(cells.ravel(), row.repeat(cells.shape[1]), size) for row in values])

    def sum_of_all(self, cells: np.ndarray, values: np.ndarray) -> np.ndarray:
        """[row, line]: the sum of values[row, cell] over each line's cells."""
        out = np.zeros((len(values), len(cells)))
        for of_table in cells.T:
            out += values.take(of_table, axis=1)
        return out


@cache
def _kernels() -> ModuleType:
    with IMPORTING:
        from ..kernels import tables

    return tables


@dataclass(frozen=True)
class CompiledAdder(Adder):
    """In Numba."""

    threads: int

    def map(self, function: Callable[[Item], Result], items: Sequence[Item], lines: int) -> list[Result]:
        threads = min(self.threads, len(items), lines // LINES_FOR_A_THREAD)
        if threads < 2:
            return super().map(function, items, lines)
        with ThreadPoolExecutor(threads, "xaio_gpu") as pool:
            return list(pool.map(function, items))

    def add_up(self, keys: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
        if keys.size < COMPILED_FROM:
            return super().add_up(keys, values, size)
        out = np.zeros((len(values), size))
        _kernels().add_up(np.ascontiguousarray(keys, np.intp), np.ascontiguousarray(values, np.float64), out)
        return out

    def add_to_all(self, cells: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
        if len(cells) < COMPILED_FROM:
            return super().add_to_all(cells, values, size)
        out = np.zeros((len(values), size))
        for row, sums in zip(np.ascontiguousarray(values), out, strict=True):
            _kernels().add_to_all(cells, row, sums)
        return out

    def sum_of_all(self, cells: np.ndarray, values: np.ndarray) -> np.ndarray:
        if len(cells) < COMPILED_FROM:
            return super().sum_of_all(cells, values)
        out = np.empty((len(values), len(cells)))
        for row, sums in zip(np.ascontiguousarray(values), out, strict=True):
            _kernels().sum_of_all(cells, row, sums)
        return out
