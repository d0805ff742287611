"""Which reasons are cited: the options of `reason_codes`, and the choice among a row's values."""

import os
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..common import options
from ..encoding.roles import Names, find_in_any_case, listed
from ..engine.phrasebook import Phrase
from ..results.explained import ExplainedRows
from ..tables.table import AnyTable, nearest_name
from ..text.spelling import MISSING_ANYWHERE
from .wording import DIRECTIONS, read_wording

USUAL_LISTED = 10
USUAL_IN_A_SENTENCE = 2
NEGLIGIBLE = 1e-12  # of the target's range

CallerWording = Mapping[str, str] | Mapping[tuple[Hashable, Hashable], str] | Mapping[Hashable, str]
"""Words for feature-values, by (feature, value) or by `<feature>_<value>`."""
Wording = CallerWording | AnyTable | str | os.PathLike


@dataclass(frozen=True)
class ReasonOptions:
    """The options of `reason_codes`, as far as they can be checked without a fit."""

    listed: int
    in_a_sentence: int
    target: Hashable | None
    direction: str
    exclude: list[Hashable]
    own_words: Mapping[Hashable, str]
    phrases: tuple[Phrase, ...] | None  # in place of the fit's
    strict: bool
    flat: bool
    keep: list[Hashable]

    @classmethod
    def of(
        cls,
        top_k: int | None = None,
        *,
        target: Hashable | None = None,
        direction: str = "both",
        exclude: Names | None = None,
        wording: Wording | None = None,
        strict: bool = False,
        flat: bool = False,
        keep: Names | None = None,
    ) -> "ReasonOptions":
        """A file of wording is read now."""
        if not isinstance(target, Hashable):
            raise TypeError(f"target is a {type(target).__name__}. Put the decisions in the table, and give that name.")
        are_own_words = isinstance(wording, Mapping) and all(isinstance(words, str) for words in wording.values())
        most = None if top_k is None else options.positive("top_k", top_k)
        return cls(
            listed=most or USUAL_LISTED,
            in_a_sentence=most or USUAL_IN_A_SENTENCE,
            target=target,
            direction=options.one_of("direction", direction, (*DIRECTIONS, "both")),
            exclude=listed(exclude),
            own_words=dict(wording) if are_own_words else {},  # type: ignore[arg-type]
            phrases=None if wording is None or are_own_words else read_wording(wording),
            strict=strict,
            flat=flat,
            keep=listed(keep),
        )


def citable(explained: ExplainedRows, exclude: Iterable[Hashable]) -> np.ndarray:
    """A mask of the features. To exclude one column of a group excludes the group."""
    mask = explained.is_used.copy()
    columns = explained.columns
    for asked in exclude:
        name = find_in_any_case(asked, columns)
        if name is None:
            raise ValueError(f"exclude names {asked!r}, which is no column of the fit. {nearest_name(asked, columns)}")
        for j, coding in enumerate(explained.codebook):
            mask[j] &= name not in [coding.name, *(part.name for part in coding.members)]
    return mask


def _decided_classes(explained: ExplainedRows, name: Hashable) -> np.ndarray:
    assert explained.input_rows is not None
    form = explained.target
    which, decisions = pd.factorize(explained.input_rows.column(name, "decision"))
    positions = []
    for number, decision in enumerate(decisions.tolist()):
        position = form.find(decision)
        if position is None and str(decision).strip().lower() not in MISSING_ANYWHERE:
            row = explained.rows.ids[int(np.argmax(which == number))]
            raise ValueError(
                f"Column {name!r} holds the decision {decision!r}, which is no class, first for the row {row}. "
                f"Spell it as one of {form.names[:12]}, or leave it blank."
            )
        positions.append(-1 if position is None else position)
    return np.array([*positions, -1])[which]


def fixed_class(explained: ExplainedRows, target: Hashable | None) -> int | None:
    """The class that `target` names for all rows. A class's own name comes first, then a column, then its title."""
    form = explained.target
    if target is None or len(form.names) == 1:
        return None if target is None else form.position(target)
    is_own_name = any(str(name) == str(target) for name in form.names)
    is_column = explained.input_rows.find(target) is not None if explained.input_rows else form.columns == [target]
    if is_column and not is_own_name:
        return None
    position = form.find(target)
    if position is None and form.columns != [target]:
        remedy = "a column of the rows" if explained.input_rows else "a column, after explain(df) with the table"
        raise ValueError(f"target is {target!r}. Give one of the classes {form.names[:12]}, or {remedy}.")
    return position


def classes_of(explained: ExplainedRows, target: Hashable | None) -> np.ndarray:
    """[row]: the class to explain, or −1 where the column of decisions has none."""
    position = fixed_class(explained, target)
    if position is not None:
        return np.full(explained.rows.records, position)
    return (
        explained.classes() if target is None or explained.input_rows is None else _decided_classes(explained, target)
    )


class CitedReasons(NamedTuple):
    """Each line's reasons, the strongest first."""

    features: np.ndarray  # [line, place]
    pushes: np.ndarray  # [line, place]: their Shapley values
    is_there: np.ndarray  # [line, place]; a line's reasons fill its first places


def strongest(values: np.ndarray, strengths: np.ndarray, least: float, may_cite: np.ndarray, most: int) -> CitedReasons:
    """Of values[line, feature], those whose strengths are the greatest, and above the least."""
    allowed = np.flatnonzero(may_cite)
    features = allowed[np.argsort(-strengths[:, allowed], axis=1, kind="stable")[:, :most]]
    lines = np.arange(len(values))[:, None]
    return CitedReasons(features, values[lines, features], strengths[lines, features] > least)
