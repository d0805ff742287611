"""Names, labels and numbers as JSON, and back."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

Json = Any
Arrays = Mapping[str, np.ndarray]


def plain(value: object) -> Json:
    """A name or a label as JSON. Types that JSON lacks, such as intervals, become their text."""
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    if isinstance(value, tuple):
        return {"tuple": all_plain(value)}
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    return value if value is None or isinstance(value, str | int | float) else str(value)


def all_plain(values: Iterable[object]) -> list[Json]:
    """Return each as JSON."""
    return [plain(value) for value in values]


def restored(found: dict[str, Json]) -> object:
    """Return what a JSON object stands for."""
    if list(found) == ["tuple"] and isinstance(found["tuple"], list):
        return tuple(found["tuple"])
    return float(found["float"]) if list(found) == ["float"] and found["float"] in ("inf", "-inf", "nan") else found
