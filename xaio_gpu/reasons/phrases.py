"""The words for each reason: from the caller's dict, else from the approved wording, else plain, as in "age is 30"."""

import difflib
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..common.forking import cached_property
from ..encoding import bins
from ..encoding.codebook import Coding
from ..engine.phrasebook import VALUE_PLACEHOLDER, Phrasebook
from ..results.explained import ExplainedRows
from ..tables.column_forms import object_array
from ..tables.table import suggest_name
from ..text.labels import OTHER, label_text, value_names
from .citing import CitedReasons, ReasonOptions
from .explained_class import fixed_class
from .wording import check_wording


def value_in_words(coding: Coding, label: Hashable) -> str:
    """Return a feature's label in words that can follow "is", such as "missing", "rare" or "under 18"."""
    if label is None:
        return "missing"
    if coding.is_pooled and label == OTHER:
        return "rare"
    if coding.edges is not None and coding.unit:
        bin_labels = bins.bin_labels(coding.edges, coding.unit)
        if label in bin_labels:
            return bins.bin_in_words(coding.edges, bin_labels.index(label), coding.unit)  # type: ignore[arg-type]
    return f"{label:.6g}" if isinstance(label, float) and len(str(label)) > 12 else str(label)


def feature_value_in_words(coding: Coding, label: Hashable) -> str:
    """Return a feature and its label in words, such as "age is under 18"."""
    return f"{coding.name} is {value_in_words(coding, label)}"


def _may_be_new_value(coding: Coding, value: str) -> bool:
    """Return whether a value that the fit lacks could occur in new rows, and is not a misspelling or an old bin."""
    if coding.edges is not None or coding.is_pooled:
        return False
    known = [label.casefold() for label in coding.labels if isinstance(label, str)]
    return not difflib.get_close_matches(value.casefold(), known, cutoff=0.75)


def _check_caller_wording(codebook: list[Coding], caller_wording: Mapping[Hashable, str]) -> None:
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


class ReasonCases(NamedTuple):
    """A batch of cases that are explained for one class.

    A case is a pattern, and stands for all its rows. Where the rows' raw values are needed, it is a single row.
    """

    patterns: np.ndarray  # [case]
    class_position: int
    rows: np.ndarray | None  # [case], if the cases are single rows


class WordedReasons(NamedTuple):
    """The words of some cited reasons, with each distinct reason held once."""

    text_of_reason: np.ndarray  # [row, rank]: a position in `texts` and `codes`, or 0 where there is no reason
    texts: np.ndarray  # The first is None.
    codes: np.ndarray  # the approved wording's code for each text, or None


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
        return bool(self.phrasebook.needs_raw_values)

    @cached_property
    def _cycle_words(self) -> dict[int, np.ndarray]:
        """The hour, weekday or month to cite for each pattern, by feature, for the timestamps that have such cycles."""
        by_feature = enumerate(map(self.explained.cycle_words, range(len(self.explained.codebook))))
        return {feature: words for feature, words in by_feature if words is not None}

    def _text_and_code(
        self, feature: int, code: int, raw_value: str | None, cycle: str | None, sign: int, class_position: int
    ) -> tuple[str, str | None]:
        """Return one reason's text, and its code in the approved wording if it has one.

        `code` is that of the feature's level. `sign` is that of its push. A push with the sign 0 is neither for nor
        against the class, so it gets no approved wording and needs none.
        """
        coding = self.explained.codebook[feature]
        label = self.explained.labels[feature][code]
        given = self.caller_wording.get((coding.name, label))
        if given is None:
            given = self.caller_wording.get(f"{coding.name}_{label_text(label)}")
        approved = None
        if sign and self.phrasebook.phrases:
            approved = self.phrasebook.find(coding.name, label, raw_value, class_position, sign > 0)
        if given is not None:
            return given, approved.code if approved else None
        if approved:
            value = value_in_words(coding, label) if raw_value is None or label is None else raw_value
            return approved.text.replace(VALUE_PLACEHOLDER, value), approved.code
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
        text = f"{coding.name} is {cycle}" if cycle else feature_value_in_words(coding, label)
        return text, None

    def _raw_values(self, features: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return, for each reason, its row's raw value as text, or None if the wording cannot depend on that."""
        raw_values = np.full(features.size, None)
        for feature, coding in enumerate(self.explained.codebook):
            if coding.name in self.phrasebook.needs_raw_values and self.explained.has_raw_values(feature):
                raw_values[features == feature] = self.explained.raw_values(feature, rows[features == feature])
        return raw_values

    def word(self, cases: ReasonCases, cited: CitedReasons, negligible: float) -> WordedReasons:
        """Return the words of the cited reasons. A push of at most `negligible` in size counts as having no direction.

        Each distinct reason is worded once. To find those, all that the words depend on is packed into one key.
        """
        case_of_reason, _ = np.nonzero(cited.is_cited)
        count = case_of_reason.size
        features = cited.features[cited.is_cited]
        pushes = cited.pushes[cited.is_cited]
        codes = self.explained.patterns.codes[cases.patterns[case_of_reason], features]
        signs = (pushes > negligible).astype(np.int64) - (pushes < -negligible)
        keys = (codes.astype(np.int64) * len(self.explained.codebook) + features) * 3 + signs
        raw_values = np.full(count, None)
        if cases.rows is not None and self.needs_raw_values:
            raw_values = self._raw_values(features, cases.rows[case_of_reason])
            keys = keys * (count + 1) + pd.factorize(raw_values)[0]
        cycles = np.full(count, None)
        for feature, words in self._cycle_words.items():
            cycles[features == feature] = words[cases.patterns[case_of_reason[features == feature]]]
        if self._cycle_words:
            keys = pd.factorize(keys)[0] * (count + 1) + pd.factorize(cycles)[0]

        _, examples, distinct_of_reason = np.unique(keys, return_index=True, return_inverse=True)
        distinct = zip(*(part[examples].tolist() for part in (features, codes, raw_values, cycles, signs)), strict=True)
        worded = [self._text_and_code(*reason, cases.class_position) for reason in distinct]  # type: ignore[call-arg]
        texts, approved_codes = zip((None, None), *worded, strict=True)
        text_of_reason = np.zeros(cited.features.shape, np.intp)
        text_of_reason[cited.is_cited] = 1 + distinct_of_reason
        return WordedReasons(text_of_reason, object_array(texts), object_array(approved_codes))
