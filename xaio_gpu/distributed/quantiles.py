"""Exact order statistics of partitioned columns, in a few passes.

The client holds some of a column's values as *points*, with the rows at each and between each two. A question whose
answer lies between two points gets a provisional one, and that gap is then given points of its own, until no question
is left open.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from .passes import Part, Passes

POINTS = 1024

Reader = Callable[[Part], np.ndarray]
"""Gives a partition's known values of one column, as floats in main memory."""
Result = TypeVar("Result")


def thinned(values: np.ndarray, most: int = POINTS) -> np.ndarray:
    """Evenly spaced distinct values, the least and the greatest among them."""
    ordered = np.sort(values)
    return np.unique(ordered[np.linspace(0, ordered.size - 1, min(most, ordered.size)).astype(int)])


class Sketch:
    """A partitioned column, as `prepare.ordered.Sorted`."""

    def __init__(self, read: Reader, size: int, points: np.ndarray, repeats: Callable[[int], int]) -> None:
        self.read, self.size, self.points, self._repeats = read, size, points, repeats
        self.starts = np.zeros(0, np.int64)  # of the rows at point 0, between 0 and 1, at 1, …
        self.open: set[int] = set()  # the gaps asked about, by their lower point

    def _slot(self, place: int) -> int:
        slot = int(np.searchsorted(self.starts, place, "right")) - 1
        if slot % 2:
            self.open.add(slot // 2)
        return slot

    def at(self, place: int) -> float:
        return float(str(self.points[self._slot(place) // 2]))

    def run(self, place: int) -> tuple[int, int]:
        slot = self._slot(place)
        return (place, place + 1) if slot % 2 else (int(self.starts[slot]), int(self.starts[slot + 1]))

    def repeats(self, most: int) -> int:
        return most + 1 if self.open else self._repeats(most)


def _count(part: Part, columns: Sequence[tuple[Reader, np.ndarray]]) -> list[np.ndarray] | None:
    if not part.rows:
        return None
    found = []
    for read, points in columns:
        values = np.sort(read(part))
        found.append(np.stack([np.searchsorted(values, points, side) for side in ("left", "right")], axis=1).ravel())
    return found


def _look_inside(part: Part, columns: Sequence[tuple[Reader, np.ndarray]]) -> list[np.ndarray] | None:
    if not part.rows:
        return None
    found = []
    for read, gaps in columns:
        values = read(part)
        found += [thinned(values[(low < values) & (values < high)]) for low, high in gaps]
    return found


def add_all(summaries: list[list[np.ndarray]]) -> list[np.ndarray]:
    """Merge lists of counts."""
    return [np.sum(parts, axis=0) for parts in zip(*summaries, strict=True)]


def thin_all(summaries: list[list[np.ndarray]]) -> list[np.ndarray]:
    """Merge lists of points."""
    return [thinned(np.concatenate(parts)) for parts in zip(*summaries, strict=True)]


def answer(
    passes: Passes, names: Sequence[Hashable], questions: Mapping[Any, tuple[Sketch, Callable[[Sketch], Result]]]
) -> dict[Any, Result]:
    """Each function's result on its sketch. All columns share each pass."""
    answers, waiting = {}, dict(questions)
    while waiting:
        sketches = [sketch for sketch, _ in waiting.values()]
        counted = passes.run(names, _count, add_all, [(sketch.read, sketch.points) for sketch in sketches])
        for (key, (sketch, function)), starts in zip(list(waiting.items()), counted, strict=True):
            sketch.starts, sketch.open = starts, set()
            answers[key] = function(sketch)
            if not sketch.open:
                del waiting[key]
        if sketches := [sketch for sketch, _ in waiting.values()]:
            gaps = [
                (sketch.read, np.array([sketch.points[gap : gap + 2] for gap in sketch.open])) for sketch in sketches
            ]
            inside = iter(passes.run(names, _look_inside, thin_all, gaps))
            for sketch in sketches:
                more = np.unique(np.concatenate([sketch.points, *(next(inside) for _ in sketch.open)]))
                if more.size == sketch.points.size:
                    raise ValueError(
                        "The Dask DataFrame changed between passes. Call persist() on it, or save it first."
                    )
                sketch.points = more
    return answers
