"""Decides what becomes of one feature column, by asking the table as little as it can."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial

from ..prepare import bins, features, identifiers, text
from ..prepare.features import DEFAULT_BINS, SMALLEST_LEVEL, Feature, Identifier, Treatment
from ..prepare.labels import FEW_LEVELS
from ..sources.base import Inquiry, Rehearsal, add_up, ask
from .census import Census, find_offsets, take_census
from .order import Known, Ordered, answer_in_order
from .scope import Columns, KeptRows, KnownOf, Scope, View
from .survey import LabelProfile, NumberProfile, survey

BY_NAME = "by its name its numbers are labels, and "
CONVERT = "; if they are amounts or dates, convert them"


@dataclass(frozen=True)
class Setting:
    """What the decisions know of the table."""

    scope: Scope
    rows: int
    travels: bool  # as the source's
    learns: bool  # whether the engine goes on to choose edges by the target


def decide_column(name: Hashable, wish: Treatment, setting: Setting) -> Inquiry[Feature | Identifier]:
    """The column's coding, or why it is left out."""
    view, profile = yield from survey(View(setting.scope, name))
    if isinstance(profile, NumberProfile):
        decided = yield from _decide_numbers(view, profile, wish, setting)
        decided = _in_zone(decided, profile.zone or "UTC")
    else:
        decided = yield from _decide_labels(view, profile, wish, setting)
    if isinstance(decided, Feature):
        decided = replace(decided, may_bin=setting.learns and wish == Treatment() and decided.has_amounts)
    yield Rehearsal(Columns(setting.scope, [name]), partial(_keep_only_codes, decided), add_up)
    return decided


def _in_zone(decided: Feature | Identifier, zone: str | None) -> Feature | Identifier:
    if isinstance(decided, Identifier) or decided.coding.unit != "date":
        return decided
    return replace(decided, coding=replace(decided.coding, zone=zone))


def _keep_only_codes(decided: Feature | Identifier, rows: KeptRows) -> None:
    if isinstance(decided, Feature):
        rows.coded(decided)
    rows.partition.forget(decided.name)


def _decide_labels(
    view: View, profile: LabelProfile, wish: Treatment, setting: Setting
) -> Inquiry[Feature | Identifier]:
    name = view.name
    if profile.few is not None and not wish.forced:
        return features.of_labels(name, features.in_order(profile.few, profile.categories))

    read_text = not wish.untouched
    census = yield from take_census(view, common_from=wish.common_from, read_text=read_text, quote=wish.forced)
    many = census.levels > FEW_LEVELS and not wish.untouched
    amounts = census.amounts() if wish.forced or (many and not profile.declared) else None
    if amounts:
        unit, words = amounts
        offsets = (yield from find_offsets(view)) if unit == "date" else frozenset()
        # LIDE cuts dates of several offsets as they are written.
        zone = text.zone_of(offsets) if setting.learns or len(offsets) < 2 else None
        view, numbers = yield from survey(replace(view, read_as=unit, zone=zone))
        assert isinstance(numbers, NumberProfile)
        decided = yield from _decide_numbers(view, replace(numbers, zone=zone), wish, setting)
        decided = _in_zone(decided, zone if offsets else "UTC")
        return features.with_words(decided, words) if isinstance(decided, Feature) else decided
    if wish.forced:
        raise ValueError(f"Column {name!r} holds {census.example!r}, and cannot be binned. Remove it from bins.")

    if not many:
        return features.of_labels(name, features.in_order(census.listed, profile.categories))
    reason = _why_identifier(census, setting.rows)
    if reason:
        return Identifier(name, reason + CONVERT if census.looks_like_amounts else reason)
    common = yield from _common_values(view, census, setting)
    return _pooling_the_rest(features.of_labels(name, features.in_order(common, profile.categories)), common, census)


def _decide_numbers(
    view: View, profile: NumberProfile, wish: Treatment, setting: Setting
) -> Inquiry[Feature | Identifier]:
    if wish.forced:
        return (yield from _bin(view, profile, wish, setting))
    if profile.few is not None:
        return _each_its_own(view.name, list(profile.few), profile)

    are_labels = wish.untouched or (profile.holds_integers and identifiers.names_labels(view.name))
    if profile.many and not are_labels:
        return (yield from _bin(view, profile, wish, setting))
    census = yield from take_census(view, common_from=wish.common_from)
    if wish.untouched or census.levels <= FEW_LEVELS:
        return _each_its_own(view.name, list(census.listed), profile)
    if not are_labels:
        return (yield from _bin(view, profile, wish, setting))

    reason = _why_identifier(census, setting.rows)
    if reason:
        return Identifier(view.name, BY_NAME + reason)
    common = yield from _common_values(view, census, setting)
    return _pooling_the_rest(_each_its_own(view.name, common, profile), common, census)


def _each_its_own(name: Hashable, values: list, profile: NumberProfile) -> Feature:
    were_integers = profile.holds_integers and profile.has_gaps  # pandas makes floats of them, to have room for NaN.
    return features.of_amounts(name, profile.in_order(values), profile.unit, were_integers)


def _why_identifier(census: Census, rows: int) -> str | None:
    rare_rows = census.rows_in_levels_under(features.rare_below(census.levels, census.rows))
    return identifiers.among_labels(census.levels, census.rows, int(census.small[1]), rare_rows, rows)


def _common_values(view: View, census: Census, setting: Setting) -> Inquiry[list[Hashable]]:
    """A prior can make use of smaller levels than LIDE can, so they are kept if they hold much of the column."""
    least = features.rare_below(census.levels, census.rows)
    spared_rows = census.rows_in_levels_under(least) - census.rows_in_levels_under(SMALLEST_LEVEL)
    if setting.learns and spared_rows > census.rows / 10 and not identifiers.names_ids(view.name):
        least = SMALLEST_LEVEL
        census = yield from take_census(view, common_from=least)
    return [value for value, rows in census.listed.items() if rows >= least]


def _pooling_the_rest(feature: Feature, common: list[Hashable], census: Census) -> Feature:
    rare_levels = census.levels - len(common)
    return features.with_pool(feature, rare_levels, census.levels) if rare_levels else feature


def _bin(view: View, profile: NumberProfile, wish: Treatment, setting: Setting) -> Inquiry[Feature | Identifier]:
    """The edges are chosen here: the user's own, or quantiles."""
    name = view.name
    if wish.edges is not None:
        return features.of_bins(
            name, features.users_edges(name, wish.edges, profile.unit, profile.zone), profile.unit, profile.single
        )
    if profile.is_empty:
        return features.of_bins(name, [], profile.unit, profile.single)
    may_identify = profile.holds_integers and not wish.forced

    def question(ordered: Ordered) -> tuple[list[bins.Edge], float]:
        rows = ordered.size
        middle_half = ordered.at(3 * rows // 4) - ordered.at(rows // 4) if may_identify else 0.0
        return bins.quantile_edges(ordered, wish.count or DEFAULT_BINS, profile.unit), middle_half

    edges, middle_half = yield from answer_in_order(
        KnownOf(view), question, lines=profile.lines, sample=profile.sample, travels=setting.travels
    )
    numbers = identifiers.WholeNumbers(name, profile.rows, middle_half)
    reason = None
    if may_identify and numbers.suspect:
        reason = numbers.reason((yield from _count_repeats(view, numbers.most_repeats)))
    if reason and (not setting.learns or identifiers.names_counter(name)):
        return Identifier(name, reason)
    return replace(features.of_bins(name, edges, profile.unit, profile.single), suspicion=reason or "")


def _repeats_within(most: int, known: Known) -> list[int]:
    """Of one partition. Its first lines often show that there are too many."""
    for lines in (2 * most + 2, known.values.size):
        values = known.values[:lines]
        rows = values.size if known.counts is None else int(known.counts[:lines].sum())
        repeats = rows - known.backend.distinct(values).size
        if repeats > most or values.size == known.values.size:
            break
    return [repeats]


def _count_repeats(view: View, most: int) -> Inquiry[int]:
    """How many rows repeat an earlier one's number; or any count above `most`, if they are more."""
    by_partition = yield from ask(KnownOf(view), partial(_repeats_within, most), add_up)
    if sum(by_partition) > most or len(by_partition) == 1:
        return sum(by_partition)
    census = yield from take_census(view)
    return census.rows - census.levels
