"""The words for each reason: from the caller's dict, else from the approved wording, else plain, as in "age is 30"."""

import difflib
import math
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..backends.reason_operations import CitedReasons
from ..common.forking import cached_property
from ..encoding.codebook import Coding
from ..engine.phrasebook import VALUE_PLACEHOLDER, Phrasebook
from ..results.explained import ExplainedRows
from ..tables.table import suggest_name
from ..text.labels import OTHER, label_text, value_names
from .citing import ReasonOptions
from .distinct import map_distinct
from .explained_class import fixed_class
from .wording import check_wording


def value_in_words(coding: Coding, label: Hashable) -> str:
    """Return a feature's label in words that can follow "is", such as "missing", "rare" or "under 18"."""
    if label is None:
        return "missing"
    if coding.is_pooled and label == OTHER:
        return "rare"
    if label in coding.bin_words:
        return coding.bin_words[label]
    return f"{label:.6g}" if isinstance(label, float) and len(str(label)) > 12 else str(label)


def feature_value_in_words(coding: Coding, label: Hashable) -> str:
    """Return a feature and its label in words, such as "age is under 18"."""
    return f"{coding.name} is {value_in_words(coding, label)}"


def _with_fewer_decimals(text: str) -> str:
    """Return a decimal number rounded to six digits, but to no fewer than two decimals. Leave other text alone."""
    if not re.fullmatch(r"-?\d+\.\d{3,}", text) or not float(text):
        return text
    decimals = max(2, 5 - math.floor(math.log10(abs(float(text)))))
    return f"{float(text):.{decimals}f}".rstrip("0").rstrip(".")


def _may_be_new_value(coding: Coding, value: str) -> bool:
    """Return whether a value that the fit lacks could occur in new rows, and is not a misspelling or an old bin."""
    if coding.edges is not None or coding.is_pooled:
        return False
    known = [label.casefold() for label in coding.labels if isinstance(label, str)]
    return not difflib.get_close_matches(value.casefold(), known, cutoff=0.75)


def _check_caller_wording(codebook: Sequence[Coding], caller_wording: Mapping[Hashable, str]) -> None:
    """Raise ValueError for a key that can match no value of a feature.

    The rows being explained play no part in this, so the same wording passes or fails for every batch.
    """
    every_name = [name for coding in codebook for name in value_names(coding.name, coding.labels)]
    valid_keys: set[Hashable] = {*every_name, *(f"{coding.name}_{label_text(None)}" for coding in codebook)}
    valid_keys.update((coding.name, label) for coding in codebook for label in (*coding.labels, None))
    for key in caller_wording:
        if key in valid_keys:
            continue
        key_text = "_".join(map(str, key)) if isinstance(key, tuple) else str(key)
        has_wrong_type = key_text in valid_keys  # such as ("class", "1") for ("class", 1)
        may_be_new = any(
            _may_be_new_value(coding, key_text.removeprefix(f"{coding.name}_"))
            for coding in codebook
            if key_text.startswith(f"{coding.name}_")
        )
        if has_wrong_type or not may_be_new:
            hint = suggest_name(key_text, every_name, "feature-values")
            raise ValueError(f"wording has the key {key!r}, which is not a value of an explained feature. {hint}")


def _phrasebook_for(explained: ExplainedRows, options: ReasonOptions) -> Phrasebook:
    """Return the approved wording of this call, or else the fit's.

    In this call's wording, an entry with a direction but no class is about the class that is being explained.
    """
    if options.phrases is None:
        return explained.fit_info.phrasebook
    form = explained.target
    class_position = fixed_class(explained, options.target)
    default_class = None if class_position is None else str(form.names[class_position])
    phrases = [
        entry._replace(target=default_class) if entry.direction and not entry.target else entry
        for entry in options.phrases
    ]
    check_wording(phrases, explained.codebook, form, explained.columns)
    return Phrasebook.of(phrases, explained.codebook, form)


class ReasonWords(NamedTuple):
    """The words of one reason."""

    feature: int  # −1 for a rank at which no reason is cited
    text: str | None
    code: str | None  # in the approved wording


class WordedReasons(NamedTuple):
    """The words of some cited reasons, with those that recur held once."""

    positions: np.ndarray  # [rank, row]: a position in `distinct`
    distinct: list[ReasonWords]


@dataclass(frozen=True)
class Phraser:
    """The source of the words for the reasons of one explanation."""

    explained: ExplainedRows
    phrasebook: Phrasebook
    caller_wording: Mapping[Hashable, str]
    strict: bool  # whether a reason without wording is an error

    @classmethod
    def of(cls, explained: ExplainedRows, options: ReasonOptions) -> "Phraser":
        """Return the phraser for these options. Raise ValueError if their wording does not suit the fit."""
        if options.caller_wording:
            _check_caller_wording(explained.codebook, options.caller_wording)
        phrasebook = _phrasebook_for(explained, options)
        if options.strict and not phrasebook.phrases and not options.caller_wording:
            raise ValueError(
                "Strict reasons need wording, and there is none for the explained features. "
                "Give wording for them, or turn strict off."
            )
        return cls(explained, phrasebook, options.caller_wording, options.strict)

    @property
    def needs_raw_values(self) -> bool:
        """Whether two rows of one pattern may be worded differently."""
        return self._quotes_values or bool(self.phrasebook.needs_raw_values)

    @property
    def _quotes_values(self) -> bool:
        """Whether plain words give the row's own value, as a model saw it, and not its bin."""
        return not self.explained.has_support

    @cached_property
    def _cycle_words(self) -> dict[int, np.ndarray]:
        """The hour, weekday or month to cite for each pattern, by feature, for the timestamps that have such cycles."""
        tables = self.explained.fit_info.tables
        timestamps = tables.cycles if tables else ()
        return {feature: words for feature in timestamps if (words := self.explained.cycle_words(feature)) is not None}

    def _words(
        self,
        feature: int,
        code: int,
        cycle: str | None = None,
        sign: int = 0,
        class_position: int = 0,
        raw_value: str | None = None,
    ) -> ReasonWords:
        """Return one reason's words.

        `code` is that of the feature's level. `sign` is that of its push. A push with the sign 0 is neither for nor
        against the class, so it gets no approved wording and needs none.
        """
        if feature < 0:
            return ReasonWords(feature, None, None)
        coding = self.explained.codebook[feature]
        label = self.explained.labels[feature][code]
        given = self.caller_wording.get((coding.name, label))
        if given is None:
            given = self.caller_wording.get(f"{coding.name}_{label_text(label)}")
        approved = None
        if sign and self.phrasebook.phrases:
            approved = self.phrasebook.find(coding.name, label, raw_value, class_position, sign > 0)
        if given is not None:
            return ReasonWords(feature, given, approved.code if approved else None)
        if approved:
            value = value_in_words(coding, label) if raw_value is None or label is None else raw_value
            return ReasonWords(feature, approved.text.replace(VALUE_PLACEHOLDER, value), approved.code)
        if self.strict and sign:
            form = self.explained.target
            class_name = form.names[class_position]
            outcome = f"{form.columns[0]} = {class_name}" if form.has_label_column else repr(class_name)
            direction = "for" if sign > 0 else "against"
            key = f"the value {label_text(None)}" if label is None else "direction"
            raise ValueError(
                f"There is no wording for {coding.name!r} as a reason {direction} {outcome} "
                f"({feature_value_in_words(coding, label)}). "
                f"Add an entry for that feature and {key}, or exclude the feature."
            )
        own_words = cycle
        if self._quotes_values and label is not None and raw_value is not None:
            own_words = _with_fewer_decimals(raw_value) if coding.unit == "number" else raw_value
        text = f"{coding.name} is {own_words}" if own_words else feature_value_in_words(coding, label)
        return ReasonWords(feature, text, None)

    def _cycles(self, rows: np.ndarray, features: np.ndarray) -> np.ndarray:
        """Return the hour, weekday or month that each of features[rank, case] cites, or None."""
        cycles = np.full(features.shape, None)
        for feature, words in self._cycle_words.items():
            rank, case = np.nonzero(features == feature)
            cycles[rank, case] = words[self.explained.rows.pattern[rows[case]]]
        return cycles

    def raw_values(self, rows: np.ndarray, features: np.ndarray, wanted: Iterable[int]) -> np.ndarray:
        """Return the row's value of each of features[rank, case] as text, or None for a feature that is not wanted."""
        raw_values = np.full(features.shape, None)
        for feature in wanted:
            rank, case = np.nonzero(features == feature)
            raw_values[rank, case] = self.explained.raw_values(feature, rows[case])
        return raw_values

    def word(self, rows: np.ndarray, classes: np.ndarray, cited: CitedReasons, negligible: float) -> WordedReasons:
        """Return the words of the reasons that some cases cite, given a row and the class of each case.

        A push of at most `negligible` in size counts as having no direction.
        """
        features = cited.features
        arguments = [features, cited.codes]
        is_directed = self.strict or bool(self.phrasebook.phrases) or self._quotes_values
        if self._cycle_words or is_directed:
            arguments.append(self._cycles(rows, features))
        if is_directed:
            signs = (cited.pushes > negligible).astype(np.int8) - (cited.pushes < -negligible)
            arguments += [signs, np.broadcast_to(classes, features.shape)]
        if self.needs_raw_values:
            quoted = (
                feature
                for feature, coding in enumerate(self.explained.codebook)
                if (self._quotes_values or coding.name in self.phrasebook.needs_raw_values)
                and self.explained.has_raw_values(feature)
            )
            arguments.append(self.raw_values(rows, features, quoted))
        positions, distinct = map_distinct(self._words, *(argument.ravel() for argument in arguments))
        return WordedReasons(positions.reshape(features.shape), distinct)
