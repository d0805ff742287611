"""Decides what becomes of one feature column, by asking the table as little as it can."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from ..common.progress import Advance
from ..encoding import bins, features
from ..encoding.features import DEFAULT_BINS, SMALLEST_LEVEL, ColumnOptions, Feature, Identifier
from ..encoding.privacy import MIN_ROWS
from ..tables.order_statistics import KnownValues, OrderStatistics, answer_in_order
from ..tables.source import CachingPass, PassPlan, PassRunner, add_up, ask
from ..text import identifiers, label_variants, parsing, time_zones
from ..text.detection import TableHints
from ..text.labels import FEW_LEVELS
from ..text.spelling import Spelling, UnclearError, folded, tidy
from . import text_columns
from .column_profile import LabelProfile, NumberProfile, Profile, survey
from .outcome import Strata
from .scope import ColumnReader, KeptRows, NumberReader, Scope, ScopeReader
from .text_columns import ParsedColumn
from .value_counts import ValueCounts, count_distinct_values, with_variants_merged
from .variant_test import told_apart

BY_NAME = "by its name its numbers are labels, and "


@dataclass(frozen=True)
class CodingContext:
    """What the decisions know of the table."""

    scope: Scope
    rows: int
    travels: bool  # as the source's
    learns: bool  # whether the engine goes on to choose edges by the target
    said: Spelling = field(default_factory=Spelling)
    named: frozenset[Hashable] = frozenset()  # the columns that the user asked for
    around: TableHints = field(default_factory=TableHints)
    strata: Strata | None = None  # of the target, if there is one to tell spellings apart


def decide_columns(
    pass_runner: PassRunner, wishes: Mapping[Hashable, ColumnOptions], setting: CodingContext, advance: Advance
) -> list[Feature | Identifier]:
    """Each column's coding, or why it is left out. Text that could have either decimal mark goes by the others'."""
    decided = pass_runner.answer_all([decide_column(name, wish, setting) for name, wish in wishes.items()], advance)
    coded = [column for column in decided if isinstance(column, Feature)]
    marks = frozenset().union(*(feature.marks for feature in coded))
    informed = replace(setting, around=TableHints(marks))
    doubtful = [feature.name for feature in coded if feature.assumes_mark and "," in marks]
    again = pass_runner.answer_all([decide_column(name, wishes[name], informed) for name in doubtful])
    return list({column.name: column for column in [*decided, *again]}.values())


def decide_column(name: Hashable, wish: ColumnOptions, setting: CodingContext) -> PassPlan[Feature | Identifier]:
    """The column's coding, or why it is left out."""
    said = Spelling(missing=setting.said.missing, keep_case=setting.said.keep_case)
    view, profile = yield from survey(ColumnReader(setting.scope, name, spelling=said))
    decided: Feature | Identifier
    if (yield from _labels_the_rows(view, profile, wish, setting)):
        decided = Identifier(name, "it has no name, and labels the rows")
    elif isinstance(profile, NumberProfile):
        decided = yield from _decide_numbers(view, profile, wish, setting)
        decided = _as_read(decided, view, profile.zone or time_zones.LOCAL)
    else:
        decided = yield from _decide_text(view, profile, wish, setting)
    if isinstance(decided, Feature):
        decided = replace(decided, may_bin=setting.learns and wish == ColumnOptions() and decided.has_amounts)
    yield CachingPass(ScopeReader(setting.scope, [name]), partial(_keep_only_codes, decided), add_up)
    return decided


def _labels_the_rows(
    view: ColumnReader, profile: Profile, wish: ColumnOptions, setting: CodingContext
) -> PassPlan[bool]:
    """Whether it is the index of a table that was saved, rather than a few categories with no name."""
    if not identifiers.names_row_labels(view.name) or view.name in setting.named or wish.forced or wish.untouched:
        return False
    if isinstance(profile, NumberProfile) and not profile.is_empty:
        return True
    value_counts = yield from count_distinct_values(view)
    return value_counts.levels > min(FEW_LEVELS, value_counts.rows / 2)


def _as_read(decided: Feature | Identifier, view: ColumnReader, zone: str | None = None) -> Feature | Identifier:
    if isinstance(decided, Identifier):
        return decided
    coding = decided.coding
    coding = replace(coding, spelling=replace(view.spelling, zone=None), zone=zone if coding.unit == "date" else None)
    return replace(decided, coding=coding)


def _keep_only_codes(decided: Feature | Identifier, rows: KeptRows) -> None:
    if isinstance(decided, Feature):
        rows.coded(decided)
    rows.partition.forget(decided.name)


def _each_label(view: ColumnReader, values: Collection[Hashable], profile: LabelProfile) -> Feature:
    labels = features.in_order(label_variants.as_they_are(values, view.spelling), profile.categories)
    return features.spelled(features.of_labels(view.name, labels), view.spelling)


def _decide_text(
    view: ColumnReader, profile: LabelProfile, wish: ColumnOptions, setting: CodingContext
) -> PassPlan[Feature | Identifier]:
    """LIDE takes a column of few values as it is, as its definition does, unless it is a file's."""
    said = setting.said
    tidies_few = setting.learns or said.is_of_a_file
    few = profile.few
    if few is not None and not wish.forced:
        is_plain = label_variants.are_tidy(few, said) and not text_columns.may_be_amounts(few, said)
        if is_plain or wish.untouched or profile.declared or not tidies_few:
            return _each_label(view, few, profile)

    value_counts = yield from count_distinct_values(view, common_from=wish.common_from, quote=wish.forced)
    if not wish.forced and (wish.untouched or (value_counts.levels <= FEW_LEVELS and not tidies_few)):
        return _each_label(view, value_counts.listed, profile)
    if profile.declared and not wish.forced:
        return (yield from _decide_labels(view, profile, value_counts, setting))

    shown = yield from text_columns.read_signs(view, said)
    try:
        is_open = wish.forced or said.is_of_a_file or not text_columns.are_written_out(shown, value_counts.levels)
        found = (yield from text_columns.find_amounts(view, shown, said, setting.around)) if is_open else None
    except UnclearError as error:
        decided = yield from _decide_labels(view, profile, value_counts, setting)
        if wish.forced or isinstance(decided, Identifier) or decided.coding.pooled:
            raise
        return decided if value_counts.levels <= FEW_LEVELS else replace(decided, detail=f"read as labels. {error}")
    if found:
        return (yield from _decide_amounts_or_codes(view, profile, value_counts, found, wish, setting))
    if wish.forced:
        raise ValueError(
            f"Column {view.name!r} holds {value_counts.example!r}, and cannot be binned. Remove it from bins."
        )
    return (yield from _decide_labels(view, profile, value_counts, setting))


def _differ_in_zeros(spellings: list[str], mark: str) -> bool:
    """Return whether spellings of one number differ only in zeros, as codes may. A closing .0 only shows a type."""
    are_bare = all(spelling.replace(mark, "", 1).isdecimal() for spelling in spellings)
    return are_bare and len({spelling.removesuffix(f"{mark}0") for spelling in spellings}) > 1


def _decide_amounts_or_codes(
    view: ColumnReader,
    profile: LabelProfile,
    value_counts: ValueCounts,
    found: ParsedColumn,
    wish: ColumnOptions,
    setting: CodingContext,
) -> PassPlan[Feature | Identifier]:
    """Numbers are labels, as versions are, if the target tells two spellings of one of them apart."""
    listed = list(value_counts.listed)
    groups = label_variants.grouped(
        listed, parsing.read_amounts(view.name, listed, found.unit, found.spelling).tolist()
    )
    may_be_codes = found.unit == "number" and not wish.forced
    twins = [group for group in groups if may_be_codes and _differ_in_zeros(group, found.spelling.decimal or ".")]
    for first, second, *_ in (yield from told_apart(view, twins, setting.strata))[:1]:
        labels = yield from _decide_labels(view, profile, value_counts, setting)
        if isinstance(labels, Feature):
            why = f"read as labels, since the target tells {first!r} from {second!r}"
            return replace(labels, detail="; ".join(filter(None, [why, labels.detail])))
    decided = yield from _decide_written_amounts(view, found, wish, setting)
    # An amount that only a few rows have is not named, since it may be someone's own.
    common = [group for group in groups if sum(value_counts.listed.get(one, 0) for one in group) >= MIN_ROWS]
    merges: label_variants.Merges = {label: list(others) for label, *others in common}
    unnamed = f"{len(groups) - len(common):,} rare amount(s) are spelt in several ways" if groups != common else ""
    named = ", ".join(filter(None, [label_variants.in_words(merges), unnamed]))
    return replace(decided, merges=named) if isinstance(decided, Feature) else decided


def _decide_written_amounts(
    view: ColumnReader, found: ParsedColumn, wish: ColumnOptions, setting: CodingContext
) -> PassPlan[Feature | Identifier]:
    zone = time_zones.zone_of(found.offsets)
    view, numbers = yield from survey(text_columns.as_amounts(view, found, zone))
    assert isinstance(numbers, NumberProfile)
    float_type = None if numbers.holds_integers else numbers.float_type
    decided = yield from _decide_numbers(view, replace(numbers, zone=zone, float_type=float_type), wish, setting)
    decided = _as_read(decided, view, zone if found.offsets else time_zones.LOCAL)
    if isinstance(decided, Identifier):
        return decided
    marks = frozenset(found.signs.marks)
    assumes_mark = bool(found.spelling.decimal and not marks and not setting.said.decimal)
    return replace(features.with_words(decided, found.words), marks=marks, assumes_mark=assumes_mark)


def _decide_labels(
    view: ColumnReader, profile: LabelProfile, value_counts: ValueCounts, setting: CodingContext
) -> PassPlan[Feature | Identifier]:
    """The spellings of a value count as one, unless the target tells them apart, or they are declared categories."""
    reason = value_counts.levels > FEW_LEVELS and _why_identifier(value_counts, setting.rows)
    if reason:
        return Identifier(view.name, reason)
    merging = None
    apart: list[str] = []
    if not profile.declared:
        keep_case = view.spelling.keep_case or (
            value_counts.lists_all and label_variants.only_case_tells(value_counts.listed)
        )
        texts = [value for value in value_counts.listed if isinstance(value, str) and not keep_case]
        alike = label_variants.grouped(texts, (folded(tidy(value)) for value in texts))
        apart = [one for group in (yield from told_apart(view, alike, setting.strata)) for one in group]
        merging = replace(view.spelling, keep_case=keep_case, case_matters=frozenset(map(folded, apart)))
        value_counts = yield from with_variants_merged(view, value_counts, merging)
    if value_counts.levels <= FEW_LEVELS:
        feature = _each_label(view, value_counts.listed, profile)
    else:
        value_counts, common = yield from _common_values(view, value_counts, setting, merging)
        feature = _pooling_the_rest(_each_label(view, common, profile), common, value_counts)
    labels = set(feature.coding.labels)
    merges = label_variants.in_words(
        {label: others for label, others in value_counts.merges.items() if label in labels}
    )
    return replace(feature, coding=replace(feature.coding, apart=frozenset(apart) - labels), merges=merges)


def _decide_numbers(
    view: ColumnReader, profile: NumberProfile, wish: ColumnOptions, setting: CodingContext
) -> PassPlan[Feature | Identifier]:
    if wish.forced:
        return (yield from _bin(view, profile, wish, setting))
    if profile.few is not None:
        return _each_its_own(view.name, list(profile.few), profile)

    are_labels = wish.untouched or (profile.holds_integers and identifiers.names_labels(view.name))
    if profile.many and not are_labels:
        return (yield from _bin(view, profile, wish, setting))
    value_counts = yield from count_distinct_values(view, common_from=wish.common_from)
    if wish.untouched or value_counts.levels <= FEW_LEVELS:
        return _each_its_own(view.name, list(value_counts.listed), profile)
    if not are_labels:
        return (yield from _bin(view, profile, wish, setting))

    reason = _why_identifier(value_counts, setting.rows)
    if reason:
        return Identifier(view.name, BY_NAME + reason)
    _, common = yield from _common_values(view, value_counts, setting)
    return _pooling_the_rest(_each_its_own(view.name, common, profile), common, value_counts)


def _each_its_own(name: Hashable, values: list, profile: NumberProfile) -> Feature:
    were_integers = profile.holds_integers and profile.has_gaps  # pandas makes floats of them, to have room for NaN.
    return features.of_amounts(name, profile.in_order(values), profile.unit, were_integers)


def _why_identifier(value_counts: ValueCounts, rows: int) -> str | None:
    rare_rows = value_counts.rows_in_levels_under(features.rare_below(value_counts.levels, value_counts.rows))
    return identifiers.among_labels(value_counts.levels, value_counts.rows, int(value_counts.small[1]), rare_rows, rows)


def _common_values(
    view: ColumnReader, value_counts: ValueCounts, setting: CodingContext, merging: Spelling | None = None
) -> PassPlan[tuple[ValueCounts, list[Hashable]]]:
    """The learner can make use of smaller levels than LIDE can, so they are kept if they hold much of the column."""
    least = features.rare_below(value_counts.levels, value_counts.rows)
    spared_rows = value_counts.rows_in_levels_under(least) - value_counts.rows_in_levels_under(SMALLEST_LEVEL)
    if setting.learns and spared_rows > value_counts.rows / 10 and not identifiers.names_ids(view.name):
        least = SMALLEST_LEVEL
        value_counts = yield from count_distinct_values(view, common_from=least, merging=merging)
    return value_counts, [value for value, rows in value_counts.listed.items() if rows >= least]


def _pooling_the_rest(feature: Feature, common: list[Hashable], value_counts: ValueCounts) -> Feature:
    rare_levels = value_counts.levels - len(common)
    return features.with_pool(feature, rare_levels, value_counts.levels) if rare_levels else feature


def _bin(
    view: ColumnReader, profile: NumberProfile, wish: ColumnOptions, setting: CodingContext
) -> PassPlan[Feature | Identifier]:
    """The edges are chosen here: the user's own, or quantiles."""
    name = view.name
    if wish.edges is not None:
        return features.of_bins(
            name, features.users_edges(name, wish.edges, profile.unit, profile.zone), profile.unit, profile.single
        )
    if profile.is_empty:
        return features.of_bins(name, [], profile.unit, profile.single)
    may_identify = profile.holds_integers and not wish.forced

    def question(ordered: OrderStatistics) -> tuple[list[bins.Edge], float]:
        rows = ordered.size
        middle_half = ordered.at(3 * rows // 4) - ordered.at(rows // 4) if may_identify else 0.0
        return bins.quantile_edges(ordered, wish.count or DEFAULT_BINS, profile.unit), middle_half

    edges, middle_half = yield from answer_in_order(
        NumberReader(view), question, records=profile.records, sample=profile.sample, travels=setting.travels
    )
    numbers = identifiers.WholeNumbers(name, profile.rows, middle_half)
    reason = None
    if may_identify and numbers.suspect:
        reason = numbers.reason((yield from _count_repeats(view, numbers.max_repeats)))
    if reason and (not setting.learns or identifiers.names_counter(name)):
        return Identifier(name, reason)
    return replace(features.of_bins(name, edges, profile.unit, profile.single), suspicion=reason or "")


def _repeats_within(most: int, known: KnownValues) -> list[int]:
    """Of one partition. Its first lines often show that there are too many."""
    for records in (2 * most + 2, known.values.size):
        values = known.values[:records]
        rows = values.size if known.counts is None else int(known.counts[:records].sum())
        repeats = rows - known.backend.distinct(values).size
        if repeats > most or values.size == known.values.size:
            break
    return [repeats]


def _count_repeats(view: ColumnReader, most: int) -> PassPlan[int]:
    """How many rows repeat an earlier one's number; or any count above `most`, if they are more."""
    by_partition = yield from ask(NumberReader(view), partial(_repeats_within, most), add_up)
    if sum(by_partition) > most or len(by_partition) == 1:
        return sum(by_partition)
    value_counts = yield from count_distinct_values(view)
    return value_counts.rows - value_counts.levels
