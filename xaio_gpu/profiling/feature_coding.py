"""The choice of each feature column's coding, in as few passes over the table as possible.

A column is profiled first. Numbers keep a level each if they are few, and are otherwise binned. Text is parsed as
amounts if it holds them, and is otherwise read as labels, of which the rare ones are pooled. A column that only tells
rows apart is left out as an identifier.
"""

from collections.abc import Collection, Hashable
from dataclasses import dataclass, field, replace
from functools import partial

from ..encoding import bins, features
from ..encoding.features import DEFAULT_BINS, MIN_LEVEL_ROWS, ColumnOptions, Feature, Identifier
from ..encoding.privacy import MIN_ROWS
from ..tables.order_statistics import KnownValues, OrderStatistics, query_order_statistics
from ..tables.source import CachingPass, PassPlan, add_up, request_pass
from ..text import identifiers, label_variants, parsing, time_zones
from ..text.labels import MAX_FEW_LEVELS
from ..text.settling import TableHints
from ..text.spelling import Spelling, UnclearError, fold_case, tidy
from . import text_columns
from .column_profile import LabelProfile, NumberProfile, Profile, profile_column
from .decimal_marks import MarkFinder
from .scope import ColumnReader, KeptRows, NumberReader, Scope, ScopeReader
from .target_profile import Strata
from .text_columns import ParsedColumn
from .value_counts import ValueCounts, count_distinct_values, with_variants_merged
from .variant_test import distinct_by_target

_LABELS_BY_NAME = "by its name its numbers are labels, and "


@dataclass(frozen=True)
class CodingContext:
    """The facts about the table and the fit on which the choice of a coding depends."""

    scope: Scope
    rows: int  # in the scope
    is_distributed: bool  # whether summaries are sent between processes, as on Dask
    learns: bool  # whether a surrogate will be learnt, which can choose bins by the target
    spelling: Spelling = field(default_factory=Spelling)  # how the user said that text is written
    named: frozenset[Hashable] = frozenset()  # the columns that the user asked for by name
    mark_finder: MarkFinder | None = None  # None if the other columns are not to lend their decimal mark
    strata: Strata | None = None  # the target's, if there is one to test spelling variants against


def decide_column(name: Hashable, options: ColumnOptions, context: CodingContext) -> PassPlan[Feature | Identifier]:
    """Return one column as a feature with its coding, or as an identifier that is to be left out."""
    spelling = Spelling(missing=context.spelling.missing, keep_case=context.spelling.keep_case)
    reader, profile = yield from profile_column(ColumnReader(context.scope, name, spelling=spelling))
    decided: Feature | Identifier
    if (yield from _is_saved_index(reader, profile, options, context)):
        decided = Identifier(name, "it has no name, and labels the rows")
    elif isinstance(profile, NumberProfile):
        decided = yield from _decide_numbers(reader, profile, options, context)
        decided = _with_spelling(decided, reader, profile.zone or time_zones.NO_ZONE)
    else:
        decided = yield from _decide_text(reader, profile, options, context)
    if isinstance(decided, Feature):
        decided = replace(decided, may_bin=context.learns and options == ColumnOptions() and decided.has_amounts)
    yield CachingPass(ScopeReader(context.scope, [name]), partial(_keep_only_codes, decided), add_up)
    return decided


def code_every_value(name: Hashable, context: CodingContext, max_values: int) -> PassPlan[Feature | int]:
    """Return a feature with a code for each of a column's values or, if there are over `max_values`, their number."""
    reader, profile = yield from profile_column(ColumnReader(context.scope, name, spelling=context.spelling))
    merging = None if isinstance(profile, NumberProfile) else context.spelling
    value_counts = yield from count_distinct_values(reader, merging=merging)
    if value_counts.levels > max_values:
        return value_counts.levels
    if not value_counts.lists_all:
        value_counts = yield from count_distinct_values(reader, min_listed_rows=1, merging=merging)
    if isinstance(profile, NumberProfile):
        amounts = profile.sort_values(value_counts.listed)
        feature = features.amount_feature(name, amounts, profile.unit, profile.holds_integers)
    else:
        feature = features.label_feature(name, features.sort_labels(value_counts.listed, None))
    return features.with_spelling(feature, context.spelling)


def _is_saved_index(
    reader: ColumnReader, profile: Profile, options: ColumnOptions, context: CodingContext
) -> PassPlan[bool]:
    """Return whether the column is the index of a table that was saved, and not a few categories with no name."""
    is_asked_for = reader.name in context.named or options.must_bin or options.keeps_all_values
    if is_asked_for or not identifiers.is_index_name(reader.name):
        return False
    if isinstance(profile, NumberProfile) and not profile.is_empty:
        return True
    value_counts = yield from count_distinct_values(reader)
    return value_counts.levels > min(MAX_FEW_LEVELS, value_counts.rows / 2)


def _with_spelling(
    decided: Feature | Identifier, reader: ColumnReader, zone: str | None = None
) -> Feature | Identifier:
    """Record in a feature's coding how `reader` parsed its text, and the time zone of its dates."""
    if isinstance(decided, Identifier):
        return decided
    coding = decided.coding
    coding = replace(coding, spelling=replace(reader.spelling, zone=None), zone=zone if coding.unit == "date" else None)
    return replace(decided, coding=coding)


def _keep_only_codes(decided: Feature | Identifier, rows: KeptRows) -> None:
    """Have a partition cache a feature's codes for the later passes, and free the column that they came from."""
    if isinstance(decided, Feature):
        rows.codes_of(decided)
    rows.partition.evict(decided.name)


def _label_feature(reader: ColumnReader, values: Collection[Hashable], profile: LabelProfile) -> Feature:
    """Return a feature with a code for each of these labels."""
    labels = features.sort_labels(label_variants.unmerged_labels(values, reader.spelling), profile.categories)
    return features.with_spelling(features.label_feature(reader.name, labels), reader.spelling)


def _decide_text(
    reader: ColumnReader, profile: LabelProfile, options: ColumnOptions, context: CodingContext
) -> PassPlan[Feature | Identifier]:
    """Choose the coding of a column of text or other objects, which may hold labels or amounts.

    LIDE takes a column of few values as it is, as its definition requires, unless the column was read from a file.
    """
    spelling = context.spelling
    cleans_few_values = context.learns or spelling.is_from_file
    few = profile.few_values
    if few is not None and not options.must_bin:
        is_clean = label_variants.are_tidy(few, spelling) and not text_columns.may_be_amounts(few, spelling)
        if is_clean or options.keeps_all_values or profile.is_categorical or not cleans_few_values:
            return _label_feature(reader, few, profile)

    value_counts = yield from count_distinct_values(
        reader, min_listed_rows=options.min_listed_rows, quote=options.must_bin
    )
    if not options.must_bin and (
        options.keeps_all_values or (value_counts.levels <= MAX_FEW_LEVELS and not cleans_few_values)
    ):
        return _label_feature(reader, value_counts.listed, profile)
    if not options.must_bin and (
        profile.is_categorical or text_columns.has_too_many_words(value_counts.listed, value_counts.levels, spelling)
    ):
        return (yield from _decide_labels(reader, profile, value_counts, context))

    signs = yield from text_columns.gather_signs(reader, spelling)
    are_labels = not spelling.is_from_file and text_columns.are_numerals_as_labels(signs, value_counts.levels)
    parsed = None
    try:
        if options.must_bin or not are_labels:
            hints = context.mark_finder.hints_for(signs) if context.mark_finder else TableHints()
            parsed = yield from text_columns.detect_amounts(reader, signs, spelling, hints)
    except UnclearError as error:
        decided = yield from _decide_labels(reader, profile, value_counts, context)
        if options.must_bin or isinstance(decided, Identifier) or decided.coding.is_pooled:
            raise
        return decided if value_counts.levels <= MAX_FEW_LEVELS else replace(decided, detail=f"read as labels. {error}")
    if parsed:
        return (yield from _decide_amounts_or_codes(reader, profile, value_counts, parsed, options, context))
    if options.must_bin:
        raise ValueError(
            f"Column {reader.name!r} holds {value_counts.example!r}, and cannot be binned. Remove it from bins."
        )
    return (yield from _decide_labels(reader, profile, value_counts, context))


def _differ_in_zeros(spellings: list[str], mark: str) -> bool:
    """Return whether spellings of one number differ only in zeros, as the codes 3.1 and 3.10 or 7 and 007 do.

    A final .0 does not count, since it only shows that the number was once a float. `mark` is the decimal mark.
    """
    are_digits = all(spelling.replace(mark, "", 1).isdecimal() for spelling in spellings)
    return are_digits and len({spelling.removesuffix(f"{mark}0") for spelling in spellings}) > 1


def _decide_amounts_or_codes(
    reader: ColumnReader,
    profile: LabelProfile,
    value_counts: ValueCounts,
    parsed: ParsedColumn,
    options: ColumnOptions,
    context: CodingContext,
) -> PassPlan[Feature | Identifier]:
    """Choose the coding of text that parses as amounts.

    It is read as labels after all if the target differs between two spellings of one number, as it may between the
    versions 3.1 and 3.10.
    """
    texts = list(value_counts.listed)
    amounts = parsing.parse_amounts(reader.name, texts, parsed.unit, parsed.spelling)
    variants = label_variants.group_texts_by_key(texts, amounts.tolist())
    if parsed.unit == "number" and not options.must_bin:
        possible_codes = [group for group in variants if _differ_in_zeros(group, parsed.spelling.decimal or ".")]
        if distinct := (yield from distinct_by_target(reader, possible_codes, context.strata)):
            labels = yield from _decide_labels(reader, profile, value_counts, context)
            if isinstance(labels, Feature):
                first, second, *_ = distinct[0]
                reason = f"read as labels, since the target tells {first!r} from {second!r}"
                return replace(labels, detail=f"{reason}; {labels.detail}" if labels.detail else reason)
    decided = yield from _decide_parsed_amounts(reader, parsed, options, context)
    if isinstance(decided, Identifier):
        return decided
    return replace(decided, merge_note=_describe_merged_amounts(variants, value_counts))


def _describe_merged_amounts(variants: list[list[str]], value_counts: ValueCounts) -> str:
    """Say which spellings count as one amount. One that few rows have is not quoted, since it may identify someone."""
    common = [group for group in variants if sum(value_counts.listed.get(text, 0) for text in group) >= MIN_ROWS]
    merges: label_variants.Merges = {label: list(others) for label, *others in common}
    phrases = [label_variants.describe_merges(merges)]
    if len(common) < len(variants):
        phrases.append(f"{len(variants) - len(common):,} rare amount(s) are spelt in several ways")
    return ", ".join(filter(None, phrases))


def _decide_parsed_amounts(
    reader: ColumnReader, parsed: ParsedColumn, options: ColumnOptions, context: CodingContext
) -> PassPlan[Feature | Identifier]:
    """Choose the coding of amounts that are written as text, with a code for each word among them."""
    zone = time_zones.zone_of(parsed.offsets)
    reader, numbers = yield from profile_column(text_columns.amount_reader(reader, parsed, zone))
    assert isinstance(numbers, NumberProfile)
    float_type = None if numbers.holds_integers else numbers.float_type
    decided = yield from _decide_numbers(reader, replace(numbers, zone=zone, float_type=float_type), options, context)
    decided = _with_spelling(decided, reader, zone if parsed.offsets else time_zones.NO_ZONE)
    return decided if isinstance(decided, Identifier) else features.with_words(decided, parsed.words)


def _decide_labels(
    reader: ColumnReader, profile: LabelProfile, value_counts: ValueCounts, context: CodingContext
) -> PassPlan[Feature | Identifier]:
    """Choose the coding of a column of labels, and pool the rare ones.

    Spelling variants of a label count as one, unless the target differs between them or the column is a Categorical.
    """
    if value_counts.levels > MAX_FEW_LEVELS and (reason := _identifier_reason(value_counts, context.rows)):
        return Identifier(reader.name, reason)
    merging = None
    distinct: list[str] = []
    if not profile.is_categorical:
        keep_case = reader.spelling.keep_case or (
            value_counts.lists_all and label_variants.differ_only_in_case(value_counts.listed)
        )
        texts = [] if keep_case else [value for value in value_counts.listed if isinstance(value, str)]
        case_variants = label_variants.group_texts_by_key(texts, (fold_case(tidy(value)) for value in texts))
        distinct_groups = yield from distinct_by_target(reader, case_variants, context.strata)
        distinct = [text for group in distinct_groups for text in group]
        merging = replace(
            reader.spelling, keep_case=keep_case, case_sensitive_labels=frozenset(map(fold_case, distinct))
        )
        value_counts = yield from with_variants_merged(reader, value_counts, merging)
    if value_counts.levels <= MAX_FEW_LEVELS:
        feature = _label_feature(reader, value_counts.listed, profile)
    else:
        value_counts, common = yield from _common_values(reader, value_counts, context, merging)
        feature = _pool_the_rest(_label_feature(reader, common, profile), common, value_counts)
    labels = set(feature.coding.labels)
    merges = label_variants.describe_merges(
        {label: others for label, others in value_counts.merges.items() if label in labels}
    )
    return replace(
        feature, coding=replace(feature.coding, distinct_variants=frozenset(distinct) - labels), merge_note=merges
    )


def _decide_numbers(
    reader: ColumnReader, profile: NumberProfile, options: ColumnOptions, context: CodingContext
) -> PassPlan[Feature | Identifier]:
    """Choose the coding of a column of amounts.

    It is binned if it has many values, unless its name says that its whole numbers are labels, as `zip` does.
    """
    if options.must_bin:
        return (yield from _decide_bins(reader, profile, options, context))
    if profile.few_values is not None:
        return _unbinned_feature(reader.name, list(profile.few_values), profile)

    are_labels = options.keeps_all_values or (profile.holds_integers and identifiers.is_label_name(reader.name))
    if profile.has_many_values and not are_labels:
        return (yield from _decide_bins(reader, profile, options, context))
    value_counts = yield from count_distinct_values(reader, min_listed_rows=options.min_listed_rows)
    if options.keeps_all_values or value_counts.levels <= MAX_FEW_LEVELS:
        return _unbinned_feature(reader.name, list(value_counts.listed), profile)
    if not are_labels:
        return (yield from _decide_bins(reader, profile, options, context))

    reason = _identifier_reason(value_counts, context.rows)
    if reason:
        return Identifier(reader.name, _LABELS_BY_NAME + reason)
    _, common = yield from _common_values(reader, value_counts, context)
    return _pool_the_rest(_unbinned_feature(reader.name, common, profile), common, value_counts)


def _unbinned_feature(name: Hashable, values: list, profile: NumberProfile) -> Feature:
    """Return a feature with a code for each of these amounts."""
    were_integers = profile.holds_integers and profile.has_gaps  # pandas makes floats of them, to have room for NaN.
    return features.amount_feature(name, profile.sort_values(values), profile.unit, were_integers)


def _identifier_reason(value_counts: ValueCounts, rows: int) -> str | None:
    """Return why a column of many labels is an identifier, or None if it is not. `rows` are those of the table."""
    rare_rows = value_counts.rows_in_levels_under(features.rare_threshold(value_counts.levels, value_counts.rows))
    singletons = int(value_counts.levels_by_size[1])
    return identifiers.why_labels_are_ids(value_counts.levels, value_counts.rows, singletons, rare_rows, rows)


def _common_values(
    reader: ColumnReader, value_counts: ValueCounts, context: CodingContext, merging: Spelling | None = None
) -> PassPlan[tuple[ValueCounts, list[Hashable]]]:
    """Return the column's value counts, taken again if need be, and the values that are too common to be pooled.

    The surrogate can use smaller levels than LIDE can. So it also keeps the rare values that have 5 rows or more, if
    together they hold over a tenth of the column, unless the column's name says that it holds ids or names people.
    """
    min_rows = features.rare_threshold(value_counts.levels, value_counts.rows)
    rare_rows = value_counts.rows_in_levels_under(min_rows)
    rows_in_small_levels = rare_rows - value_counts.rows_in_levels_under(MIN_LEVEL_ROWS)
    if context.learns and rows_in_small_levels > value_counts.rows / 10 and not identifiers.is_id_name(reader.name):
        min_rows = MIN_LEVEL_ROWS
        value_counts = yield from count_distinct_values(reader, min_listed_rows=min_rows, merging=merging)
    return value_counts, [value for value, rows in value_counts.listed.items() if rows >= min_rows]


def _pool_the_rest(feature: Feature, common: list[Hashable], value_counts: ValueCounts) -> Feature:
    """Give the feature a pool, if its column has any values besides the `common` ones."""
    rare_levels = value_counts.levels - len(common)
    return features.with_pool(feature, rare_levels, value_counts.levels) if rare_levels else feature


def _decide_bins(
    reader: ColumnReader, profile: NumberProfile, options: ColumnOptions, context: CodingContext
) -> PassPlan[Feature | Identifier]:
    """Bin a column of amounts at the user's edges or at its quantiles, unless its whole numbers identify rows.

    If a surrogate will be learnt, a column that looks like an identifier is only marked as suspect, since it may
    explain the target. One whose name says that it numbers the rows is always left out.
    """
    name = reader.name
    if options.edges is not None:
        edges = features.checked_edges(name, options.edges, profile.unit, profile.zone)
        return features.binned_feature(name, edges, profile.unit, profile.is_float32)
    if profile.is_empty:
        return features.binned_feature(name, [], profile.unit, profile.is_float32)
    may_identify = profile.holds_integers and not options.must_bin

    def edges_and_iqr(ordered: OrderStatistics) -> tuple[list[bins.Edge], float]:
        rows = ordered.size
        iqr = ordered.value_at(3 * rows // 4) - ordered.value_at(rows // 4) if may_identify else 0.0
        return bins.quantile_edges(ordered, options.bin_count or DEFAULT_BINS, profile.unit), iqr

    edges, iqr = yield from query_order_statistics(
        NumberReader(reader),
        edges_and_iqr,
        records=profile.records,
        sample=profile.sample,
        is_distributed=context.is_distributed,
    )
    id_test = identifiers.WholeNumberIdTest(name, profile.rows, iqr)
    reason = None
    if may_identify and id_test.may_be_ids:
        repeats = yield from _count_repeats(reader, id_test.max_repeats)
        reason = id_test.reason(repeats)
    if reason and (not context.learns or identifiers.is_counter_name(name)):
        return Identifier(name, reason)
    feature = features.binned_feature(name, edges, profile.unit, profile.is_float32)
    return replace(feature, identifier_reason=reason or "")


def _repeats_within(limit: int, known: KnownValues) -> list[int]:
    """Return, as a list of one, how many of a partition's rows repeat a number, or any count above `limit`.

    The first records are tried alone, since they often exceed the limit already.
    """
    for records in (2 * limit + 2, known.values.size):
        values = known.values[:records]
        rows = values.size if known.counts is None else int(known.counts[:records].sum())
        repeats = rows - known.backend.distinct(values).size
        if repeats > limit or values.size == known.values.size:
            break
    return [repeats]


def _count_repeats(reader: ColumnReader, limit: int) -> PassPlan[int]:
    """Return how many rows repeat an earlier row's number. A count above `limit` may be too low."""
    by_partition = yield from request_pass(NumberReader(reader), partial(_repeats_within, limit), add_up)
    if sum(by_partition) > limit or len(by_partition) == 1:
        return sum(by_partition)
    value_counts = yield from count_distinct_values(reader)
    return value_counts.rows - value_counts.levels
