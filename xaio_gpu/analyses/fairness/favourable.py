"""The guess at the favourable class, the one that people want, from the names of the classes and their columns."""

import re
from collections.abc import Hashable, Sequence

from ...encoding.target_form import NEGATIONS, YES_NO_WORDS

_GOOD = re.compile(
    r"approv\w*|accept\w*|admit\w*|grant\w*|hired?|selected|pass|passed|good|repaid|surviv\w*|promot\w*|eligible|aprobad[oa]"
)
_BAD = re.compile(
    r"declin\w*|den(y|ied|ial)|reject\w*|refus\w*|fail\w*|bad|default\w*|fraud\w*|churn\w*|recid\w*|reoffend\w*|risk\w*"
    r"|delinquen\w*|(re)?arrest\w*|flagged|late|dropout|attrition|readmit\w*|died|dead|death|denegad[oa]"
)


def split_words(name: Hashable) -> list[str]:
    """Return the words and numbers of a name in lower case, whether punctuation or camelCase joins them."""
    return [word.casefold() for word in re.findall(r"[A-Z]?[^\W\d_A-Z]+|[A-Z]+(?![a-z])|\d+", str(name))]


def polarity(name: Hashable) -> int:
    """Return 1 for a good outcome's name, such as `approved` or `no_default`, −1 for a bad one's, and 0 if unclear.

    The telling word must come last, since a later one may reverse it, as in `selected_for_audit` or `default_free`.
    """
    words = split_words(name)
    if not words or not (_GOOD.fullmatch(words[-1]) or _BAD.fullmatch(words[-1])):
        return 0
    sign = any(map(_GOOD.fullmatch, words)) - any(map(_BAD.fullmatch, words))
    is_negated = not {*NEGATIONS, "low"}.isdisjoint(words)
    return -sign if is_negated else sign


def as_yes_or_no(label: Hashable) -> bool | None:
    """Return True for a label such as "yes", "Y" or 1, False for its opposite, and None for any other."""
    return (YES_NO_WORDS | {"y": True, "n": False}).get(str(label).strip().casefold().removesuffix(".0"))


def _yes_position(classes: Sequence[Hashable]) -> int | None:
    """Return the position of the class that means yes, or None.

    Among three classes or more, there must also be a no, and they must not all be numbers.
    """
    answers = [as_yes_or_no(label) for label in classes]
    if True not in answers:
        return None
    are_numbers = all(str(label).removesuffix(".0").isdecimal() for label in classes)
    if len(classes) > 2 and (False not in answers or are_numbers):
        return None
    return answers.index(True)


def guess_favourable(classes: Sequence[Hashable], columns: Sequence[Hashable]) -> int | None:
    """Return the position of the favourable class, or None if the names leave any doubt.

    It is the only class with a good name or, of two, the one beside a bad name. For yes/no classes, it is the yes if
    the `columns` have a good name, such as `was_hired`, and the no if they have a bad one, such as `is_fraud`.
    """
    polarities = list(map(polarity, classes))
    if polarities.count(1) == 1:
        return polarities.index(1)
    if sorted(polarities) == [-1, 0]:
        return polarities.index(0)
    yes = _yes_position(classes)
    column_polarities = set(map(polarity, columns)) - {0}
    if yes is None or len(column_polarities) != 1:
        return None
    if column_polarities == {1}:
        return yes
    return next((position for position, label in enumerate(classes) if as_yes_or_no(label) is False), None)
