"""The decimal marks of the columns that are read apart from the features, such as the weight and the target."""

from collections.abc import Hashable
from dataclasses import replace

from ..encoding.roles import Roles
from ..tables.source import PassRunner
from ..text.detection import TextSigns
from ..text.settling import FOR_A_FIT, TableHints, is_mark_open, settle_spelling
from ..text.spelling import Spelling
from .scope import ColumnReader, Scope
from .text_columns import gather_signs


class MarkFinder:
    """Settles the decimal marks of columns of numbers in text, as they are settled for a file.

    The table's other columns are read only for a column such as 1,100, whose own values leave its mark open.

    Attributes:
        shown_marks: The decimal marks that the columns read so far have shown.
    """

    def __init__(self, pass_runner: PassRunner, roles: Roles) -> None:
        self._pass_runner = pass_runner
        self._roles = roles
        self._all_records = Scope()
        self._signs: dict[Hashable, TextSigns] = {}
        self.shown_marks: frozenset[str] = frozenset()

    def _gather(self, names: list[Hashable]) -> None:
        """Gather the signs of the named columns that hold text, unless that has been done."""
        unread = [name for name in names if name in self._roles.text_columns and name not in self._signs]
        if not unread:
            return
        plans = [gather_signs(ColumnReader(self._all_records, name), self._roles.spelling) for name in unread]
        for name, signs in zip(unread, self._pass_runner.answer_all(plans), strict=True):
            self._signs[name] = signs or TextSigns(0)  # A table with no rows has no signs.
            self.shown_marks |= self._signs[name].marks

    def hints_for(self, names: list[Hashable]) -> TableHints:
        """Return the table's decimal marks. Other columns are read only if a named one leaves its own mark open."""
        roles = self._roles
        self._gather(names)
        if any(is_mark_open(roles.spelling, self._signs[name].hints()) for name in names if name in self._signs):
            self._gather([*roles.features, *roles.targets, roles.count, roles.weight])
        return TableHints(self.shown_marks)

    def settle(self, name: Hashable, stated: Spelling, signs: TextSigns) -> Spelling:
        """Return the spelling of a column of numbers with these signs. Raises UnclearError if its mark is disputed."""
        self._signs[name] = signs
        self.shown_marks |= signs.marks
        table = TableHints(self.shown_marks) if stated.decimal else self.hints_for([name])
        return settle_spelling(name, stated, signs.hints(), FOR_A_FIT, table)

    def with_marks(self, scope: Scope, names: list[Hashable]) -> Scope:
        """Return the scope with the decimal marks of the named columns, of those that hold numbers in text."""
        stated = self._roles.spelling
        if stated.decimal:
            return scope
        self._gather(names)
        numeric = [name for name in names if name in self._signs and self._signs[name].unit == "number"]
        spellings = {name: self.settle(name, stated, self._signs[name]) for name in numeric}
        return replace(scope, reading=scope.reading.with_columns(spellings), shown_marks=self.shown_marks)
