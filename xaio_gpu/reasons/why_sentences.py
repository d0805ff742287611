"""The sentences of `Why`: a row's reasons in the user's phrases and templates, as XAIoGraphs gives them.

A template holds up to two lists of phrases, each from one of the user's tables, and each named by its placeholder. As
for reason codes, the phrases go into a `Phrasebook`, and the reasons are picked by `strongest_reasons`.
"""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..backends import NUMPY
from ..backends.reason_operations import RankingRule
from ..encoding.codebook import Coding
from ..encoding.target_form import TargetForm
from ..engine.phrasebook import Phrase, Phrasebook
from ..results.explained import ExplainedRows
from ..results.local_tables import winners_and_residuals
from ..tables.column_forms import object_array
from .citing import negligible_push, strongest_reasons

VALUES = "temp_values_explain"  # the placeholder for phrases that describe a value
TARGET_VALUES = "temp_target_values_explain"  # the placeholder for phrases that say why a value speaks for the class
_SOUNDS_LIKE_Y = re.compile(r"(?i)h?[ií](?![aeoáéó])")  # Before such a word, the Spanish "y" becomes "e".
_PLACEHOLDER = re.compile(r"\$(?:\$|\{([A-Za-z_]\w*)\}|([A-Za-z_]\w*))")


class PhraseEntry(NamedTuple):
    """One row of a table of phrases."""

    class_name: str | None  # None in the table that has no column `target`
    feature_value: str  # `<feature>_<value>`
    text: str


class Language(NamedTuple):
    """The built-in words of one language."""

    conjunction: str
    templates: tuple[str, ...]  # The first is the fallback, for a row with no reliable reason.
    one_list_template: str  # for when only one list of phrases is wanted; `format` puts in its placeholder


LANGUAGES = {
    "en": Language(
        "and",
        (
            "No reliable reason can be given for this case.",
            f"The result is $target because ${TARGET_VALUES}. What counts most here: ${VALUES}.",
            f"What counts most here: ${VALUES}. Since ${TARGET_VALUES}, the result is $target.",
            f"This case comes out as $target, given that ${TARGET_VALUES}. It rests on this: ${VALUES}.",
            f"${TARGET_VALUES}, which points to $target. The deciding facts: ${VALUES}.",
            f"The deciding facts for $target: ${VALUES}. They matter because ${TARGET_VALUES}.",
        ),
        "The result is $target. What counts most here: ${}.",
    ),
    "es": Language(
        "y",
        (
            "No se puede dar una razón fiable para este caso.",
            f"El resultado es $target porque ${TARGET_VALUES}. Lo que más pesa aquí: ${VALUES}.",
            f"Lo que más pesa aquí: ${VALUES}. Como ${TARGET_VALUES}, el resultado es $target.",
            f"Este caso resulta $target, dado que ${TARGET_VALUES}. Se apoya en esto: ${VALUES}.",
            f"${TARGET_VALUES}, lo que apunta a $target. Los hechos decisivos: ${VALUES}.",
            f"Los hechos decisivos para $target: ${VALUES}. Importan porque ${TARGET_VALUES}.",
        ),
        "El resultado es $target. Lo que más pesa aquí: ${}.",
    ),
}


def placeholders(template: str) -> set[str]:
    """Return the names of a template's placeholders. `$$` is a dollar sign, and so is a `$` before a number."""
    return {name for groups in _PLACEHOLDER.findall(template) for name in groups if name}


def _fill_template(template: str, texts: dict[str, str]) -> str:
    """Return a template with its placeholders replaced, and with a capital first letter.

    All are replaced in one pass, so that a `$` in a phrase is never read as a placeholder.
    """
    sentence = _PLACEHOLDER.sub(lambda match: texts.get(match[1] or match[2], "$"), template)
    first_word = sentence.partition(" ")[0]
    if any(map(str.isupper, first_word)):  # "iPhone" stays as it is.
        return sentence
    return sentence[:1].upper() + sentence[1:]


def build_phrasebook(entries: Sequence[PhraseEntry], codebook: Sequence[Coding], form: TargetForm) -> Phrasebook:
    """Return the phrasebook of one table of phrases. If a value has two entries, the first counts."""
    phrases = [
        Phrase(str(coding.name), None, feature_value.removeprefix(f"{coding.name}_"), class_name, None, text)
        for class_name, feature_value, text in reversed(entries)
        for coding in codebook
        if feature_value.startswith(f"{coding.name}_")
    ]
    return Phrasebook.of(phrases, codebook, form)


@dataclass(frozen=True)
class WhyWriter:
    """The maker of `Why`'s sentence for each fitted row."""

    phrasebooks: dict[str, Phrasebook]  # by placeholder, for only the lists that are wanted
    max_phrases: dict[str, int]  # by placeholder
    templates: Sequence[str]  # with the fallback first
    template_position: int | None  # None if each row draws a template by its id
    conjunction: str
    min_reliability: float
    seed: int
    shares_residual: bool  # whether a feature's importance includes an equal share of the row's residual, as in LIDE

    def _phrases(self, explained: ExplainedRows, class_position: int) -> list[list[dict[str, str] | None]]:
        """Return each value's phrases by placeholder, as [feature][code], or None if any wanted list lacks one."""

        def phrases_of(coding: Coding, label: Hashable) -> dict[str, str] | None:
            texts = {}
            for placeholder, phrasebook in self.phrasebooks.items():
                phrase = phrasebook.find(coding.name, label, None, class_position, True)
                if phrase is None:
                    return None
                texts[placeholder] = phrase.text
            return texts

        by_feature = zip(explained.codebook, explained.labels, strict=True)
        return [[phrases_of(coding, label) for label in labels] for coding, labels in by_feature]

    def _joined(self, phrases: Sequence[str], max_phrases: int) -> str:
        """Return the first distinct phrases as "a, b and c"."""
        *others, last = list(dict.fromkeys(phrases))[:max_phrases]
        conjunction = "e" if self.conjunction == "y" and _SOUNDS_LIKE_Y.match(last) else self.conjunction
        return f"{', '.join(others)} {conjunction} {last}" if others else last

    def _sentence(self, template_position: int, class_name: Hashable, reasons: Sequence[dict[str, str]]) -> str:
        """Return a template filled with the reasons' phrases, or the fallback if there are no reasons."""
        texts = {"target": str(class_name), VALUES: "", TARGET_VALUES: ""}
        if template_position == 0 or (self.phrasebooks and not reasons):
            return _fill_template(self.templates[0], texts)
        for placeholder in self.phrasebooks:
            phrases = [reason[placeholder] for reason in reasons]
            texts[placeholder] = self._joined(phrases, self.max_phrases[placeholder])
        return _fill_template(self.templates[template_position], texts)

    def _choose_templates(self, explained: ExplainedRows, residual: np.ndarray) -> np.ndarray:
        """Return the position of each row's template, which is the fallback's 0 if the row is not reliable enough.

        A draw depends only on the seed and the row's id, so a row gets the same template in any batch.
        """
        if self.template_position is None:
            keys = object_array([f"{self.seed} {row_id}" for row_id in explained.rows.ids.tolist()])
            chosen = 1 + (pd.util.hash_array(keys, categorize=False) % np.uint64(len(self.templates) - 1)).astype(int)
        else:
            chosen = np.full(residual.size, self.template_position)
        return np.where(explained.target.reliability(residual) >= self.min_reliability, chosen, 0)

    def table(self, explained: ExplainedRows) -> pd.DataFrame:
        """Return each fitted row's `id`, and its sentence as `reason`.

        A row's reasons are the features whose importance for its winning class is positive. Rows share a sentence if
        they have the same case (a pattern and a class), number of reasons and template, and it is built only once.
        """
        winner, residual = winners_and_residuals(explained)
        form = explained.target
        n_features = len(explained.codebook)
        case_of_row, patterns, classes = explained.pattern_class_pairs(winner)
        values = explained.patterns.values[patterns, :, classes]
        by_value = RankingRule(np.arange(n_features), 1, -np.inf)
        ranked = strongest_reasons(values.T, explained.patterns.codes[patterns].T, by_value, n_features, NUMPY)
        thresholds = negligible_push(form) - residual * self.shares_residual / n_features
        reason_counts = np.count_nonzero(ranked.pushes[:, case_of_row] > thresholds, axis=0)
        template_of_row = self._choose_templates(explained, residual)
        keys = (case_of_row.astype(np.int64) * (n_features + 1) + reason_counts) * len(self.templates) + template_of_row
        _, examples, sentence_of_row = np.unique(keys, return_index=True, return_inverse=True)

        phrases = {position: self._phrases(explained, position) for position in np.unique(classes).tolist()}
        sentences = []
        for row in examples.tolist():
            class_position = int(winner[row])
            cited = slice(reason_counts[row]), case_of_row[row]
            levels = zip(ranked.features[cited], ranked.codes[cited], strict=True)
            reasons = filter(None, (phrases[class_position][feature][code] for feature, code in levels))
            sentences.append(self._sentence(template_of_row[row], form.names[class_position], list(reasons)))
        return pd.DataFrame(
            {"id": explained.rows.ids.copy(deep=True), "reason": object_array(sentences)[sentence_of_row]}
        )
