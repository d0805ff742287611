"""The choice of the target's type: classes, a probability or an amount."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal

from ..common.errors import Option, OptionError
from ..encoding import features
from ..encoding.target_form import TargetForm
from ..encoding.target_values import check_range
from ..tables.source import PassPlan, PassRunner
from ..text import label_variants
from ..text.detection import MAX_WORD_SHARE
from ..text.labels import amount_labels, natural_key
from ..text.spelling import Spelling
from . import text_columns
from .column_profile import LabelProfile, NumberProfile, Profile, profile_column
from .decimal_marks import MarkFinder
from .scope import ColumnReader, Scope
from .value_counts import ValueCounts, count_distinct_values

MAX_INTEGER_CLASSES = 10  # A target with no more distinct whole numbers than this is taken for classes.
MAX_CLASSES = 100


@dataclass(frozen=True)
class DraftTarget:
    """Enough of the target's form to read its rows. `target_totals.complete_form` fills in the rest."""

    form: TargetForm
    assumption: str = ""  # a remark on how it was read, for the `preparation` table
    spelling: Spelling = field(default_factory=Spelling)


def no_target_error(names: Sequence[Hashable]) -> ValueError:
    """Return the error for a target that is missing in every row."""
    return ValueError(f"No row has a target in {', '.join(map(repr, names))}. Check that it is the right column.")


def draft_target(
    pass_runner: PassRunner,
    names: list[Hashable],
    kind: str,
    keeps_classless: bool,
    scope: Scope,
    mark_finder: MarkFinder,
) -> DraftTarget:
    """Decide the type of the target in the columns `names`, and find its classes or its range.

    `kind` is the user's `target_type`. `scope` has no target yet.
    """
    if len(names) > 1:
        if kind == "numeric":
            raise OptionError(
                "A numeric target is one column, but ", Option("target_cols"), f" is {names}. Fit once for each."
            )
        return DraftTarget(TargetForm("probability", names, names, keeps_classless=keeps_classless))

    answer = pass_runner.answer
    reader = ColumnReader(scope, names[0], spelling=scope.reading.spelling_of(names[0]))
    reader, profile = answer(profile_column(reader))
    if profile.is_empty:  # `count_rows` will then find no row, and can say best why.
        return DraftTarget(TargetForm("numeric", names, names))
    is_text = isinstance(profile, LabelProfile)
    if kind == "classes" or (kind == "auto" and is_text):
        value_counts = answer(count_distinct_values(reader, quote=True))
        if kind == "classes" or not answer(_holds_amounts(reader, profile, value_counts)):
            return _draft_classes(reader, profile, value_counts)
    if is_text:
        signs = answer(text_columns.gather_signs(reader, reader.spelling))
        if signs.unit == "number":
            reader = replace(reader, spelling=mark_finder.settle(reader.name, reader.spelling, signs))
    if not isinstance(profile, NumberProfile) or profile.unit != "number":
        reader, profile = answer(profile_column(replace(reader, read_as="target")))
    assert isinstance(profile, NumberProfile)
    draft = answer(_draft_from_numbers(reader, profile, kind))
    return replace(draft, spelling=reader.spelling)


def _holds_amounts(reader: ColumnReader, profile: Profile, value_counts: ValueCounts) -> PassPlan[bool]:
    """Return whether a target of text or other objects holds amounts, and not class labels.

    Among many numbers, a few words are mistakes to be reported, and do not turn the numbers into classes.
    """
    is_categorical = isinstance(profile, LabelProfile) and profile.is_categorical
    if is_categorical or (
        value_counts.lists_all and not text_columns.may_be_amounts(value_counts.listed, reader.spelling)
    ):
        return False
    signs = yield from text_columns.gather_signs(reader, reader.spelling)
    if value_counts.levels > MAX_INTEGER_CLASSES:
        numbers = signs.number_signs.numbers if signs.number_signs and not signs.number_signs.are_codes else 0
        return signs.unit in ("date", "duration") or numbers >= (1 - MAX_WORD_SHARE) * signs.values > 0
    has_fractions = any(isinstance(value, float | Decimal) for value in value_counts.listed)
    return signs.unit == "number" and (
        has_fractions or not text_columns.are_numerals_as_labels(signs, value_counts.levels)
    )


def _draft_from_numbers(reader: ColumnReader, profile: NumberProfile, kind: str) -> PassPlan[DraftTarget]:
    """Return the draft for numbers: classes if they are a few integers, a probability if in 0..1, or else an amount."""
    name = reader.name
    if profile.is_empty:
        raise no_target_error([name])
    ends = low, high = float(profile.low), float(profile.high)
    counts_rows = reader.scope.is_summed and low == high != 0
    kind = "numeric" if counts_rows else kind
    assumption = ""
    if kind == "auto" and profile.is_whole:
        value_counts = None if profile.has_many_values else (yield from count_distinct_values(reader))
        if value_counts and value_counts.levels <= MAX_INTEGER_CLASSES:
            draft = _draft_classes(reader, profile, value_counts)
            return replace(draft, assumption=" (assumed, as they are a few whole numbers)")
        assumption = f" (assumed, as it has over {MAX_INTEGER_CLASSES} whole numbers)"

    if low == high and not counts_rows:
        raise ValueError(f"Target column {name!r} is {low:g} in every row, so there is nothing to explain.")
    if kind == "probability" or (kind == "auto" and low >= 0 and high <= 1):
        check_range(
            name,
            ends,
            (0, 1),
            "A probability lies between 0 and 1; for amounts, use ",
            Option("target_type", "numeric"),
            ".",
        )
        return DraftTarget(TargetForm("probability", [name], [name, f"not {name}"]))
    check_range(name, ends, (-1e300, 1e300), "Make it finite, or missing.")
    return DraftTarget(TargetForm("numeric", [name], [name], low=low, high=high), assumption)


def _labels_in_order(
    reader: ColumnReader, profile: Profile, value_counts: ValueCounts
) -> tuple[list[Hashable], label_variants.Merges]:
    """Return the target's labels in order, and the spelling variants that were merged into each."""
    if isinstance(profile, NumberProfile):
        return amount_labels(profile.sort_values(value_counts.listed), profile.unit, as_integers=False), {}
    if profile.is_categorical:
        labels = label_variants.unmerged_labels(value_counts.listed, reader.spelling)
        return features.sort_labels(labels, profile.categories), {}
    keep_case = reader.spelling.keep_case or label_variants.differ_only_in_case(value_counts.listed)
    merged, merges = label_variants.merge_variants(value_counts.listed, replace(reader.spelling, keep_case=keep_case))
    return features.sort_labels(merged, None), merges


def _draft_classes(reader: ColumnReader, profile: Profile, value_counts: ValueCounts) -> DraftTarget:
    """Return the draft for a column of class labels. Raise ValueError for fewer than two classes, or too many."""
    name = reader.name
    labels, merges = _labels_in_order(reader, profile, value_counts)
    labels = [label for label in labels if str(label).strip()]
    if all(isinstance(label, float) and label.is_integer() for label in labels):
        labels = [int(label) for label in labels]  # type: ignore[call-overload]
    by_text: dict[str, Hashable] = {}  # Categories that look the same, such as "no" and "no ", are one class.
    for label in labels:
        by_text.setdefault(str(label).strip(), label.strip() if isinstance(label, str) else label)
    classes = list(by_text.values())
    if isinstance(profile, LabelProfile) and profile.categories is None:
        classes.sort(key=natural_key)

    if len(classes) > MAX_CLASSES or not value_counts.lists_all:
        raise ValueError(
            f"Target column {name!r} has more than the limit of {MAX_CLASSES} classes, "
            f"such as {value_counts.example!r}. "
            "Check that it is the right column, or merge its rare classes."
        )
    if not classes:
        raise no_target_error([name])
    if len(classes) == 1:
        raise ValueError(f"Target column {name!r} has only the class {classes[0]!r}, so there is nothing to explain.")
    form = TargetForm("classes", [name], classes, mirrored=len(classes) == 2, adds_up=True)
    return DraftTarget(form, f"; {label_variants.describe_merges(merges)}" if merges else "")
