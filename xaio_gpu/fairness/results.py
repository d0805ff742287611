"""One audit's results, each worked out when it is first asked for."""

import itertools
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

import pandas as pd

from ..analyses.gap_result import Gap
from ..backends import Hardware, Runner
from ..fit import open_source
from ..prepare.spelling import Said
from ..sources.base import Source
from ..sources.table import AnyTable, Table
from . import coding, correlation, criteria, groups, proxies
from .audit import Audit, Crosstab

Result = TypeVar("Result")
Intersections = bool | Sequence[Sequence[Hashable]]
MOST_CROSSED = 400  # groups, of a pair of attributes that was not asked for


@dataclass
class Results:
    """It keeps the table, for the results that read it again."""

    df: AnyTable
    hardware: Hardware
    spelling: Said
    audit: Audit
    fewest_rows: int
    references: Mapping[Hashable, Hashable]
    crossed: list[list[int]]  # places among the attributes
    gaps: dict[tuple, Gap] = field(default_factory=dict)

    def read_again(self, work: Callable[[Source], Result]) -> Result:
        with Runner(self.hardware) as runner:
            return work(open_source(self.df, Table.of(self.df), self.audit.request.roles, self.hardware, runner))

    @cached_property
    def crosstabs(self) -> list[Crosstab]:
        return [self.audit.crosstab([place]) for place in range(len(self.audit.attributes))]

    @cached_property
    def lines(self) -> list[pd.DataFrame]:
        return [criteria.lines_by_group(self.audit, table, self.fewest_rows) for table in self.crosstabs]

    @property
    def favourable(self) -> Hashable | None:
        classes = self.audit.classes
        return None if classes.favourable is None else classes.names[classes.favourable]

    def _reference_of(self, places: Sequence[int], table: Crosstab) -> Hashable | None:
        """Of an intersection: that of its attributes' own, if all are given and it has rows."""
        asked = [self.references.get(self.audit.attributes[place].name) for place in places]
        if len(places) == 1:
            return asked[0]
        name = " × ".join(map(str, asked))
        return None if coding.find_label(name, table.groups) is None else name

    @cached_property
    def groups(self) -> list[pd.DataFrame]:
        """Of the attributes, and then of their intersections."""
        sets = [[place] for place in range(len(self.crosstabs))] + self.crossed
        tables = [*self.crosstabs, *map(self.audit.crosstab, self.crossed)]
        references = map(self._reference_of, sets, tables)
        return [
            groups.group_table(self.audit, table, self.fewest_rows, name)
            for table, name in zip(tables, references, strict=True)
        ]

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
    def proxies(self) -> pd.DataFrame:
        return self.read_again(lambda source: proxies.find_proxies(source, self.audit))


def crossed_places(audit: Audit, wanted: Intersections) -> list[list[int]]:
    """Among the attributes, for each intersection."""
    names = [feature.name for feature in audit.attributes]
    if wanted is True:
        sizes = [len(audit.group_codes(place)) for place in range(len(names))]
        pairs = itertools.combinations(range(len(names)), 2)
        return [[i, j] for i, j in pairs if min(sizes[i], sizes[j]) > 1 and sizes[i] * sizes[j] <= MOST_CROSSED]
    return [[names.index(name) for name in together] for together in wanted or ()]
