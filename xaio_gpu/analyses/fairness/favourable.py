"""Which class people want, as far as the names of the classes and of their columns tell."""

import re
from collections.abc import Hashable, Sequence

from ...encoding.target_form import ANSWERS, NEGATIONS

_GOOD = re.compile(
    r"approv\w*|accept\w*|admit\w*|grant\w*|hired?|selected|pass|passed|good|repaid|surviv\w*|promot\w*|eligible|aprobad[oa]"
)
_BAD = re.compile(
    r"declin\w*|den(y|ied|ial)|reject\w*|refus\w*|fail\w*|bad|default\w*|fraud\w*|churn\w*|recid\w*|reoffend\w*|risk\w*"
    r"|delinquen\w*|(re)?arrest\w*|flagged|late|dropout|attrition|readmit\w*|died|dead|death|denegad[oa]"
)


def words_in(name: Hashable) -> list[str]:
    """In lower case, however they are joined."""
    return [word.casefold() for word in re.findall(r"[A-Z]?[^\W\d_A-Z]+|[A-Z]+(?![a-z])|\d+", str(name))]


def worth_of(name: Hashable) -> int:
    """1 for a name such as `approved` or `no_default`, −1 for its opposite, and 0 if it does not tell.

    The telling word must come last, since a later one may turn it round, as in `selected_for_audit` or `default_free`.
    """
    words = words_in(name)
    if not words or not (_GOOD.fullmatch(words[-1]) or _BAD.fullmatch(words[-1])):
        return 0
    worth = any(map(_GOOD.fullmatch, words)) - any(map(_BAD.fullmatch, words))
    return -worth if {*NEGATIONS, "low"} & set(words) else worth


def answer_of(label: Hashable) -> bool | None:
    """Whether it is a yes or a no, if it is either."""
    return (ANSWERS | {"y": True, "n": False}).get(str(label).strip().casefold().removesuffix(".0"))


def _yes_of(classes: Sequence[Hashable]) -> int | None:
    answers = [answer_of(label) for label in classes]
    are_numbers = len(classes) > 2 and all(str(label).removesuffix(".0").isdecimal() for label in classes)
    return (
        answers.index(True) if True in answers and (False in answers or len(classes) < 3) and not are_numbers else None
    )


def guess_favourable(classes: Sequence[Hashable], columns: Sequence[Hashable]) -> int | None:
    """Return the only class with a good name, or the other of a bad one; or the answer that its columns' names favour.

    None if the names leave any doubt.
    """
    worths = list(map(worth_of, classes))
    if worths.count(1) == 1:
        return worths.index(1)
    if sorted(worths) == [-1, 0]:
        return worths.index(0)
    yes = _yes_of(classes)
    of_columns = set(map(worth_of, columns)) - {0}
    if yes is None or len(of_columns) != 1:
        return None
    no = next((position for position, label in enumerate(classes) if answer_of(label) is False), None)
    return yes if of_columns == {1} else no
