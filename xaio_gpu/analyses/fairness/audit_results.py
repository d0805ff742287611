"""The results of one audit, each computed when it is first needed."""

import itertools
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

import pandas as pd

from ...backends import Hardware, Runner
from ...common.forking import cached_property
from ...profiling.opening import open_source
from ...tables.frames import AnyTable
from ...tables.source import Source
from ...tables.table import Table
from ..gap.gap_result import Gap
from ..suppression import are_shown
from . import criteria, disclosure
from .audit import Audit, Crosstab
from .audit_classes import find_label
from .correlation import correlation_matrix
from .group_table import group_table
from .model_outputs import ModelOutputColumns, find_model_output_columns
from .proxies import find_proxies
from .restating import TellingLabel, find_telling_labels

RereadResult = TypeVar("RereadResult")  # what is computed by reading the audited table again
Intersections = bool | Sequence[Sequence[Hashable]]
MAX_CROSSED_GROUPS = 400  # A pair of attributes that could make more groups is crossed only if the user names it.


@dataclass
class AuditResults:
    """An audit with a cache of its results. It keeps the table, since some results read that again.

    Nothing in it may be shared with the user, whose later changes would then reach only the results not yet cached.
    """

    df: AnyTable
    hardware: Hardware
    audit: Audit
    min_rows: int
    references: Mapping[Hashable, Hashable]  # the reference groups that the user named, by attribute
    intersections: Intersections
    gaps: dict[tuple, Gap] = field(default_factory=dict)  # the cache of `causes.explain_row`
    of_all_rows: "AuditResults | None" = None  # the results of all rows, if these withhold some groups

    @property
    def to_publish(self) -> "AuditResults":
        """The results for the summary and the report, without any groups that are too small to keep private."""
        return self._without_exposed_groups or self

    @cached_property
    def _without_exposed_groups(self) -> "AuditResults | None":
        audit = disclosure.without_exposed_groups(self.audit)
        if audit is self.audit:
            return None
        references = {}
        for attribute in range(len(audit.attributes)):
            crosstab = audit.crosstab([attribute])
            reference = self.references.get(crosstab.name)
            if find_label(reference, crosstab.group_names) is not None:
                references[crosstab.name] = reference
        return replace(self, audit=audit, references=references, gaps={}, of_all_rows=self)

    @property
    def leading_class(self) -> Hashable:
        """The class that findings are stated for: the favourable one, or else the least often predicted."""
        return self.audit.classes.names[self.audit.rated_classes[0]]

    @cached_property
    def crosstabs(self) -> list[Crosstab]:
        """The crosstab of each attribute."""
        return [self.audit.crosstab([attribute]) for attribute in range(len(self.audit.attributes))]

    @cached_property
    def scores(self) -> list[pd.DataFrame]:
        """Each attribute's table of `criteria.scores_by_group`."""
        return [criteria.scores_by_group(self.audit, crosstab, self.min_rows) for crosstab in self.crosstabs]

    @property
    def _attribute_pairs(self) -> list[tuple[list[int], int]]:
        """Every pair of attributes that both vary, with the number of groups that it could make."""
        sizes = [len(self.audit.group_codes(attribute)) for attribute in range(len(self.audit.attributes))]
        varying = [attribute for attribute, size in enumerate(sizes) if size > 1]
        return [([i, j], sizes[i] * sizes[j]) for i, j in itertools.combinations(varying, 2)]

    @cached_property
    def crossed(self) -> list[list[int]]:
        """The positions of the attributes of each intersection."""
        if self.intersections is True:
            return [pair for pair, size in self._attribute_pairs if size <= MAX_CROSSED_GROUPS]
        names = [feature.name for feature in self.audit.attributes]
        return [[names.index(name) for name in intersection] for intersection in self.intersections or ()]

    @property
    def uncrossed(self) -> list[str]:
        """The names of the pairs that would be crossed by default, but could make too many groups."""
        if self.intersections is not True:
            return []
        return [self.audit.intersection_name(pair) for pair, size in self._attribute_pairs if size > MAX_CROSSED_GROUPS]

    @cached_property
    def all_crosstabs(self) -> list[Crosstab]:
        """The crosstab of each attribute, and then of each intersection."""
        return [*self.crosstabs, *map(self.audit.crosstab, self.crossed)]

    def _named_reference(self, attributes: Sequence[int], crosstab: Crosstab) -> Hashable | None:
        """Return the reference group that the user named, or None.

        An intersection has one if all its attributes do, and some row lies in all those groups.
        """
        references = [self.references.get(self.audit.attributes[attribute].name) for attribute in attributes]
        if len(attributes) == 1:
            return references[0]
        name = " × ".join(map(str, references))
        return None if find_label(name, crosstab.groups) is None else name

    def _group_tables(self, *, is_public: bool) -> list[pd.DataFrame]:
        attribute_sets = [[attribute] for attribute in range(len(self.crosstabs))] + self.crossed
        tables = []
        for attributes, crosstab in zip(attribute_sets, self.all_crosstabs, strict=True):
            unpredicted = self.audit.groups_with_no_prediction(attributes[0]) if len(attributes) == 1 else {}
            reference = self._named_reference(attributes, crosstab)
            tables.append(group_table(self.audit, crosstab, self.min_rows, reference, unpredicted, is_public=is_public))
        return tables

    @cached_property
    def groups(self) -> list[pd.DataFrame]:
        """The `group_table` of each attribute, and then of each intersection."""
        return self._group_tables(is_public=False)

    @cached_property
    def groups_to_publish(self) -> list[pd.DataFrame]:
        """The tables of `groups`, with a column `is_shown` that says whether a group's figures may be published."""
        tables = []
        for table, crosstab in zip(self._group_tables(is_public=True), self.all_crosstabs, strict=True):
            shown = list(itertools.compress(crosstab.group_names, are_shown(crosstab.group_rows, crosstab.codes)))
            tables.append(table.assign(is_shown=table["group"].isin(shown)))
        return tables

    def _read_again(self, compute: Callable[[Source], RereadResult]) -> RereadResult:
        """Open the table again, and return what `compute` makes of it."""
        with Runner(self.hardware) as runner:
            return compute(open_source(self.df, Table.of(self.df), self.audit.request.roles, self.hardware, runner))

    @cached_property
    def correlations(self) -> pd.DataFrame:
        """The correlation matrix of the features. It includes the id, unless the user listed the features."""
        roles = self.audit.request.roles
        with_id = not roles.has_feature_list
        names = [name for name in Table.of(self.df).names if name in roles.features or (with_id and name == roles.id)]
        return self._read_again(lambda source: correlation_matrix(source, names, self.audit.context.scope))

    @cached_property
    def proxies(self) -> pd.DataFrame:
        """The table of `Fairness.proxies`."""
        return self._read_again(lambda source: find_proxies(source, self.audit))

    @cached_property
    def model_outputs(self) -> ModelOutputColumns:
        """The columns that hold, or may hold, the model's own output. They are always judged on all rows."""
        if self.of_all_rows:
            return self.of_all_rows.model_outputs
        return self._read_again(partial(find_model_output_columns, self.df, self.audit, self.hardware))

    @cached_property
    def telling_labels(self) -> list[TellingLabel]:
        """The labels that give a group away. They are always judged on all rows."""
        if self.of_all_rows:
            return self.of_all_rows.telling_labels
        return self._read_again(lambda source: find_telling_labels(source, self.audit))

    @property
    def can_explain_gaps(self) -> bool:
        """Whether any column besides the attribute and the model's own output could account for a gap."""
        return len(self.audit.request.roles.features) - len(self.model_outputs.left_out) > 1
