"""Prepares partitioned columns by the rules of `prepare`, from their profiles. The features returned have no codes."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from ..backends import NumpyBackend
from ..backends.arrays import Codes
from ..prepare import bins, features, identifiers
from ..prepare.columns import Coded, Numbers
from ..prepare.features import OTHER, Feature, Identifier, Treatment, natural_key, objects
from . import profiles
from .passes import Part, Passes
from .profiles import Profile, View
from .quantiles import Sketch

Question = tuple[Sketch, Callable[[Sketch], Any]]
NO_CODES = Codes(None, 0)


def _as_levels(name: Hashable, values: list[Any], profile: Profile, has_missing: bool) -> Feature:
    """A feature with these values, labelled and ordered by a fit on one row of each."""
    if profile.unit:
        numbers = np.array(
            values + [np.nan] * has_missing, profile.dtype if profile.dtype.kind == "f" or not has_missing else float
        )
        column: Numbers | Coded = Numbers(numbers, profile.unit)
    else:
        order = {value: place for place, value in enumerate(profile.categories or ())}
        values = sorted(values, key=lambda value: order.get(value, 0))
        column = Coded(
            Codes(np.arange(len(values) + 1), len(values) + 1),
            pd.Index(objects(values), object, tupleize_cols=False),
            bool(order),
        )
    feature = features.encode(name, column, Treatment(untouched=True), NumpyBackend(0))
    assert isinstance(feature, Feature)
    return replace(feature, codes=NO_CODES, labels=objects(list(dict.fromkeys(feature.labels))))


def _pooled(view: View, profile: Profile, counted: profiles.Census, rows: int) -> Feature | Identifier:
    limit = features.rare_below(counted.levels, profile.known)
    rare_rows = sum(size * levels for size, levels in counted.small.items() if size < limit)
    if reason := identifiers.among_labels(counted.levels, profile.known, counted.small[1], rare_rows, rows):
        return Identifier(view.name, features.BY_NAME + reason if profile.unit else reason + min(counted.hints))
    common = [value for value, size in counted.listed.items() if size >= limit]
    feature = _as_levels(view.name, common, profile, profile.known < rows or not common)
    if len(common) == counted.levels:
        return feature
    return features.as_pooled(
        replace(feature, labels=objects([*feature.labels, OTHER])), counted.levels - len(common), counted.levels
    )


def _profile_of(part: Part, view: View) -> Profile | None:
    return profiles.profile(part, view) if part.rows else None


def _binned(name: Hashable, profile: Profile, wish: Treatment, sketch: Sketch) -> Feature | Identifier:
    assert profile.unit is not None
    edges = features.choose_edges(name, sketch, profile.unit, profile.whole, wish)
    if isinstance(edges, Identifier):
        return edges
    labels = objects([*bins.labels(edges, profile.unit), None])
    return Feature(name, NO_CODES, labels, "binned", "", profile.unit, edges, profile.dtype == np.float32)


def _with_words(words: list[Any], decided: Feature | Identifier) -> Feature | Identifier:
    if isinstance(decided, Identifier):
        return decided
    return replace(decided, labels=objects([*decided.labels, *sorted(words, key=natural_key)]))


def decide(passes: Passes, view: View, profile: Profile, wish: Treatment, rows: int) -> Feature | Identifier | Question:
    """What becomes of a column, or the question about its quantiles that settles it."""
    name, profile = view.name, profile.as_labels() if profile.huge and profile.known < rows else profile
    if not profile.known or (profile.few is not None and not wish.forced):
        return _as_levels(name, list(profile.few or ()), profile, profile.known < rows)
    if wish.untouched:
        return _as_levels(name, list(profiles.census(passes, view, 1).listed), profile, profile.known < rows)

    if profile.unit and (wish.forced or not (profile.whole and identifiers.names_labels(name))):

        @cache
        def repeats(most: int) -> int:
            return (
                profile.repeats
                if profile.repeats > most
                else profile.known - profiles.census(passes, view, rows + 1).levels
            )

        return Sketch(view.known, profile.known, profile.points, repeats), partial(_binned, name, profile, wish)

    counted = profiles.census(passes, view, features.RARE_ROWS, text=not profile.unit)
    amounts = len(counted.units) == 1 and not features.too_many_words(len(counted.words), counted.levels)
    if amounts and (wish.forced or not profile.declared):
        view = View(name, next(iter(counted.units)))
        found = decide(passes, view, passes.run([name], _profile_of, partial(profiles.combine, name), view), wish, rows)
        if isinstance(found, tuple):
            return found[0], lambda sketch: _with_words(counted.words, found[1](sketch))
        return _with_words(counted.words, found)
    if wish.forced:
        raise features.cannot_be_binned(name, [*counted.listed, *counted.words][:3])
    if (limit := features.rare_below(counted.levels, profile.known)) < features.RARE_ROWS:
        counted = profiles.census(passes, view, int(limit), text=not profile.unit)
    return _pooled(view, profile, counted, rows)


def decide_all(
    passes: Passes, found: Mapping[Hashable, Profile], wishes: Mapping[Hashable, Treatment], rows: int
) -> tuple[dict[Hashable, Any], dict[Hashable, Question]]:
    """Every column's fate so far, and the questions that are open."""
    fates = {name: decide(passes, View(name), found[name], wish, rows) for name, wish in wishes.items()}
    return fates, {name: fate for name, fate in fates.items() if isinstance(fate, tuple)}
