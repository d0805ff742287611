"""Merges the variants of a label: values that differ only in surrounding spaces, letter case or type."""

import numbers
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence

from ..tables.column_forms import PLAIN_NUMERAL
from .labels import natural_key
from .spelling import Spelling, fold_case, tidy

Merges = dict[Hashable, list[Hashable]]
"""The other variants that count as each label."""


def _as_written(value: Hashable) -> Hashable:
    """Return a number as its text without a closing .0, a text tidied, and any other value as it is."""
    if isinstance(value, numbers.Real):
        return str(value).removesuffix(".0")
    return tidy(value) if isinstance(value, str) else value


def _key(value: Hashable, spelling: Spelling) -> Hashable:
    """Return a key that is equal for all the variants of one label."""
    written = _as_written(value)
    if not isinstance(written, str) or spelling.keep_case or fold_case(written) in spelling.case_sensitive_labels:
        return written
    return fold_case(written)


def _is_missing(value: Hashable, spelling: Spelling) -> bool:
    return isinstance(value, str | numbers.Real) and _as_written(value) in ("", "\\N", *(spelling.missing or ()))


def _numbers_by_text(values: Collection[Hashable]) -> dict[Hashable, Hashable]:
    """Return the number that each text spells, where that number is also among the values.

    pandas reads a long column in chunks, and may turn 01 into 1 in only some of them.
    """
    present = {value: value for value in values if isinstance(value, numbers.Real) and not isinstance(value, bool)}
    if not present:
        return {}
    numerals = [value for value in values if isinstance(value, str) and PLAIN_NUMERAL.fullmatch(value)]
    return {text: present[float(text)] for text in numerals if float(text) in present}  # type: ignore[index]


def differ_only_in_case(values: Iterable[Hashable]) -> bool:
    """Return whether nothing but letter case tells the values apart, as with the genotypes AA, Aa and aa."""
    plain = Spelling()
    return len({_key(value, plain) for value in values}) == 1


def are_tidy(values: Collection[Hashable], spelling: Spelling) -> bool:
    """Return whether `merge_variants` would leave the values as they are."""
    return merge_variants(dict.fromkeys(values, 1), spelling)[0].keys() == set(values)


def group_texts_by_key(values: Iterable[Hashable], keys: Iterable[Hashable]) -> list[list[str]]:
    """Return each set of two or more different tidy texts that have one key. A key of NaN joins no set."""
    by_key = defaultdict(set)
    for value, key in zip(values, keys, strict=True):
        is_nan = key != key
        if isinstance(value, str) and not is_nan:
            by_key[key].add(tidy(value))
    return sorted(sorted(texts) for texts in by_key.values() if len(texts) > 1)


def merge_variants(rows_by_value: Mapping[Hashable, int], spelling: Spelling) -> tuple[dict[Hashable, int], Merges]:
    """Return the rows of each label under its commonest variant, and the merges. Missing values are left out."""
    by_key = defaultdict(list)
    numbers_by_text = _numbers_by_text(rows_by_value)
    for value in rows_by_value:
        if not _is_missing(value, spelling):
            by_key[_key(numbers_by_text.get(value, value), spelling)].append(value)
    rows_by_label = {}
    merges = {}
    for values in by_key.values():
        label = _commonest(values, rows_by_value)
        rows_by_label[label] = sum(rows_by_value[value] for value in values)
        if len(values) > 1:
            merges[label] = [value for value in values if value != label]
    return rows_by_label, merges


def _commonest(values: Sequence[Hashable], rows_by_value: Mapping[Hashable, int]) -> Hashable:
    """Return the variant that most rows have, without surrounding spaces."""
    rows: Counter[Hashable] = Counter()
    for value in values:
        rows[tidy(value) if isinstance(value, str) else value] += rows_by_value.get(value, 0)
    return min(rows, key=lambda label: (-rows[label], natural_key(label))) if len(rows) > 1 else next(iter(rows))


def describe_merges(merges: Merges) -> str:
    """Return the merges as a phrase, such as: 'YES' and 'yes ' are read as 'Yes'."""
    clauses = []
    for label in sorted(merges, key=natural_key):
        others = [repr(value) for value in sorted(merges[label], key=natural_key)]
        clauses.append(f"{' and '.join(others)} {'is' if len(others) == 1 else 'are'} read as {label!r}")
    return ", ".join(clauses)


def unmerged_labels(values: Collection[Hashable], spelling: Spelling) -> list[Hashable]:
    """Return the values without merging their variants.

    Only two kinds of text are left out: a stated marker of missing values, and a text that spells another of the
    values, as "1" spells 1.
    """
    spelt_out = {str(_as_written(value)) for value in values if not isinstance(value, str)}
    unwanted = {*spelt_out, *_numbers_by_text(values), *(spelling.missing or ())}
    return [value for value in values if not (isinstance(value, str) and value in unwanted)]
