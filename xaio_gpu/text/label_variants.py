"""Labels that are one value, though they differ in padding, letter case or type."""

import numbers
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence

from ..tables.columns import NUMERAL
from .labels import natural_key
from .spelling import Spelling, folded, tidy

Merges = dict[Hashable, list[Hashable]]
"""The other spellings that count as each value."""


def _as_written(value: Hashable) -> Hashable:
    if isinstance(value, numbers.Real):
        return str(value).removesuffix(".0")
    return tidy(value) if isinstance(value, str) else value


def _key(value: Hashable, spelling: Spelling) -> Hashable:
    written = _as_written(value)
    if not isinstance(written, str) or spelling.keep_case or folded(written) in spelling.case_matters:
        return written
    return folded(written)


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
    plain = Spelling()
    return len({_key(value, plain) for value in values}) == 1


def are_tidy(values: Collection[Hashable], spelling: Spelling) -> bool:
    """Whether `merged` would leave them as they are."""
    return merged(dict.fromkeys(values, 1), spelling)[0].keys() == set(values)


def grouped(values: Iterable[Hashable], keys: Iterable[Hashable]) -> list[list[str]]:
    """Return each set of two or more different texts, without their padding, that have one key."""
    by_key = defaultdict(set)
    for value, key in zip(values, keys, strict=True):
        if isinstance(value, str) and key == key:
            by_key[key].add(tidy(value))
    return sorted(sorted(texts) for texts in by_key.values() if len(texts) > 1)


def merged(rows_by_value: Mapping[Hashable, int], spelling: Spelling) -> tuple[dict[Hashable, int], Merges]:
    """Return the rows of each value under its commonest spelling, and the merges. What is missing is left out."""
    by_key = defaultdict(list)
    twins = _twins(rows_by_value)
    for value in rows_by_value:
        if not _is_missing(value, spelling):
            by_key[_key(twins.get(value, value), spelling)].append(value)
    rows_by_label = {}
    merges = {}
    for values in by_key.values():
        label = _commonest(values, rows_by_value)
        rows_by_label[label] = sum(rows_by_value[value] for value in values)
        if len(values) > 1:
            merges[label] = [value for value in values if value != label]
    return rows_by_label, merges


def _commonest(values: Sequence[Hashable], rows_by_value: Mapping[Hashable, int]) -> Hashable:
    """Return the spelling that most rows have, without padding."""
    rows: Counter[Hashable] = Counter()
    for value in values:
        rows[tidy(value) if isinstance(value, str) else value] += rows_by_value.get(value, 0)
    return min(rows, key=lambda label: (-rows[label], natural_key(label))) if len(rows) > 1 else next(iter(rows))


def in_words(merges: Merges) -> str:
    """Return such as: 'YES' and 'yes ' are read as 'Yes'."""
    clauses = []
    for label in sorted(merges, key=natural_key):
        others = [repr(value) for value in sorted(merges[label], key=natural_key)]
        clauses.append(f"{' and '.join(others)} {'is' if len(others) == 1 else 'are'} read as {label!r}")
    return ", ".join(clauses)


def as_they_are(values: Collection[Hashable], spelling: Spelling) -> list[Hashable]:
    """Without just what is said to be missing, and the texts that spell out another of them, as "1" does 1."""
    spelt_out = {str(_as_written(value)) for value in values if not isinstance(value, str)}
    unwanted = {*spelt_out, *_twins(values), *(spelling.missing or ())}
    return [value for value in values if not (isinstance(value, str) and value in unwanted)]
