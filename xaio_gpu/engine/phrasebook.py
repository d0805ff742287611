"""The approved wording that a fit keeps, and the search for a reason's phrase in it."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..encoding.codebook import Coding
from ..encoding.roles import find_in_any_case
from ..encoding.target_form import TargetForm
from ..text.labels import label_text, loose_key

QUOTE = "{value}"


class Phrase(NamedTuple):
    """One line of the table. A blank cell is None."""

    feature: str
    direction: str | None
    value: str | None
    target: str | None  # the class that the direction is for or against
    code: str | None
    text: str


class _PhraseKey(NamedTuple):
    feature: Hashable
    value: Hashable | None
    target: int | None
    is_for: bool | None


def _keys_of(phrase: Phrase, feature: Hashable, form: TargetForm) -> list[_PhraseKey]:
    """Its own key, and then any that follows: what is for one of two classes is against the other."""
    value = loose_key(phrase.value)
    target = None if phrase.target is None else form.find(phrase.target)
    if phrase.target is not None and target is None:
        return []
    if phrase.direction is None:
        return [_PhraseKey(feature, value, target, None)]
    is_for = phrase.direction == "for"
    own = _PhraseKey(feature, value, target or 0, is_for)
    return [own, _PhraseKey(feature, value, 1 - (target or 0), not is_for)] if len(form.names) == 2 else [own]


@dataclass(frozen=True)
class Phrasebook:
    """The phrases that bear on one fit."""

    phrases: dict[_PhraseKey, Phrase]
    quoting: frozenset[Hashable]  # the features whose phrases depend on more than a row's code

    @classmethod
    def of(cls, phrases: Iterable[Phrase], codebook: Sequence[Coding], form: TargetForm) -> "Phrasebook":
        """Phrases for other features and classes are passed over."""
        coding_of = {coding.name: coding for coding in codebook}
        by_key: dict[_PhraseKey, Phrase] = {}
        quoting = set()
        for phrase in phrases:
            name = find_in_any_case(phrase.feature, list(coding_of))
            if name is None:
                continue
            keys = _keys_of(phrase, name, form)
            by_key = dict.fromkeys(keys[1:], phrase) | by_key | dict.fromkeys(keys[:1], phrase)
            if coding_of[name].blurs and (phrase.value is not None or QUOTE in phrase.text):
                quoting.add(name)
        return cls(by_key, frozenset(quoting))

    def find(self, feature: Hashable, label: Hashable, own: str | None, target: int, is_for: bool) -> Phrase | None:
        """The most specific: by the row's own value, by its label, or by neither; and then by the direction.

        Missing needs a line of its own, since words such as `too low` are untrue of it.
        """
        values = [loose_key(value) for value in (own, label_text(label)) if value is not None]
        values += [] if label is None else [None]
        ways = ((target, is_for), (target, None), (None, None))
        keys = (_PhraseKey(feature, value, *way) for value in values for way in ways)
        return next((self.phrases[key] for key in keys if key in self.phrases), None)
