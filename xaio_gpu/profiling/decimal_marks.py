"""The decimal marks that a table's columns of text show, which settle a column whose own values leave its mark open."""

import threading
from collections.abc import Collection, Hashable
from dataclasses import replace

from ..tables.source import PassRunner
from ..text.detection import TextSigns
from ..text.settling import FOR_A_FIT, TableHints, is_mark_open, settle_spelling
from ..text.spelling import Spelling
from .scope import ColumnReader, Scope
from .text_columns import gather_signs


class MarkFinder:
    """Settles the decimal marks of columns of numbers in text, as they are settled for a file.

    The table's other columns are read only for a column such as 1,100, and then only once. A plan may ask while it is
    being run, and the finder then runs passes of its own.

    Args:
        text_columns: The names of the columns whose type is one for text.
        stated: How the user said that text is written.
    """

    def __init__(self, pass_runner: PassRunner, text_columns: Collection[Hashable], stated: Spelling) -> None:
        self._pass_runner = pass_runner
        self._text_columns = text_columns
        self._stated = stated
        self._table_hints: TableHints | None = None
        self._lock = threading.Lock()

    def _gather(self, names: Collection[Hashable]) -> list[TextSigns]:
        all_records = Scope()
        plans = [gather_signs(ColumnReader(all_records, name), self._stated) for name in names]
        found = self._pass_runner.answer_all(plans) if plans else []
        return [signs or TextSigns(0) for signs in found]  # A table with no rows has no signs.

    def hints_for(self, signs: TextSigns) -> TableHints:
        """Return the table's decimal marks if a column with these signs needs them, and otherwise no hints.

        A file's numbers need none, since they have been respelt with a point.
        """
        if self._stated.is_from_file or not is_mark_open(self._stated, signs.hints()):
            return TableHints()
        with self._lock:
            if self._table_hints is None:
                marks = (shown.marks for shown in self._gather(self._text_columns))
                self._table_hints = TableHints(frozenset().union(*marks))
            return self._table_hints

    def settle(self, name: Hashable, stated: Spelling, signs: TextSigns) -> Spelling:
        """Return the spelling of a column of numbers with these signs. Raises UnclearError if its mark is disputed."""
        return settle_spelling(name, stated, signs.hints(), FOR_A_FIT, self.hints_for(signs))

    def with_marks(self, scope: Scope, names: list[Hashable]) -> Scope:
        """Return the scope with the decimal marks of the named columns, of those that hold numbers in text."""
        if self._stated.decimal:
            return scope
        names = [name for name in names if name in self._text_columns]
        pairs = zip(names, self._gather(names), strict=True)
        spellings = {name: self.settle(name, self._stated, signs) for name, signs in pairs if signs.unit == "number"}
        return replace(scope, reading=scope.reading.with_columns(spellings))
