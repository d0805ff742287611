"""Labels that are one value, though they differ in padding, letter case or type."""

import numbers
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping

from ..sources.columns import NUMERAL
from .labels import natural_key
from .spelling import Spelling, folded, tidy


def _as_written(value: Hashable) -> Hashable:
    if isinstance(value, numbers.Real):
        return str(value).removesuffix(".0")
    return tidy(value) if isinstance(value, str) else value


def _key(value: Hashable, keep_case: bool) -> Hashable:
    written = _as_written(value)
    return folded(written) if isinstance(written, str) and not keep_case else written


def _is_missing(value: Hashable, spelling: Spelling) -> bool:
    return isinstance(value, str | numbers.Real) and _as_written(value) in ("", "\\N", *(spelling.missing or ()))


def _twins(values: Collection[Hashable]) -> dict[Hashable, Hashable]:
    """The texts that spell a number which is there too. pandas reads a long column in parts, and may make 1 of 01 in
    only some of them."""
    found = {value: value for value in values if isinstance(value, numbers.Real) and not isinstance(value, bool)}
    numerals = [value for value in values if isinstance(value, str) and NUMERAL.fullmatch(value)] if found else []
    return {text: found[float(text)] for text in numerals if float(text) in found}  # type: ignore[index]


def only_case_tells(values: Iterable[Hashable]) -> bool:
    """Whether nothing but letter case tells a column's values apart, as with the genotypes AA, Aa and aa."""
    return len({_key(value, keep_case=False) for value in values}) == 1


def are_tidy(values: Collection[Hashable], spelling: Spelling) -> bool:
    """Whether `merged` would leave them as they are."""
    return merged(dict.fromkeys(values, 1), spelling).keys() == set(values)


def merged(rows_by_value: Mapping[Hashable, int], spelling: Spelling) -> dict[Hashable, int]:
    """The rows of each value, under its commonest spelling. Blanks, and what is said to be missing, are left out."""
    spellings: dict[Hashable, Counter] = {}
    twins = _twins(rows_by_value)
    for value, rows in rows_by_value.items():
        if not _is_missing(value, spelling):
            label = tidy(value) if isinstance(value, str) else value
            spellings.setdefault(_key(twins.get(value, value), spelling.keep_case), Counter())[label] += rows
    return {_commonest(rows): rows.total() for rows in spellings.values()}


def _commonest(rows: Counter) -> Hashable:
    if len(rows) == 1:
        return next(iter(rows))
    return min(rows, key=lambda label: (-rows[label], natural_key(label)))


def as_they_are(values: Collection[Hashable], spelling: Spelling) -> list[Hashable]:
    """Without just what is said to be missing, and the texts that spell out another of them, as "1" does 1."""
    spelt_out = {str(_as_written(value)) for value in values if not isinstance(value, str)}
    unwanted = {*spelt_out, *_twins(values), *(spelling.missing or ())}
    return [value for value in values if not (isinstance(value, str) and value in unwanted)]
