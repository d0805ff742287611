"""The *cases* of an explanation. A case is a pattern that is explained for one class, so its rows share its reasons."""

from collections.abc import Sequence

from ..backends import Backend
from ..backends.arrays import Array, Codes
from ..backends.reason_operations import LIKELIEST
from ..results.explained import ExplainedRows


class Cases:
    """The cases of some rows, which are solved block by block. All arrays are on the back end.

    Args:
        classes: The result of `classes_to_explain`, which is overwritten.
        merged_by: Further codes that the rows of a case must share, or None to make each row a case by itself.

    Attributes:
        case_of_row: Each row's case, or None if each row is a case by itself.
        rows: A row of each case, or None likewise.
        classes: Each case's class. LIKELIEST is replaced as the case is solved.
        worths: Each case's worth for that class, once it is solved.
    """

    def __init__(
        self, explained: ExplainedRows, classes: Array, merged_by: Sequence[Codes] | None, backend: Backend
    ) -> None:
        self._backend = backend
        self.case_of_row = self.rows = None
        kept = explained.rows.kept.pattern
        patterns = kept and kept.on(backend)
        if patterns is not None and merged_by is not None and explained.patterns.size < classes.size:
            class_codes = Codes(classes, len(explained.target.names) - LIKELIEST, LIKELIEST)
            keys = backend.pack([Codes(patterns, explained.patterns.size), class_codes, *merged_by])
            (self.case_of_row, _, _), self.rows = backend.factorize(keys)
            patterns = backend.take(patterns, self.rows)
            classes = backend.take(classes, self.rows)
        self.size = classes.size
        self.classes = classes
        self.worths = backend.xp.empty(self.size)
        self._solve = explained.patterns.block_solver(patterns, backend)

    def solve(self, block: slice) -> tuple[Array, Array]:
        """Return the values[line, case] and the codes[feature, case] of a block, and fill in its classes and worths."""
        solved, codes = self._solve(block)
        return self._backend.pick_classes(solved, self.classes[block], self.worths[block]), codes

    def by_row(self, by_case: Array) -> Array:
        """Return each row's element of an array of numbers that has one for each case."""
        return by_case if self.case_of_row is None else self._backend.take(by_case, self.case_of_row)
