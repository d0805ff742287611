"""A row's reasons in the user's phrases and templates, as XAIoGraphs' Why gives them.

The phrases go into a Phrasebook, and the reasons are picked by `strongest`, as those of reason codes are.
"""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..encoding.codebook import Coding
from ..encoding.target_form import TargetForm
from ..engine.phrasebook import Phrase, Phrasebook
from ..results.explained import ExplainedRows
from ..results.local_tables import winners
from ..tables.columns import objects
from .citing import NEGLIGIBLE, strongest

VALUES, TARGET_VALUES = "temp_values_explain", "temp_target_values_explain"
_SOUNDS_LIKE_Y = re.compile(r"(?i)h?[ií](?![aeoáéó])")  # Before such a word, Spanish says e.
_PLACEHOLDER = re.compile(r"\$(?:\$|\{([A-Za-z_]\w*)\}|([A-Za-z_]\w*))")


class Language(NamedTuple):
    """Its conjunction and its templates. The first template is the fallback."""

    conjunction: str
    templates: tuple[str, ...]
    with_one_list: str  # for when the other is to have no phrases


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
    """Their names. `$$` is a dollar sign, as is one before a number."""
    return {name for found in _PLACEHOLDER.findall(template) for name in found if name}


def _filled(template: str, texts: dict[str, str]) -> str:
    """In one go, so that a phrase is never read as a template."""
    sentence = _PLACEHOLDER.sub(lambda found: texts.get(found[1] or found[2], "$"), template)
    has_capitals = any(map(str.isupper, sentence.partition(" ")[0]))  # as iPhone has
    return sentence if has_capitals else sentence[:1].upper() + sentence[1:]


def phrasebook(
    lines: Sequence[tuple[str | None, str, str]], codebook: Sequence[Coding], form: TargetForm
) -> Phrasebook:
    """From lines of a class or None, a `<feature>_<value>` and its phrase. Of two for one value, the first counts."""
    phrases = [
        Phrase(str(coding.name), None, feature_value.removeprefix(f"{coding.name}_"), target, None, text)
        for target, feature_value, text in reversed(lines)
        for coding in codebook
        if feature_value.startswith(f"{coding.name}_")
    ]
    return Phrasebook.of(phrases, codebook, form)


@dataclass(frozen=True)
class WhyWriter:
    """Gives every fitted row a sentence."""

    books: dict[str, Phrasebook]  # by placeholder, of the lists that are wanted
    counts: dict[str, int]  # the most phrases of each
    templates: Sequence[str]  # with the fallback first
    template: int | None  # None for one drawn by the row's id
    conjunction: str
    least_reliability: float
    seed: int
    shares_residual: bool  # as in `History`

    def _phrases(self, explained: ExplainedRows, target: int) -> list[list[dict[str, str] | None]]:
        """[feature][code]: its phrase in each list, unless one of them lacks it."""

        def of(coding: Coding, label: Hashable) -> dict[str, str] | None:
            found = {name: book.find(coding.name, label, None, target, True) for name, book in self.books.items()}
            return {name: phrase.text for name, phrase in found.items() if phrase} if all(found.values()) else None

        pairs = zip(explained.codebook, explained.labels, strict=True)
        return [[of(coding, label) for label in labels] for coding, labels in pairs]

    def _listed(self, phrases: Sequence[str], most: int) -> str:
        *first, last = list(dict.fromkeys(phrases))[:most]
        conjunction = "e" if self.conjunction == "y" and _SOUNDS_LIKE_Y.match(last) else self.conjunction
        return f"{', '.join(first)} {conjunction} {last}" if first else last

    def _sentence(self, template: int, target: Hashable, reasons: Sequence[dict[str, str]]) -> str:
        if not template or (self.books and not reasons):
            return _filled(self.templates[0], {"target": str(target), VALUES: "", TARGET_VALUES: ""})
        lists = {name: self._listed([reason[name] for reason in reasons], self.counts[name]) for name in self.books}
        return _filled(self.templates[template], {VALUES: "", TARGET_VALUES: "", "target": str(target), **lists})

    def _templates_of(self, explained: ExplainedRows, residual: np.ndarray) -> np.ndarray:
        """[row]. A row's draw depends on its id alone, so that it is the same in any company."""
        chosen = np.full(residual.size, self.template or 0)
        if self.template is None:
            keys = objects([f"{self.seed} {key}" for key in explained.rows.ids.tolist()])
            chosen = 1 + (pd.util.hash_array(keys, categorize=False) % np.uint64(len(self.templates) - 1)).astype(int)
        return chosen * (explained.target.reliability(residual) >= self.least_reliability)

    def table(self, explained: ExplainedRows) -> pd.DataFrame:
        """id, reason. Rows that are alike in all that the sentence depends on are worded once."""
        winner, residual = winners(explained)
        form = explained.target
        width = len(explained.codebook)
        kind, patterns, classes = explained.kinds(winner)
        values = explained.patterns.values[patterns, :, classes]
        ranked = strongest(values, values, -np.inf, np.ones(width, bool), width)
        least = NEGLIGIBLE * (form.high - form.low) - residual * self.shares_residual / width
        arguing = np.count_nonzero(ranked.pushes[kind] > least[:, None], axis=1)
        templates = self._templates_of(explained, residual)
        keys = (kind.astype(np.int64) * (width + 1) + arguing) * len(self.templates) + templates
        _, examples, sentence_of = np.unique(keys, return_index=True, return_inverse=True)

        phrases = {target: self._phrases(explained, target) for target in np.unique(classes).tolist()}
        sentences = []
        for row in examples.tolist():
            target = int(winner[row])
            codes = explained.patterns.codes[patterns[kind[row]]]
            reasons = (phrases[target][j][codes[j]] for j in ranked.features[kind[row], : arguing[row]])
            sentences.append(self._sentence(templates[row], form.names[target], list(filter(None, reasons))))
        return pd.DataFrame({"id": explained.rows.ids.copy(deep=True), "reason": objects(sentences)[sentence_of]})
