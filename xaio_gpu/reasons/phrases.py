"""Reasons in words: the approved ones, the caller's own, or plain ones."""

import difflib
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..common.forking import cached_property
from ..encoding import bins
from ..encoding.codebook import Coding
from ..engine.phrasebook import QUOTE, Phrasebook
from ..results.explained import ExplainedRows
from ..tables.columns import objects
from ..tables.table import nearest_name
from ..text.labels import OTHER, label_text, value_names
from .citing import CitedReasons, ReasonOptions, fixed_class
from .wording import check_wording


def value_in_words(coding: Coding, label: Hashable) -> str:
    """As it follows `is`."""
    if label is None:
        return "missing"
    if coding.pooled and label == OTHER:
        return "rare"
    if coding.edges is not None and coding.unit:
        bin_labels = bins.labels(coding.edges, coding.unit)
        if label in bin_labels:
            return bins.in_words(coding.edges, bin_labels.index(label), coding.unit)  # type: ignore[arg-type]
    return f"{label:.6g}" if isinstance(label, float) and len(str(label)) > 12 else str(label)


def phrase(coding: Coding, label: Hashable) -> str:
    """A feature's value in words, for a sentence."""
    return f"{coding.name} is {value_in_words(coding, label)}"


def _may_arrive(coding: Coding, value: str) -> bool:
    """Whether new rows may bring a value that the fit lacks, rather than that it is a misspelling or an old bin."""
    if coding.edges is not None or coding.pooled:
        return False
    known = [label.casefold() for label in coding.labels if isinstance(label, str)]
    return not difflib.get_close_matches(value.casefold(), known, cutoff=0.75)


def _check_own_words(codebook: list[Coding], own_words: Mapping[Hashable, str]) -> None:
    """Raise ValueError for a key that fits no feature-value. The fit alone decides."""
    every_name = [name for coding in codebook for name in value_names(coding.name, coding.labels)]
    valid_keys: set[Hashable] = {*every_name, *(f"{coding.name}_{label_text(None)}" for coding in codebook)}
    valid_keys.update((coding.name, label) for coding in codebook for label in (*coding.labels, None))
    for key in (key for key in own_words if key not in valid_keys):
        spelled = "_".join(map(str, key)) if isinstance(key, tuple) else str(key)
        owners = [coding for coding in codebook if spelled.startswith(f"{coding.name}_")]
        is_of_another_type = spelled in valid_keys
        if is_of_another_type or not any(_may_arrive(one, spelled.removeprefix(f"{one.name}_")) for one in owners):
            hint = nearest_name(spelled, every_name, "feature-values")
            raise ValueError(f"wording has the key {key!r}, which is not a value of an explained feature. {hint}")


def _phrasebook(explained: ExplainedRows, request: ReasonOptions) -> Phrasebook:
    if request.phrases is None:
        return explained.fit_info.phrasebook
    form = explained.target
    position = fixed_class(explained, request.target)
    usual_target = None if position is None else str(form.names[position])
    phrases = [one._replace(target=one.target or (one.direction and usual_target)) for one in request.phrases]
    check_wording(phrases, explained.codebook, form, explained.columns)
    return Phrasebook.of(phrases, explained.codebook, form)


class ReasonRows(NamedTuple):
    """Rows that are explained for one class. Unless their own values are needed, each stands for all of its pattern."""

    patterns: np.ndarray
    target: int
    rows: np.ndarray | None


class WordedReasons(NamedTuple):
    """The cited reasons' words."""

    which: np.ndarray  # [line, place]; 0 where there is no reason
    texts: np.ndarray
    codes: np.ndarray  # of approved ones; otherwise None


@dataclass(frozen=True)
class Phraser:
    """Puts the reasons of one explanation into words."""

    explained: ExplainedRows
    book: Phrasebook
    own_words: Mapping[Hashable, str]
    strict: bool

    @classmethod
    def of(cls, explained: ExplainedRows, request: ReasonOptions) -> "Phraser":
        """Raises ValueError for wording that does not suit the fit."""
        if request.own_words:
            _check_own_words(explained.codebook, request.own_words)
        book = _phrasebook(explained, request)
        if request.strict and not book.phrases and not request.own_words:
            raise ValueError("Strict reasons need wording, and there is none for the explained features. Give some.")
        return cls(explained, book, request.own_words, request.strict)

    @property
    def needs_own_values(self) -> bool:
        """Whether two rows of one pattern may be worded differently."""
        return bool(self.book.quoting)

    @cached_property
    def _cycle_words(self) -> dict[int, np.ndarray]:
        found = enumerate(map(self.explained.cycle_words, range(len(self.explained.codebook))))
        return {feature: words for feature, words in found if words is not None}

    def _words(
        self, feature: int, code: int, own: str | None, cycle: str | None, target: int, way: int
    ) -> tuple[str, str | None]:
        coding = self.explained.codebook[feature]
        label = self.explained.labels[feature][code]
        given = self.own_words.get((coding.name, label), self.own_words.get(f"{coding.name}_{label_text(label)}"))
        approved = self.book.find(coding.name, label, own, target, way > 0) if way and self.book.phrases else None
        if given is not None:
            return given, approved and approved.code
        if approved:
            value = value_in_words(coding, label) if own is None or label is None else own
            return approved.text.replace(QUOTE, value), approved.code
        if self.strict and way:
            direction = "for" if way > 0 else "against"
            key = f"the value {label_text(None)}" if label is None else "direction"
            raise ValueError(
                f"There is no wording for {coding.name!r} as a reason {direction} "
                f"{self.explained.target.names[target]!r}, where {phrase(coding, label)}. Add a line for that feature "
                f"and {key}, or exclude the feature."
            )
        return f"{coding.name} is {cycle}" if cycle else phrase(coding, label), None

    def _quoted(self, features: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """For each reason: the row's own value, if its phrase may depend on that."""
        quoted = np.full(features.size, None)
        for j, coding in enumerate(self.explained.codebook):
            if coding.name in self.book.quoting and self.explained.has_own_values(j):
                quoted[features == j] = self.explained.own_values(j, rows[features == j])
        return quoted

    def word(self, lines: ReasonRows, cited: CitedReasons, negligible: float) -> WordedReasons:
        """Each distinct reason is worded once."""
        line, _ = np.nonzero(cited.is_there)
        features = cited.features[cited.is_there]
        pushes = cited.pushes[cited.is_there]
        codes = self.explained.patterns.codes[lines.patterns[line], features]
        ways = (pushes > negligible).astype(np.int64) - (pushes < -negligible)
        keys = (codes.astype(np.int64) * len(self.explained.codebook) + features) * 3 + ways
        quoted = np.full(line.size, None)
        if lines.rows is not None and self.needs_own_values:
            quoted = self._quoted(features, lines.rows[line])
            keys = keys * (line.size + 1) + pd.factorize(quoted)[0]
        cycles = np.full(line.size, None)
        for j, words in self._cycle_words.items():
            cycles[features == j] = words[lines.patterns[line[features == j]]]
        if self._cycle_words:
            keys = pd.factorize(keys)[0] * (line.size + 1) + pd.factorize(cycles)[0]
        _, examples, numbers = np.unique(keys, return_index=True, return_inverse=True)
        reasons = zip(*(part[examples].tolist() for part in (features, codes, quoted, cycles, ways)), strict=True)
        said = [self._words(*reason, lines.target, way) for *reason, way in reasons]  # type: ignore[call-arg]
        which = np.zeros(cited.features.shape, np.intp)
        which[cited.is_there] = 1 + numbers
        return WordedReasons(which, *map(objects, zip((None, None), *said, strict=True)))
