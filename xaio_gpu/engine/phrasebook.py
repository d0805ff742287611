"""The approved wording that a fit keeps, and the search for a reason's phrase in it."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..encoding.codebook import Coding
from ..encoding.roles import find_column_loosely
from ..encoding.target_form import TargetForm
from ..text.labels import label_text, loose_key

VALUE_PLACEHOLDER = "{value}"  # in a phrase's text, stands for the row's value


class Phrase(NamedTuple):
    """One row of the table of approved wording. A blank cell is None."""

    feature: str
    direction: str | None  # "for" or "against"
    value: str | None
    target: str | None  # the class that the direction is for or against
    code: str | None
    text: str


class _PhraseKey(NamedTuple):
    """The reasons that a phrase applies to. None matches any value, any class or either direction."""

    feature: Hashable
    value: Hashable | None
    target: int | None
    is_for: bool | None


def _keys_of(phrase: Phrase, feature: Hashable, form: TargetForm) -> list[_PhraseKey]:
    """Return a phrase's key, followed by any that it implies: what is for one of two classes is against the other.

    A phrase for a class that the fit lacks has no key.
    """
    value = loose_key(phrase.value)
    target = None if phrase.target is None else form.find_class(phrase.target)
    if phrase.target is not None and target is None:
        return []
    if phrase.direction is None:
        return [_PhraseKey(feature, value, target, None)]
    is_for = phrase.direction == "for"
    key = _PhraseKey(feature, value, target or 0, is_for)
    return [key, _PhraseKey(feature, value, 1 - (target or 0), not is_for)] if len(form.names) == 2 else [key]


@dataclass(frozen=True)
class Phrasebook:
    """The approved phrases that apply to one fit."""

    phrases: dict[_PhraseKey, Phrase]
    needs_raw_values: frozenset[Hashable]  # the features whose phrases depend on a row's value, and not just its code

    @classmethod
    def of(cls, phrases: Iterable[Phrase], codebook: Sequence[Coding], form: TargetForm) -> "Phrasebook":
        """Return the phrasebook of a fit. Phrases for other features and classes are ignored."""
        coding_of = {coding.name: coding for coding in codebook}
        by_key: dict[_PhraseKey, Phrase] = {}
        needs_raw_values = set()
        for phrase in phrases:
            name = find_column_loosely(phrase.feature, list(coding_of))
            if name is None:
                continue
            keys = _keys_of(phrase, name, form)
            stated, implied = dict.fromkeys(keys[:1], phrase), dict.fromkeys(keys[1:], phrase)
            by_key = implied | by_key | stated  # An implied key never replaces another.
            if coding_of[name].merges_values and (phrase.value is not None or VALUE_PLACEHOLDER in phrase.text):
                needs_raw_values.add(name)
        return cls(by_key, frozenset(needs_raw_values))

    def find(
        self, feature: Hashable, label: Hashable, raw_value: str | None, target: int, is_for: bool
    ) -> Phrase | None:
        """Return the most specific phrase for a reason, or None if there is none.

        A phrase for the row's raw value comes first, then one for its label, and then one for any value. Among those,
        one with a direction comes first. A missing value needs a phrase of its own, since words such as "too low" are
        untrue of it.
        """
        values = [loose_key(value) for value in (raw_value, label_text(label)) if value is not None]
        if label is not None:
            values.append(None)
        directions = ((target, is_for), (target, None), (None, None))
        keys = (_PhraseKey(feature, value, *direction) for value in values for direction in directions)
        return next((self.phrases[key] for key in keys if key in self.phrases), None)
