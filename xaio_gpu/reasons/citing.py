"""Which reasons are cited: the options of `reason_codes`, and the choice among a row's Shapley values."""

import os
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from ..backends import Backend
from ..backends.reason_operations import CitedReasons, RankingRule
from ..common import options
from ..encoding.roles import Names, as_name_list, find_column_loosely
from ..encoding.target_form import TargetForm
from ..engine.phrasebook import Phrase
from ..results.explained import ExplainedRows
from ..tables.frames import AnyTable
from ..tables.table import suggest_name
from .wording import DIRECTIONS, read_wording

DEFAULT_MAX_LISTED = 10  # reasons in a row's REASON_CODE
DEFAULT_MAX_IN_SENTENCE = 2  # reasons in a row's sentence
NEGLIGIBLE_SHARE = 1e-12  # A Shapley value within this share of the target's range has no direction.

CallerWording = Mapping[str, str] | Mapping[tuple[Hashable, Hashable], str] | Mapping[Hashable, str]
"""Wording given as a dict: the words for each value, keyed by (feature, value) or by `<feature>_<value>`."""
Wording = CallerWording | AnyTable | str | os.PathLike
"""Any form of the `wording` argument: a dict, or approved wording as a table or a file."""


@dataclass(frozen=True)
class ReasonOptions:
    """The options of `Explanation.reason_codes`, checked as far as is possible without a fit."""

    max_listed: int
    max_in_sentence: int
    target: Hashable | None
    direction: str
    exclude: list[Hashable]
    caller_wording: Mapping[Hashable, str]  # `wording`, if it was a dict of words
    phrases: tuple[Phrase, ...] | None  # `wording`, if it was a table or a file; it replaces the fit's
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
        """Check the arguments of `Explanation.reason_codes`, and read the wording if it is a file."""
        if not isinstance(target, Hashable):
            raise TypeError(
                f"target is a {type(target).__name__}. "
                "Give a class, or put the decisions in a column of the rows and give its name."
            )
        is_dict_of_words = isinstance(wording, Mapping) and all(isinstance(words, str) for words in wording.values())
        limit = None if top_k is None else options.check_positive_int("top_k", top_k)
        return cls(
            max_listed=limit or DEFAULT_MAX_LISTED,
            max_in_sentence=limit or DEFAULT_MAX_IN_SENTENCE,
            target=target,
            direction=options.check_choice("direction", direction, (*DIRECTIONS, "both")),
            exclude=as_name_list(exclude),
            caller_wording=dict(wording) if is_dict_of_words else {},  # type: ignore[arg-type]
            phrases=None if wording is None or is_dict_of_words else read_wording(wording),
            strict=strict,
            flat=flat,
            keep=as_name_list(keep),
        )


def citable_features(explained: ExplainedRows, exclude: Iterable[Hashable]) -> np.ndarray:
    """Return a mask of the features that may be cited. Excluding one column of a group excludes the group."""
    mask = explained.is_used.copy()
    columns = explained.columns
    for asked in exclude:
        name = find_column_loosely(asked, columns)
        if name is None:
            hint = suggest_name(asked, columns)
            raise ValueError(f"exclude names {asked!r}, which is not a column of the fit. {hint}")
        for feature, coding in enumerate(explained.codebook):
            mask[feature] &= name not in [coding.name, *(member.name for member in coding.members)]
    return mask


def negligible_push(form: TargetForm) -> float:
    """Return the size up to which a Shapley value has no direction."""
    return NEGLIGIBLE_SHARE * float(form.high - form.low)


def ranking_of(explained: ExplainedRows, options: ReasonOptions) -> RankingRule:
    """Return the rule by which the reasons are listed: by size, or else those that push in the direction asked for."""
    may_cite = citable_features(explained, options.exclude).tolist()
    features = np.array([feature if may_cite[feature] else -1 for feature in explained.patterns.solved_features])
    if options.direction == "both":
        return RankingRule(features, 0, -1.0)
    return RankingRule(features, 1 if options.direction == "for" else -1, negligible_push(explained.target))


def strongest_reasons(
    values: np.ndarray, codes: np.ndarray, ranking: RankingRule, max_reasons: int, host: Backend
) -> CitedReasons:
    """Return the strongest reasons among values[line, row], given the rows' codes[feature, row]."""
    cited = CitedReasons.empty(ranking, max_reasons, values.shape[1])
    host.rank_values(values, codes, ranking, cited, 0)
    return cited
