"""The recognition of a Dask DataFrame, without importing Dask."""

from typing import Any, Protocol

from .frames import AnyTable

DaskFrame = Any
"""A Dask DataFrame, whose partitions are frames of pandas or cuDF."""


class Partitioned(Protocol):
    """A Dask DataFrame, as far as a type checker needs to tell it from a table in memory."""

    @property
    def npartitions(self) -> int: ...


def is_partitioned(data: object) -> bool:
    """Return whether the object is a Dask DataFrame."""
    return hasattr(data, "npartitions") and hasattr(data, "columns")


def without_rows(df: DaskFrame) -> AnyTable:
    """Return an empty frame in memory that has a Dask DataFrame's columns and types."""
    return df._meta
