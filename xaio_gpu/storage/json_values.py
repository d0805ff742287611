"""The conversion of names, labels and numbers to JSON, and back."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

Json = Any
Arrays = Mapping[str, np.ndarray]


def to_json(value: object) -> Json:
    """Return a name, a label or a number as a JSON value.

    Tuples and non-finite floats become tagged objects. Other types that JSON lacks, such as intervals, become text.
    """
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    if isinstance(value, tuple):
        return {"tuple": to_json_list(value)}
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    return value if value is None or isinstance(value, str | int | float) else str(value)


def to_json_list(values: Iterable[object]) -> list[Json]:
    """Return a list with each of these values as `to_json` writes it."""
    return [to_json(value) for value in values]


def from_json_object(entry: dict[str, Json]) -> object:
    """Return the tuple or float that a tagged JSON object stands for, and any other object as it is."""
    if list(entry) == ["tuple"] and isinstance(entry["tuple"], list):
        return tuple(entry["tuple"])
    return float(entry["float"]) if list(entry) == ["float"] and entry["float"] in ("inf", "-inf", "nan") else entry
