"""One audit's results, each worked out when it is first asked for."""

import itertools
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

import pandas as pd

from ...backends import Hardware, Runner
from ...common.forking import cached_property
from ...profiling.opening import open_source
from ...tables.source import Source
from ...tables.table import AnyTable, Table
from ...text.spelling import SpellingOption
from ..gap.gap_result import Gap
from . import audit_coding, correlation, criteria, disclosure, group_table, proxies
from .audit import Audit, Crosstab
from .model_outputs import ModelOutputColumns, find_model_output_columns

Result = TypeVar("Result")
Intersections = bool | Sequence[Sequence[Hashable]]
MAX_CROSSED = 400  # groups, of a pair of attributes that was not asked for


@dataclass
class AuditResults:
    """It keeps the table, for the results that read it again."""

    df: AnyTable
    hardware: Hardware
    spelling: SpellingOption
    audit: Audit
    min_rows: int
    references: Mapping[Hashable, Hashable]
    intersections: Intersections
    gaps: dict[tuple, Gap] = field(default_factory=dict)
    whole: "AuditResults | None" = None  # of all rows, if these are without some

    @cached_property
    def _without_lone_groups(self) -> "AuditResults | None":
        audit = disclosure.without_lone_groups(self.audit)
        if audit is self.audit:
            return None
        tables = map(audit.crosstab, ([position] for position in range(len(audit.attributes))))
        asked = ((table, self.references.get(table.name)) for table in tables)
        kept = {
            table.name: name for table, name in asked if audit_coding.find_label(name, table.group_names) is not None
        }
        return replace(self, audit=audit, references=kept, gaps={}, whole=self)

    @property
    def to_publish(self) -> "AuditResults":
        """The results from which the summary and the report are written."""
        return self._without_lone_groups or self

    def read_again(self, work: Callable[[Source], Result]) -> Result:
        with Runner(self.hardware) as runner:
            return work(open_source(self.df, Table.of(self.df), self.audit.request.roles, self.hardware, runner))

    @cached_property
    def crosstabs(self) -> list[Crosstab]:
        return [self.audit.crosstab([position]) for position in range(len(self.audit.attributes))]

    @cached_property
    def lines(self) -> list[pd.DataFrame]:
        return [criteria.lines_by_group(self.audit, table, self.min_rows) for table in self.crosstabs]

    @property
    def leading_class(self) -> Hashable:
        """The favourable one, if that is known."""
        return self.audit.classes.names[self.audit.rated_classes[0]]

    @cached_property
    def crossed(self) -> list[list[int]]:
        """Places among the attributes, for each intersection."""
        names = [feature.name for feature in self.audit.attributes]
        if self.intersections is True:
            return [pair for pair, size in self._pairs if size <= MAX_CROSSED]
        return [[names.index(name) for name in together] for together in self.intersections or ()]

    @property
    def uncrossed(self) -> list[str]:
        """The pairs that were not asked for by name, and have too many groups."""
        pairs = [pair for pair, size in self._pairs if size > MAX_CROSSED and self.intersections is True]
        return [" × ".join(str(self.audit.attributes[position].name) for position in pair) for pair in pairs]

    @property
    def _pairs(self) -> list[tuple[list[int], int]]:
        sizes = [len(self.audit.group_codes(position)) for position in range(len(self.audit.attributes))]
        varying = [position for position, size in enumerate(sizes) if size > 1]
        return [([i, j], sizes[i] * sizes[j]) for i, j in itertools.combinations(varying, 2)]

    def _reference_of(self, positions: Sequence[int], table: Crosstab) -> Hashable | None:
        """Of an intersection: that of its attributes' own, if all are given and it has rows."""
        asked = [self.references.get(self.audit.attributes[position].name) for position in positions]
        if len(positions) == 1:
            return asked[0]
        name = " × ".join(map(str, asked))
        return None if audit_coding.find_label(name, table.groups) is None else name

    @cached_property
    def _all_crosstabs(self) -> list[Crosstab]:
        return [*self.crosstabs, *map(self.audit.crosstab, self.crossed)]

    @cached_property
    def groups_to_publish(self) -> list[pd.DataFrame]:
        """The same lines as `groups`, each with whether it `is_shown` with its figures."""
        found = []
        for lines, table in zip(self.groups, self._all_crosstabs, strict=True):
            shown = list(itertools.compress(table.group_names, disclosure.are_shown(table)))
            found.append(lines.assign(is_shown=lines["group"].isin(shown)))
        return found

    @cached_property
    def groups(self) -> list[pd.DataFrame]:
        """Of the attributes, and then of their intersections."""
        sets = [[position] for position in range(len(self.crosstabs))] + self.crossed
        found = []
        for positions, table in zip(sets, self._all_crosstabs, strict=True):
            unpredicted = self.audit.groups_with_no_prediction(positions[0]) if len(positions) == 1 else {}
            reference = self._reference_of(positions, table)
            found.append(group_table.group_table(self.audit, table, self.min_rows, reference, unpredicted))
        return found

    @cached_property
    def correlations(self) -> pd.DataFrame:
        roles = self.audit.request.roles
        names = [
            name
            for name in Table.of(self.df).names
            if name in roles.features or (name == roles.id and not roles.listed)
        ]
        return self.read_again(lambda source: correlation.correlation_matrix(source, names, self.audit.setting.scope))

    @cached_property
    def echoes(self) -> ModelOutputColumns:
        if self.whole:
            return self.whole.echoes
        return self.read_again(partial(find_model_output_columns, self.df, self.audit, self.hardware, self.spelling))

    @property
    def can_split_gaps(self) -> bool:
        """Whether the table has a column to carry one, besides the attribute."""
        return len(self.audit.request.roles.features) - len(self.echoes.left_out) > 1

    @cached_property
    def proxies(self) -> pd.DataFrame:
        return self.read_again(lambda source: proxies.find_proxies(source, self.audit))
