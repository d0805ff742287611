"""Decides what the target is, and so which rows take part."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

from ..prepare import features
from ..prepare.labels import amount_labels, natural_key
from ..prepare.target_form import TargetForm
from ..prepare.targets import check_range
from ..sources.base import Inquiry
from .census import Census, take_census
from .scope import Scope, View
from .survey import LabelProfile, NumberProfile, Profile, survey

FEW_INTEGERS = 10  # A column of no more whole numbers is taken for classes.
MAX_CLASSES = 100


@dataclass(frozen=True)
class Draft:
    """Enough of the target's form to read it by. `passes.totals` completes it."""

    form: TargetForm
    assumption: str = ""  # for the preparation's table


def no_target_error(names: Sequence[Hashable]) -> ValueError:
    """The error for a target that is missing in every row."""
    return ValueError(f"No row has a target in {', '.join(map(repr, names))}. Check that it is the right column.")


def draft_target(names: list[Hashable], kind: str, keeps_classless: bool, scope: Scope) -> Inquiry[Draft]:
    """`kind` is what the user said, and `scope` has no target yet."""
    if len(names) > 1:
        if kind == "numeric":
            raise ValueError(f"A numeric target is one column, but target_cols is {names}. Fit once for each.")
        return Draft(TargetForm("probability", names, names, keeps_classless=keeps_classless))

    view, profile = yield from survey(View(scope, names[0]))
    if profile.is_empty:  # No row will be found to have a target, and the totals can say why.
        return Draft(TargetForm("numeric", names, names))
    if kind == "classes" or (kind == "auto" and isinstance(profile, LabelProfile)):
        census = yield from take_census(view, read_text=kind == "auto", quote=True)
        if kind == "classes" or not _holds_amounts(profile, census):
            return Draft(_of_classes(view.name, profile, census))
    if isinstance(profile, LabelProfile) or profile.unit != "number":
        view, profile = yield from survey(replace(view, read_as="target"))
    assert isinstance(profile, NumberProfile)
    return (yield from _of_numbers(view, profile, kind))


def _holds_amounts(profile: Profile, census: Census) -> bool:
    if isinstance(profile, LabelProfile) and profile.declared:
        return False
    has_fractions = any(isinstance(value, float | Decimal) for value in census.listed)
    return (census.levels > FEW_INTEGERS or has_fractions) and census.amounts() is not None


def _of_numbers(view: View, profile: NumberProfile, kind: str) -> Inquiry[Draft]:
    name = view.name
    if profile.is_empty:
        raise no_target_error([name])
    assumption = ""
    if kind == "auto" and profile.whole:
        census = None if profile.many else (yield from take_census(view))
        if census and census.levels <= FEW_INTEGERS:
            return Draft(_of_classes(name, profile, census), " (assumed, as they are a few whole numbers)")
        assumption = f" (assumed, as it has over {FEW_INTEGERS} whole numbers)"

    ends = low, high = float(profile.low), float(profile.high)
    if low == high:
        raise ValueError(f"Target column {name!r} is {low:g} in every row, so there is nothing to explain.")
    if kind == "probability" or (kind == "auto" and low >= 0 and high <= 1):
        check_range(name, ends, (0, 1), "A probability lies between 0 and 1; for amounts, use target_type=numeric.")
        return Draft(TargetForm("probability", [name], [name, f"not {name}"]))
    check_range(name, ends, (-1e300, 1e300), "Make it finite, or missing.")
    return Draft(TargetForm("numeric", [name], [name], low=low, high=high), assumption)


def _labels_in_order(profile: Profile, census: Census) -> list[Hashable]:
    if isinstance(profile, LabelProfile):
        return features.in_order(census.listed, profile.categories)
    return amount_labels(profile.in_order(census.listed), profile.unit, as_integers=False)


def _of_classes(name: Hashable, profile: Profile, census: Census) -> TargetForm:
    labels = [label for label in _labels_in_order(profile, census) if str(label).strip()]
    if all(isinstance(label, float) and label.is_integer() for label in labels):
        labels = [int(label) for label in labels]  # type: ignore[call-overload]
    by_text: dict[str, Hashable] = {}  # Labels that look the same, such as "no" and "no ", are one class.
    for label in labels:
        by_text.setdefault(str(label).strip(), label.strip() if isinstance(label, str) else label)
    classes = list(by_text.values())
    if isinstance(profile, LabelProfile) and profile.categories is None:
        classes.sort(key=natural_key)

    if len(classes) > MAX_CLASSES or len(census.listed) < census.levels:
        raise ValueError(
            f"Target column {name!r} has more than the limit of {MAX_CLASSES} classes, such as {census.example!r}. "
            "Check that it is the right column, or merge its rare classes."
        )
    if not classes:
        raise no_target_error([name])
    if len(classes) == 1:
        raise ValueError(f"Target column {name!r} has only the class {classes[0]!r}, so there is nothing to explain.")
    return TargetForm("classes", [name], classes, mirrored=len(classes) == 2, adds_up=True)
